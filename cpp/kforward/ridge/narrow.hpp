// A factor of one strip (sqrt_solver.hpp), for the kernels that only narrow models repay: a lone
// row, here, and several states side by side, in lanes.hpp.
#pragma once

#include "kforward/ridge/sqrt_solver.hpp"

namespace kforward {

class NarrowFactor {
 public:
  static constexpr Index kMostFeatures = 32;
  static constexpr Index kMostTargets = 8;
  // For a lone row, which then fits the registers.
  static constexpr Index kMostLoneFeatures = 16;

  // A view, which changes the solver only through learn() and the references that it hands out.
  explicit NarrowFactor(const SqrtSolver& solver)
      : features_(solver.features_),
        targets_(solver.targets_),
        strip_(solver.feature_strips_.data()),
        target_strip_(solver.target_strips_.data()),
        residual_(solver.residual_.data()) {}

  // Of S, with the targets as further columns.
  double& entry(Index row, Index column) const {
    if (column < features_) return strip_[row * round_up(features_, 8) + column];
    return target_strip_[row * kMostTargets + column - features_];
  }
  double& residual(Index target) const { return residual_[target]; }

  // The operations of sweep.hpp in their order, without its strips, blocks and tiles, whose upkeep
  // costs more than a lone row does. `x` is padded with zeros to kMostLoneFeatures, and `y` and
  // `signal` have kMostTargets places. Both return the leverage.
  double forecast(const double* x, double* signal) const;
  double learn(const double* x, const double* y, double weight, double* signal) const;

 private:
  template <bool kLearn, Index kWidth = kMostLoneFeatures>
  double pass(const double* row, const double* y, double weight, double* signal) const;

  Index features_;
  Index targets_;
  double* strip_;
  double* target_strip_;
  double* residual_;
};

}  // namespace kforward
