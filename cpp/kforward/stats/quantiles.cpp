#include "kforward/stats/quantiles.hpp"

#include <algorithm>

namespace kforward {

double quantile(std::vector<double> values, double share) {
  const auto below = static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size()));
  std::nth_element(values.begin(), values.begin() + below, values.end());
  return values.begin()[below];
}

double share_at_median(const std::vector<double>& values) {
  const auto same = std::count(values.begin(), values.end(), median(values));
  return static_cast<double>(same) / static_cast<double>(values.size());
}

double upper_quantile(std::vector<std::pair<double, double>> weighted, double tail) {
  double total = 0;
  for (const auto& pair : weighted) total += pair.second;
  std::make_heap(weighted.begin(), weighted.end());
  for (double above = weighted[0].second; above < tail * total; above += weighted[0].second) {
    std::pop_heap(weighted.begin(), weighted.end());
    weighted.pop_back();
  }
  return weighted[0].first;
}

}  // namespace kforward
