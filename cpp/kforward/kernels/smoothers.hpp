// One step of many small Kalman filters, a filter in each lane. series/bank.hpp has the method.
#pragma once

#include "kforward/base/numbers.hpp"

namespace kforward::kernels {

// States and gains are both rows of `count` numbers, in this order, and then `season` rows for the
// first `seasonal` filters. The fourth row of the gains is 1/F. A state's seasonal rows go by the
// phase, and those of the gains by the distance from the present phase.
enum SmootherRow { kLevel, kSlope, kDrift, kSquares, kSmootherRows };

struct Smoothers {
  static constexpr Index kMost = 128;

  Index size() const { return kSmootherRows * count + season * seasonal; }

  Index count;
  Index seasonal;
  Index season;
  double damping;  // Of the drift.
  double memory;   // Of the squared errors.
};

void smooth(const Smoothers& shape, const double* gains, Index phase, double value, double* state);

}  // namespace kforward::kernels
