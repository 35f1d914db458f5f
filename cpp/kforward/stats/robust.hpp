// The robust loss, as a factor on a row's weight.
//
// A target is wild if its error is beyond a limit of 8 times the recent mean absolute error, which
// is 6.4 deviations of Gaussian noise. Its factor is then (limit / error)⁴. The fourth power makes
// its weighted *squared* error fall as it grows wilder, so that it spoils no variance either. Every
// other row has a factor of exactly 1.
#pragma once

#include <algorithm>
#include <cmath>

#include "kforward/base/archive.hpp"

namespace kforward {

// Beyond ten limits it is 0: after a few such rows, a short memory has little else left.
inline double robust_factor(double size, double limit) {
  if (size <= limit) return 1;
  const double ratio = limit / size;
  return ratio < 0.1 ? 0.0 : (ratio * ratio) * (ratio * ratio);
}

// For one target.
class RobustWeight {
 public:
  static constexpr Index kWindow = 16;

  // Infinite while the errors have no scale.
  double limit() const {
    if (count_ < kFewestErrors || scale_ < kSmallestWeight) return HUGE_VAL;
    return (count_ < kWindow ? 3 : 1) * kLimit * scale_;  // A few errors give a loose scale.
  }

  // The factor for a row with this error, which then counts toward the scale.
  double weigh(double error) {
    const double size = std::min(std::abs(error), kLargestValue);
    recent_[count_ % kWindow] = size;
    if (size > limit() && (recent_ > limit()).count() >= kLasting) scale_ = largest(kLasting);
    const double factor = robust_factor(size, limit());
    if (++count_ <= kWindow) {
      scale_ = largest((count_ + 1) / 2);
    } else {
      const double counted = factor == 1 ? size : std::max(factor * size, kWildCounts * scale_);
      scale_ += (counted - scale_) / static_cast<double>(std::min(count_, kMemory));
    }
    return factor;
  }

  void archive(Archive archive) {
    archive.field("recent", recent_);
    archive.require((recent_ >= 0).all(), "recent", "is out of range");
    archive.count("count", count_);
    archive.number("scale", scale_, 0.0);
  }

 private:
  static constexpr double kLimit = 8;
  static constexpr Index kFewestErrors = 4;
  static constexpr Index kMemory = 64;
  // This many wild errors in the window are a lasting change, and set the scale. With one row in
  // five wild at random, that happens once in 400,000 rows.
  static constexpr Index kLasting = 12;
  // A wild error counts as this many scales. So the scale grows without end, until it takes them
  // in, only if more than a third of the rows are wild.
  static constexpr double kWildCounts = 3;

  // From 1.
  double largest(Index rank) const {
    auto sizes = recent_;
    std::nth_element(sizes.data(), sizes.data() + kWindow - rank, sizes.data() + kWindow);
    return sizes[kWindow - rank];
  }

  Eigen::Array<double, 1, kWindow> recent_ = Eigen::Array<double, 1, kWindow>::Zero();
  Index count_ = 0;
  double scale_ = 0;
};

// The factors of a stream's first rows, which have no forecast worth the name. A target is wild
// here if it is 16 times as far from the median as three quarters of them are.
inline Vector screen_targets(const MatrixIn& targets, const double* weights) {
  constexpr std::size_t kFewestRows = 5;
  Vector factors = Vector::Ones(targets.rows());
  for (const auto column : targets.colwise()) {
    std::vector<double> values;
    for (Index i = 0; i < column.size(); ++i) {
      if (weights[i] > 0) values.push_back(column[i]);
    }
    if (values.size() < kFewestRows) break;
    const auto quartile = [&](std::size_t number) {
      double* place = values.data() + number * values.size() / 4;
      std::nth_element(values.data(), place, values.data() + values.size());
      return *place;
    };
    const double median = quartile(2);
    for (double& value : values) value = std::abs(value - median);
    const double limit = 16 * quartile(3);
    for (Index i = 0; limit > 0 && i < column.size(); ++i) {
      factors[i] = std::min(factors[i], robust_factor(std::abs(column[i] - median), limit));
    }
  }
  return factors;
}

}  // namespace kforward
