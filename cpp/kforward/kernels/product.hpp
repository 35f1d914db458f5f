// Matrix products and triangular solves, on one thread. linalg.hpp cuts them up for a team.
//
// An operand may be transposed, but a result has contiguous rows and aliases no operand.
#pragma once

#include "kforward/kernels/block.hpp"

namespace kforward::kernels {

enum class Triangle { kLower, kUpper };

// out += scale·a·b
void add_product(BlockOut out, BlockIn a, BlockIn b, double scale);
void add_product(Block<float> out, Block<const float> a, Block<const float> b, float scale);

// The same for the entries on and below the diagonal that ends in the last corner of `out`.
void add_lower_product(BlockOut out, BlockIn a, BlockIn b, double scale);

// b ← T⁻¹b, where T is that triangle of `matrix`.
void solve(BlockIn matrix, Triangle triangle, BlockOut b);

}  // namespace kforward::kernels
