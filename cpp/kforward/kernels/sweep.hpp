// A block of rows through a triangular factor: the rotations of rotation.hpp, at the rate of a
// matrix product.
//
// Column k needs only the rotations of the pivots to its left. So a tile of the factor can stay in
// registers while a whole block of rows passes through it. Each entry sees the operations of a
// row-by-row loop in the same order: how rows are cut into blocks changes no bit.
#pragma once

#include "kforward/base/team.hpp"
#include "kforward/kernels/strips.hpp"

namespace kforward::kernels {

// The most rows of a block. One strip of them fits the L1 cache.
constexpr Index kSweepRows = 64;
// In single precision a block must be taller, to hide the traffic of the factor.
constexpr Index kSweepRowsInSingle = 128;

struct Sweep {
  BlockIn rows;
  BlockOut signal;    // For each row, the prediction xᵀθ
  double* leverages;  // and xᵀA⁻¹x, both from before it is learned.
  double* scratch;    // Of scratch_size().

  static Index scratch_size(Index features, Index rows, Precision precision) {
    return (precision == Precision::kSingle ? 3 : 2) * round_up(features, kPivots) * rows;
  }
};

struct SweepLabels {
  BlockIn targets;        // No data for zeros.
  const double* weights;  // A negative weight removes its row.
  Precision precision = Precision::kDouble;
  // Row i is zero before column staircase + i, and skips those pivots.
  Index staircase = -kSweepRowsInSingle;
};

void learn_rows(const Strips& factor, const Sweep& sweep, const SweepLabels& labels, Team& team);

// If `whitened` has data, it receives each row's q, column j times scales[j].
void forecast_rows(const Strips& factor, const Sweep& sweep, BlockOut whitened,
                   const double* scales, Team& team);

}  // namespace kforward::kernels
