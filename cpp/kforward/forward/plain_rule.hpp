// A k rule whose offer, `ks(grid)`, does not depend on the rows, and under which the ridge learns
// them as they are. A row's forecast then comes free with learning it, and rows that need no
// forecast may be summed.
#pragma once

#include "kforward/forward/grid.hpp"
#include "kforward/forward/lookahead.hpp"
#include "kforward/ridge/batch.hpp"

namespace kforward {

template <class Rule>
class PlainRule {
 public:
  static constexpr bool kPlain = true;

  auto last_ks(const PerK& grid) const { return static_cast<const Rule&>(*this).ks(grid); }
  auto recomputed_ks(const PerK& grid) const { return last_ks(grid); }
  auto batch_ks(const PerK& grid, const Ridge&, const Lookahead&, Team&) const {
    return last_ks(grid);
  }
  auto row_ks(const PerK& grid, const Ridge&, const MatrixIn&, const double*, Team&) const {
    return [ks = last_ks(grid)](Index) { return ks; };
  }

  void teach(Ridge& ridge, const Attempt& attempt, const Batch& lesson, Team& team) {
    ridge.learn(lesson.rows, lesson.targets, lesson.weights, team, attempt.batch.own_projection());
  }

  bool is_ridge() const { return false; }
  void configure(const Rule& fresh) { static_cast<Rule&>(*this) = fresh; }
  void add_features(Index) {}
  void archive(Archive) {}
};

}  // namespace kforward
