// The rows of a warm-up, shuffled, with their targets in standard form. Nodes are fitted to the
// first of them, and judged on the rest.
#pragma once

#include "kforward/ridge/ridge.hpp"

namespace kforward {

struct StandardSample {
  // The weights are positive, and a classifier's targets are one-hot. `last` says that the nodes
  // will be final.
  StandardSample(const Batch& sample, bool classifier, bool last);
  // The places, in a sample of this size, of the rows that judge.
  static Selection unseen_among(Index size);

  // With at most so many seen rows, drawn in proportion to their weights, and then all of weight 1.
  StandardSample evened(Index most) const;

  // Not from very few rows, or from constant targets. Nor from classes that come one after the
  // other, in the last sample: what tells the first classes apart says little about those to come.
  bool teaches() const { return targets.size() > 0; }
  Index size() const { return rows.rows(); }
  Index unseen() const { return size() - seen; }
  // Of these predictions of the unseen rows, as a share of the error of the mean.
  double error_of(const MatrixIn& predictions) const;
  double error_of(const Ridge& ridge, const MatrixIn& features, Team& team) const;

  Matrix rows;
  Matrix targets;    // With a weighted mean of 0, and variances that add up to 1.
  Vector weights;    // With a mean of 1.
  RowVector drifts;  // 1 for a column that moves slowly in the rows' own order, and else 0.
  Index seen;
  Index classes = 0;  // That have rows. A regressor has none.

 private:
  StandardSample() = default;
};

}  // namespace kforward
