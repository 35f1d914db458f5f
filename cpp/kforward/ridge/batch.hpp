// Rows with their targets and weights, as views.
#pragma once

#include <algorithm>

#include "kforward/linalg/rows.hpp"

namespace kforward {

struct Batch {
  MatrixIn rows;          // n × d
  MatrixIn targets;       // n × m
  const double* weights;  // n

  Index size() const { return rows.rows(); }
  Batch part(Index first, Index count) const;
  Matrix scaled_rows() const;  // Each times √weight.
  Matrix scaled_targets() const;
  Selection weighted() const;  // The places of the rows that have positive weight.
};

struct SparseBatch {
  Rows rows;  // Of sparse storage.
  MatrixIn targets;
  const double* weights;

  Index size() const { return rows.rows(); }
};

// The place of the first positive weight, or `count` if there is none.
inline Index first_weighted(const double* weights, Index count) {
  return std::find_if(weights, weights + count, [](double w) { return w > 0; }) - weights;
}

// The places of `features` that stay, and of `count` more after them.
Selection with_new_features(Index features, Index count);

}  // namespace kforward
