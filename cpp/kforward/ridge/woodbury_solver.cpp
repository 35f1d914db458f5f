#include "kforward/ridge/woodbury_solver.hpp"

#include <algorithm>

#include "kforward/linalg/linalg.hpp"

namespace kforward {
namespace {

constexpr Index kLongestBlock = 128;

// A block loses about as many digits as its largest leverage has. Beyond this, go row by row.
constexpr double kLargestBlockLeverage = 1e4;

bool suits_one_block(const Projection& batch, const double* weights) {
  const Eigen::Map<const Vector> w(weights, batch.gram.rows());
  return w.size() == 1 || batch.gram.diagonal().cwiseProduct(w).maxCoeff() < kLargestBlockLeverage;
}

[[noreturn]] void throw_lost_definiteness() {
  throw NumericalError({MessagePart("solver", "woodbury"),
                        " lost positive definiteness: these columns are too ill-conditioned for an "
                        "explicit inverse. Use ",
                        MessagePart("solver", "sqrt"), ", or scale the columns or raise alpha."});
}

}  // namespace

void WoodburySolver::take_blame() const { throw_lost_definiteness(); }

WoodburySolver::WoodburySolver(Index features, Index targets, double alpha)
    : eta_(Matrix::Identity(features, features) / alpha),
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
    for (Index i = first; i < first + count; ++i) learn_part(project(rows.row(i), team), i);
  }
}

// Runs (9) row by row on the b × b matrix H, and applies the sum to η† and θ as matrix products.
// With G = Bη†, row i sees the gain g_i = G_i − Σ_{j<i} L_ij·g_j, where L_ij = H_ij·rate_j for the
// H of that moment and rate_j = w_j / (1 + w_j·h_j).
void WoodburySolver::learn_projected(Projection batch, const MatrixIn& targets,
                                     const double* weights, RowForecast before, Team& team) {
  const Index count = batch.gram.rows();
  Matrix lower = Matrix::Identity(count, count);
  Matrix errors(count, theta_.cols());
  Vector rates(count);
  Vector scaled(count);
  for (Index i = 0; i < count; ++i) {
    // Column i of H as the rows before i leave it.
    const Index rest = count - i;
    auto column = batch.gram.row(i).tail(rest);
    for (Index j = 0; j < i; ++j) scaled[j] = batch.gram(j, i) * rates[j];
    column.noalias() -= scaled.head(i).transpose() * batch.gram.block(0, i, i, rest);
    lower.row(i).head(i) = scaled.head(i);

    const double leverage = column[0];
    if (!(leverage * weights[i] > -1e-8)) throw_lost_definiteness();
    rates[i] = weights[i] / (1 + weights[i] * leverage);
    before.leverage[i] = std::max(leverage, 0.0);
    before.signal.row(i) = batch.signal.row(i);
    before.signal.row(i).noalias() += scaled.head(i).transpose() * errors.topRows(i);
    errors.row(i) = targets.row(i) - before.signal.row(i);
    residual_ += rates[i] * errors.row(i).cwiseAbs2();
  }
  Matrix& gains = batch.image;
  if (count > 1) solve_lower(lower, gains, team);
  const Vector roots = rates.cwiseSqrt();
  gains.array().colwise() *= roots.array();
  errors.array().colwise() *= roots.array();
  add_product(theta_, gains, errors, Form::kTransposeLeft, 1.0, team);
  add_symmetric_product(eta_, gains, gains, Form::kTransposeLeft, -1.0, team);
  if (!(eta_.diagonal().array() > 0).all() || !theta_.allFinite()) throw_lost_definiteness();
}

void WoodburySolver::forecast(const MatrixIn& rows, RowForecast out, Team& team) const {
  out.signal = product(rows, theta_, Form::kPlain, team);
  VectorMap(out.leverage, rows.rows()) =
      product(rows, eta_, Form::kPlain, team).cwiseProduct(rows).rowwise().sum().cwiseMax(0.0);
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
  WoodburySolver wider(features + count, theta_.cols(), alpha);
  wider.eta_.topLeftCorner(features, features) = eta_;
  wider.theta_.topRows(features) = theta_;
  wider.residual_ = residual_;
  *this = wider;
}

void WoodburySolver::select_targets(const Selection& selection) {
  theta_ = select_columns(theta_, selection);
  residual_ = select_columns(residual_, selection);
}

void WoodburySolver::archive(Archive archive) {
  archive.field("eta", eta_);
  archive.field("theta", theta_);
  archive.field("residual", residual_);
  archive.require((eta_.diagonal().array() > 0).all(), "eta", "is not positive definite");
}

}  // namespace kforward
