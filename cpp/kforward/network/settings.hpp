// What a model is made from. The defaults make linear ridge regression, a row at a time.
#pragma once

#include <cmath>

#include "kforward/features/settings.hpp"
#include "kforward/forward/settings.hpp"

namespace kforward {

// For a classifier. See link.hpp.
struct LinkSettings {
  bool softmax = false;     // The paper's (71), in place of calibrated probabilities.
  bool cosine = false;      // See forward/decoder.hpp.
  bool rebalances = false;  // Likewise.
  bool boosts = false;      // Likewise.
  bool tags = false;  // The targets are several labels a row, so it is no classifier to the rest.
  double sharpest = HUGE_VAL;
  bool only_scores = false;  // Nobody will ask for its probabilities.
};

struct ModelSettings {
  Index inputs = 0;
  Index targets = 1;     // A classifier has one for each class.
  Index batch_size = 1;  // 0 makes each call one batch.
  bool classifier = false;
  bool exported = false;  // It is to load what only predicts.
  FeatureSettings features;
  HeadSettings head;
  LinkSettings link;

  // Makes the other parts suit one very wide layer on embeddings.
  void use_embeddings() {
    features.nodes = FeatureSettings::Nodes::kEmbedding;
    head.wide = true;
    AlphaSettings::Rule& rule = head.alpha.rule;
    if (rule == AlphaSettings::Rule::kEvidence) rule = AlphaSettings::Rule::kScatter;
    // A class is confused with a few others, which a pooled covariance hides, so the calibration is
    // far too sure. On held-out rows of images and texts, with 2 to 100 classes and 3 to 400 rows
    // of each, the best γ was near this.
    link.sharpest = kSharpestOnEmbeddings;
    link.boosts = true;
  }
};

struct ModelArrays {
  FeatureArrays features;
  Matrix prior;  // θ₀ of (33), inputs × targets, for a linear model. It may be empty.
};

}  // namespace kforward
