#include "kforward/features/standard_sample.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"
#include "kforward/linalg/random.hpp"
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
  Scaling::estimate(repaired, weights.data()).apply(repaired, repaired, 10.0);
  return repaired;
}

Index unseen_count(Index size) {
  return size < kFewestSampleRows ? 0 : std::min<Index>(size / 7, 1024);
}

// Each column's sum of steps from row to row.
RowVector path_lengths(const MatrixIn& rows) {
  RowVector lengths = RowVector::Zero(rows.cols());
  for (Index i = 1; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.cols(); ++j) lengths[j] += std::abs(rows(i, j) - rows(i - 1, j));
  }
  return lengths;
}

Selection shuffled(Index size) {
  Selection order = after_first(size, {});
  Random(2).shuffle(order);
  return order;
}

}  // namespace

Selection StandardSample::unseen_among(Index size) {
  const Selection order = shuffled(size);
  return {order.end() - unseen_count(size), order.end()};
}

StandardSample::StandardSample(const Batch& sample, bool classifier, bool last)
    : weights(sample.size()), seen(sample.size() - unseen_count(sample.size())) {
  const Selection order = shuffled(sample.size());
  rows = select_rows(sample.rows, order);
  for (Index i = 0; i < size(); ++i) weights[i] = sample.weights[order.data()[i]];
  weights /= weights.sum() / static_cast<double>(size());
  const RowVector ordered = path_lengths(sample.rows);
  drifts = path_lengths(rows);
  for (Index j = 0; j < drifts.size(); ++j) drifts[j] = ordered[j] < 0.25 * drifts[j];
  if (unseen() == 0) return;
  Matrix own = classifier ? classes_by_arrival(sample.targets) : Matrix(sample.targets);
  if (classifier) classes = own.cols();
  if (classifier && last && comes_class_by_class(own)) return;
  own = select_rows(own, order);
  if (!classifier) own = standard_targets(own, weights);
  const ColumnMoments moments(own, weights.data());
  // Either the targets are constant, or the rows that differ have next to no weight.
  if (moments.variance.sum() < 1e-12) return;
  add_to_rows(own, moments.mean.data(), -1);
  targets = own / std::sqrt(moments.variance.sum());
}

StandardSample StandardSample::evened(Index most) const {
  StandardSample even;
  even.seen = std::min(seen, most);
  const double step = weights.head(seen).sum() / static_cast<double>(even.seen);
  Selection places;
  double reached = weights[0];
  for (Index i = 0, row = 0; i < even.seen; ++i) {
    while (reached < (static_cast<double>(i) + 0.48712) * step && row + 1 < seen)
      reached += weights[++row];
    places.push_back(row);
  }
  for (Index row = seen; row < size(); ++row) places.push_back(row);
  even.rows = select_rows(rows, places);
  even.targets = select_rows(targets, places);
  even.weights = Vector::Ones(even.size());
  even.weights.tail(unseen()) = weights.tail(unseen());
  return even;
}

double StandardSample::error_of(const MatrixIn& predictions) const {
  Matrix misses = targets.bottomRows(unseen());
  const Vector squares = row_squares(misses), own = weights.tail(unseen());
  add_scaled(misses, predictions, -1);
  return (row_squares(misses).dot(own) + 1e-9) / (squares.dot(own) + 1e-9);
}

double StandardSample::error_of(const Ridge& ridge, const MatrixIn& features, Team& team) const {
  Matrix predictions = product(features, ridge.coefficients(team), Form::kPlain, team);
  add_to_rows(predictions, ridge.intercept(team).data());
  return error_of(predictions);
}

}  // namespace kforward
