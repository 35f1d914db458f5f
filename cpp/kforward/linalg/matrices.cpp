#include "kforward/linalg/matrices.hpp"

#include "kforward/base/pages.hpp"
#include "kforward/kernels/vectors.hpp"

namespace kforward {
namespace {

using kernels::block_of;

// Calls visit(entry, row, column) in the order of memory.
template <class Values, class Visit>
void for_each_entry(Values& values, const Visit& visit) {
  for (Index i = 0, cols = values.cols(); i < values.rows(); ++i) {
    auto* row = values.data() + i * values.outerStride();
    for (Index j = 0; j < cols; ++j) visit(row[j], i, j);
  }
}

}  // namespace

Matrix identity(Index size) {
  Matrix square = Matrix::Zero(size, size);
  add_to_diagonal(square, 1);
  return square;
}

// By blocks, which stay in the cache.
Matrix transposed(const MatrixIn& values) {
  constexpr Index kSide = 32;
  Matrix result = large<Matrix>(values.cols(), values.rows());
  for (Index top = 0; top < values.rows(); top += kSide) {
    const Index height = std::min(kSide, values.rows() - top);
    for (Index left = 0; left < values.cols(); left += kSide) {
      const Index width = std::min(kSide, values.cols() - left);
      result.block(left, top, width, height) = values.block(top, left, height, width).transpose();
    }
  }
  return result;
}

Matrix select_rows(const MatrixIn& from, const Selection& selection) {
  Matrix selected(static_cast<Index>(selection.size()), from.cols());
  for_each_entry(selected, [&, rows = selection.data()](double& entry, Index i, Index j) {
    entry = rows[i] < 0 ? 0.0 : from(rows[i], j);
  });
  return selected;
}

Selection after_first(Index count, const Selection& selection) {
  Selection all;
  for (Index j = 0; j < count; ++j) all.push_back(j);
  for (const Index j : selection) all.push_back(j < 0 ? -1 : count + j);
  return all;
}

Matrix side_by_side(const MatrixIn& left, const MatrixIn& right) {
  Matrix both(left.rows(), left.cols() + right.cols());
  for_each_entry(left, [&](double entry, Index i, Index j) { both(i, j) = entry; });
  for_each_entry(right, [&](double entry, Index i, Index j) { both(i, left.cols() + j) = entry; });
  return both;
}

void enlarge(Matrix& values, Index rows, Index cols) {
  Matrix larger = large_zeros<Matrix>(rows, cols);
  for_each_entry(values, [&](double entry, Index i, Index j) { larger(i, j) = entry; });
  values = std::move(larger);
}

void insert_zero_columns(Matrix& values, Index before, Index count) {
  values = side_by_side(with_zero_columns(values.leftCols(before), count),
                        values.rightCols(values.cols() - before));
}

void append_rows(Matrix& to, const MatrixIn& rows) {
  const Index old = to.rows();
  to.conservativeResize(old + rows.rows(), Eigen::NoChange);
  for_each_entry(rows, [&](double entry, Index i, Index j) { to(old + i, j) = entry; });
}

void append_latest(Matrix& to, const MatrixIn& rows, Index most) {
  append_rows(to, rows);
  if (to.rows() > most) to = Matrix(to.bottomRows(most));
}

Vector diagonal_of(const MatrixIn& square) {
  Vector values(square.rows());
  for (Index i = 0; i < values.size(); ++i) values[i] = square(i, i);
  return values;
}

bool has_positive_diagonal(const MatrixIn& square) {
  bool all = true;
  for (Index i = 0; i < square.rows(); ++i) all &= square(i, i) > 0;
  return all;
}

void add_to_diagonal(MatrixOut square, double value) {
  for (Index i = 0; i < square.rows(); ++i) square(i, i) += value;
}

Vector row_squares(const MatrixIn& values) {
  Vector sums(values.rows());
  for (Index i = 0; i < sums.size(); ++i) {
    const double* row = block_of(values).row(i);
    sums[i] = kernels::dot(row, row, values.cols());
  }
  return sums;
}

RowVector column_squares(const MatrixIn& values) {
  RowVector sums = RowVector::Zero(values.cols());
  for (Index i = 0; i < values.rows(); ++i)
    kernels::add_squares(sums.data(), block_of(values).row(i), sums.size());
  return sums;
}

double sum_of_squares(const MatrixIn& values) { return row_squares(values).sum(); }

bool is_within(const MatrixIn& values, double least, double most) {
  bool all = true;
  for_each_entry(values,
                 [&](double entry, Index, Index) { all &= entry >= least && entry <= most; });
  return all;
}

void scale_columns(MatrixOut values, const double* factors) {
  for (Index i = 0; i < values.rows(); ++i)
    kernels::multiply(block_of(values).row(i), factors, values.cols());
}

void add_to_rows(MatrixOut values, const double* row, double factor) {
  for_each_entry(values, [&](double& entry, Index, Index j) { entry += factor * row[j]; });
}

void add_scaled(MatrixOut out, const MatrixIn& values, double factor) {
  const kernels::BlockOut to = block_of(out);
  const kernels::BlockIn from = block_of(values);
  if (to.stride == to.cols && from.stride == to.cols)
    return kernels::add_multiple(to.data, factor, from.data, out.size());
  for (Index i = 0; i < to.rows; ++i)
    kernels::add_multiple(to.row(i), factor, from.row(i), to.cols);
}

}  // namespace kforward
