// A linear prediction, in one pass over the caller's rows.
#pragma once

#include "kforward/kernels/block.hpp"

namespace kforward::kernels {

struct LinearMap {
  const double* centre;    // d
  BlockIn weights;         // m × d
  const double* baseline;  // m
};

// out(i, t) = baseline[t] + (row i − centre)·weights.row(t), with the same rounding for a row in
// any place and of either precision. Returns Σ (x − centre)², which shows any value that is not
// finite, or huge.
double apply_linear(const LinearMap& map, BlockIn rows, BlockOut out);
double apply_linear(const LinearMap& map, Block<const float> rows, BlockOut out);

}  // namespace kforward::kernels
