// The first rows of a network's stream, held until they have given the input scale.
//
// A scale cannot change under a state that was learned with it. So while these rows arrive, the
// scale is taken again at fixed row counts, and the heads learn the held rows afresh.
#pragma once

#include <algorithm>

#include "kforward/base/archive.hpp"

namespace kforward {

class Warmup {
 public:
  Warmup(Index length, Index features, Index targets)
      : length_(length), features_(features), held_(0, features + targets + 2) {}

  bool active() const { return length_ > 0; }
  Index length() const { return length_; }
  Index size() const { return held_.rows(); }

  // The counts at which the scale is taken: the full length, and two thirds of it, and so on.
  Index last_point(Index rows) const {
    Index point = length_;
    while (point > rows) point = point * 2 / 3;
    return point;
  }
  Index next_point(Index rows) const {
    Index point = length_;
    while (point * 2 / 3 > rows) point = point * 2 / 3;
    return point;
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
      if (rows().row(i) != row || targets().row(i) != target || held_(i, last - 1) != weight)
        continue;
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

  void finish() {
    length_ = 0;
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
    archive.count("length", length_, length_);
    archive.rows("held", held_);
    const Vector sizes = batch_sizes();
    Index at = 0;
    while (at < size() && sizes[at] >= 1 && sizes[at] <= static_cast<double>(size() - at)) {
      at += static_cast<Index>(sizes[at]);
    }
    archive.require(
        at == size() && size() < std::max<Index>(length_, 1) && (weights().array() >= 0).all(),
        "held", "is inconsistent");
  }

 private:
  Index length_;  // 0 once the scale is final.
  Index features_;
  Matrix held_;  // A row is [x, y, weight, batch size].
};

}  // namespace kforward
