// How fast a basis moves and old rows fade, in a stream and in a fit alike.
#pragma once

#include <algorithm>
#include <cmath>

#include "kforward/base/types.hpp"

namespace kforward::gp {

// Adam's full rates, and the least γ that goes with them: carried evidence goes stale as the basis
// moves, so the faster it moves, the sooner new rows must take over.
constexpr double kKernelRate = 0.1;
constexpr double kPointRate = 0.02;
constexpr double kWidthRate = 0.03;
constexpr double kStepFloor = 0.3;
constexpr double kSlowestPace = 0.02;

inline double discount(double forgetting, Index age) {
  return forgetting == 1 ? 1.0 : std::pow(forgetting, static_cast<double>(age));
}

// The pace of a fit that has done this share of its work.
inline double annealed(double done) { return std::min(1.0, 2 * (1 - done) + kSlowestPace); }

inline double ratio(Index part, Index whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace kforward::gp
