#include "kforward/linalg/rows.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/reading.hpp"

namespace kforward {
namespace {

constexpr Index kDouble = sizeof(double);

template <class Value>
void read_unaligned(const Rows::Dense& dense, Index first, MatrixOut& out) {
  for (Index i = 0; i < out.rows(); ++i) {
    for (Index j = 0; j < out.cols(); ++j) {
      Value value;
      std::memcpy(&value, dense.data + (first + i) * dense.row_stride + j * dense.column_stride,
                  sizeof value);
      out(i, j) = static_cast<double>(value);
    }
  }
}

}  // namespace

Rows::Rows(Index rows, Index cols, const double* data)
    : Rows(rows, cols, Dense{reinterpret_cast<const char*>(data), cols * kDouble, kDouble, false}) {
}

Rows::Rows(const MatrixIn& rows)
    : Rows(rows.rows(), rows.cols(),
           Dense{reinterpret_cast<const char*>(rows.data()), rows.outerStride() * kDouble, kDouble,
                 false}) {}

Rows Rows::part(Index first, Index count) const {
  Rows own(count, cols_, storage_);
  if (auto* dense = std::get_if<Dense>(&own.storage_)) dense->data += first * dense->row_stride;
  if (auto* sparse = std::get_if<Sparse>(&own.storage_)) sparse->row_starts += first;
  if (auto* one_hot = std::get_if<OneHot>(&own.storage_)) one_hot->columns += first;
  return own;
}

std::optional<std::tuple<Index, Index, double>> Rows::first_beyond(double limit) const {
  // Most rows have no such cell, which a pass in the order of memory shows.
  if (const Sparse* own = sparse()) {
    const Index first = own->row_starts[0], count = own->row_starts[rows_] - first;
    if (kernels::sum_of_sizes(own->values + first, count) <= limit) return std::nullopt;
  } else if (const auto* dense = std::get_if<Dense>(&storage_);
             dense && rows_ > 1 && std::abs(dense->column_stride) > std::abs(dense->row_stride)) {
    bool found = false;
    for (Index j = 0; j < cols_ && !found; ++j) {
      const Dense column{dense->data + j * dense->column_stride, dense->row_stride, 0,
                         dense->single_precision};
      found = Rows(rows_, 1, column).first_beyond(limit).has_value();
    }
    if (!found) return std::nullopt;
  }
  const Index step = std::max<Index>(1, 2048 / std::max<Index>(1, cols_));
  Scratch scratch;
  for (Index first = 0; first < rows_; first += step) {
    const auto block = view(first, std::min(step, rows_ - first), scratch);
    if (kernels::sum_of_sizes(block.data(), block.size()) <= limit) continue;  // False for NaN too.
    for (Index at = 0; at < block.size(); ++at) {
      const double value = block.data()[at];
      if (!(std::abs(value) <= limit)) return {{first + at / cols_, at % cols_, value}};
    }
  }
  return std::nullopt;
}

void Rows::read(Index first, MatrixOut out) const {
  if (const auto own = block<double>())
    return kernels::read(own->middle_rows(first, out.rows()), kernels::block_of(out));
  if (const auto own = block<float>())
    return kernels::read(own->middle_rows(first, out.rows()), kernels::block_of(out));
  if (const auto* dense = std::get_if<Dense>(&storage_)) {
    if (dense->single_precision) return read_unaligned<float>(*dense, first, out);
    return read_unaligned<double>(*dense, first, out);
  }
  out.setZero();
  for (Index i = 0; i < out.rows(); ++i) {
    if (const auto* sparse = std::get_if<Sparse>(&storage_)) {
      for (auto at = sparse->row_starts[first + i]; at < sparse->row_starts[first + i + 1]; ++at) {
        out(i, sparse->columns[at]) = sparse->values[at];
      }
    } else {
      out(i, std::get<OneHot>(storage_).columns[first + i]) = 1.0;
    }
  }
}

Eigen::Map<const Matrix> Rows::view(Index first, Index count, Scratch& scratch) const {
  if (const auto own = block<double>(); own && own->step == 1 && own->stride == cols_)
    return {own->row(first), count, cols_};
  MatrixMap copy = scratch.matrix(count, cols_);
  read(first, copy);
  return {copy.data(), count, cols_};
}

}  // namespace kforward
