#include "kforward/base/rows.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace kforward {
namespace {

constexpr Index kDouble = sizeof(double);

template <class Value>
void read_dense(const Rows::Dense& dense, Index first, MatrixOut& out) {
  // A few columns at a time, so that column-major input is read from cache too.
  const Index step = std::abs(dense.column_stride) > std::abs(dense.row_stride) ? 8 : out.cols();
  for (Index left = 0; left < out.cols(); left += step) {
    const Index right = std::min(left + step, out.cols());
    for (Index i = 0; i < out.rows(); ++i) {
      const char* row = dense.data + (first + i) * dense.row_stride;
      for (Index j = left; j < right; ++j) {
        Value value;
        std::memcpy(&value, row + j * dense.column_stride, sizeof value);
        out(i, j) = static_cast<double>(value);
      }
    }
  }
}

}  // namespace

Rows::Rows(Index rows, Index cols, const double* data)
    : Rows(rows, cols, Dense{reinterpret_cast<const char*>(data), cols * kDouble, kDouble, false}) {
}

void Rows::read(Index first, MatrixOut out) const {
  if (const auto* dense = std::get_if<Dense>(&storage_)) {
    if (dense->single_precision) return read_dense<float>(*dense, first, out);
    return read_dense<double>(*dense, first, out);
  }
  out.setZero();
  for (Index i = 0; i < out.rows(); ++i) {
    if (const auto* sparse = std::get_if<Sparse>(&storage_)) {
      for (auto at = sparse->row_starts[first + i]; at < sparse->row_starts[first + i + 1]; ++at) {
        out(i, sparse->columns[at]) += sparse->values[at];
      }
    } else {
      out(i, std::get<OneHot>(storage_).columns[first + i]) = 1.0;
    }
  }
}

Eigen::Map<const Matrix> Rows::view(Index first, Index count, Scratch& scratch) const {
  const auto* dense = std::get_if<Dense>(&storage_);
  if (dense && !dense->single_precision && (dense->column_stride == kDouble || cols_ == 1) &&
      dense->row_stride == cols_ * kDouble &&
      reinterpret_cast<std::uintptr_t>(dense->data) % alignof(double) == 0) {
    return {reinterpret_cast<const double*>(dense->data) + first * cols_, count, cols_};
  }
  MatrixMap copy = scratch.matrix(count, cols_);
  read(first, copy);
  return {copy.data(), count, cols_};
}

}  // namespace kforward
