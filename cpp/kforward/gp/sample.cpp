#include "kforward/gp/sample.hpp"

#include <utility>

namespace kforward::gp {
namespace {

constexpr Index kRowsPerTable = 1024;

}  // namespace

ColumnMoments Sample::moments(const Call& call) const {
  ColumnMoments total(width_);
  for_tables(kRowsPerTable, call, [&](const Matrix& rows) {
    total.add(ColumnMoments(rows.leftCols(width_), rows.col(width_)));
  });
  return total;
}

// All rows of a short sample. Of a long one, each column's two ends and some rows drawn at random.
Matrix Sample::sketch(const Call& call) const {
  if (size() <= kRowsPerTable) return table(0, size()).leftCols(width_);
  Matrix rows(kRowsPerTable, width_);
  Random draws;
  for (Index i = 0; i < kRowsPerTable; ++i) {
    read_(entries_[draws.next() % entries_.size()].row, &rows(i, 0));
  }
  for_tables(kRowsPerTable, call, [&](const Matrix& part) {
    for (Index i = 0; i < part.rows(); ++i) {
      rows.row(0) = rows.row(0).cwiseMin(part.row(i).head(width_));
      rows.row(1) = rows.row(1).cwiseMax(part.row(i).head(width_));
    }
  });
  return rows;
}

Sample Sample::remove_accidents(Index inputs, const Call& call) {
  const Matrix seen = sketch(call);
  const Outliers outliers(seen);
  std::vector<Index> suspects;
  bool noisy = false;
  for (Index j = 0; j < width_; ++j) {
    const double low = seen.col(j).minCoeff(), high = seen.col(j).maxCoeff();
    noisy = noisy || outliers.denoised(j, high) != high;
    if (j < inputs && (outliers.is_outlier(j, low) || outliers.is_outlier(j, high))) {
      suspects.push_back(j);
    }
  }
  Sample wild(0, width_, nullptr, 1.0, read_);
  if (noisy) {
    read_ = [outliers, width = width_, read = read_](Index row, double* values) {
      read(row, values);
      for (Index j = 0; j < width; ++j) values[j] = outliers.denoised(j, values[j]);
    };
  }
  if (suspects.empty()) return wild;

  Sample tame(0, width_, nullptr, 1.0, read_);
  auto next = entries_.begin();
  for_tables(kRowsPerTable, call, [&](const Matrix& rows) {
    for (Index i = 0; i < rows.rows(); ++i) {
      const auto is_outlier = [&](Index j) { return outliers.is_outlier(j, rows(i, j)); };
      Sample& side = std::any_of(suspects.begin(), suspects.end(), is_outlier) ? wild : tame;
      side.entries_.push_back(*next++);
    }
  });
  // The sketch overstates its ends and ignores weights, so the whole sample has the last word.
  const RowVector limits = kLeastInflation * kLeastInflation * tame.moments(call).variance;
  if (tame.size() > wild.size() &&
      (moments(call).variance.array() > limits.array()).head(inputs).any()) {
    entries_ = std::move(tame.entries_);
  } else {
    wild.entries_.clear();
  }
  return wild;
}

}  // namespace kforward::gp
