// The functions of a random node.
#pragma once

#include "kforward/base/types.hpp"

namespace kforward {

enum class Activation { kRelu, kTanh, kSigmoid, kSelu, kCosine, kSquare };

// Leaves the unbounded activations room below kLargestValue.
constexpr double kLargestScaledInput = 1e60;

void activate(Activation activation, double* values, Index count);  // In place.

}  // namespace kforward
