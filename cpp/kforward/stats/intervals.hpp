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

// The factor on a deviation that is itself estimated from so few rows, as Student's t has it. This
// one is wider at first, because the rows have also chosen the model.
inline double few_rows_factor(double rows) { return 1 + (2 + 30 / rows) / rows; }

// Equal targets give no scale but their own size, and the next one differs with a chance of about
// one in their number.
inline double deviation_of_constant(double value, double rows) {
  return (value == 0 ? 1 : std::abs(value)) / std::sqrt(rows);
}

// If the latest n errors are exchangeable with the next, it falls below the k-th smallest of them
// with probability k/(n + 1). They seldom quite are, so the limits also stretch with each miss of
// the 90% interval and shrink with each hit (adaptive conformal inference; Gibbs and Candès 2021).
class ErrorWindow {
 public:
  void add(double error) {
    add_together(error);
    adapt();
  }
  // Errors that share their causes, as those of one period do, stretch the limits as one. Call
  // adapt() after the last of them.
  void add_together(double error);
  void adapt();
  // For errors that should have a deviation near 1. While they are few, it leans on that, and it
  // extends the tails beyond the errors that there are. It is finite.
  double quantile(double share) const;
  // Each tail gets half of what the level leaves. The ends are infinite until there are errors
  // enough.
  Interval limits(double level) const;
  void archive(Archive archive);

 private:
  Index length_ = 1024;
  double stretch_ = 1;
  double tried_ = 0, missed_ = 0;  // Since it last adapted.
  std::deque<double> arrivals_;
  std::vector<double> sorted_;
};

// For each target, the factor on its deviations that puts 95% of the latest errors, by weight,
// within 1.96 of them.
class DeviationFactors {
 public:
  static constexpr Index kMostScores = 2048;
  static constexpr Index kFewestScores = 20;  // Fewer can only widen.

  explicit DeviationFactors(Index targets);

  // A row is [|error| / deviation for each target, weight]. A negative score is unknown.
  void add(const Matrix& scores);
  // For each target, keeps the old scores or these, whichever need the larger factor. While there
  // are too few to compare, it keeps both.
  void keep_worse(const Matrix& scores);
  double factor(Index target) const { return factors_[target]; }
  bool has_scores_enough() const { return scores_.rows() >= kFewestScores; }
  void archive(Archive archive);

 private:
  Matrix scores_;
  RowVector factors_;
};

}  // namespace kforward
