// From errors that were really made to intervals, and from scores to probabilities.
#pragma once

#include "kforward/stream/records.hpp"

namespace kforward::stream {

// The latest errors, each divided by the size that was expected of it. If they are exchangeable
// with the next one, it falls below the k-th smallest of n with probability k/(n + 1). They seldom
// quite are, so the limits also stretch with each miss of the 90% interval and shrink with each hit
// (adaptive conformal inference; Gibbs and Candès 2021).
class ErrorWindow {
 public:
  void add(double error) {
    if (const auto [low, high] = limits(0.9); std::isfinite(high)) {
      // It may hardly shrink: a target that is nearly always 0 is covered too often by any band.
      const double miss = error < low || error > high;
      stretch_ = std::clamp(stretch_ * (1 + 0.015 * (miss - 0.1)), 0.9, 2.0);
    }
    if (static_cast<Index>(arrivals_.size()) >= length_) {
      sorted_.erase(std::lower_bound(sorted_.begin(), sorted_.end(), arrivals_.front().value));
      arrivals_.pop_front();
    }
    arrivals_.push_back({error});
    sorted_.insert(std::upper_bound(sorted_.begin(), sorted_.end(), error), error);
  }

  // Each tail gets half of what the level leaves. An end is infinite until there are errors enough.
  std::pair<double, double> limits(double level) const {
    const auto count = static_cast<double>(sorted_.size());
    const auto outside =
        static_cast<std::size_t>(std::min(count, (count + 1) * (1 - level) / 2 + 1e-9));
    if (outside == 0) return {-HUGE_VAL, HUGE_VAL};
    return {stretch_ * std::min(0.0, sorted_[outside - 1]),
            stretch_ * std::max(0.0, sorted_[sorted_.size() - outside])};
  }

  void archive(const Archive& archive) {
    archive.count("window_length", length_);
    archive.require(length_ > 0, "window_length", "is out of range");
    archive.number("stretch", stretch_, 0.5);
    archive_records(archive, "window", arrivals_, {});
    if (!archive.loading()) return;
    for (const Error& error : arrivals_) sorted_.push_back(error.value);
    std::sort(sorted_.begin(), sorted_.end());
  }

 private:
  struct Error {
    double value = 0;

    template <class Visit>
    void each(const Visit& visit) {
      visit(value);
    }
  };

  Index length_ = 1024;
  double stretch_ = 1;
  std::deque<Error> arrivals_;
  std::vector<double> sorted_;
};

// Probabilities p ∝ exp(β·score), with β following the likelihood of recent labels by one Newton
// step a row.
class Link {
 public:
  // In place.
  void apply(double* scores, Index classes) const {
    const double top = *std::max_element(scores, scores + classes);
    double sum = 0;
    for (Index c = 0; c < classes; ++c) sum += scores[c] = std::exp(sharpness_ * (scores[c] - top));
    for (Index c = 0; c < classes; ++c) scores[c] /= sum;
  }

  // Returns the probability that the label had.
  double learn(const double* scores, Index classes, Index label) {
    constexpr double kMemory = 0.998, kLeastCurvature = 0.3;
    const double top = *std::max_element(scores, scores + classes);
    double sum = 0, mean = 0, square = 0;
    for (Index c = 0; c < classes; ++c) {
      const double gap = std::max(-3.0, scores[c] - top), p = std::exp(sharpness_ * gap);
      sum += p;
      mean += p * gap;
      square += p * gap * gap;
    }
    mean /= sum;
    const double own = std::max(-3.0, scores[label] - top),
                 before = std::exp(sharpness_ * own) / sum;
    curvature_ = kMemory * curvature_ + std::max(0.0, square / sum - mean * mean);
    const double step = (own - mean) / (curvature_ + kLeastCurvature);
    sharpness_ = std::clamp(sharpness_ + std::clamp(step, -0.5, 0.5), 0.0, 40.0);
    return before;
  }

  template <class Visit>
  void each(const Visit& visit) {
    visit(sharpness_, curvature_);
  }

 private:
  double sharpness_ = 2;
  double curvature_ = 0;
};

}  // namespace kforward::stream
