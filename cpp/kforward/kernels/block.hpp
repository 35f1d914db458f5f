// How a kernel sees a matrix.
//
// This folder alone is compiled for each instruction set. Eigen's types are laid out and aligned
// differently under each, so none of them crosses its border: a kernel takes pointers and blocks.
#pragma once

#include <type_traits>

#include "kforward/base/numbers.hpp"

namespace kforward::kernels {

// A view of someone else's memory.
template <class Scalar>
struct Block {
  Scalar& operator()(Index i, Index j) const { return data[i * stride + j * step]; }
  Scalar* row(Index i) const { return data + i * stride; }

  Block part(Index top, Index left, Index height, Index width) const {
    return {data + top * stride + left * step, height, width, stride, step};
  }
  Block middle_rows(Index top, Index height) const { return part(top, 0, height, cols); }
  Block middle_cols(Index left, Index width) const { return part(0, left, rows, width); }
  Block transposed() const { return {data, cols, rows, step, stride}; }
  operator Block<const Scalar>() const { return {data, rows, cols, stride, step}; }

  Scalar* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index stride = 0;  // From one row to the next.
  Index step = 1;    // From one column to the next. Only product.hpp takes any but 1.
};

using BlockIn = Block<const double>;
using BlockOut = Block<double>;

// Of a row-major Eigen matrix, or of a Ref, Map or block of one.
template <class Dense>
auto block_of(Dense&& matrix) {
  using Scalar = std::remove_pointer_t<decltype(matrix.data())>;
  return Block<Scalar>{matrix.data(), matrix.rows(), matrix.cols(), matrix.outerStride()};
}

}  // namespace kforward::kernels
