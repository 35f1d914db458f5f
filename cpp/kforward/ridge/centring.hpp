// An unpenalised intercept, as a transform of rows.
//
// With u = x − x̄, v = y − ȳ and W the weight so far, learning (u, v) with weight W·w/(W + w) and
// no intercept is the same as learning (x, y) with weight w and one (Welford's update).
#pragma once

#include "kforward/base/archive.hpp"

namespace kforward {

// A running mean, kept relative to the first row: a column near 1e12 would otherwise lose the
// digits in which its rows differ.
class RunningMean {
 public:
  explicit RunningMean(Index size) : origin_(RowVector::Zero(size)), offset_(origin_) {}

  RowVector value() const { return origin_ + offset_; }
  double value(Index j) const { return origin_[j] + offset_[j]; }
  RowVector distance_from(const RunningMean& other) const {
    return (origin_ - other.origin_) + (offset_ - other.offset_);
  }

  void start_at(const double* row) {
    origin_ = Eigen::Map<const RowVector>(row, origin_.size());
    offset_.setZero();
  }

  void centre(const MatrixIn& rows, MatrixOut out) const {
    for (Index i = 0; i < rows.rows(); ++i) out.row(i) = (rows.row(i) - origin_) - offset_;
  }

  // Centres each row on the mean before it, and moves the mean by that row's share of the weight.
  // `means` (contiguous, like `out`) receives those means.
  void centre_and_move(const MatrixIn& rows, const double* shares, MatrixMap out,
                       double* means = nullptr) {
    advance<32>(0, rows, shares, out.data(), means);
  }

  // The same two for one value of a lone row.
  double centred(Index j, double value) const { return (value - origin_[j]) - offset_[j]; }
  double centre_and_move(Index j, double value, double share) {
    const double distance = centred(j, value);
    offset_[j] += share * distance;
    return distance;
  }

  void move(const RowVector& step) { offset_ += step; }

  // Makes the mean its own origin, exactly (Knuth's two-sum), so that the first row is gone.
  void rebase() {
    const RowVector sum = value();
    const RowVector moved = sum - origin_;
    offset_ = (origin_ - (sum - moved)) + (offset_ - moved);
    origin_ = sum;
  }

  void extend(Index count) {
    origin_ = with_zero_columns(origin_, count);
    offset_ = with_zero_columns(offset_, count);
  }

  void select(const Selection& selection) {
    origin_ = select_columns(origin_, selection);
    offset_ = select_columns(offset_, selection);
  }

  void archive(Archive archive) {
    archive.field("origin", origin_);
    archive.field("offset", offset_);
  }

 private:
  friend class RidgeLanes;

  template <Index kWidth>
  void advance(Index column, const MatrixIn& rows, const double* shares, double* out,
               double* means);

  RowVector origin_;
  RowVector offset_;
};

// A few columns at a time, so that their means stay in registers down the rows.
template <Index kWidth>
void RunningMean::advance(Index column, const MatrixIn& rows, const double* shares, double* out,
                          double* means) {
  using Part = Eigen::Array<double, 1, kWidth>;
  for (; column + kWidth <= rows.cols(); column += kWidth) {
    const Part origin = Part::Map(origin_.data() + column);
    Part offset = Part::Map(offset_.data() + column);
    const double* from = rows.data() + column;
    const Index count = rows.rows(), from_stride = rows.outerStride(), stride = rows.cols();
    for (Index i = 0, at = column; i < count; ++i, from += from_stride, at += stride) {
      if (means) Part::Map(means + at) = origin + offset;
      const Part centred = (Part::Map(from) - origin) - offset;
      Part::Map(out + at) = centred;
      offset += shares[i] * centred;
    }
    Part::Map(offset_.data() + column) = offset;
  }
  if constexpr (kWidth > 1) advance<kWidth / 2>(column, rows, shares, out, means);
}

}  // namespace kforward
