// The nodes of a stored model that has bumps: they are read and applied, and never drawn. With v
// the standard inputs or their ranks, L the root of a metric, and s a node's own scale, they are
//
//   waves, and sparse waves on ranks    cos(s·v·L·g + b)
//   bumps, and bumps on ranks           2·exp(−s·‖(v − c)·L‖) − 1
//
// A bump's centre c is a row of the warm-up, and a rank's knots are cells of it. Head l learns on
// [its nodes, the scaled inputs]. Where the warm-up showed nothing, the nodes are random. If the
// warm-up goes on, its next fit gives learned nodes (learned_nodes.hpp).
#pragma once

#include <array>

#include "kforward/features/random_nodes.hpp"

namespace kforward {

class BumpNodes final : public RandomNodes {
 public:
  BumpNodes(const FeatureSettings& settings, FeatureArrays arrays, Index inputs, bool classifier)
      : RandomNodes(settings, std::move(arrays), inputs), classifier_(classifier) {}
  std::unique_ptr<FeatureMap> clone() const override { return std::make_unique<BumpNodes>(*this); }

  Shape shape(Index head) const override;
  bool weighs_heads() const override { return drawn_ != nullptr; }

  void transform(const MatrixIn& rows, Workspace& work, Team& team, Visit visit) const override;
  void transform_to_bytes(const MatrixIn& rows, Workspace& work, Team& team,
                          VisitBytes visit) const override;

  Index warmup_rows() const override { return 4 * settings().warmup; }
  Fitting fitting(const Sample& sample) const override;
  bool keeps_any_of(const MatrixIn& rows, Team& team) const override;
  void add_inputs(Index count) override;

  void archive(Archive archive) override;
  void archive_exported(Archive all) override {
    require(!drawn_, "Cannot export: this model's nodes are centred on rows. Fit it again.");
    archive(all);
  }

 private:
  enum Kind : std::size_t { kWaves, kSparseWaves, kBumps, kRankBumps, kKinds };

  struct Drawn {
    Drawn(Index inputs, Index heads);
    double rank(Index column, double value) const;
    void archive(const Archive& archive, Index nodes);

    Scaling standard;
    double clip = 0;
    // A row for each input: quantiles that never fall, and the ranks between which to interpolate.
    Matrix knots, levels;
    bool ranked = false;         // Whether waves and bumps are on ranks too.
    Matrix metric, rank_metric;  // L is d × d, or one row that holds its diagonal.
    // A row for each node: its weights on [v, ‖v·L‖², 1], which give a wave's phase or a bump's
    // squared distance.
    std::vector<std::array<Matrix, kKinds>> layers;
  };

  MatrixMap features(Index head, const MatrixIn& rows, Workspace& work, Team& team) const;
  void write_nodes(Kind kind, const Matrix& weights, const MatrixIn& rows, MatrixOut out,
                   Workspace& work, Team& team) const;
  bool has_knot_in(const MatrixIn& rows) const;

  bool classifier_;
  Index seed_ = 0;
  std::shared_ptr<const Drawn> drawn_;  // Clones share them.
};

}  // namespace kforward
