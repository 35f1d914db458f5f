// When a row's label is due.
#pragma once

#include "kforward/online/pending.hpp"
#include "kforward/stream/settings.hpp"

namespace kforward::stream {

// A row's time, in the two ways that a delay may count it.
struct Moment {
  // A row with no time has that of the row before.
  Moment next(Row row, const Settings& settings) const {
    const double own = row[settings.time_column()];
    return own == kNoTime ? *this : Moment{own, row[settings.wall_clock_column()]};
  }
  void archive(RecordArchive& record) { record(time, wall); }

  double time = kNoTime, wall = kNoTime;
};

// So many rows, or else a length of time.
struct Delay {
  bool is_timed() const { return months > 0 || seconds > 0; }
  bool is_valid() const { return rows >= 0 && months >= 0 && months <= 12'000 && seconds >= 0; }

  // Whether more than this length lies between them.
  bool has_passed(const Moment& from, const Moment& to) const {
    if (!by_wall) return to.time > from.time + seconds;
    return to.wall > series::months_after(from.wall, months) + seconds;
  }

  Index rows = 0;
  Index months = 0;
  double seconds = 0;
  bool by_wall = false;  // Months and days follow the local calendar.
};

// The rule for a queue of Pending entries that each have their `moment`. By default, all are due.
struct Due {
  bool operator()(const Moment& moment, Index age) const {
    return delay.is_timed() ? delay.has_passed(moment, now) : age + later > delay.rows;
  }
  template <class Entry>
  bool operator()(const Entry& entry, Index age) const {
    return (*this)(entry.moment, age);
  }
  template <class Entry>
  void enqueue(Pending<Entry>& queue, Entry entry) const {
    const double time = entry.moment.time;
    queue.insert(std::move(entry),
                 [&](const Entry& other) { return delay.is_timed() && other.moment.time > time; });
  }

  Delay delay;
  Moment now;
  Index later = 0;  // Rows that are yet to come, before the one that is meant.
};

}  // namespace kforward::stream
