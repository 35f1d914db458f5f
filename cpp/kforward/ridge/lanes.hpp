// Several narrow ridges that learn the same rows, one in each lane of the vector registers.
//
// A narrow factor cannot fill a vector with its own columns, and spends its time on the divisions
// at its pivots, most of all where a short memory restores the prior at every row. Side by side,
// the states share each division. The operations are those of Ridge::learn and sweep.hpp. The
// states are gathered for one block of rows and then put back, so nothing else knows of lanes.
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

 private:
  struct Lane;
  class Group;
};

}  // namespace kforward
