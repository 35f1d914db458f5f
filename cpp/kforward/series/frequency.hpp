// The clock that a table's times follow, which numbers its periods without holes.
//
// A time is a plain number or, if it is `dated`, seconds since 1970. Periods are equal steps, of
// which some days of the week or times of the day may be closed; or they are whole months.
#pragma once

#include <cstdint>
#include <optional>

#include "kforward/base/archive.hpp"

namespace kforward::series {

constexpr double kDay = 86'400, kDaysInYear = 365.2425;

// These round toward −∞, for a positive divisor.
inline Index floor_quotient(Index value, Index by) { return value / by - (value % by < 0); }
inline Index floor_remainder(Index value, Index by) { return value % by + (value % by < 0) * by; }

struct Date {
  static Date of(double seconds);
  static Index first_day(Index month);  // In days since 1970.
  Index days_in_month() const { return first_day(month + 1) - first_day(month); }

  Index month;  // Since January 1970.
  Index day;    // From 1.
};

// The same time of the same day, or of a month's last day if it was the last or is not there.
double months_after(double seconds, Index months);

// Rows in the order of their series, and then of their times.
struct SortedTimes {
  const std::int64_t* series;
  const double* times;
  Index count;
};

struct Frequency {
  static constexpr Index kOff = -Archive::kLargestCount;  // For a time that is in no period.

  // The coarsest clock that nearly all rows follow, if there is one. If `given` has a step or
  // months, only their alignment is found.
  static std::optional<Frequency> find(const SortedTimes& rows, Frequency given);

  // A time may stray by a quarter of a step. Any day counts for its month.
  Index period_of(double time) const;
  double time_of(Index period) const;

  // The period as the wall clock counts, so that seasons keep their place when clocks change.
  Index place(Index period) const {
    return offsets.rows() == 0 ? period : period + std::lround(offset_at(time_of(period)) / step);
  }
  // The lengths, in periods and rising, of the cycles that the calendar has at this frequency.
  std::vector<double> seasons() const;
  bool is_daily() const { return dated && months == 0 && step == kDay; }

  bool is_valid() const;
  void archive(Archive archive);  // Without the offsets.

  bool dated = false;
  double step = 0;
  Index months = 0;   // In place of a step.
  double origin = 0;  // The time of period 0. With months, the time of day.
  Index first_month = 0;
  Index day = 1;          // Of the month. A month that lacks it takes its last.
  bool weekdays = false;  // Whether that day moves off a weekend, within its month.
  // The days that are open, from Monday as 0, and the steps of such a day. Both are empty, or none.
  Selection open_days, open_steps;
  Matrix offsets = Matrix(0, 2);  // Rows of [a time, what the zone adds from then on], rising.

 private:
  double offset_at(double time) const;
  void align_steps(const SortedTimes& rows);
  void align_months(const SortedTimes& rows);
  void find_closures(const SortedTimes& rows);
  bool fits(const SortedTimes& rows) const;
};

}  // namespace kforward::series
