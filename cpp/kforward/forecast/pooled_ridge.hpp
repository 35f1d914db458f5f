// An edRVFL head that all series share: ridge regression on [random nodes, features], kept as Gram
// sums. One set of sums gives several members, which differ in their penalty and their memory.
//
// It is solved on a schedule, and never when it is asked. It keeps its solutions for the length of
// the horizon, so that an origin can be judged by the one that was in force then.
#pragma once

#include <deque>

#include "kforward/features/random_nodes.hpp"
#include "kforward/ridge/gram.hpp"

namespace kforward::forecast {

class PooledRidge {
 public:
  static constexpr Index kMembers = 3;

  PooledRidge(Index features, Index nodes, Index targets, std::uint64_t seed);

  // The rows lie in the workspace.
  MatrixMap with_nodes(const MatrixIn& features, FeatureMap::Workspace& work, Team& team) const;
  // All the targets of each member in turn, as they were forecast at this period.
  Matrix predict(const MatrixIn& rows, Index period, Team& team) const;
  // Rows and targets come times √weight.
  void learn(const MatrixIn& rows, const MatrixIn& targets, Team& team);
  // `pace` is the rows that a period usually brings. No period before `oldest` will be asked for.
  void end_period(Index period, Index oldest, double pace, double short_memory, Team& team);

  void archive(Archive archive);

 private:
  struct Solution {
    Index period;
    Vector coefficients;  // Row-major.

    void archive(RecordArchive& record);
  };

  void sum_buffer(Team& team);

  Index width_, targets_;
  Matrix layer_;
  std::shared_ptr<const RandomNodes> nodes_;
  Matrix buffer_;  // Of [row, targets]. Few rows are slow to sum.
  Index buffered_ = 0;
  GramSums fresh_, recent_, all_;  // The first has the rows since the last solution.
  double fresh_rows_ = 0, recent_rows_ = 0;
  std::deque<Solution> solutions_;
};

}  // namespace kforward::forecast
