#include "kforward/ridge/batch.hpp"

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

Matrix times_root_weights(const MatrixIn& values, const double* weights) {
  Vector roots(values.rows());
  for (Index i = 0; i < roots.size(); ++i) roots[i] = std::sqrt(weights[i]);
  Matrix scaled = values;
  scale_rows(scaled, roots.data());
  return scaled;
}

}  // namespace

Matrix Batch::scaled_rows() const { return times_root_weights(rows, weights); }
Matrix Batch::scaled_targets() const { return times_root_weights(targets, weights); }

Batch Batch::part(Index first, Index count) const {
  return {rows.middleRows(first, count), targets.middleRows(first, count), weights + first};
}

Selection Batch::weighted() const {
  Selection places;
  for (Index i = 0; i < size(); ++i) {
    if (weights[i] > 0) places.push_back(i);
  }
  return places;
}

Selection with_new_features(Index features, Index count) {
  return after_first(features, Selection(static_cast<std::size_t>(count), -1));
}

}  // namespace kforward
