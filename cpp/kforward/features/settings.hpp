// The parameters of a feature map.
#pragma once

#include "kforward/base/types.hpp"
#include "kforward/kernels/elementwise.hpp"

namespace kforward {

struct FeatureSettings {
  enum class Nodes { kNone, kRandom, kLearned, kEmbedding };
  enum class Arithmetic { kDouble, kSingle, kBytes };

  Nodes nodes = Nodes::kNone;
  Activation activation = Activation::kCosine;
  Arithmetic arithmetic = Arithmetic::kDouble;
  bool estimates_scale = false;  // Of the inputs, from the warm-up.
  Index warmup = 512;            // The rows for a scale. Learned nodes take more.
  // The rest is for learned nodes.
  Index layers = 1, layer_nodes = 0;  // With 0, the nodes follow the rows.
  // For a model that is one of several, and is soon replaced: the nodes are drawn less often during
  // the warm-up, and by a rougher measure of relevance.
  bool hurried = false;
  bool expects_drift = false;  // The model forgets.
  Index seed = 0;
};

// The numbers that the caller has fixed.
struct FeatureArrays {
  // Each is W with b as a last row: (d + 1) × N for the first layer, then (N + d + 1) × N.
  std::vector<Matrix> layers;
  // Of the inputs. If they are empty, the inputs are taken as they are.
  RowVector centre, scale;
};

}  // namespace kforward
