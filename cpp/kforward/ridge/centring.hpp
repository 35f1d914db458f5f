// An unpenalised intercept, as a transform of rows.
//
// With u = x − x̄, v = y − ȳ and W the weight so far, learning (u, v) with weight W·w/(W + w) and
// no intercept is the same as learning (x, y) with weight w and one (Welford's update).
#pragma once

#include "kforward/base/archive.hpp"
#include "kforward/kernels/centring.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {

// A running mean, kept relative to the first row: a column near 1e12 would otherwise lose the
// digits in which its rows differ.
class RunningMean {
 public:
  explicit RunningMean(Index size) : origin_(Matrix::Zero(1, size)), offset_(origin_) {}

  double value(Index j) const { return origin_(0, j) + offset_(0, j); }
  Matrix value() const { return distance_from(RunningMean(origin_.size())); }
  Matrix distance_from(const RunningMean& other) const {
    Matrix distance = origin_;
    for (Index j = 0; j < distance.size(); ++j) {
      distance(0, j) =
          (origin_(0, j) - other.origin_(0, j)) + (offset_(0, j) - other.offset_(0, j));
    }
    return distance;
  }
  void centre(const kernels::BlockIn& rows, double* out) const {
    kernels::centre(origin_.data(), offset_.data(), rows, out);
  }

  // For the kernels that move it row by row.
  kernels::Mean view() { return {origin_.data(), offset_.data()}; }
  void start_at(const double* row) {
    std::copy_n(row, origin_.size(), origin_.data());
    offset_.setZero();
  }
  double origin(Index j) const { return origin_(0, j); }
  double offset(Index j) const { return offset_(0, j); }
  void clear(Index j) { origin_(0, j) = offset_(0, j) = 0; }
  void move(const Matrix& distance, double share) { add_scaled(offset_, distance, share); }

  // Makes the mean its own origin, exactly (Knuth's two-sum), so that the first row is gone.
  void rebase() {
    for (Index j = 0; j < origin_.size(); ++j) {
      const double sum = value(j), moved = sum - origin_(0, j);
      offset_(0, j) = (origin_(0, j) - (sum - moved)) + (offset_(0, j) - moved);
      origin_(0, j) = sum;
    }
  }

  void add_column(Index from, Index to) {
    for (Matrix* part : {&origin_, &offset_}) (*part)(0, to) += (*part)(0, from);
  }
  void select(const Selection& selection) {
    for (Matrix* part : {&origin_, &offset_}) *part = select_columns(*part, selection);
  }
  void archive(Archive archive) {
    archive.field("origin", origin_);
    archive.field("offset", offset_);
  }

 private:
  Matrix origin_, offset_;  // One row each.
};

}  // namespace kforward
