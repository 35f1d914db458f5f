#include "kforward/ridge/running_solution.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"
#include "kforward/linalg/random.hpp"

namespace kforward {

Matrix trace_probes(Index features) {
  constexpr Index kProbes = 32;
  if (features <= kProbes) return identity(features);
  Matrix probes(features, kProbes);
  Random random;
  const double size = 1 / std::sqrt(static_cast<double>(kProbes));
  for (Index i = 0; i < probes.size(); ++i)
    probes.data()[i] = random.uniform() < 0.5 ? -size : size;
  return transposed(probes);
}

void RunningSolution::keep(const Batch& batch) {
  constexpr Index kMostRows = 16;
  const auto is_negative = [](double weight) { return weight < 0; };
  if (rows_.rows() + batch.size() > kMostRows ||
      std::any_of(batch.weights, batch.weights + batch.size(), is_negative)) {
    return reset();
  }
  append_rows(rows_, batch.scaled_rows());
  append_rows(targets_, batch.scaled_targets());
}

bool RunningSolution::catch_up(const Solver& solver, Team& team) {
  constexpr Index kMostSteps = 4096;  // Rounding errors add up.
  if (rows_.rows() == 0) return true;
  const Projection batch = solver.project(rows_, team);
  Matrix lower = identity(rows_.rows());
  add_scaled(lower, batch.gram, -1);
  if (++steps_ > kMostSteps || !cholesky(lower, team) || diagonal_of(lower).minCoeff() < 1e-2) {
    return false;
  }
  const Matrix gain = solver.gain(batch, identity(rows_.rows()), team);
  add_product(targets_, rows_, theta_, Form::kPlain, -1.0, team);
  add_product(theta_, gain, targets_, Form::kPlain, 1.0, team);
  Matrix probed = transposed(product(probes_, gain, Form::kPlain, team));
  solve_lower(lower, probed, team);
  trace_ -= sum_of_squares(probed);
  return true;
}

void RunningSolution::update(const Solver& solver, const Vector& penalties, bool follow,
                             Team& team) {
  const Index features = penalties.size();
  if (!std::exchange(is_kept_, false) || !catch_up(solver, team)) {
    if (signs_.cols() != features) signs_ = trace_probes(features);
    probes_ = signs_;
    scale_columns(probes_, Vector(penalties.cwiseSqrt()).data());
    theta_ = solver.coefficients(team);
    trace_ = diagonal_of(solver.project(probes_, team).gram).sum();
    steps_ = 0;
  }
  rows_.resize(0, features);
  targets_.resize(0, theta_.cols());
  is_kept_ = follow;
}

}  // namespace kforward
