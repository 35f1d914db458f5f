// What the filters of all series share: the clock, the seasons, the regressors and the bank.
#pragma once

#include "kforward/series/bank.hpp"
#include "kforward/series/effects.hpp"
#include "kforward/series/frequency.hpp"

namespace kforward::series {

constexpr Index kLongestHorizon = 1024;

struct FilterDesign {
  static constexpr Index kMonthDays = 3;  // The first, the fifteenth and the last.

  // The first season is the bank's, unless it is too long.
  FilterDesign(Frequency clock, std::vector<double> lengths, Index input_count,
               Selection with_units, Matrix members);
  static Index bank_season(const std::vector<double>& seasons);

  // Regressors are [inputs, squares of the first numbers, calendar, long seasons' profiles].
  Index given() const { return inputs + curves; }
  Index regressors() const { return given() + calendar + static_cast<Index>(long_seasons.size()); }
  // The periods in which a series' smoothers may start again; see Filter::restart.
  Index youth() const { return std::max<Index>(48, 6 * bank.season()); }
  // Which of the kMonthDays a day is, or −1.
  Index month_day(Index period) const;
  // The range of regressors that a series which has `lasted` so long must not use yet. Until most
  // of a year has passed, its waves would only fit the trend.
  std::pair<Index, Index> idle_waves(Index lasted) const;
  void write_calendar(Index period, double* out) const;

  Frequency frequency;
  std::vector<double> seasons;
  Index inputs;
  Selection numbers;  // The inputs that have units. The others are indicators.
  Index curves;
  Bank bank;
  std::vector<double> long_seasons;
  double year = 0;  // In periods, if it is a long season.
  Index calendar = 0;
};

}  // namespace kforward::series
