// The lengths of the seasons that some series may share.
#pragma once

#include "kforward/base/types.hpp"

namespace kforward::series {

// In rows, rising: the first and the highest peaks of the pooled autocorrelation, of the values and
// of their changes. They are candidates, which the caller must still put to a test.
std::vector<Index> likely_periods(const std::vector<std::vector<double>>& all_series);

}  // namespace kforward::series
