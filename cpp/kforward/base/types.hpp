// Matrix types, and reusable scratch memory.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "kforward/base/errors.hpp"

namespace kforward {

using Index = Eigen::Index;

// Row-major throughout: a stream arrives, and is cut, by rows.
using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXd;
using RowVector = Eigen::RowVectorXd;
using MatrixIn = Eigen::Ref<const Matrix>;
using MatrixOut = Eigen::Ref<Matrix>;
using MatrixMap = Eigen::Map<Matrix>;
using VectorMap = Eigen::Map<Vector>;
using SingleMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Of the large products. The state is double either way.
enum class Precision { kDouble, kSingle };

// The state holds sums of weighted squares, which these limits keep finite.
constexpr double kLargestValue = 1e100;
constexpr double kSmallestAlpha = 1e-100;
// Below this, the quotients of weights lose their digits, so a weight counts as 0.
constexpr double kSmallestWeight = 1e-150;
// With values and weights up to this, not even a squared error overflows. A model that has met
// larger ones has each of its steps checked.
constexpr double kLargestOrdinary = 1e30;

constexpr Index round_up(Index value, Index step) { return (value + step - 1) / step * step; }

// For each new column, the old column that it continues, or −1 for a column of zeros.
using Selection = std::vector<Index>;

inline Matrix select_columns(const MatrixIn& from, const Selection& selection) {
  Matrix selected = Matrix::Zero(from.rows(), static_cast<Index>(selection.size()));
  Index to = 0;
  for (const Index source : selection) {
    if (source >= 0) selected.col(to) = from.col(source);
    ++to;
  }
  return selected;
}

inline Matrix with_zero_columns(const MatrixIn& from, Index count) {
  Matrix wider = Matrix::Zero(from.rows(), from.cols() + count);
  wider.leftCols(from.cols()) = from;
  return wider;
}

// Memory that is allocated once and reused. It is no part of its owner's state: copies are empty.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) {}
  Scratch& operator=(const Scratch&) { return *this; }

  // Both views are uninitialised, and end the life of earlier views.
  MatrixMap matrix(Index rows, Index cols) { return {reserve(rows * cols), rows, cols}; }
  VectorMap vector(Index size) { return {reserve(size), size}; }

 private:
  double* reserve(Index size) {
    if (storage_.size() < size) storage_.resize(size);
    return storage_.data();
  }

  Vector storage_;
};

}  // namespace kforward
