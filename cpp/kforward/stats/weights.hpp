// Whether weights count rows or are relative. Every model decides it here.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace kforward {

// Sums over the rows, so they can be faded, merged and taken back.
struct WeightTally {
  // Fades the earlier rows by `factor`. A negative weight takes a row back.
  void count(double w, double factor = 1) {
    weight = faded(factor) + w;
    rows = factor * rows + (w != 0 ? std::copysign(1.0, w) : 0.0);
    if (fractions > 0.25) fractions *= factor;
    if (w != 1 && w != std::floor(w)) fractions = std::max(0.0, fractions + std::copysign(1.0, w));
  }
  // Long runs of weightless rows must not fade the total into subnormal numbers.
  double faded(double factor) const { return weight > 1e-200 ? factor * weight : weight; }

  void add(const WeightTally& other) {
    weight += other.weight;
    rows += other.rows;
    fractions += other.fractions;
  }

  // The weight of one observation. Small whole weights count as repeats of a row. Any others are
  // relative to their mean, so that their scale does not matter.
  double unit() const {
    if (weight == rows || !(weight > 0 && rows > 0)) return 1;
    const bool repeats = fractions < 0.5 && weight > rows && weight < 8 * rows;
    return repeats ? 1.0 : weight / rows;
  }

  double weight = 0;
  double rows = 0;       // Of positive weight, faded like the weight.
  double fractions = 0;  // Those of them whose weights are not whole.
};

inline double unit_weight(const std::vector<double>& weights) {
  WeightTally tally;
  for (const double weight : weights) tally.count(weight);
  return tally.unit();
}

}  // namespace kforward
