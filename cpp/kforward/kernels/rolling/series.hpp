// What is asked for, and the rows that it is asked of.
//
// A *row* is numbered as the caller has it. A *position* counts through the groups one after
// another, so that every window is a range of positions.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#include "kforward/base/numbers.hpp"

namespace kforward::rolling {

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

// More rows than any table has.
constexpr Index kEndless = Index{1} << 53;

// Windows are taken in chunks, each of which is a binary tree of this many levels.
constexpr int kLevels = 7;
constexpr Index kChunk = Index{1} << kLevels;

enum class Covariance { kClassical, kWhite, kNeweyWest };

struct Settings {
  bool bounded() const { return rows > 0 || span > 0; }

  Index rows = 0;        // A window of rows, or 0.
  double span = 0;       // A window of time, or 0.
  double half_life = 0;  // 0 for none.
  bool ages_by_time = false;
  double min_rows = 1;
  double alpha = 0;
  bool intercept = true;
  Covariance covariance = Covariance::kClassical;
  Index lags = -1;  // Newey and West's rule if negative.
};

// The caller's memory, which need not be aligned. NaN is a gap.
struct Column {
  template <class Value>
  double read(Index row) const {
    Value value;
    std::memcpy(&value, data + row * stride, sizeof value);
    return static_cast<double>(value);
  }
  double operator[](Index row) const { return single ? read<float>(row) : read<double>(row); }

  const char* data = nullptr;
  Index stride = 0;  // In bytes.
  bool single = false;
};

// Times by row: whole ticks, which stay exact, or real numbers.
struct Clock {
  explicit operator bool() const { return ticks || reals; }

  bool before(Index a, Index b) const { return ticks ? ticks[a] < ticks[b] : reals[a] < reals[b]; }

  // For a ≤ b in time.
  double elapsed(Index a, Index b) const {
    if (!ticks) return reals[b] - reals[a];
    return static_cast<double>(ticks_between(a, b));
  }

  // Whether a lies in (b − span, b].
  bool within(Index a, Index b, double span) const {
    if (since) return ticks[a] > since[b];
    if (ticks) return span >= 0x1p64 || ticks_between(a, b) < whole_span(span);
    // 0.3 − 0.1 is just under 0.2, yet 0.1 is on the edge of that window.
    const double now = reals[b];
    const bool whole = now == std::floor(now) && span == std::floor(span);
    const double rounding = whole ? 0 : 0x1p-52 * (std::abs(now) + span);
    return reals[a] == now || now - reals[a] < span - rounding;
  }

  const std::int64_t* ticks = nullptr;
  const double* reals = nullptr;
  // For spans that follow the calendar: the last tick before each row's window.
  const std::int64_t* since = nullptr;

 private:
  std::uint64_t ticks_between(Index a, Index b) const {
    return static_cast<std::uint64_t>(ticks[b]) - static_cast<std::uint64_t>(ticks[a]);
  }
  static std::uint64_t whole_span(double span) {
    return static_cast<std::uint64_t>(std::ceil(span));
  }
};

// Positions from `begin` to just before `end`.
struct Range {
  Index size() const { return end - begin; }

  Index begin = 0;
  Index end = 0;
};

// The rows of each key, in the order in which the keys first appear.
struct Groups {
  Index count() const { return static_cast<Index>(starts.size()) - 1; }
  Range operator[](Index group) const { return {starts.data()[group], starts.data()[group + 1]}; }

  std::vector<Index> starts;  // Positions, and then the number of rows.
  std::vector<double> order;  // Empty if each group's rows lie together.
};

struct Series {
  Index row(Index position) const {
    return order ? static_cast<Index>(order[position]) : position - origin;
  }

  // The first position of the window that ends at `last`. `hint` is that of a window nearby.
  Index window_start(Index last, Index group_start, Index hint) const {
    if (settings.rows > 0) return std::max(group_start, last - settings.rows + 1);
    if (settings.span == 0) return group_start;
    const auto inside = [&](Index at) { return clock.within(row(at), row(last), settings.span); };
    Index low = hint > group_start && inside(hint - 1) ? group_start : hint, high = low;
    for (Index step = 1; high < last && !inside(high); step *= 2) {
      low = high + 1;
      high = std::min(last, high + step);
    }
    while (low < high) {
      const Index middle = low + (high - low) / 2;
      if (inside(middle)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }

  // The half-lives between two positions.
  double age(Index then, Index now) const {
    return (settings.ages_by_time ? clock.elapsed(row(then), row(now))
                                  : static_cast<double>(now - then)) /
           settings.half_life;
  }
  // The square root of what is left of a weight after them.
  double fading(Index then, Index now) const { return std::exp2(-0.5 * age(then, now)); }

  Settings settings;
  std::vector<Column> columns;  // The features, then the targets.
  Column weights;               // No data for ones.
  Clock clock;
  const double* order = nullptr;  // The row at each position, if groups are interleaved.
  Index origin = 0;               // Otherwise, the position of row 0.
};

}  // namespace kforward::rolling
