// An unpenalised intercept, as a transform of rows.
//
// With u = x − x̄, v = y − ȳ and W the weight so far, learning (u, v) with weight W·w/(W + w) and
// no intercept is the same as learning (x, y) with weight w and one (Welford's update).
#pragma once

#include "kforward/base/archive.hpp"
#include "kforward/kernels/centring.hpp"

namespace kforward {

// A running mean, kept relative to the first row: a column near 1e12 would otherwise lose the
// digits in which its rows differ.
class RunningMean {
 public:
  explicit RunningMean(Index size);

  double value(Index j) const { return origin_[j] + offset_[j]; }
  Matrix value() const;  // One row, as all these are.
  Matrix distance_from(const RunningMean& other) const;
  void centre(const kernels::BlockIn& rows, double* out) const {
    kernels::centre(origin_.data(), offset_.data(), rows, out);
  }

  // For the kernels that move it row by row.
  kernels::Mean view() { return {origin_.data(), offset_.data()}; }
  void start_at(const double* row);
  void move(const Matrix& distance, double share);
  // Makes the mean its own origin, exactly (Knuth's two-sum), so that the first row is gone.
  void rebase();

  void extend(Index count);
  void select(const Selection& selection);
  void archive(Archive archive);

 private:
  RowVector origin_;
  RowVector offset_;
};

}  // namespace kforward
