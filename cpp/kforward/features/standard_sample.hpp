// The rows of a warm-up in standard form, if they can show which inputs matter.
#pragma once

#include <optional>

#include "kforward/ridge/batch.hpp"

namespace kforward {

struct StandardSample {
  // The weights are positive, and a classifier's targets are one-hot. Nothing comes of very few
  // rows, or of constant inputs or targets. Nor of classes that come one after the other, if the
  // sample is the `last`: what tells the first classes apart says little about those to come.
  static std::optional<StandardSample> of(const Batch& sample, bool classifier, bool last);

  Matrix rows;
  Matrix targets;  // With a weighted mean of 0, and variances that add up to 1.
  Vector weights;  // With a mean of 1.
};

// 1 for each column that has more than one value, and else 0.
RowVector varying_columns(const MatrixIn& values);

}  // namespace kforward
