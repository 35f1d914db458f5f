// Products with a lower triangular L that has zeros stored above its diagonal. Strips skip those
// zeros, which leaves little over half the cost of a full product.
#pragma once

#include <algorithm>

#include "kforward/linalg/linalg.hpp"

namespace kforward::gp {

// Calls work(first, count, from, depth) for each strip. A strip is nonzero in [from, from + depth)
// of the other dimension: up to its own end if `leading`, and otherwise from its own start.
template <class Work>
void for_strips(Index size, Index other, bool leading, Team& team, const Work& work) {
  constexpr Index kWidth = 48;
  const Index strips = (size + kWidth - 1) / kWidth;
  team.run(strips, static_cast<double>(size * size) * static_cast<double>(other), [&](Index i) {
    const Index first = (leading ? strips - 1 - i : i) * kWidth;  // The longest start first.
    const Index count = std::min(kWidth, size - first);
    work(first, count, leading ? 0 : first, leading ? first + count : size - first);
  });
}

// A·L, or A·Lᵀ.
inline Matrix times_lower(const MatrixIn& a, const MatrixIn& lower, bool transposed, Team& team) {
  const Form form = transposed ? Form::kTransposeRight : Form::kPlain;
  Matrix out = Matrix::Zero(a.rows(), a.cols());
  const auto multiply = [&](Index first, Index count, Index from, Index depth) {
    const MatrixIn strip = transposed ? lower.block(first, from, count, depth)
                                      : lower.block(from, first, depth, count);
    add_product(out.middleCols(first, count), a.middleCols(from, depth), strip, form, 1.0, team);
  };
  for_strips(a.cols(), a.rows(), transposed, team, multiply);
  return out;
}

// L·B, or Lᵀ·B.
inline Matrix lower_times(const MatrixIn& lower, bool transposed, const MatrixIn& b, Team& team) {
  const Form form = transposed ? Form::kTransposeLeft : Form::kPlain;
  Matrix out = Matrix::Zero(b.rows(), b.cols());
  const auto multiply = [&](Index first, Index count, Index from, Index depth) {
    const MatrixIn strip = transposed ? lower.block(from, first, depth, count)
                                      : lower.block(first, from, count, depth);
    add_product(out.middleRows(first, count), strip, b.middleRows(from, depth), form, 1.0, team);
  };
  for_strips(b.rows(), b.cols(), !transposed, team, multiply);
  return out;
}

}  // namespace kforward::gp
