// The loops of gp/basis.hpp, which has the formulas, over M inducing functions of D inputs.
#pragma once

#include "kforward/kernels/block.hpp"

namespace kforward::kernels {

// Its blocks are D × M, so that the loops over inducing functions are contiguous.
struct Gaussians {
  Gaussians middle(Index first, Index count) const {
    return {centres.middle_cols(first, count),
            widths.middle_cols(first, count),
            precisions.middle_cols(first, count),
            log_heights + first,
            inverse_lengths,
            signal};
  }

  BlockIn centres;     // z
  BlockIn widths;      // b
  BlockIn precisions;  // 1/(b + 1)
  const double* log_heights;
  const double* inverse_lengths;
  double signal;
};

// k(X, Z), n × M. `widths` is n × D, or has no columns for rows of data, whose widths are 1.
void covariances(const Gaussians& basis, BlockIn rows, BlockIn widths, BlockOut out);

// first += Σₙ H·Δ and second += Σₙ G·Δ², each D × M, for Δ = z − x. The rows are already scaled.
void add_gap_moments(const Gaussians& basis, BlockIn rows, BlockIn h, BlockIn g, BlockOut first,
                     BlockOut second);

// For input d of a multi-scale basis, adds the derivatives in zᵢ, in κᵢ and in log ℓ to the three
// rows of `slopes` (3 × M). `moving` weighs the first two, and `shared` the last.
void add_multiscale_slopes(const Gaussians& basis, Index d, BlockIn moving, BlockIn shared,
                           BlockOut slopes);

}  // namespace kforward::kernels
