// The layers of nodes="relevant", drawn by what a sample of rows shows to matter. With v a
// transform of the inputs, L the root of a metric, and s a node's own scale, there are four kinds
// of node:
//
//   waves          cos(s·v·L·g + b), with g normal, under the learned metric
//   sparse waves   the same on the ranks of one to four inputs, drawn by their relevance
//   bumps          2·exp(−s·‖(v − c)·L‖) − 1, under the learned metric
//   rank bumps     the same on ranks, each weighted by its relevance alone
//
// A bump's centre c is a row of the sample, more likely one that the others predict badly. The
// layers hold, in turn, both kinds of waves, bumps and rank bumps; a lone layer mixes them. Each
// reads only the inputs, and head l learns on [its nodes, the scaled inputs]. Nodes lie in [−1, 1].
//
// While the sample shows nothing, the nodes are random.
#pragma once

#include <array>

#include "kforward/features/random_nodes.hpp"
#include "kforward/features/standard_sample.hpp"
#include "kforward/features/transforms.hpp"

namespace kforward {

class RelevantNodes final : public RandomNodes {
 public:
  enum Kind : std::size_t { kWaves, kSparseWaves, kBumps, kRankBumps, kKinds };

  RelevantNodes(const FeatureSettings& settings, FeatureArrays arrays, Index inputs,
                bool classifier)
      : RandomNodes(settings, std::move(arrays), inputs),
        classifier_(classifier),
        seed_(settings.seed) {}
  std::unique_ptr<FeatureMap> clone() const override {
    return std::make_unique<RelevantNodes>(*this);
  }

  Shape shape(Index head) const override;
  bool weighs_heads() const override { return drawn_ != nullptr; }

  void transform(const MatrixIn& rows, Workspace& work, Team& team, Visit visit) const override;
  void transform_to_bytes(const MatrixIn& rows, Workspace& work, Team& team,
                          VisitBytes visit) const override;

  Index warmup_rows() const override;
  void fit(const Batch& sample, Team& team) override;
  bool keeps_any_of(const MatrixIn& rows, Team& team) const override;
  void adopt(const FeatureMap& other) override;
  void add_inputs(Index count) override;

  Description describe(const std::string& name) const override;
  void archive(Archive archive) override;

 private:
  struct Drawn {
    Drawn(Index inputs, Index count);
    void archive(const Archive& archive, Index nodes);

    Transforms transforms;
    Transform transform = Transform::kStandard;  // Of waves and bumps.
    Metric metric;
    Metric rank_metric;
    // A row for each node: its weights on [v, ‖v·L‖², 1], which give a wave's phase or a bump's
    // squared distance.
    std::vector<std::array<Matrix, kKinds>> layers;
  };

  Drawn draw(const StandardSample& sample, Team& team) const;
  MatrixMap features(Index head, const MatrixIn& rows, Workspace& work, Team& team) const;
  void write_nodes(Kind kind, const Matrix& weights, const MatrixIn& rows, kernels::BlockOut out,
                   Workspace& work, Team& team) const;

  bool classifier_;
  Index seed_;
  std::shared_ptr<const Drawn> drawn_;  // Clones share them.
};

}  // namespace kforward
