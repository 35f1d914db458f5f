// Which waves suit a sample of rows, from pilots: ridge regressions f on a few waves.
//
// The mean outer product of a pilot's slopes,
//
//     M ← Σ ∇f(v)·∇f(v)ᵀ,
//
// is the metric from which the next waves are drawn. M is never formed: a direction with that
// covariance is a random sum of slopes. The first metric is diagonal. Pilots also try ranks in v,
// quicker waves, and λ. A change is kept only if it lowers the error on
// the unseen rows.
#pragma once

#include "kforward/features/columns.hpp"
#include "kforward/features/standard_sample.hpp"
#include "kforward/features/waves.hpp"

namespace kforward {

struct Relevance {
  Waves draw_waves(Index count, bool as_bytes, Random& random) const;

  RowVector shares;  // Of each column. They add up to 1, and are 0 only for an unused column.
  Matrix slopes{};   // A few, with a mean squared length of 1. There may be none.
  bool ranked = false;
  double frequency = 1;   // A factor on all.
  double penalty = 0.02;  // λ, as a share of the waves' scatter.
  double error = HUGE_VAL;
};

struct PilotPlan {
  Index waves, rounds;
  bool tries_quicker;
};

// The sample's seen rows have the weight 1, and `standard` is all its rows in standard form.
Relevance learn_relevance(const StandardSample& sample, const Matrix& standard,
                          const SampledColumns& columns, RowVector shares, const PilotPlan& plan,
                          Random& random, Team& team);

}  // namespace kforward
