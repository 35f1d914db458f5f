// The nodes that a network learns from a sample of rows. Each layer reads only the inputs, and its
// head learns on [its nodes, the standard inputs]. The layers are, in turn,
//
//   waves        along the directions in which the targets change (waves.hpp, relevance.hpp)
//   steps        the leaves of small boosted trees (forest.hpp, boosting.hpp)
//   deep steps   the leaves of a few large trees, which set apart small groups of rows
//
// They grow in number with the sample, and none of them keeps a row. The error on the sample's
// unseen rows tells the noise, and so each head's λ. Where the sample teaches nothing, every layer
// is of waves in all directions alike.
#pragma once

#include "kforward/features/columns.hpp"
#include "kforward/features/feature_map.hpp"
#include "kforward/features/forest.hpp"
#include "kforward/features/waves.hpp"

namespace kforward {

// It is waves, unless it has trees.
struct LearnedLayer {
  bool has_steps() const { return forest.trees() > 0; }
  Index nodes() const { return has_steps() ? forest.nodes() : waves.nodes(); }

  Waves waves;
  Forest forest;
  bool ranked = false;  // The inputs of waves; alike in all layers.
  double alpha = 0;     // For rows of weight 1. It is 0 if the sample cannot tell.
  RowVector shares;     // Of each input in what the nodes respond to.
};

class LearnedNodes final : public FeatureMap {
 public:
  LearnedNodes(const FeatureSettings& settings, FeatureArrays arrays, Index inputs,
               bool classifier);
  std::unique_ptr<FeatureMap> clone() const override {
    return std::make_unique<LearnedNodes>(*this);
  }

  Index heads() const override { return settings_.layers; }
  Shape shape(Index head) const override;
  Index most_nodes() const override;
  bool weighs_heads() const override { return true; }
  bool learns_from_targets() const override { return true; }

  void transform(const MatrixIn& rows, Workspace& work, Team& team, Visit visit) const override;
  bool suits_bytes(const MatrixIn& rows) const override;
  void transform_to_bytes(const MatrixIn& rows, Workspace& work, Team& team,
                          VisitBytes visit) const override;

  Index warmup_rows() const override;
  Index sample_rows() const override;
  Index fewest_final_rows() const override { return settings_.warmup; }
  Fitting fitting(const Sample& sample) const override;
  Selection unseen_rows(Index sample) const override;
  Index estimated_inputs() const override { return given_ ? 0 : layer(0).waves.inputs(); }
  void add_inputs(Index count) override;

  Description describe(const std::string& name) const override;
  void archive(Archive archive) override;
  void archive_fitted(Archive archive) override;

 private:
  // The inputs that reach the heads, and those of the waves.
  struct Inputs {
    MatrixMap direct, blend;
  };

  const LearnedLayer& layer(Index head) const { return layers_->data()[head]; }
  bool has_bytes() const { return settings_.arithmetic == FeatureSettings::Arithmetic::kBytes; }
  const Scaling& direct_scale() const { return given_ ? *given_ : columns_->scale(); }
  bool has_other_scale() const;
  Inputs read(const MatrixIn& rows, Workspace& work) const;
  void set_layers(std::vector<LearnedLayer> layers);

  FeatureSettings settings_;
  bool classifier_;
  Index added_ = 0;               // The last inputs, which came mid-stream.
  std::optional<Scaling> given_;  // The caller's scale, for the inputs that reach the heads.
  // Clones share these.
  std::shared_ptr<const SampledColumns> columns_;
  std::shared_ptr<const std::vector<LearnedLayer>> layers_;
  std::vector<std::shared_ptr<const ByteScale>> scales_;
};

}  // namespace kforward
