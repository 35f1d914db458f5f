// The parameters of a stream learner, and the layout of its rows:
//
//     [ inputs | wall-clock time | codes ]
//
// The inputs are an encoded table, with its numbers unscaled. Each raw column has a code, which
// identifies its value: a number, a category's hash, or a time in seconds. A gap's is kNoTime.
#pragma once

#include <algorithm>

#include "kforward/base/options.hpp"

namespace kforward::stream {

constexpr double kNoTime = -0x1p53;
constexpr Index kLongestLag = 10'000;

using Row = Eigen::Map<const Vector>;

// Of the columns that Python passes as a list of numbers.
inline Selection whole_numbers(const Options& given, const std::string& name) {
  Selection values;
  if (!given.holds<Matrix>(name)) return values;
  const Matrix& list = given.get<Matrix>(name);
  for (Index i = 0; i < list.size(); ++i) values.push_back(static_cast<Index>(list.data()[i]));
  return values;
}

inline Index length(const Selection& values) { return static_cast<Index>(values.size()); }

inline bool all_within(const Selection& values, Index least, Index most) {
  return std::all_of(values.begin(), values.end(),
                     [&](Index value) { return value >= least && value <= most; });
}

struct Settings {
  explicit Settings(const Options& given)
      : inputs(given.whole("n_inputs")),
        codes(given.whole("n_codes")),
        time_code(given.whole_or("time_code", -1)),
        numbers(whole_numbers(given, "number_columns")),
        number_codes(whole_numbers(given, "number_codes")),
        by(whole_numbers(given, "by_columns")),
        lags(whole_numbers(given, "given_lags")),
        finds_lags(given.is("lags", "auto")),
        classifier(given.flag("classifier")),
        robust(!classifier && given.flag("robust")),
        seed(given.whole("seed")) {
    require(inputs >= 0 && time_code >= -1 && time_code < codes &&
                all_within(numbers, 0, inputs - 1) && number_codes.size() == numbers.size() &&
                all_within(number_codes, 0, width() - 1) && all_within(by, 0, width() - 1) &&
                all_within(lags, 1, kLongestLag),
            "The stream's columns or lags are out of range.");
  }

  Index time_column() const { return first_code() + time_code; }  // With none, the wall clock.
  Index wall_clock_column() const { return inputs; }
  Index first_code() const { return inputs + 1; }
  Index width() const { return first_code() + codes; }
  bool uses_lags() const { return finds_lags || !lags.empty(); }

  Index inputs;
  Index codes;
  Index time_code;
  Selection numbers;  // The inputs that have units. The rest are indicators and waves, of size 1.
  Selection number_codes;  // The column of each one's code.
  Selection by;            // The columns that name a row's series.
  Selection lags;
  bool finds_lags;
  bool classifier;
  bool robust;
  Index seed;
};

}  // namespace kforward::stream
