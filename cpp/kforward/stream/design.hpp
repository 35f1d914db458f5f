// What a stream's first rows say about it: which rows form a series, whether their order matters,
// and which earlier labels are worth remembering.
//
// Seasons and kinds of rows are one thing here, a *profile*: the latest and the mean label among
// the rows that share a key. The hour, the weekday, a place in a cycle of 7 rows and a product's
// code are all keys, and so is a pair of them. Unlike a lag, a key survives missing rows, rows out
// of order, and any delay.
#pragma once

#include "kforward/base/team.hpp"
#include "kforward/series/smoother.hpp"
#include "kforward/series/store.hpp"
#include "kforward/stream/delay.hpp"
#include "kforward/stream/inputs.hpp"
#include "kforward/stream/timing.hpp"

namespace kforward::stream {

using series::Key;
using series::label_part;
using series::nested_key;
using series::Smoother;

inline Key key_of(Row row, const Selection& columns) {
  Key key = 0;
  for (const Index column : columns) key = nested_key(key, row[column]);
  return key;
}

// A column's value, or its phase in a cycle.
struct KeyPart {
  static constexpr Index kNone = -2;
  static constexpr Index kPeriod = -1;  // In place of a column: the row's period.

  Index column = kNone;
  series::Cycle cycle = {};

  double value(Row row, Index period) const {
    if (column == kNone) return 0;
    return cycle.phase(column == kPeriod ? static_cast<double>(period) : row[column]);
  }
  bool operator==(const KeyPart& other) const {
    return column == other.column && cycle == other.cycle;
  }
  void archive(RecordArchive& record) {
    record.within(column, kNone, Archive::kLargestCount + kNone);
    record(cycle);
  }
};

// How one kind of profile groups the rows.
struct Grouping {
  KeyPart first, second;
  bool shared = false;  // Whether all series share its profiles.

  Key key(Row row, Key own_series, Index period) const {
    return nested_key(nested_key(shared ? 0 : own_series, first.value(row, period)),
                      second.value(row, period));
  }
  bool operator==(const Grouping& other) const {
    return first == other.first && second == other.second && shared == other.shared;
  }
  void archive(RecordArchive& record) { record(first, second, shared); }
};

// Rows in the order of their arrival, with the labels that are due. A weight of 0 means no label.
struct Sample {
  Row row(Index i) const { return rows.data() + i * rows.outerStride(); }
  bool has_dates(const Settings& settings) const {
    return (rows.col(settings.wall_clock_column()).array() != kNoTime).any();
  }

  Matrix rows;
  Vector labels;
  Vector weights;
  Delay delay;
};

struct Design {
  Design(const Settings& settings, const Sample& sample, Team& team);

  // Whether far rows come one by one, so that the forecast of each can be a lag of the next.
  bool recurs() const { return !timing.clocked && !late; }
  bool is_off_scale(double label) const { return serial && std::abs(label - centre) > 8 * spread; }
  // Whether this has all that a later design asks for, in much the same units.
  bool serves_for(const Design& later) const;

  void archive(Archive archive, const Settings& settings);

  Inputs inputs;
  Selection by;        // The columns that name a series.
  Index labels = 0;    // That it was made from.
  bool serial;         // Whether the order of rows says something of their labels.
  bool late;           // Whether labels were late.
  Index slots;         // See label_part.
  Index latest = 0;    // How many of the latest known labels are features.
  Selection lags;      // Further ones, by their distance in periods.
  Selection changing;  // The inputs whose changes are features.
  std::vector<Grouping> profiles;
  series::Rates rates;
  Timing timing;
  double unit_weight = 1;  // See stats/weights.hpp.
  // Of the targets: their mean, deviation and mean change.
  double centre = 0, spread = 1, step = 1;

 private:
  // In search.cpp. The inputs and slots are set, and the sample has a label.
  void search(const Settings& settings, const Sample& sample, Team& team);
};

}  // namespace kforward::stream
