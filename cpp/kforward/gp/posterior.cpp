#include "kforward/gp/posterior.hpp"

#include <algorithm>
#include <cmath>

#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"
#include "kforward/stats/scaling.hpp"

namespace kforward::gp {
namespace {

// A task cannot be interrupted, so larger posteriors are factored one by one, each by all threads.
constexpr Index kMostPointsInOneTask = 1024;

// The Cholesky factor of I + scale·G. Once scale·G nears 1e16, its rounding errors outweigh I, and
// the diagonal is raised to their size.
Matrix precision_factor(const Matrix& gram, double scale, Team& team) {
  const double trace = scale * gram.trace();
  for (double rounding = 1e-17; rounding < 1e-6; rounding *= 100) {
    Matrix factor = scale * gram;
    add_to_diagonal(factor, std::max(1.0, rounding * trace));
    if (cholesky(factor, team)) return factor;
  }
  throw NumericalError(
      "The posterior has lost its positive definiteness. Call fit to start again.");
}

}  // namespace

double ScaledRows::serial_correlation() const {
  const Index steps = rows.rows() - 1;
  const double roughness = sum_of_squares(rows.topRows(steps) - rows.bottomRows(steps));
  const double variance = ColumnMoments(rows, weights.data()).variance.sum();
  return variance > 0 ? 1 - roughness / (2 * static_cast<double>(steps) * variance) : 0;
}

Features::Features(const Basis& basis, const ScaledRows& batch, Team& team)
    : targets(batch.targets),
      evidence{Matrix::Zero(basis.size(), basis.size()),
               Matrix::Zero(basis.size(), targets.cols())} {
  const Index rows = batch.rows.rows();
  const Vector roots = batch.weights.cwiseSqrt();
  scale_rows(targets, roots.data());
  const auto keep = [&](Matrix& whole, Index first, Matrix slab) {
    if (slab.rows() == rows) return whole.swap(slab);
    whole.resize(rows, basis.size());
    whole.middleRows(first, slab.rows()) = slab;
  };
  for_slabs(rows, basis.size(), [&](Index first, Index count) {
    Matrix k = basis.covariances(batch.rows.middleRows(first, count), team);
    scale_rows(k, &roots[first]);
    Matrix a = times_lower(k, basis.whitener(), true, team);
    add_symmetric_product(evidence.gram, a, a, Form::kTransposeLeft, 1.0, team);
    add_product(evidence.cross, a, targets.middleRows(first, count), Form::kTransposeLeft, 1.0,
                team);
    keep(covariances, first, std::move(k));
    keep(whitened, first, std::move(a));
  });
}

Posterior::Posterior(const Basis& basis, const Evidence& evidence, double share, Team& team)
    : means_(evidence.cross) {
  const RowVector& log_noises = basis.parameters().log_noises;
  for (Index j = 0; j < log_noises.size(); ++j) {
    if (j == 0 || log_noises[j] != log_noises[j - 1]) {
      groups_.push_back({j, 0, std::exp(log_noises[j]), Matrix(), 0.0});
    }
    ++groups_.back().count;
  }
  const auto count = static_cast<Index>(groups_.size());
  const auto solve = [&](Index i) {
    Group& group = groups_[static_cast<std::size_t>(i)];
    const Matrix factor = precision_factor(evidence.gram, share / group.noise, team);
    Matrix means = share / group.noise * evidence.cross.middleCols(group.first, group.count);
    solve_lower(factor, means, team);
    solve_lower_transposed(factor, means, team);
    means_.middleCols(group.first, group.count) = means;
    group.root = invert_lower(factor, team);
    for (Index j = 0; j < factor.rows(); ++j) group.log_determinant -= 2 * std::log(factor(j, j));
  };
  if (basis.size() <= kMostPointsInOneTask) {
    team.run(count, static_cast<double>(count * evidence.gram.size() * basis.size()), solve);
  } else {
    for (Index i = 0; i < count; ++i) solve(i);
  }
  coefficients_ = lower_times(basis.whitener(), true, means_, team);
}

// Potter's update of a square root, which keeps S positive.
void Posterior::observe(const Basis& basis, const ScaledRows& row, Team& team) {
  const Matrix a = times_lower(basis.covariances(row.rows, team), basis.whitener(), true, team);
  const Matrix errors = row.targets - product(a, means_, Form::kPlain, team);
  for (Group& group : groups_) {
    const Matrix f = product(a, group.root, Form::kTransposeRight, team);
    const Matrix gain = product(f, group.root, Form::kPlain, team);  // (Sa)ᵀ
    const double precision = row.weights[0] / group.noise;
    const double innovation = 1 + precision * sum_of_squares(f);
    const double shrinkage = precision / (innovation + std::sqrt(innovation));
    for (Index i = 0; i < basis.size(); ++i) {
      kernels::add_multiple(&group.root(i, 0), -shrinkage * f(0, i), gain.data(), gain.size());
      for (Index j = group.first; j < group.first + group.count; ++j) {
        means_(i, j) += precision / innovation * gain(0, i) * errors(0, j);
      }
    }
    group.log_determinant -= std::log(innovation);
  }
  triangular_ = false;
  coefficients_ = lower_times(basis.whitener(), true, means_, team);
}

Matrix Posterior::covariance(Index target, Team& team) const {
  const Group& group = *std::find_if(groups_.begin(), groups_.end(), [&](const Group& candidate) {
    return target < candidate.first + candidate.count;
  });
  return symmetric_product(group.root, group.root, Form::kTransposeLeft, team);
}

Matrix Posterior::variances(const Basis& basis, const Matrix& covariances, Team& team) const {
  const Matrix a = times_lower(covariances, basis.whitener(), true, team);
  const Vector explained = row_squares(a);
  Matrix out(a.rows(), means_.cols());
  for (const Group& group : groups_) {
    const Matrix spread = triangular_ ? times_lower(a, group.root, true, team)
                                      : product(a, group.root, Form::kTransposeRight, team);
    const Vector squares = row_squares(spread);
    for (Index n = 0; n < a.rows(); ++n) {
      std::fill_n(&out(n, group.first), group.count,
                  std::max(0.0, basis.signal() - explained[n]) + squares[n]);
    }
  }
  return out;
}

double Posterior::divergence() const {
  double twice = sum_of_squares(means_) - static_cast<double>(means_.size());
  for (const Group& group : groups_) {
    twice +=
        static_cast<double>(group.count) * (sum_of_squares(group.root) - group.log_determinant);
  }
  return twice / 2;
}

}  // namespace kforward::gp
