// Matrix types, and reusable scratch memory.
#pragma once

#include <Eigen/Core>
#include <vector>

#include "kforward/base/errors.hpp"
#include "kforward/base/numbers.hpp"

namespace kforward {

// Row-major throughout: a stream arrives, and is cut, by rows.
using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXd;
using RowVector = Eigen::RowVectorXd;
using MatrixIn = Eigen::Ref<const Matrix>;
using MatrixOut = Eigen::Ref<Matrix>;
using MatrixMap = Eigen::Map<Matrix>;
using VectorMap = Eigen::Map<Vector>;
using SingleMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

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
