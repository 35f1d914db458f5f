// The index type and the limits of values. It includes no Eigen, so that kernels/ can use it.
#pragma once

#include <cstddef>

namespace kforward {

using Index = std::ptrdiff_t;

// Of the large products. The state is double in any case. Only a factorisation takes kShort, which
// is 16-bit integers.
enum class Precision { kDouble, kSingle, kShort };

// The state holds sums of weighted squares, which these limits keep finite.
constexpr double kLargestValue = 1e100;
constexpr double kSmallestAlpha = 1e-100;
// Below this, the quotients of weights lose their digits, so a weight counts as 0.
constexpr double kSmallestWeight = 1e-150;
// With values and weights up to this, not even a squared error overflows. A model that has met
// larger ones has each of its steps checked.
constexpr double kLargestOrdinary = 1e30;

constexpr Index round_up(Index value, Index step) { return (value + step - 1) / step * step; }

}  // namespace kforward
