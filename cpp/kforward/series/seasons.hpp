// The lengths of the seasons that some series may share.
#pragma once

#include <cstdint>

#include "kforward/base/types.hpp"

namespace kforward::series {

// Whether these are up to four lengths in periods, rising and within the limit.
bool are_seasons(const std::vector<double>& lengths);

// In rows, rising: the first and the highest peaks of the pooled autocorrelation, of the values and
// of their changes. They are candidates, which the caller must still put to a test.
std::vector<Index> likely_periods(const std::vector<std::vector<double>>& all_series);

// The latest values of some of the series, by period and with NaN in a gap. The rows of a series
// lie together, in the order of their periods.
std::vector<std::vector<double>> sample_series(const std::int64_t* series,
                                               const std::int64_t* periods, const double* values,
                                               Index count);

// The `calendar`'s seasons, and any others that explain the values beyond chance. They rise.
std::vector<double> find_seasons(const std::vector<std::vector<double>>& all_series,
                                 std::vector<double> calendar);

}  // namespace kforward::series
