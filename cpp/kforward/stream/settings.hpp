// The parameters of a stream model, and the layout of its rows:
//
//     [ inputs | wall-clock time | codes ]
//
// The inputs are an encoded table, with its numbers unscaled. Each raw column has a code, which
// identifies its value: a number, a category's hash, or a time in seconds. A gap's is kNoTime.
#pragma once

#include <algorithm>

#include "kforward/series/clock.hpp"

namespace kforward::stream {

using series::kNoTime;

constexpr Index kLongestLag = 10'000;

// Settings::width() values.
using Row = const double*;

template <class List>
Index length(const List& values) {
  return static_cast<Index>(values.size());
}

inline bool all_within(const Selection& values, Index least, Index most) {
  return std::all_of(values.begin(), values.end(),
                     [&](Index value) { return value >= least && value <= most; });
}

struct Settings {
  Index time_column() const { return first_code() + time_code; }  // With none, the wall clock.
  Index wall_clock_column() const { return inputs; }
  Index first_code() const { return inputs + 1; }
  Index width() const { return first_code() + codes; }
  bool uses_lags() const { return finds_lags || !lags.empty(); }

  bool is_valid() const {
    return inputs >= 0 && time_code >= -1 && time_code < codes &&
           all_within(numbers, 0, inputs - 1) && number_codes.size() == numbers.size() &&
           all_within(number_codes, 0, width() - 1) && all_within(by, 0, width() - 1) &&
           all_within(lags, 1, kLongestLag) && !(classifier && robust);
  }

  Index inputs = 0;
  Index codes = 0;
  Index time_code = -1;
  Selection numbers;  // The inputs that have units. The rest are indicators and waves, of size 1.
  Selection number_codes;  // The column of each one's code.
  Selection by;            // The columns that name a row's series.
  Selection lags;
  bool finds_lags = false;
  bool classifier = false;
  bool robust = false;
  Index seed = 0;
};

}  // namespace kforward::stream
