#include "kforward/ridge/woodbury_solver.hpp"

#include <algorithm>

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/product.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

using kernels::block_of;

constexpr Index kLongestBlock = 128;

// A block loses about as many digits as its largest leverage has. Beyond this, go row by row.
constexpr double kLargestBlockLeverage = 1e4;

bool suits_one_block(const Projection& batch, const double* weights) {
  for (Index i = 0; batch.gram.rows() > 1 && i < batch.gram.rows(); ++i) {
    if (!(batch.gram(i, i) * weights[i] < kLargestBlockLeverage)) return false;
  }
  return true;
}

[[noreturn]] void throw_lost_definiteness() {
  throw NumericalError({MessagePart("solver", "woodbury"),
                        " lost positive definiteness: these columns are too ill-conditioned for an "
                        "explicit inverse. Use ",
                        MessagePart("solver", "sqrt"), ", or scale the columns or raise alpha."});
}

}  // namespace

void WoodburySolver::throw_if_cause() const { throw_lost_definiteness(); }

WoodburySolver::WoodburySolver(Index features, Index targets, double alpha)
    : eta_(1 / alpha * identity(features)),
      theta_(Matrix::Zero(features, targets)),
      residual_(RowVector::Zero(targets)) {}

void WoodburySolver::learn(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                           RowForecast before, const Projection* known, Precision, Team& team) {
  if (known && suits_one_block(*known, weights)) {
    return learn_projected(*known, targets, weights, before, team);
  }
  const auto learn_part = [&](Projection batch, Index first) {
    const Index count = batch.gram.rows();
    learn_projected(std::move(batch), targets.middleRows(first, count), weights + first,
                    {before.signal.middleRows(first, count), before.leverage + first}, team);
  };
  // Blocks much taller than the model is wide would spend their time on the b × b matrix.
  const Index step = std::clamp<Index>(eta_.rows() / 2, 16, kLongestBlock);
  for (Index first = 0; first < rows.rows(); first += step) {
    const Index count = std::min(step, rows.rows() - first);
    Projection batch = project(rows.middleRows(first, count), team);
    if (suits_one_block(batch, weights + first)) {
      learn_part(std::move(batch), first);
      continue;
    }
    for (Index i = first; i < first + count; ++i)
      learn_part(project(rows.middleRows(i, 1), team), i);
  }
}

// Runs (9) row by row on the b × b matrix H, and applies the sum to η† and θ as matrix products.
// With G = Bη†, row i sees the gain g_i = G_i − Σ_{j<i} L_ij·g_j, where L_ij = H_ij·rate_j for the
// H of that moment and rate_j = w_j / (1 + w_j·h_j).
void WoodburySolver::learn_projected(Projection batch, const MatrixIn& targets,
                                     const double* weights, RowForecast before, Team& team) {
  const Index count = batch.gram.rows();
  Matrix lower = identity(count), errors(count, theta_.cols());
  Vector rates(count);
  const kernels::BlockOut gram = block_of(batch.gram);
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < i; ++j) lower(i, j) = gram(j, i) * rates[j];
    // Column i of H, and the row's signal, as the rows before i leave them.
    const kernels::BlockIn earlier = block_of(lower).part(i, 0, 1, i);
    kernels::add_product(gram.part(i, i, 1, count - i), earlier, gram.part(0, i, i, count - i),
                         -1.0);
    kernels::add_product(block_of(batch.signal).middle_rows(i, 1), earlier,
                         block_of(errors).middle_rows(0, i), 1.0);

    const double leverage = gram(i, i);
    if (!(leverage * weights[i] > -1e-8)) throw_lost_definiteness();
    rates[i] = weights[i] / (1 + weights[i] * leverage);
    before.leverage[i] = std::max(leverage, 0.0);
    for (Index j = 0; j < errors.cols(); ++j) {
      before.signal(i, j) = batch.signal(i, j);
      errors(i, j) = targets(i, j) - batch.signal(i, j);
      residual_[j] += rates[i] * (errors(i, j) * errors(i, j));
    }
  }
  Matrix& gains = batch.image;
  if (count > 1) solve_lower(lower, gains, team);
  kernels::sqrt(rates.data(), count);
  scale_rows(gains, rates.data());
  scale_rows(errors, rates.data());
  add_product(theta_, gains, errors, Form::kTransposeLeft, 1.0, team);
  add_symmetric_product(eta_, gains, gains, Form::kTransposeLeft, -1.0, team);
  if (!has_positive_diagonal(eta_) ||
      !std::isfinite(kernels::sum_of_sizes(theta_.data(), theta_.size()))) {
    throw_lost_definiteness();
  }
}

void WoodburySolver::forecast(const MatrixIn& rows, RowForecast out, Team& team) const {
  out.signal = product(rows, theta_, Form::kPlain, team);
  const Matrix image = product(rows, eta_, Form::kPlain, team);
  for (Index i = 0; i < rows.rows(); ++i) {
    const double* row = block_of(rows).row(i);
    out.leverage[i] = std::max(0.0, kernels::dot(row, &image(i, 0), rows.cols()));
  }
}

Projection WoodburySolver::project(const MatrixIn& rows, Team& team) const {
  Projection batch;
  batch.signal = product(rows, theta_, Form::kPlain, team);
  batch.image = product(rows, eta_, Form::kPlain, team);
  batch.gram = symmetric_product(batch.image, rows, Form::kTransposeRight, team);
  return batch;
}

Matrix WoodburySolver::cross(const MatrixIn& left, const MatrixIn& right, const Projection* known,
                             Team& team) const {
  if (known) return product(left, known->image, Form::kTransposeRight, team);
  return product(product(left, eta_, Form::kPlain, team), right, Form::kTransposeRight, team);
}

Matrix WoodburySolver::gain(const Projection& batch, const MatrixIn& z, Team& team) const {
  return product(batch.image, z, Form::kTransposeLeft, team);
}

Matrix WoodburySolver::explained(Team& team) const {
  Matrix lower = eta_;
  if (!cholesky(lower, team)) throw_lost_definiteness();
  Matrix root = theta_;
  solve_lower(lower, root, team);
  return symmetric_product(root, root, Form::kTransposeLeft, team);
}

void WoodburySolver::add_features(Index count, double alpha) {
  const Index features = eta_.rows();
  enlarge(eta_, features + count, features + count);
  enlarge(theta_, features + count, theta_.cols());
  for (Index j = features; j < features + count; ++j) eta_(j, j) = 1 / alpha;
}

void WoodburySolver::select_targets(const Selection& selection) {
  theta_ = select_columns(theta_, selection);
  residual_ = select_columns(residual_, selection);
}

void WoodburySolver::archive(Archive archive) {
  archive.field("eta", eta_);
  archive.field("theta", theta_);
  archive.field("residual", residual_);
  archive.require(has_positive_diagonal(eta_), "eta", "is not positive definite");
}

}  // namespace kforward
