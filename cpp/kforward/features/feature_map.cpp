#include "kforward/features/feature_map.hpp"

#include "kforward/features/bump_nodes.hpp"
#include "kforward/features/embedding_nodes.hpp"
#include "kforward/features/learned_nodes.hpp"

namespace kforward {

std::unique_ptr<FeatureMap> FeatureMap::make(const FeatureSettings& settings, FeatureArrays arrays,
                                             Index inputs, bool classifier) {
  switch (settings.nodes) {
    case FeatureSettings::Nodes::kRandom:
      return std::make_unique<RandomNodes>(settings, std::move(arrays), inputs);
    case FeatureSettings::Nodes::kLearned:  // Only those with bumps have random layers as well.
      if (arrays.layers.empty())
        return std::make_unique<LearnedNodes>(settings, std::move(arrays), inputs, classifier);
      return std::make_unique<BumpNodes>(settings, std::move(arrays), inputs, classifier);
    case FeatureSettings::Nodes::kEmbedding:
      return std::make_unique<EmbeddingNodes>(settings, arrays.layers, inputs);
    case FeatureSettings::Nodes::kNone:
      break;
  }
  return std::make_unique<FeatureMap>(inputs);
}

Scaling FeatureMap::given_scale(const FeatureArrays& arrays, Index inputs) {
  if (arrays.scale.size() == 0) return Scaling(inputs);
  require(arrays.centre.size() == inputs && arrays.scale.size() == inputs,
          "The input scale has the wrong shape.");
  return {arrays.centre, arrays.scale};
}

// The direct inputs are summed in floating point, where the squares of an outlier, or of columns
// far from standard, would bury those of the rest. A factor keeps their digits.
bool FeatureMap::are_near_scale(const MatrixIn& rows, const Selection& columns,
                                const Scaling& scale) {
  constexpr double kMostDeviations = 1e4;
  bool near = true;
  for (Index i = 0; i < rows.rows(); ++i) {
    for (const Index j : columns)
      near &= std::abs(rows(i, j) - scale.centre[j]) <= kMostDeviations * scale.scale[j];
  }
  return near;
}

void FeatureMap::expand_bytes(const MatrixIn& rows, Workspace& work, Team& team,
                              Visit visit) const {
  transform_to_bytes(rows, work, team, [&](Index head, const BytesIn& bytes, const MatrixIn& rest) {
    const Shape own = shape(head);
    MatrixMap out = work.features[0].matrix(rows.rows(), own.width());
    own.bytes->expand(bytes, rest, out);
    visit(head, out);
  });
}

}  // namespace kforward
