#include "kforward/features/feature_map.hpp"

#include "kforward/features/embedding_nodes.hpp"
#include "kforward/features/relevant_nodes.hpp"

namespace kforward {

std::unique_ptr<FeatureMap> FeatureMap::make(const FeatureSettings& settings, FeatureArrays arrays,
                                             Index inputs, bool classifier) {
  switch (settings.nodes) {
    case FeatureSettings::Nodes::kRandom:
      return std::make_unique<RandomNodes>(settings, std::move(arrays), inputs);
    case FeatureSettings::Nodes::kRelevant:
      return std::make_unique<RelevantNodes>(settings, std::move(arrays), inputs, classifier);
    case FeatureSettings::Nodes::kEmbedding:
      return std::make_unique<EmbeddingNodes>(settings, std::move(arrays), inputs);
    case FeatureSettings::Nodes::kNone:
      break;
  }
  return std::make_unique<FeatureMap>(inputs);
}

}  // namespace kforward
