// What the rows of a warm-up can teach about relevance, if anything.
#pragma once

#include <optional>

#include "kforward/base/types.hpp"

namespace kforward {

struct TeachingSample {
  // The weights are positive, and a classifier's targets are one-hot. Nothing comes of very few
  // rows, or of constant inputs or targets. Nor of classes that come one after the other, if the
  // sample is the `last`: what tells the first classes apart says little about those to come.
  static std::optional<TeachingSample> of(const MatrixIn& rows, const MatrixIn& targets,
                                          const Vector& weights, bool classifier, bool last);

  Matrix rows;
  Matrix targets;  // With a weighted mean of 0, and variances that add up to 1.
  Vector weights;  // With a mean of 1.
};

}  // namespace kforward
