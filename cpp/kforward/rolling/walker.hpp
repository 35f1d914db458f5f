// Walks through a table for some of its targets, a chunk to each lane, and writes their records.
#pragma once

#include "kforward/base/team.hpp"
#include "kforward/rolling/groups.hpp"
#include "kforward/rolling/sandwich.hpp"
#include "kforward/rolling/tree.hpp"
#include "kforward/rolling/twig.hpp"

namespace kforward::rolling {

class Walker {
 public:
  // `places` has, for each target of the series, the offset of its record among those of a row.
  Walker(const Series& series, const Shape& shape, const Record& layout,
         const std::vector<Index>& places, double* records, Index row_size);

  // The positions begin and end with chunks, and the first is in that group.
  void walk(const Groups& groups, Index group, Range positions, Team& team);

 private:
  static constexpr int L = kLanes<Pack>;

  void grow_twig(Index leaf);
  void step(Index leaf);
  void write(Index leaf, Pack chosen, const Pack* factor);
  void forecast_next_time(int l, Index at);
  double* record(Index row, Index target) const {
    return records_ + row * row_size_ + places_[target];
  }

  const Series& series_;
  const Shape shape_;
  const Record layout_;
  const Index* places_;
  double* records_;
  Index row_size_;
  Tree<Pack>::Chunks chunks_;
  Tree<Pack> tree_;
  Solver<Pack> solver_;
  Solution<Pack> solution_;
  Solution<double> one_lane_;
  Buffer<double> one_anchor_;
  Buffer<Pack> results_;
  std::optional<Twig> twig_;
  std::optional<Sandwich> sandwich_;
};

}  // namespace kforward::rolling
