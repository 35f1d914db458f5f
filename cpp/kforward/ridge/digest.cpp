#include "kforward/ridge/digest.hpp"

#include "kforward/base/random.hpp"
#include "kforward/linalg/linalg.hpp"

namespace kforward {
namespace {

Matrix trace_probes(Index features) {
  constexpr Index kProbes = 32;
  Matrix probes = Matrix::Identity(std::min(features, kProbes), features);
  if (features <= kProbes) return probes;
  Random random;
  const double size = 1 / std::sqrt(static_cast<double>(kProbes));
  for (double& value : probes.reshaped()) value = random.uniform() < 0.5 ? -size : size;
  return probes;
}

}  // namespace

void Digest::keep(const MatrixIn& rows, const MatrixIn& targets, const double* weights) {
  constexpr Index kMostRows = 16;
  const Index old = rows_.rows();
  if (old + rows.rows() > kMostRows) return clear();
  rows_.conservativeResize(old + rows.rows(), Eigen::NoChange);
  targets_.conservativeResize(old + rows.rows(), Eigen::NoChange);
  for (Index i = 0; i < rows.rows(); ++i) {
    if (weights[i] < 0) return clear();
    rows_.row(old + i) = std::sqrt(weights[i]) * rows.row(i);
    targets_.row(old + i) = std::sqrt(weights[i]) * targets.row(i);
  }
}

bool Digest::catch_up(const Solver& solver, Team& team) {
  constexpr Index kMostSteps = 4096;  // Rounding errors add up.
  if (rows_.rows() == 0) return true;
  const Projection batch = solver.project(rows_, team);
  const Matrix identity = Matrix::Identity(rows_.rows(), rows_.rows());
  Matrix lower = identity - batch.gram;
  if (++steps_ > kMostSteps || !cholesky(lower, team) || lower.diagonal().minCoeff() < 1e-2) {
    return false;
  }
  const Matrix gain = solver.gain(batch, identity, team);
  add_product(targets_, rows_, theta_, Form::kPlain, -1.0, team);
  add_product(theta_, gain, targets_, Form::kPlain, 1.0, team);
  Matrix probed = product(probes_, gain, Form::kPlain, team).transpose();
  solve_lower(lower, probed, team);
  trace_ -= probed.squaredNorm();
  return true;
}

void Digest::update(const Solver& solver, Index features, bool follow, Team& team) {
  if (!std::exchange(is_kept_, false) || !catch_up(solver, team)) {
    if (probes_.cols() != features) probes_ = trace_probes(features);
    theta_ = solver.coefficients(team);
    trace_ = solver.project(probes_, team).gram.trace();
    steps_ = 0;
  }
  rows_.resize(0, features);
  targets_.resize(0, theta_.cols());
  is_kept_ = follow;
}

}  // namespace kforward
