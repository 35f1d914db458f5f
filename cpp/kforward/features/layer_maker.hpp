// Makes the layers of learned_nodes.hpp from a sample. A first forest tells which columns matter,
// pilots refine that for the waves, and both tell the noise, and so each layer's λ.
#pragma once

#include "kforward/features/boosting.hpp"
#include "kforward/features/learned_nodes.hpp"
#include "kforward/features/relevance.hpp"

namespace kforward {

constexpr Index kMostAutomaticNodes = 2048;
constexpr Index kWarmupsInSample = 32;  // A fit draws at most so many times n_warmup rows.

std::vector<LearnedLayer> first_layers(const FeatureSettings& settings,
                                       Index inputs);  // Of no rows.

class LayerMaker {
 public:
  // The inputs from `first_added` on came mid-stream, and are left out while they are constant.
  LayerMaker(const FeatureSettings& settings, const FeatureMap::Sample& sample, Index first_added,
             bool classifier);
  LayerMaker(const LayerMaker&) = delete;

  // Grows the first forest, or runs the pilots, or makes a layer. Returns whether all are made.
  bool step(Team& team);
  const SampledColumns& columns() const { return columns_; }
  const std::vector<LearnedLayer>& layers() const { return layers_; }

 private:
  Index nodes_for(double demand) const;
  Index draw_of(double share, double most) const;
  // Noise needs few nodes. But a stream has more rows to come, and many classes gain by more nodes
  // even where the unseen error shows no gain.
  bool may_shrink() const {
    return settings_.layer_nodes == 0 && kind_ == FeatureMap::Sample::kWhole && classes_ == 1;
  }
  double least_error() const { return std::min(first_->error, relevance_->error); }
  Boosted small_trees(Index count, Team& team);
  Boosted deep_trees(Team& team);
  void run_pilots(Team& team);
  double linear_error(const StandardSample& even, const Matrix& standard, Team& team) const;
  RowVector gains_with_pairs(Team& team);
  RowVector first_shares(Team& team);
  LearnedLayer next_layer(Team& team);
  LearnedLayer waves();
  LearnedLayer steps(const Boosted& found) const;
  LearnedLayer line(Team& team);

  FeatureSettings settings_;
  FeatureMap::Sample::Kind kind_;
  StandardSample sample_;
  std::vector<std::vector<double>> sorted_;
  SampledColumns columns_;
  BinnedRows binned_;
  RowVector used_;  // 1 for each input that the nodes may read.
  Random random_;
  double rows_, classes_;  // Two classes count as 1, as a regressor does.
  Index waves_, steps_;

  std::optional<Boosted> first_;
  double linear_error_ = HUGE_VAL;
  std::optional<Relevance> relevance_;
  std::vector<LearnedLayer> layers_;
};

}  // namespace kforward
