// The layers of nodes="relevant", drawn by what a sample of rows shows to matter. With v a view of
// the inputs, L the root of a metric, and s a node's own scale, there are four kinds of node:
//
//   waves          cos(s·v·L·g + b), with g normal, under the learned metric
//   sparse waves   the same on the ranks of one to four inputs, drawn by their relevance
//   bumps          2·exp(−s·‖(v − c)·L‖) − 1, under the learned metric
//   rank bumps     the same on ranks, each weighted by its relevance alone
//
// A bump's centre c is a row of the sample, more likely one that the others predict badly. The
// layers hold, in turn, both kinds of waves, bumps and rank bumps; a lone layer mixes them. Each
// reads only the inputs, and head l learns on [its nodes, the scaled inputs]. Nodes lie in [−1, 1].
#pragma once

#include <array>
#include <memory>

#include "kforward/network/layers.hpp"
#include "kforward/network/teaching_sample.hpp"
#include "kforward/network/views.hpp"

namespace kforward {

class RelevantLayers {
 public:
  struct Shape {
    std::size_t layers;
    Index nodes;
    Index inputs;
  };
  enum Kind : std::size_t { kWaves, kSparseWaves, kBumps, kRankBumps, kKinds };

  explicit RelevantLayers(const Shape& shape);  // To load into.
  RelevantLayers(const Shape& shape, const TeachingSample& sample, std::uint64_t seed, Team& team);

  std::size_t count() const { return shape_.layers; }
  Index width(std::size_t) const { return shape_.nodes + shape_.inputs; }
  bool has_only_bumps(std::size_t layer) const {
    const auto& own = nodes_->layers[layer];
    return own[kWaves].rows() + own[kSparseWaves].rows() == 0;
  }

  // Valid until the next call.
  MatrixMap features(std::size_t layer, const MatrixIn& rows, const Scaling& scale,
                     Team& team) const;

  // Every number that defines the nodes.
  std::vector<Matrix> parts() const;
  void archive(Archive archive);

 private:
  struct Nodes {
    Views views;
    View view;  // Of waves and bumps.
    Metric metric;
    Metric rank_metric;
    // A row for each node: its weights on [v, ‖v·L‖², 1], which give a wave's phase or a bump's
    // squared distance.
    std::vector<std::array<Matrix, kKinds>> layers;
  };

  void write_nodes(Kind kind, const Matrix& weights, const MatrixIn& rows, MatrixOut out,
                   Team& team) const;

  Shape shape_;
  std::shared_ptr<Nodes> nodes_;  // Fixed once made or loaded, so copies share them.
  mutable Scratch inputs_, features_;
};

}  // namespace kforward
