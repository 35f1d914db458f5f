#include "kforward/forward/bayes_k.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

double inverse_trace(const Matrix& lower, Team& team) {
  return sum_of_squares(invert_lower(lower, team));
}

[[noreturn]] void throw_diverged() {
  throw NumericalError(
      {"The Bayes rule for k diverged, as it can when leverages are far above 1. Use ",
       MessagePart("k", "auto"), ", or scale the columns, raise alpha or lower bayes_scale."});
}

}  // namespace

// `trace` covers `rank` directions of the batch; each of the others has the eigenvalue 0.
double BayesK::harmonic_mean(double trace, Index rank, Index size) const {
  return settings().bayes_scale * static_cast<double>(size) /
         (trace + static_cast<double>(size - rank) / settings().bayes_jitter);
}

Offer BayesK::for_batch(const Ridge& ridge, const Lookahead& batch, Team& team) const {
  if (is_shared() || recomputed_k_ == 0) return recomputed_k_;
  Matrix lower;
  if (k_ == 0) {
    // After the first batch, η_t is still the prior's I/λ.
    const Matrix& rows = batch.rows();
    lower = shifted_factor(symmetric_product(rows, rows, Form::kTransposeRight, team), &rows,
                           1 / ridge.alpha(), settings().bayes_jitter, team);
  } else {
    Matrix link = ridge.solver(team).cross(rows_, batch.rows(), &batch.projection(), team);
    solve_lower(middle_, link, team);
    Matrix gram = batch.projection().gram;
    add_symmetric_product(gram, link, link, Form::kTransposeLeft, 1 - k_, team);
    // With k′ > 1 this is a difference, which rounding can push below zero.
    for (double lift = 0;
         (lower = shifted_factor(gram, nullptr, 1, settings().bayes_jitter + lift, team)).size() ==
         0;) {
      lift = std::max({1e-14, 100 * lift, 1e-14 * diagonal_of(batch.projection().gram).sum()});
      if (!(lift < kLargestValue)) throw_diverged();
    }
  }
  return harmonic_mean(inverse_trace(lower, team), lower.rows(), batch.size());
}

Vector BayesK::for_rows(const Ridge& ridge, const MatrixIn& rows, const double* leverage,
                        Team& team) const {
  if (is_shared() || recomputed_k_ == 0) return Vector::Constant(rows.rows(), recomputed_k_);
  const Matrix centred = ridge.centred(rows);
  Vector ks(rows.rows());
  const auto set = [&](Index i, double spread) {
    ks[i] = settings().bayes_scale * (std::max(spread, 0.0) + settings().bayes_jitter);
  };
  if (k_ == 0) {
    const Vector squares = row_squares(centred);
    for (Index i = 0; i < ks.size(); ++i) set(i, squares[i] / ridge.alpha());
  } else {
    Matrix link = ridge.solver(team).cross(rows_, centred, nullptr, team);
    solve_lower(middle_, link, team);
    const RowVector squares = column_squares(link);
    for (Index i = 0; i < ks.size(); ++i) set(i, leverage[i] + (1 - k_) * squares[i]);
  }
  return ks;
}

// Each eigenvalue h of H adds 1 / (h/(1 + kh) + σ) = (k + 1/(a·h + σ)) / a, where a = 1 + σk.
double BayesK::recompute(const Lookahead& batch, double k, Team& team) const {
  const double a = 1 + settings().bayes_jitter * k;
  const Index rank = batch.rows().rows();
  const double trace = inverse_trace(batch.factor(a, settings().bayes_jitter), team);
  return harmonic_mean((k * static_cast<double>(rank) + trace) / a, rank, batch.size());
}

void BayesK::learn(Ridge& ridge, const Prediction& prediction, const Batch& batch, Team& team) {
  const auto& [lookahead, k, signal] = prediction;
  const auto weights_are = [&](double value) {
    return std::count(batch.weights, batch.weights + batch.size(), value) == batch.size();
  };
  if (weights_are(0)) return;
  const double recomputed = recompute(lookahead, k, team);
  Matrix corrected = batch.targets;
  add_scaled(corrected, signal, recomputed - k);
  if (!is_within(corrected, -kLargestValue, kLargestValue) || !(recomputed > 0) ||
      !(std::max(k, recomputed) <= kLargestValue)) {
    throw_diverged();
  }

  const bool unchanged = !ridge.settings().intercept && !lookahead.is_tall() && weights_are(1);
  Matrix learned;
  ridge.learn({batch.rows, corrected, batch.weights}, team,
              unchanged ? &lookahead.projection() : nullptr, is_shared() ? nullptr : &learned);
  k_ = k;
  recomputed_k_ = recomputed;
  if (!is_shared() && k > 0) {
    remember(ridge, std::move(learned), unchanged ? &lookahead : nullptr, team);
  }
}

void BayesK::remember(const Ridge& ridge, Matrix learned, const Lookahead* same_rows, Team& team) {
  rows_ = at_most_square(std::move(learned), team);
  Matrix after = middle_ = identity(rows_.rows());  // B′η†B′ᵀ, now that B′ is learned
  if (same_rows) {
    const Matrix root = invert_lower(same_rows->factor(1.0, 1.0), team);
    add_symmetric_product(after, root, root, Form::kTransposeLeft, -1.0, team);
  } else {
    after = ridge.solver(team).project(rows_, team).gram;
  }
  add_scaled(middle_, after, k_ - 1);
  if (cholesky(middle_, team)) return;
  ridge.solver(team).throw_if_cause();
  throw_diverged();
}

void BayesK::archive(Archive head) {
  const Archive archive = head.section("bayes");
  archive.number("k", k_, 0.0);
  archive.number("recomputed_k", recomputed_k_, 0.0);
  archive.rows("rows", rows_);
  archive.require(rows_.rows() <= rows_.cols() && (is_shared() || k_ == 0 || rows_.rows() > 0),
                  "rows", "has the wrong shape");
  if (archive.loading()) middle_.resize(rows_.rows(), rows_.rows());
  archive.field("middle", middle_);
  archive.require(has_positive_diagonal(middle_), "middle", "is not positive definite");
}

}  // namespace kforward
