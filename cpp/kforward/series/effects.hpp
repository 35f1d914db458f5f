// What one series owes to known regressors: its inputs, the calendar, and its own long seasons.
//
// The smoothers get the series less β·x. Least squares on the raw values would credit x with the
// series' level and season. So one plain Holt–Winters filter runs over the target and over every
// regressor, what is left of their correlation in time is taken out (Cochrane and Orcutt 1949), and
// β is fitted to those errors. A coefficient is shrunk by the share of its square that chance
// explains (Breiman's garrote), so a regressor that does nothing costs next to nothing.
//
// When β changes, so would the level and the season of what the smoothers have seen. An offset for
// each phase makes up for that.
#pragma once

#include "kforward/base/records.hpp"

namespace kforward::series {

constexpr Index kMostInputs = 256, kMostRegressors = kMostInputs + 32;

class Effects {
 public:
  // A steep trend would pass for the effect of slow regressors. With those, the plain filter
  // `has_slopes` to take it out.
  Effects(Index regressors, Index season, bool has_slopes);

  Index size() const { return coefficients_.size(); }
  const double* coefficients() const { return coefficients_.data(); }
  // For a target that has jumped to a new level.
  void shift(double by) {
    if (size() > 0) levels_[size()] += by;
  }
  void clear_offsets() { offsets_.setZero(); }  // For smoothers that start again.
  double of(const double* regressors, Index phase) const;

  // Whether one of the first regressors is so far from its past that it may explain any value.
  bool is_novel(const double* regressors, Index count, Index phase) const;
  // `row` is [regressors, target]. β follows every few rows, or `at_once`. It stays 0 in the
  // `idle` range.
  void learn(const double* row, Index phase, bool at_once, std::pair<Index, Index> idle);

  void archive(RecordArchive& record);

 private:
  bool has_trend() const;
  void follow_trend(const double* row);
  double error_of(const double* row, Index phase, Index column) const;
  void refit(std::pair<Index, Index> idle);

  Index season_;
  Index age_ = 0;
  Index fitted_age_ = 0;
  Vector coefficients_, offsets_;
  // Each of these has a number for every column of a row, and the seasons have that for each phase.
  Vector levels_, seasons_, last_errors_, firsts_, slopes_;
  double cycle_start_ = 0;  // The target there.
  Index steady_cycles_ = 0;
  Vector sums_;  // Of the products of [errors, 1], a lower triangle in a square.
  double squares_ = 0, lagged_products_ = 0;  // Of the residuals.
};

}  // namespace kforward::series
