#include "kforward/series/seasons.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kforward/kernels/vectors.hpp"

namespace kforward::series {
namespace {

constexpr Index kLongestPeriod = 1024;

// Adds n times the autocorrelation at each lag to `sums`.
void add_autocorrelations(const std::vector<double>& values, bool of_changes, Vector& sums) {
  const Index count = static_cast<Index>(values.size()) - 1;
  if (count < 4) return;
  Vector terms(count);
  const double* value = values.data();
  for (Index i = 0; i < count; ++i) terms[i] = value[i + 1] - (of_changes ? value[i] : 0.0);
  const double mean = terms.sum() / static_cast<double>(count);
  for (double& term : terms) term -= mean;
  const auto product_at = [&](Index lag) {
    return kernels::dot(terms.data(), terms.data() + lag, count - lag);
  };
  const double variance = product_at(0) / static_cast<double>(count);
  for (Index lag = 0; variance > 1e-18 && lag < std::min(count, sums.size()); ++lag) {
    sums[lag] += product_at(lag) / variance;
  }
}

}  // namespace

std::vector<Index> likely_periods(const std::vector<std::vector<double>>& all_series) {
  Index longest = 0;
  for (const auto& values : all_series) {
    longest = std::clamp(static_cast<Index>(values.size()) / 2, longest, kLongestPeriod);
  }
  std::vector<Index> found;
  for (const bool of_changes : {false, true}) {
    Vector sums = Vector::Zero(longest + 2);
    for (const auto& values : all_series) add_autocorrelations(values, of_changes, sums);
    Index first = 0, best = 0, second = 0;
    for (Index lag = 2; lag <= longest; ++lag) {
      // Noise makes small peaks on the slopes of a wide one.
      const Index reach = std::min(1 + lag / 8, longest + 1 - lag);
      const double top = *std::max_element(&sums[lag - reach], &sums[lag + reach] + 1);
      if (sums[lag] < top || sums[lag] <= 2.5 * std::sqrt(sums[0])) continue;
      if (first == 0) first = lag;
      if (best == 0 || sums[lag] > sums[best]) {
        second = std::exchange(best, lag);
      } else if (second == 0 || sums[lag] > sums[second]) {
        second = lag;
      }
    }
    for (const Index lag : {first, best, second}) {
      if (lag > 0 && std::count(found.begin(), found.end(), lag) == 0) found.push_back(lag);
    }
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace kforward::series
