// What a stream's first rows say about it: which rows form a series, whether their order matters,
// and which earlier labels are worth remembering.
//
// Seasons and kinds of rows are one thing here, a *profile*: the latest and the mean label among
// the rows that share a key. The hour, the weekday, a place in a cycle of 7 rows and a product's
// code are all keys, and so is a pair of them. Unlike a lag, a key survives missing rows, rows out
// of order, and any delay.
#pragma once

#include "kforward/base/team.hpp"
#include "kforward/base/types.hpp"
#include "kforward/stream/inputs.hpp"

namespace kforward::stream {

inline double key_of(const Row& row, const Selection& columns) {
  double key = 0;
  for (const Index column : columns) key = nested_key(key, row[column]);
  return key;
}

// A column's value or, with a period, ⌊(value − origin)/unit⌋ mod period.
struct KeyPart {
  static constexpr double kNone = -2;
  static constexpr double kPosition = -1;  // In place of a column: the row's number in its series.

  double column = kNone;
  double unit = 1;
  double origin = 0;
  double period = 0;

  double value(const Row& row, double position) const {
    if (column == kNone) return 0;
    const double raw = column == kPosition ? position : row[static_cast<Index>(column)];
    if (period == 0 || raw == kNoTime) return raw;
    const double count = std::floor((raw - origin) / unit);
    return count - period * std::floor(count / period);
  }

  // Origins only rename the keys.
  bool operator==(const KeyPart& other) const {
    return column == other.column && unit == other.unit && period == other.period;
  }
};

struct Key {
  KeyPart first, second;
  double shared = 0;  // 1 if all series share its records.

  double of(const Row& row, double series, double position) const {
    return nested_key(nested_key(shared != 0 ? 0 : series, first.value(row, position)),
                      second.value(row, position));
  }

  bool operator==(const Key& other) const {
    return first == other.first && second == other.second && shared == other.shared;
  }

  template <class Visit>
  void each(const Visit& visit) {
    visit(first.column, first.unit, first.origin, first.period, second.column, second.unit,
          second.origin, second.period, shared);
  }
};

// A label as numbers: a target itself, or a class one-hot. Classes beyond the slots share the last.
inline double label_part(double label, Index slot, Index slots) {
  if (slots == 1) return label;
  return std::min(label, static_cast<double>(slots - 1)) == static_cast<double>(slot);
}

// The shares of the newest value in running means. Saved means depend on them, so they are saved.
struct Rates {
  double fast = 0.25;
  double slow = 0.04;
  double scale = 0.02;
};

// The labels of the rows that share a key.
struct Profile {
  Profile() = default;
  explicit Profile(Index slots) : fast(Vector::Zero(slots)), slow(fast) {}

  // A guess leaves the slow mean alone, which so anchors a long forecast.
  void absorb(double label, bool real, const Rates& rates) {
    if (!real && count == 0) return;
    count += real;
    last = label;
    for (Index s = 0; s < fast.size(); ++s) {
      const double value = label_part(label, s, fast.size());
      fast[s] += newest_share(count, rates.fast) * (value - fast[s]);
      if (real) slow[s] += newest_share(count, rates.slow) * (value - slow[s]);
    }
  }

  template <class Visit>
  void each(const Visit& visit) {
    visit(count, last, error, fast, slow);
  }

  double count = 0;
  double last = 0;
  double error = 1;  // The recent size of its rows' errors, relative to their series'.
  Vector fast, slow;
};

// Rows in the order of their arrival, with the labels that are due. A weight of 0 means no label.
struct Sample {
  MatrixIn rows;
  Vector labels;
  Vector weights;
  Index delay;
};

struct Design {
  Design(const Settings& settings, const Sample& sample, Team& team);

  double series_of(const Row& row) const { return key_of(row, series); }

  // Whether this has all that a later design asks for, in much the same units.
  bool serves_for(const Design& later) const;

  void archive(Archive archive, const Settings& settings);

  Inputs inputs;
  Selection series;    // The columns that name a series.
  Index labels = 0;    // That it was made from.
  Index serial = 0;    // 1 if the order of rows says something of their labels.
  Index late = 0;      // 1 if labels were late.
  Index slots = 1;     // See label_part.
  Index latest = 0;    // How many of the latest known labels are features.
  Selection lags;      // Further ones, by their distance in rows of the series.
  Selection changing;  // The inputs whose changes are features.
  std::deque<Key> profiles;
  Rates rates;
  double interval = 0;  // The mean time between a series' rows; 0 if they follow no clock.
  // Of the targets: their mean, deviation and mean change.
  double centre = 0, spread = 1, step = 1;
};

}  // namespace kforward::stream
