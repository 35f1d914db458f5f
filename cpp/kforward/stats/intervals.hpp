// Intervals from errors that were really made, each divided by the size that was expected of it
// (split conformal prediction).
//
// There are two forms, for two questions. A band is asked for at any level after every row, and may
// be lopsided, so `ErrorWindow` keeps signed errors in order. A deviation is one symmetric number,
// and is revised once for a block of weighted rows, so `DeviationFactors` selects one quantile.
#pragma once

#include <deque>

#include "kforward/base/archive.hpp"

namespace kforward {

struct Interval {
  double low;
  double high;
};

// If the latest n errors are exchangeable with the next, it falls below the k-th smallest of them
// with probability k/(n + 1). They seldom quite are, so the limits also stretch with each miss of
// the 90% interval and shrink with each hit (adaptive conformal inference; Gibbs and Candès 2021).
class ErrorWindow {
 public:
  void add(double error);
  // Each tail gets half of what the level leaves. The ends are infinite until there are errors
  // enough.
  Interval limits(double level) const;
  void archive(Archive archive);

 private:
  Index length_ = 1024;
  double stretch_ = 1;
  std::deque<double> arrivals_;
  std::vector<double> sorted_;
};

// For each target, the factor on its deviations that puts 95% of the latest errors, by weight,
// within 1.96 of them.
class DeviationFactors {
 public:
  static constexpr Index kMostScores = 2048;
  static constexpr Index kFewestScores = 20;  // Fewer have no 95th percentile.

  explicit DeviationFactors(Index targets);

  // A row is [|error| / deviation for each target, weight]. A negative score is unknown.
  void add(const Matrix& scores);
  double factor(Index target) const { return factors_[target]; }
  void archive(Archive archive);

 private:
  Matrix scores_;
  RowVector factors_;
};

}  // namespace kforward
