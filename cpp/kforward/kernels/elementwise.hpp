// Functions of each value of an array, in place. A result does not depend on its place in the
// array.
#pragma once

#include "kforward/base/numbers.hpp"

namespace kforward {

// The function of a random node.
enum class Activation { kRelu, kTanh, kSigmoid, kSelu, kCosine, kSquare };

// Leaves the unbounded activations room below kLargestValue.
constexpr double kLargestScaledInput = 1e60;

void activate(Activation activation, double* values, Index count);

namespace kernels {

void exp(double* values, Index count);
void log(double* values, Index count);
void sqrt(double* values, Index count);
void cos(double* values, Index count);
// knee·asinh(value/knee), which is linear near 0 and logarithmic far out; and its inverse.
void squash(double* values, Index count, double knee);
void unsquash(double* values, Index count, double knee);

// What fades for ever would end as subnormal numbers, on which processors crawl. So fade(), which
// multiplies, makes 0 of a value below this.
constexpr double kFaintest = 1e-250;
void fade(double* values, Index count, double factor);

// Σ |value|, which is NaN if any of them is.
double sum_of_sizes(const double* values, Index count);
// max |value|, of at least one value.
double largest_size(const double* values, Index count);

}  // namespace kernels
}  // namespace kforward
