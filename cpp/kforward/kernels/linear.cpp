#include "kforward/kernels/linear.hpp"

#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {
namespace {

// For kRows rows and kCount targets, from `top` and `target` on. `fresh` is 0 in the lanes of the
// last pack that overlap the one before it.
template <class V, Index kRows, Index kCount, class Scalar>
EIGEN_ALWAYS_INLINE void apply_tile(const LinearMap& map, const Block<const Scalar>& rows,
                                    const BlockOut& out, Index top, Index target, V fresh,
                                    V (&squares)[2]) {
  V sums[kRows][kCount];
  for (auto& row : sums) std::fill_n(row, kCount, V(0.0));
  const auto add = [&](Index j, auto is_last) {
    const V centre = load<V>(map.centre + j);
    for (Index i = 0; i < kRows; ++i) {
      V u = widened<V>(rows.row(top + i) + j) - centre;
      if (is_last) u = u * fresh;
      if (kCount == 1 || target == 0) squares[i % 2] = madd(u, u, squares[i % 2]);
      for (Index t = 0; t < kCount; ++t)
        sums[i][t] = madd(u, load<V>(map.weights.row(target + t) + j), sums[i][t]);
    }
  };
  const Index last = rows.cols - kLanes<V>;
  for (Index j = 0; j < last; j += kLanes<V>) {
    // Several short rows at once are more than the processor's own prefetching follows.
    if (kRows > 1) prefetch(rows.row(top + 2 * kRows) + kRows * j + 256);
    add(j, std::false_type());
  }
  add(last, std::true_type());
  for (Index i = 0; i < kRows; ++i) {
    for (Index t = 0; t < kCount; ++t)
      out.row(top + i)[target + t] = map.baseline[target + t] + total(sums[i][t]);
  }
}

template <class V, Index kCount, class Scalar>
double apply_to_targets(const LinearMap map, const Block<const Scalar> rows, const BlockOut out,
                        Index target) {
  constexpr Index kRows = kCount == 1 ? 4 : 2;
  V fresh = 1.0, squares[2] = {0.0, 0.0};
  for (Index j = 0; j < round_up(rows.cols, kLanes<V>) - rows.cols; ++j) lane(fresh, j) = 0;
  Index top = 0;
  for (; top + kRows <= rows.rows; top += kRows)
    apply_tile<V, kRows, kCount>(map, rows, out, top, target, fresh, squares);
  for (; top < rows.rows; ++top)
    apply_tile<V, 1, kCount>(map, rows, out, top, target, fresh, squares);
  return total(squares[0] + squares[1]);
}

template <class V, class Scalar>
double apply_by_targets(const LinearMap& map, Block<const Scalar> rows, BlockOut out) {
  double squares = 0;
  for (Index target = 0, count; target < out.cols; target += count) {
    const Index rest = out.cols - target;
    count = rest > 4 ? (rest > 6 ? 4 : 3) : rest;
    const auto apply = count == 1   ? apply_to_targets<V, 1, Scalar>
                       : count == 2 ? apply_to_targets<V, 2, Scalar>
                       : count == 3 ? apply_to_targets<V, 3, Scalar>
                                    : apply_to_targets<V, 4, Scalar>;
    squares += apply(map, rows, out, target);
  }
  return squares;
}

template <class Scalar>
double apply_any(const LinearMap& map, Block<const Scalar> rows, BlockOut out) {
  if (rows.cols >= Pack::kSize) return apply_by_targets<Pack>(map, rows, out);
  double squares = 0;
  for (Index t = 0; t < out.cols; ++t) squares = apply_to_targets<double, 1>(map, rows, out, t);
  return squares;
}

}  // namespace

double apply_linear(const LinearMap& map, BlockIn rows, BlockOut out) {
  return apply_any(map, rows, out);
}

double apply_linear(const LinearMap& map, Block<const float> rows, BlockOut out) {
  return apply_any(map, rows, out);
}

}  // namespace kforward::kernels
