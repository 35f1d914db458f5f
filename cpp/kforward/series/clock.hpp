// The times of a series' rows: their usual interval, their order, and their places in cycles.
#pragma once

#include "kforward/base/records.hpp"

namespace kforward::series {

constexpr double kNoTime = -0x1p53;

// `period` steps of one `unit` each, from an origin.
struct Cycle {
  double unit = 1;
  double origin = 0;
  Index period = 0;  // 0 for a value that does not repeat, and is its own phase.

  double phase(double value) const {
    if (period == 0 || value == kNoTime) return value;
    const double steps = std::floor((value - origin) / unit), length = static_cast<double>(period);
    return steps - length * std::floor(steps / length);
  }

  // Origins only rename the phases.
  bool operator==(const Cycle& other) const { return unit == other.unit && period == other.period; }

  void archive(RecordArchive& record) {
    record(unit, origin, period);
    record.require(unit > 0);
  }
};

// The day, the week and the year, as far as rows at this interval show them. Times are seconds on
// the wall clock, and an interval of 0 is unknown.
std::vector<Cycle> calendar_cycles(double interval);

// Finds the clock that rows follow, from the times of each row and the one before it in its series.
class UsualStep {
 public:
  void add(double previous, double time);

  // The median step; or 0 if there is none, or if time often runs backwards.
  double interval() const;
  // The time of some row, to which a cycle can be aligned.
  double origin() const { return origin_; }

 private:
  std::vector<double> steps_;
  std::size_t backwards_ = 0;
  double origin_ = 0;
};

// How far one series has come.
class Clock {
 public:
  // Two early rows in their own order are no strays: the clock was reset, or had jumped ahead.
  bool is_out_of_order(double time) const {
    return time != kNoTime && time < latest_ && !(stray_ != kNoTime && time >= stray_);
  }

  void enter(double time) {
    stray_ = is_out_of_order(time) ? time : kNoTime;
    if (time != kNoTime && stray_ == kNoTime) latest_ = time;
  }

  void archive(RecordArchive& record) { record(latest_, stray_); }

 private:
  double latest_ = kNoTime;
  double stray_ = kNoTime;  // The time of the last row, if that was out of order.
};

}  // namespace kforward::series
