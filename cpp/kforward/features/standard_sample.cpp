#include "kforward/features/standard_sample.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"
#include "kforward/stats/scaling.hpp"

namespace kforward {
namespace {

constexpr Index kFewestSampleRows = 16;

// In the order of their first rows. The model's own order, and its classes that have no row here,
// depend on how calls cut the stream.
Matrix classes_by_arrival(const MatrixIn& targets) {
  Selection order;
  for (Index i = 0; i < targets.rows(); ++i) {
    const double* row = kernels::block_of(targets).row(i);
    const Index label = std::max_element(row, row + targets.cols()) - row;
    if (std::find(order.begin(), order.end(), label) == order.end()) order.push_back(label);
  }
  return select_columns(targets, order);
}

// Whether most of the last rows are of classes that came too late to have been shuffled in.
bool comes_class_by_class(const Matrix& classes) {
  const Index n = classes.rows();
  double late_rows = 0;
  const RowVector counts = column_squares(classes);
  const RowVector last_counts = column_squares(classes.bottomRows(kFewestSampleRows));
  for (Index c = 0; c < classes.cols(); ++c) {
    Index first = 0;
    while (classes(first, c) == 0) ++first;
    const double before = static_cast<double>(first) / static_cast<double>(n);
    if (before >= 0.125 && std::pow(1 - before, counts[c]) < 1e-3) late_rows += last_counts[c];
  }
  return 2 * late_rows > kFewestSampleRows;
}

// Each target counts alike, whatever its units, and no long tail takes over.
Matrix standard_targets(const MatrixIn& targets, const Vector& weights) {
  Matrix repaired = without_outliers(targets);
  Scaling::estimate(repaired, weights.data()).apply(repaired, repaired, 5.0);
  return repaired;
}

}  // namespace

RowVector varying_columns(const MatrixIn& values) {
  RowVector varies = RowVector::Zero(values.cols());
  for (Index i = 1; i < values.rows(); ++i) {
    for (Index j = 0; j < values.cols(); ++j)
      varies[j] = values(i, j) != values(0, j) ? 1.0 : varies[j];
  }
  return varies;
}

std::optional<StandardSample> StandardSample::of(const Batch& sample, bool classifier, bool last) {
  if (sample.size() < kFewestSampleRows || varying_columns(sample.rows).sum() == 0)
    return std::nullopt;
  Vector weights = Vector::Map(sample.weights, sample.size());
  weights /= weights.sum() / static_cast<double>(sample.size());
  Matrix targets =
      classifier ? classes_by_arrival(sample.targets) : standard_targets(sample.targets, weights);
  if (classifier && last && comes_class_by_class(targets)) return std::nullopt;
  const ColumnMoments moments(targets, weights.data());
  // Either the targets are constant, or the rows that differ have next to no weight.
  if (moments.variance.sum() < 1e-12) return std::nullopt;
  add_to_rows(targets, moments.mean.data(), -1);
  targets /= std::sqrt(moments.variance.sum());
  return StandardSample{sample.rows, std::move(targets), std::move(weights)};
}

}  // namespace kforward
