// Quantiles. Each is one of the values, and is never interpolated. There must be a value.
#pragma once

#include <utility>
#include <vector>

namespace kforward {

// The value that has ⌊share·n⌋ others below it, for a share in [0, 1). O(n).
double quantile(std::vector<double> values, double share);

// Of an even number of values, the upper of the middle two.
inline double median(std::vector<double> values) { return quantile(std::move(values), 0.5); }

// The share of the values that equal the median. An indicator has half or more.
double share_at_median(const std::vector<double>& values);

// Of (value, weight) pairs: the largest value that has at least `tail` of the weight at or above
// it. It is fastest for a small tail.
double upper_quantile(std::vector<std::pair<double, double>> weighted, double tail);

}  // namespace kforward
