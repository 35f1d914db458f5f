// The rules for outliers. Which one applies depends on what there is to judge a value by.
//
//   Outliers        a sample of a column, for its scale. It is strict, because an input with a
//   heavy
//                   tail is ordinary, and so it needs 32 rows.
//   MedianFence     the first targets of a stream, which have no forecast yet. It needs only 5.
//   RobustWeight    a target, by its error and the model's recent errors.
//   WideningFence   a value of one series or input among very many, whose owner knows its usual
//                   size. It keeps one count, where RobustWeight keeps a window of errors.
//
// Where an outlier loses weight, robust_factor() says how much.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "kforward/base/records.hpp"

namespace kforward {

// The factor on the weight of a row whose error has this size. With the fourth power, its weighted
// *squared* error falls as it grows, so that it spoils no variance either. Beyond ten limits the
// factor is 0: after a few such rows, a short memory has little else left.
inline double robust_factor(double size, double limit) {
  if (size <= limit) return 1;
  const double ratio = limit / size;
  return ratio < 0.1 ? 0.0 : (ratio * ratio) * (ratio * ratio);
}

// Two things that must not decide a column's scale, and what it would hold without them:
//
// - A few outliers: far beyond all other values, and so large that they alone set the deviation.
// - Rounding noise in a constant: 0.3 beside 0.1 + 0.2, or beside 0.3 in single precision.
//
// A column that has neither is left exactly as it is. Heavy tails and rare indicators are no
// outliers, and timestamps are no noise, however little they vary.
class Outliers {
 public:
  // Without its outliers, a column's deviation is at least this many times smaller.
  static constexpr double kLeastInflation = 3;

  // Of one column, whose values come in any order.
  explicit Outliers(std::vector<double> values);

  bool contains(double value) const { return value < least_ || value > most_; }
  double denoised(double value) const { return std::abs(value - low_) <= noise_ ? low_ : value; }
  // Clips an outlier to the ends of the other values, and makes a noisy constant exact.
  double repaired(double value) const {
    return contains(value) ? std::clamp(value, low_, high_) : denoised(value);
  }

 private:
  void find_fences(const std::vector<double>& sorted, std::size_t few);

  double low_ = 0;  // The ends of the bulk.
  double high_ = 0;
  double least_ = -HUGE_VAL;  // A value beyond these is an outlier.
  double most_ = HUGE_VAL;
  double noise_ = 0;  // One that is this close to `low_` is equal to it.
};

std::vector<double> column_values(const MatrixIn& rows, Index column);
// The rows, with each column repaired by its own evidence.
Matrix without_outliers(Matrix rows);
// Whether a column of just these two values is a constant with rounding noise.
bool differ_by_rounding(double a, double b);

// A value is an outlier if it is `times` as far from the median as a `share` of them are. There is
// none among fewer than 5 values, or if that share is equal. The defaults see two outliers in nine.
class MedianFence {
 public:
  explicit MedianFence(std::vector<double> values, double share = 0.75, double times = 16);

  double factor(double value) const { return robust_factor(std::abs(value - median_), reach_); }
  double clipped(double value) const {
    return std::clamp(value, median_ - reach_, median_ + reach_);
  }

 private:
  double median_ = 0;
  double reach_ = HUGE_VAL;
};

// The robust loss for one target. An error is an outlier beyond a limit of 8 times the recent mean
// absolute error, which is 6.4 deviations of Gaussian noise.
class RobustWeight {
 public:
  // The factor for a row with this error, which then counts toward the scale.
  double weigh(double error);
  void archive(Archive archive);

 private:
  static constexpr Index kWindow = 16;

  double limit() const;
  double largest(Index rank) const;

  std::array<double, kWindow> recent_{};  // The sizes of the latest errors, as a ring.
  Index count_ = 0;
  double scale_ = 0;
};

// A fence that grows by a factor with each outlier in a row, so that a lasting shift of any size is
// soon accepted. Targets take 4, since every row before that is a wrong forecast. Inputs take 2,
// since the model can do without one for a while, and a broken sensor repeats its value.
template <int kGrowth>
class WideningFence {
 public:
  bool in_run() const { return run_ > 0; }
  double widened(double limit) const { return in_run() ? limit * std::pow(kGrowth, run_) : limit; }
  void note(bool outlier) { run_ = outlier ? run_ + 1 : 0; }
  void archive(RecordArchive& record) { record(run_); }

 private:
  Index run_ = 0;
};

}  // namespace kforward
