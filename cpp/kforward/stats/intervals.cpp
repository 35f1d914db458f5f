#include "kforward/stats/intervals.hpp"

#include <algorithm>
#include <utility>

#include "kforward/base/records.hpp"
#include "kforward/linalg/matrices.hpp"
#include "kforward/stats/quantiles.hpp"

namespace kforward {

namespace {

// Errors come in no order, so a search that branches would guess wrong at every other step.
Index count_below(const std::vector<double>& sorted, double value) {
  if (sorted.empty()) return 0;
  const double* first = sorted.data();
  for (std::size_t count = sorted.size(), half; (half = count / 2) > 0; count -= half) {
    first += half * (first[half - 1] < value);
  }
  return first - sorted.data() + (*first < value);
}

}  // namespace

void ErrorWindow::adapt() {
  if (tried_ == 0) return;
  // It may hardly shrink: a target that is nearly always 0 is covered too often by any band.
  const double misses = std::exchange(missed_, 0) / std::exchange(tried_, 0);
  stretch_ = std::clamp(stretch_ * (1 + 0.015 * (misses - 0.1)), 0.9, 2.0);
}

double ErrorWindow::quantile(double share) const {
  constexpr double kPriorErrors = 40;
  const auto prior = [](double below) { return 0.6 * std::log(below / (1 - below)); };  // Logistic.
  const auto count = static_cast<double>(sorted_.size());
  if (count < 3) return prior(share);
  const double edge = 1 / (count + 1), within = std::clamp(share, edge, 1 - edge);
  const double place = std::clamp(within * (count + 1) - 1, 0.0, count - 1);
  const auto below = static_cast<std::size_t>(std::min(place, count - 2));
  double own =
      sorted_[below] + (place - static_cast<double>(below)) * (sorted_[below + 1] - sorted_[below]);
  if (within != share) {
    const double range = (sorted_.back() - sorted_.front()) / (2 * prior(1 - edge));
    own += range * (prior(share) - prior(within));
  }
  if (static_cast<Index>(sorted_.size()) >= length_ / 2) return stretch_ * own;
  return (stretch_ * own * count + kPriorErrors * prior(share)) / (count + kPriorErrors);
}

void ErrorWindow::add_together(double error) {
  if (const auto [low, high] = limits(0.9); std::isfinite(high)) {
    ++tried_;
    missed_ += error < low || error > high;
  }
  // The errors between the one that leaves and the one that comes move by a place.
  if (static_cast<Index>(arrivals_.size()) < length_) {
    sorted_.insert(sorted_.begin() + count_below(sorted_, error), error);
  } else {
    double* const leaving = sorted_.data() + count_below(sorted_, arrivals_.front());
    double* const coming = sorted_.data() + count_below(sorted_, error);
    if (coming > leaving) {
      *std::copy(leaving + 1, coming, leaving) = error;
    } else {
      *(std::copy_backward(coming, leaving, leaving + 1) - 1) = error;
    }
    arrivals_.pop_front();
  }
  arrivals_.push_back(error);
}

Interval ErrorWindow::limits(double level) const {
  const auto count = static_cast<double>(sorted_.size());
  const auto outside =
      static_cast<std::size_t>(std::min(count, (count + 1) * (1 - level) / 2 + 1e-9));
  if (outside == 0) return {-HUGE_VAL, HUGE_VAL};
  return {stretch_ * std::min(0.0, sorted_[outside - 1]),
          stretch_ * std::max(0.0, sorted_[sorted_.size() - outside])};
}

void ErrorWindow::archive(Archive archive) {
  archive.count("window_length", length_);
  archive.require(length_ > 0, "window_length");
  archive.number("stretch", stretch_, 0.5);
  archive.number("tried", tried_, 0.0);
  archive.number("missed", missed_, 0.0, tried_);
  RecordArchive::list(archive, "window", arrivals_);
  if (!archive.loading()) return;
  sorted_.assign(arrivals_.begin(), arrivals_.end());
  std::sort(sorted_.begin(), sorted_.end());
}

DeviationFactors::DeviationFactors(Index targets)
    : scores_(0, targets + 1), factors_(RowVector::Ones(targets)) {}

void DeviationFactors::add(const Matrix& scores) {
  // Targets that have come to rest are predicted exactly, which need not last.
  constexpr double kLeastFactor = 1e-3;
  append_latest(scores_, scores, kMostScores);
  for (Index j = 0; j < factors_.size(); ++j) {
    std::vector<std::pair<double, double>> known;
    for (Index i = 0; i < scores_.rows(); ++i) {
      if (scores_(i, j) >= 0) known.emplace_back(scores_(i, j), scores_(i, factors_.size()));
    }
    const double least = static_cast<Index>(known.size()) < kFewestScores ? 1 : kLeastFactor;
    factors_[j] =
        known.empty() ? 1 : std::max(least, upper_quantile(std::move(known), 0.05) / 1.96);
  }
}

void DeviationFactors::keep_worse(const Matrix& scores) {
  if (!has_scores_enough() || scores.rows() < kFewestScores) return add(scores);
  DeviationFactors other(factors_.size());
  other.add(scores);
  for (Index j = 0; j < factors_.size(); ++j) {
    (other.factors_[j] > factors_[j] ? scores_ : other.scores_).col(j).setConstant(-1);
  }
  append_rows(scores_, other.scores_);
  factors_ = factors_.cwiseMax(other.factors_);
}

void DeviationFactors::archive(Archive archive) {
  archive.rows("scores", scores_);
  archive.require(is_within(scores_.rightCols(1), kSmallestWeight, kLargestValue), "scores");
  archive.field("factors", factors_, kSmallestWeight);
}

}  // namespace kforward
