// Grows a forest by gradient boosting of the squared error (Friedman 2002).
//
// A tree is grown leaf by leaf, on the residuals of a draw of the seen rows, from histograms over
// each column's bins. Those are joined into at most 32 cells to choose a column, and are all tried
// in that one. Its values serve only to give the next tree its residuals, since a head
// learns better ones from all the rows.
#pragma once

#include "kforward/features/bins.hpp"
#include "kforward/features/forest.hpp"
#include "kforward/features/standard_sample.hpp"
#include "kforward/linalg/random.hpp"

namespace kforward {

struct BoostingPlan {
  Index trees, leaves;
  Index rows;               // That a tree sees.
  double least_rows = 2;    // Of a leaf.
  double rate = 1;          // The share of a tree's values that is taken off the residuals.
  double column_share = 1;  // That a tree may split on.
  double jitter = 0;        // The relative noise in a split's gain, which makes the trees differ.
  Index patience = Archive::kLargestCount;  // The trees that may fail to lower the unseen error.
};

struct Boosted {
  Forest forest;
  RowVector gains;  // What the splits on each column took off the loss.
  double error;     // On the unseen rows, after the best number of trees.
};

// The sample must teach, and a column must vary.
Boosted boost(const StandardSample& sample, const BinnedRows& binned, const BoostingPlan& plan,
              Random& random, Team& team);

}  // namespace kforward
