// Two kernels that only a factor of one strip repays. Both run the rotations of sweep.hpp, in the
// same order.
#pragma once

#include "kforward/kernels/centring.hpp"
#include "kforward/kernels/forecast.hpp"
#include "kforward/kernels/strips.hpp"

namespace kforward::kernels {

constexpr Index kMostNarrowFeatures = kStrip;
constexpr Index kMostNarrowTargets = kPadding;
constexpr Index kMostLoneFeatures = 16;  // A lone row then fits the registers.

// A lone row, without the blocks and tiles, whose upkeep costs more than it does. `x` is padded
// with zeros to kMostLoneFeatures, and `y` and `signal` have kMostNarrowTargets places. Both return
// the leverage.
double forecast_lone_row(const Strips& factor, const double* x, double* signal);
double learn_lone_row(const Strips& factor, const double* x, const double* y, double weight,
                      double* signal);

// Several states that learn the same rows, one in each lane of the vector registers. A narrow
// factor cannot fill a vector with its own columns, and spends its time on the divisions at its
// pivots, most of all where a short memory restores the prior at every row. Side by side, the
// states share each division.
struct NarrowState {
  Strips factor;
  Mean feature_mean, target_mean;
  const double* penalties;
  Forecast forecast;  // What each row was told just before it was learned.
};

// What one row means to one state.
struct NarrowStep {
  double share = 0;      // Of the weight so far, by which the row moves the means.
  double weight = 0;     // With which it is learned.
  double inflation = 1;  // By which the factor understates its leverage.
  // After the row, the factor is multiplied by `kept`, and `prior` times the penalties is added.
  double kept = 1;
  double prior = 0;
};

// `steps` has a row for each row, and a column for each state.
void learn_side_by_side(const NarrowState* states, Block<const NarrowStep> steps, BlockIn rows,
                        BlockIn targets, bool intercept);

}  // namespace kforward::kernels
