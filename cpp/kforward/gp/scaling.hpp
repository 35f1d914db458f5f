// Column statistics, and the standardisation of inputs and targets.
#pragma once

#include <algorithm>

#include "kforward/base/archive.hpp"
#include "kforward/stats/outliers.hpp"

namespace kforward::gp {

// Weighted means and variances, gathered a block at a time. A constant column has a variance of
// exactly 0.
struct ColumnMoments {
  explicit ColumnMoments(Index columns)
      : mean(RowVector::Zero(columns)), variance(RowVector::Zero(columns)) {}

  ColumnMoments(const MatrixIn& rows, const Vector& weights) : ColumnMoments(rows.cols()) {
    weight = weights.sum();
    Index heaviest = 0;
    weights.maxCoeff(&heaviest);
    for (Index n = 0; n < rows.rows(); ++n) {
      mean += weights[n] / weight * (rows.row(n) - rows.row(heaviest));
    }
    mean += rows.row(heaviest);
    for (Index n = 0; n < rows.rows(); ++n) {
      variance += weights[n] / weight * (rows.row(n) - mean).cwiseAbs2();
    }
  }

  void add(const ColumnMoments& other) {
    weight += other.weight;
    const double share = other.weight / weight;
    const RowVector gap = other.mean - mean;
    variance = (1 - share) * (variance + share * gap.cwiseAbs2()) + share * other.variance;
    mean = share == 1 ? other.mean : RowVector(mean + share * gap);
  }

  void archive(Archive archive) {
    archive.number("weight", weight, 0.0);
    archive.field("mean", mean);
    archive.field("variance", variance);
    archive.require((variance.array() >= 0).all(), "variance", "is negative");
  }

  double weight = 0;
  RowVector mean;
  RowVector variance;
};

inline double quantile(Matrix values, double share) {
  double* found = values.data() + static_cast<Index>(share * static_cast<double>(values.size()));
  std::nth_element(values.data(), found, values.data() + values.size());
  return *found;
}

// A scale cannot change under evidence that was gathered with it, except for a column that has been
// constant: all its scaled values were 0. Such a column has the scale 0, and counts in its own
// units until it varies by more than rounding.
struct Scaling {
  explicit Scaling(Index columns)
      : centre(RowVector::Zero(columns)), scale(RowVector::Ones(columns)) {}
  explicit Scaling(const ColumnMoments& moments)
      : centre(moments.mean), scale(moments.variance.cwiseSqrt()) {}

  RowVector units() const { return (scale.array() > 0).select(scale, 1.0); }

  // For the columns from `first` on.
  Matrix apply(const MatrixIn& values, Index first = 0) const {
    Matrix scaled = values.rowwise() - centre.segment(first, values.cols());
    const RowVector divisors = units().segment(first, values.cols());
    scaled.array().rowwise() /= divisors.array();
    for (Index j = 0; j < values.cols(); ++j) {
      for (Index i = 0; scale[first + j] == 0 && i < values.rows(); ++i) {
        if (differ_by_rounding(values(i, j), centre[first + j])) scaled(i, j) = 0;
      }
    }
    return scaled.cwiseMax(-kLargestValue).cwiseMin(kLargestValue);
  }

  Matrix undo(const MatrixIn& scaled, Index first = 0) const {
    Matrix values = scaled * units().segment(first, scaled.cols()).asDiagonal();
    values.rowwise() += centre.segment(first, scaled.cols());
    return values;
  }

  // Gives a scale to the columns that vary for the first time in these rows.
  void notice(const MatrixIn& values) {
    for (Index j = 0; j < scale.size(); ++j) {
      if (scale[j] > 0) continue;
      Matrix moved(values.rows(), 1);
      Index count = 0;
      for (const double value : values.col(j)) {
        if (value != centre[j] && !differ_by_rounding(value, centre[j])) moved(count++, 0) = value;
      }
      if (count == 0) continue;
      const Matrix gaps = without_outliers(moved.topRows(count)).array() - centre[j];
      scale[j] = std::sqrt(gaps.squaredNorm() / static_cast<double>(count));
    }
  }

  void archive(Archive archive) {
    archive.field("centre", centre);
    archive.field("scale", scale);
    archive.require((scale.array() >= 0).all(), "scale", "is negative");
  }

  RowVector centre;
  RowVector scale;
};

}  // namespace kforward::gp
