#include "kforward/forward/bayes_k.hpp"

#include <algorithm>

#include "kforward/linalg/linalg.hpp"

namespace kforward {
namespace {

double inverse_trace(const Matrix& lower, Team& team) {
  return invert_lower(lower, team).squaredNorm();
}

[[noreturn]] void throw_diverged() {
  throw NumericalError(
      {"The Bayes rule for k diverged, as it can when leverages are far above 1. Use ",
       MessagePart("k", "auto"), ", or scale the columns, raise alpha or lower bayes_scale."});
}

}  // namespace

// `trace` covers `rank` directions of the batch; each of the others has the eigenvalue 0.
double BayesK::harmonic_mean(double trace, Index rank, Index size) const {
  return settings_.scale * static_cast<double>(size) /
         (trace + static_cast<double>(size - rank) / settings_.jitter);
}

double BayesK::batch_ks(const PerK&, const Ridge& ridge, const Lookahead& batch, Team& team) const {
  if (settings_.shared || recomputed_k_ == 0) return recomputed_k_;
  Matrix lower;
  if (k_ == 0) {
    // After the first batch, η_t is still the prior's I/λ.
    const Matrix& rows = batch.rows();
    lower = shifted_factor(symmetric_product(rows, rows, Form::kTransposeRight, team), &rows,
                           1 / ridge.alpha(), settings_.jitter, team);
  } else {
    Matrix link = ridge.solver(team).cross(rows_, batch.rows(), &batch.projection(), team);
    solve_lower(middle_, link, team);
    Matrix gram = batch.projection().gram;
    add_symmetric_product(gram, link, link, Form::kTransposeLeft, 1 - k_, team);
    // With k′ > 1 this is a difference, which rounding can push below zero.
    for (double lift = 0;
         (lower = shifted_factor(gram, nullptr, 1, settings_.jitter + lift, team)).size() == 0;) {
      lift = std::max({1e-14, 100 * lift, 1e-14 * batch.projection().gram.trace()});
      if (!(lift < kLargestValue)) throw_diverged();
    }
  }
  return harmonic_mean(inverse_trace(lower, team), lower.rows(), batch.size());
}

Vector BayesK::own_ks(const Ridge& ridge, const MatrixIn& rows, const double* leverage,
                      Team& team) const {
  if (settings_.shared || recomputed_k_ == 0) return Vector::Constant(rows.rows(), recomputed_k_);
  const Matrix centred = ridge.centred(rows);
  Vector spread;
  if (k_ == 0) {
    spread = centred.rowwise().squaredNorm() / ridge.alpha();
  } else {
    Matrix link = ridge.solver(team).cross(rows_, centred, nullptr, team);
    solve_lower(middle_, link, team);
    spread = Eigen::Map<const Vector>(leverage, rows.rows()) +
             (1 - k_) * link.colwise().squaredNorm().transpose();
  }
  return settings_.scale * (spread.cwiseMax(0.0).array() + settings_.jitter);
}

// Each eigenvalue h of H adds 1 / (h/(1 + kh) + σ) = (k + 1/(a·h + σ)) / a, where a = 1 + σk.
double BayesK::recompute(const Lookahead& batch, double k, Team& team) const {
  const double a = 1 + settings_.jitter * k;
  const Index rank = batch.rows().rows();
  const double trace = inverse_trace(batch.factor(a, settings_.jitter), team);
  return harmonic_mean((k * static_cast<double>(rank) + trace) / a, rank, batch.size());
}

void BayesK::teach(Ridge& ridge, const Attempt& attempt, const Batch& lesson, Team& team) {
  const auto& [batch, k, signal] = attempt;
  const Eigen::Map<const Eigen::ArrayXd> w(lesson.weights, lesson.size());
  if ((w == 0).all()) return;
  const double recomputed = recompute(batch, k, team);
  const Matrix corrected = lesson.targets + (recomputed - k) * signal;
  if (!(corrected.array().abs() <= kLargestValue).all() || !(recomputed > 0) ||
      !(std::max(k, recomputed) <= kLargestValue)) {
    throw_diverged();
  }

  const bool unchanged = !ridge.settings().intercept && !batch.is_tall() && (w == 1).all();
  Matrix learned;
  ridge.learn(lesson.rows, corrected, lesson.weights, team,
              unchanged ? &batch.projection() : nullptr, settings_.shared ? nullptr : &learned);
  k_ = k;
  recomputed_k_ = recomputed;
  if (!settings_.shared && k > 0) {
    remember(ridge, std::move(learned), unchanged ? &batch : nullptr, team);
  }
}

void BayesK::remember(const Ridge& ridge, Matrix learned, const Lookahead* same_rows, Team& team) {
  rows_ = at_most_square(std::move(learned), team);
  const Matrix identity = Matrix::Identity(rows_.rows(), rows_.rows());
  Matrix after;  // B′η†B′ᵀ, now that B′ is learned
  if (same_rows) {
    const Matrix root = invert_lower(same_rows->factor(1.0, 1.0), team);
    after = identity - symmetric_product(root, root, Form::kTransposeLeft, team);
  } else {
    after = ridge.solver(team).project(rows_, team).gram;
  }
  middle_ = identity - (1 - k_) * after;
  if (cholesky(middle_, team)) return;
  ridge.solver(team).take_blame();
  throw_diverged();
}

void BayesK::archive(Archive head) {
  const Archive archive = head.section("bayes");
  archive.number("k", k_, 0.0);
  archive.number("recomputed_k", recomputed_k_, 0.0);
  archive.rows("rows", rows_);
  archive.require(rows_.rows() <= rows_.cols() && (settings_.shared || k_ == 0 || rows_.rows() > 0),
                  "rows", "has the wrong shape");
  if (archive.loading()) middle_.resize(rows_.rows(), rows_.rows());
  archive.field("middle", middle_);
  archive.require((middle_.diagonal().array() > 0).all(), "middle", "is not positive definite");
}

}  // namespace kforward
