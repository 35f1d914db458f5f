// Several narrow ridges that learn the same rows, side by side in the kernel of kernels/narrow.hpp.
#pragma once

#include "kforward/ridge/ridge.hpp"

namespace kforward {

class RidgeLanes {
 public:
  // Whether this many rows repay the gathering. The ridges must be alike but for λ and forgetting.
  static bool suit(const std::vector<Ridge>& ridges, Index rows);

  // As Ridge::learn for each, whose forecasts it returns.
  static std::vector<Forecast> learn(std::vector<Ridge>& ridges, const MatrixIn& rows,
                                     const MatrixIn& targets, const double* weights, Team& team);
};

}  // namespace kforward
