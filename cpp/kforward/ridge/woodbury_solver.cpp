#include "kforward/ridge/woodbury_solver.hpp"

#include <algorithm>

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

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

void WoodburySolver::learn(const Batch& batch, RowForecast before, const Projection* known,
                           Precision, Team& team) {
  if (known && suits_one_block(*known, batch.weights))
    return learn_projected(*known, batch, before, team);
  // Blocks much taller than the model is wide would spend their time on the b × b matrix.
  const Index step = std::clamp<Index>(eta_.rows() / 2, 16, kLongestBlock);
  for (Index first = 0, singly_until = 0; first < batch.size();) {
    const Batch part =
        batch.part(first, first < singly_until ? 1 : std::min(step, batch.size() - first));
    Projection own = project(part.rows, team);
    if (suits_one_block(own, part.weights)) {
      learn_projected(std::move(own), part, before.part(first, part.size()), team);
      first += part.size();
    } else {
      singly_until = first + part.size();
    }
  }
}

// Row i has the gain g_i = (Bη†)_i − Σ_{j<i} L_ij·g_j. Their sum is applied as matrix products.
void WoodburySolver::learn_projected(Projection known, const Batch& batch, RowForecast before,
                                     Team& team) {
  const Elimination steps(known.gram, known.signal, 1, batch, before, residual_);
  if (!steps.is_definite) throw_lost_definiteness();
  Matrix& gains = known.image;
  if (batch.size() > 1) solve_lower(steps.lower, gains, team);
  scale_rows(gains, steps.roots.data());
  add_product(theta_, gains, steps.errors, Form::kTransposeLeft, 1.0, team);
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
    const double* row = kernels::block_of(rows).row(i);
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

Matrix WoodburySolver::explained(Entries entries, Team& team) const {
  Matrix lower = eta_;
  if (!cholesky(lower, team)) throw_lost_definiteness();
  Matrix root = theta_;
  solve_lower(lower, root, team);
  return square_of(root, entries, team);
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
