// The first rows of a network's stream, held until they have given the input scale.
//
// A scale cannot change under a state that was learned with it. So while these rows arrive, the
// scale is taken again at fixed row counts, and the heads learn the held rows afresh. Only rows of
// positive weight count, and a batch that has none passes by, neither held nor learned, unless
// it has rows to age.
#pragma once

#include <algorithm>

#include "kforward/base/archive.hpp"

namespace kforward {

class Warmup {
 public:
  // The scale is taken at the full length, and at two thirds of it, and so on.
  Warmup(Index length, Index features, Index targets)
      : features_(features), held_(0, features + targets + 2) {
    for (Index point = length; point > 0; point = point * 2 / 3)
      points_.insert(points_.begin(), point);
  }

  bool active() const { return !points_.empty(); }
  Index length() const { return active() ? points_.back() : 0; }
  Index size() const { return held_.rows(); }
  Index weighted() const { return (held_.col(held_.cols() - 2).array() > 0).count(); }
  Index passed() const { return passed_; }
  // A negative count takes such rows back.
  void pass(Index rows) { passed_ = std::max<Index>(0, passed_ + rows); }

  // For a count of rows that is at least 1.
  Index last_point(Index rows) const {
    return std::upper_bound(points_.begin(), points_.end(), rows)[-1];
  }
  // For one below the length.
  Index next_point(Index rows) const {
    return *std::upper_bound(points_.begin(), points_.end(), rows);
  }

  auto rows() const { return held_.leftCols(features_); }
  auto targets() const { return held_.middleCols(features_, held_.cols() - features_ - 2); }
  Vector weights() const { return held_.col(held_.cols() - 2); }
  // For each row, the size of the batch that starts there, or 0.
  Vector batch_sizes() const { return held_.col(held_.cols() - 1); }

  void hold(const MatrixIn& rows, const MatrixIn& targets, const double* weights, Index batch) {
    const Index count = rows.rows();
    Vector sizes = Vector::Zero(count);
    for (Index i = 0; i < count; i += batch)
      sizes[i] = static_cast<double>(std::min(batch, count - i));
    held_.conservativeResize(size() + count, Eigen::NoChange);
    held_.bottomRows(count) << rows, targets, Eigen::Map<const Vector>(weights, count), sizes;
  }

  // Removes the latest held row with these values. Returns false if there is none.
  bool drop(const RowVector& row, const RowVector& target, double weight) {
    const Index last = held_.cols() - 1;
    for (Index i = size() - 1; i >= 0; --i) {
      if (rows().row(i) != row || held_(i, last - 1) != weight) continue;
      if (weight > 0 && targets().row(i) != target) continue;
      Index start = i;
      while (held_(start, last) == 0) --start;
      const double rest = --held_(start, last);
      held_.middleRows(i, size() - i - 1) = held_.bottomRows(size() - i - 1).eval();
      held_.conservativeResize(size() - 1, Eigen::NoChange);
      if (rest > 0) held_(start, last) = rest;
      return true;
    }
    return false;
  }

  void restart() {
    passed_ = 0;
    held_.resize(0, held_.cols());
  }

  void finish() {
    points_.clear();
    held_.resize(0, held_.cols());
  }

  void select_targets(const Selection& selection) {
    Matrix held(size(), features_ + static_cast<Index>(selection.size()) + 2);
    held.leftCols(features_) = rows();
    held.middleCols(features_, held.cols() - features_ - 2) = select_columns(targets(), selection);
    held.rightCols(2) = held_.rightCols(2);
    held_ = std::move(held);
  }

  void archive(Archive archive) {
    archive_points(archive);
    archive.count("passed", passed_);
    archive.rows("held", held_);
    const Vector sizes = batch_sizes();
    Index at = 0;
    while (at < size() && sizes[at] >= 1 && sizes[at] <= static_cast<double>(size() - at)) {
      at += static_cast<Index>(sizes[at]);
    }
    archive.require(at == size() && (active() ? weighted() < length() : size() == 0) &&
                        (weights().array() >= 0).all(),
                    "held", "is inconsistent");
  }

 private:
  void archive_points(Archive archive) {
    const Index longest = length();
    Matrix points =
        Eigen::Map<Eigen::VectorX<Index>>(points_.data(), static_cast<Index>(points_.size()))
            .cast<double>();
    archive.rows("points", points);
    if (!archive.loading()) return;
    points_.clear();
    for (const double point : points.reshaped()) {
      archive.require(Archive::is_count(point, longest) &&
                          (active() ? point > static_cast<double>(length()) : point == 1),
                      "points", "is out of range");
      points_.push_back(static_cast<Index>(point));
    }
  }

  // The counts of rows at which the scale is taken, rising from 1. None once it is final.
  std::vector<Index> points_;
  Index passed_ = 0;
  Index features_;
  Matrix held_;  // A row is [x, y, weight, batch size].
};

}  // namespace kforward
