// What the states of a head, and the rows and columns of its hedge, stand for. A new head takes
// today's values, from grid.cpp. They are saved with it, and it runs on them for life, so retuning
// them changes no saved model.
#pragma once

#include "kforward/base/archive.hpp"

namespace kforward {

// Candidates for k are computed side by side, in an array of fixed size. This is a capacity: it may
// rise, but never fall.
constexpr Index kMostKs = 16;
using PerK = Eigen::Array<double, 1, kMostKs>;

struct Grid {
  struct State {
    double factor;          // Of forgetting.
    Index period;           // Rows between restorations of the prior.
    double alpha_multiple;  // Of the head's λ.
    Index widest;           // A head that grows beyond this many features drops the state.
  };

  // A `forgetting` of 0 runs several factors side by side.
  Grid(double forgetting, Index features);

  // Drops the states that are too dear at this width, and returns the places of the others.
  Selection widen(Index features);
  void archive(Archive archive);

  std::vector<State> states;
  RowVector ks;
  Matrix handicaps;  // states × ks: the penalties that the candidates start with
  Index memory;      // Rows in the hedge's recent squared error.
};

}  // namespace kforward
