// Two outliers that must not decide a column's scale, and what it would hold without them.
//
// - A few wild values: far beyond all the others, and so large that they alone set the deviation.
// - Rounding noise in a constant: 0.3 beside 0.1 + 0.2, or beside 0.3 in single precision.
//
// Both tests are strict, and a column that meets neither is left exactly as it is. Heavy tails and
// rare indicators are no outliers, and neither are timestamps, however little they vary.
#pragma once

#include <cmath>

#include "kforward/base/types.hpp"

namespace kforward {

// Wild values are those without which a column's deviation is this many times smaller.
constexpr double kLeastInflation = 3;

class Outliers {
 public:
  explicit Outliers(const MatrixIn& sample);

  // Pulls wild values in to the ends of the others, and makes a noisy constant exact.
  void repair(MatrixOut rows) const;

  // The two apart, for a caller that would rather leave a wild row out.
  bool is_outlier(Index column, double value) const { return at(column).is_outlier(value); }
  double denoised(Index column, double value) const { return at(column).denoised(value); }

 private:
  struct Column {
    double low = 0;  // The ends of the bulk.
    double high = 0;
    double least = -HUGE_VAL;  // A value beyond these is wild.
    double most = HUGE_VAL;
    double noise = 0;  // One that is this close to `low` is equal to it.

    bool is_outlier(double value) const { return value < least || value > most; }
    double denoised(double value) const { return std::abs(value - low) <= noise ? low : value; }
    double repaired(double value) const;
  };

  const Column& at(Index column) const { return columns_[static_cast<std::size_t>(column)]; }
  static Column judge(Vector values);

  std::vector<Column> columns_;
};

// Whether a column of just these two values is a constant with rounding noise.
bool differ_by_rounding(double a, double b);

// The rows, repaired by their own evidence.
Matrix without_outliers(Matrix rows);

}  // namespace kforward
