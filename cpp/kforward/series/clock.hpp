// The times of a series' rows: their order, and their places in cycles.
#pragma once

#include <algorithm>

#include "kforward/base/records.hpp"
#include "kforward/series/frequency.hpp"

namespace kforward::series {

constexpr double kNoTime = -0x1p53;

// `period` steps of one `unit` each, from an origin.
struct Cycle {
  static Cycle day_of_month() { return {kDay, 0, 0}; }

  double unit = 1;
  double origin = 0;
  Index period = 0;  // 0 for a value that does not repeat, and is its own phase.

  double phase(double value) const {
    if (value == kNoTime) return value;
    if (period == 0) return unit == kDay ? day_in_month(value) : value;
    const double steps = std::floor((value - origin) / unit), length = static_cast<double>(period);
    return steps - length * std::floor(steps / length);
  }

  // Origins only rename the phases.
  bool operator==(const Cycle& other) const { return unit == other.unit && period == other.period; }

  void archive(RecordArchive& record) {
    record(unit, origin, period);
    record.require(unit > 0);
  }

 private:
  // A month's last day is always 31.
  static double day_in_month(double seconds) {
    const Date date = Date::of(std::clamp(seconds, -1e13, 1e13));
    return static_cast<double>(date.day == date.days_in_month() ? 31 : date.day);
  }
};

// The day, the week, the month and the year, as far as rows at this interval show them. Times are
// seconds on the wall clock, and an interval of 0 is unknown.
std::vector<Cycle> calendar_cycles(double interval);

// How far one series has come.
class Clock {
 public:
  double latest() const { return latest_; }
  bool is_behind(double time) const { return time != kNoTime && time < latest_; }
  // Whether an early row follows another in their own order, as when a clock has been set back.
  bool continues_strays(double time) const { return stray_ != kNoTime && time >= stray_; }

  void enter(double time, bool is_stray) {
    stray_ = is_stray ? time : kNoTime;
    if (time != kNoTime && !is_stray) latest_ = time;
  }

  void archive(RecordArchive& record) { record(latest_, stray_); }

 private:
  double latest_ = kNoTime;
  double stray_ = kNoTime;  // The time of the last row, if that was out of order.
};

}  // namespace kforward::series
