// One very wide random layer of bytes, for embeddings. Only a row's direction counts, in place of
// an input scale, and the head sees only the nodes. The weights exist only as bytes.
#pragma once

#include "kforward/features/random_nodes.hpp"

namespace kforward {

class EmbeddingNodes final : public RandomNodes {
 public:
  // `draws` are [tables, places, biases], or none for a map that is about to load. The nodes come
  // in frames of half a table's length, each with a row of the first two. In frame f, node k has
  // the weight tables(f, k xor places(f, i)) on input i.
  EmbeddingNodes(const FeatureSettings& settings, const std::vector<Matrix>& draws, Index inputs);
  std::unique_ptr<FeatureMap> clone() const override {
    return std::make_unique<EmbeddingNodes>(*this);
  }

  void add_inputs(Index count) override;
  void archive(Archive archive) override;

 private:
  Index direct_inputs() const override { return 0; }
  void scale_inputs(const MatrixIn& rows, MatrixOut out) const override;
  void take(CompactLayer layer);

  std::shared_ptr<const CompactLayer> compact_;
};

}  // namespace kforward
