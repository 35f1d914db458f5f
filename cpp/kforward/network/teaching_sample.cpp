#include "kforward/network/teaching_sample.hpp"

#include <algorithm>

#include "kforward/network/layers.hpp"
#include "kforward/stats/outliers.hpp"

namespace kforward {
namespace {

constexpr Index kFewestTeachingRows = 16;

// In the order of their first rows. The model's own order, and its classes that have no row here,
// depend on how calls cut the stream.
Matrix classes_by_arrival(const MatrixIn& targets) {
  Selection order;
  for (Index i = 0, label = 0; i < targets.rows(); ++i) {
    targets.row(i).maxCoeff(&label);
    if (std::find(order.begin(), order.end(), label) == order.end()) order.push_back(label);
  }
  return select_columns(targets, order);
}

// Whether most of the last rows are of classes that came too late to have been shuffled in.
bool comes_class_by_class(const Matrix& classes) {
  const Index n = classes.rows();
  double late_rows = 0;
  for (const auto& column : classes.colwise()) {
    const Index first = std::find(column.begin(), column.end(), 1.0) - column.begin();
    const double before = static_cast<double>(first) / static_cast<double>(n);
    if (before >= 0.125 && std::pow(1 - before, column.sum()) < 1e-3) {
      late_rows += column.tail(kFewestTeachingRows).sum();
    }
  }
  return 2 * late_rows > kFewestTeachingRows;
}

// Each target counts alike, whatever its units, and no long tail takes over.
Matrix standard_targets(const MatrixIn& targets, const Vector& weights) {
  const Matrix repaired = without_outliers(targets);
  const Scaling moments = Scaling::estimate(repaired, weights.data());
  return ((repaired.rowwise() - moments.centre).array().rowwise() / moments.scale.array())
      .min(5.0)
      .max(-5.0);
}

bool any_column_varies(const MatrixIn& values) {
  return values.colwise().maxCoeff() != values.colwise().minCoeff();
}

}  // namespace

std::optional<TeachingSample> TeachingSample::of(const MatrixIn& rows, const MatrixIn& targets,
                                                 const Vector& weights, bool classifier,
                                                 bool last) {
  if (rows.rows() < kFewestTeachingRows || !any_column_varies(rows)) return std::nullopt;
  const Vector relative = weights / weights.mean();
  Matrix lesson = classifier ? classes_by_arrival(targets) : standard_targets(targets, relative);
  if (!any_column_varies(lesson) || (classifier && last && comes_class_by_class(lesson))) {
    return std::nullopt;
  }
  const Vector shares = relative / relative.sum();
  lesson.rowwise() -= RowVector(shares.transpose() * lesson);
  const double variance = shares.dot(lesson.rowwise().squaredNorm());
  if (variance < 1e-12) return std::nullopt;  // The rows that differ have next to no weight.
  return TeachingSample{rows, lesson / std::sqrt(variance), relative};
}

}  // namespace kforward
