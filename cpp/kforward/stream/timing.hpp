// How a stream's rows lie in time.
//
// Rows are *clocked* if those of a series mostly have times of their own. Each is then in a period,
// and periods may be skipped. Otherwise, with no times or with a coarse clock such as the date of
// hourly rows, a series' rows are its steps.
#pragma once

#include "kforward/stream/settings.hpp"

namespace kforward::stream {

struct Timing {
  // The time by which a row is placed. Days follow the wall clock, and hours the time that passes.
  double time_of(Row row, const Settings& settings) const {
    return row[by_wall ? settings.wall_clock_column() : settings.time_column()];
  }
  // Of a time that is on a regular clock, or else series::Frequency::kOff.
  Index period_of(double time) const {
    return regular && time != kNoTime ? frequency.period_of(time) : series::Frequency::kOff;
  }
  // From one row of a series to another, negative if that is earlier. A later one is at least 1.
  Index periods_between(double from, double to) const;
  // The length of the seasonal baseline's season; 0 for none.
  Index season() const;
  bool serves_for(const Timing& later) const;

  void archive(Archive archive);

  double interval = 0;  // The usual time between a series' rows; 0 if they follow no clock.
  bool clocked = false;
  bool regular = false;   // Whether the frequency holds. Otherwise only its step does, roughly.
  bool has_ties = false;  // Whether rows of a series share a time now and then.
  bool by_wall = false;
  series::Frequency frequency;
  Index slack = 1;              // Rows that are up to so many periods apart skip none.
  std::vector<double> seasons;  // In periods, rising.
  // The periods from a series' last known label to a row: usually, and in all but a few rows.
  Index lead = 0, reach = 0;
  double crowd = 1;  // The rows in a period.
};

// Where a row falls in its series.
struct Place {
  double time = kNoTime;
  bool out_of_order = false;  // It is older than its series' latest.
  Index position = 0;         // Among its series' periods, from 0.
  Index period = 0;           // That of a regular clock, or else the position.
  Index gap = 1;              // From its series' latest row, on the stream's clock. Not saved.
  Index skipped = 0;          // The periods just before it that have no row.

  // Whether its time may be a slip of the pen.
  bool is_leap() const { return skipped > 96 && 2 * skipped > position; }
};

// How far one series has come.
struct Course {
  Place place(const Timing& timing, double time) const;
  void enter(const Place& row);

  Index periods = 0;
  series::Clock clock;
  Index strays = 0;  // The latest rows that are all behind the clock, and in their own order.
  bool has_leapt = false;
  Index holes = 0;  // The periods that have been skipped.
  // A series whose latest gaps are alike has a clock of its own, which takes so many periods a
  // step.
  Index last_gap = 0, like_gaps = 0, stride = 0;
};

}  // namespace kforward::stream
