// The inner loops of sweep.cpp, each of which keeps a tile in the vector registers.
#pragma once

#include "kforward/kernels/rotation.hpp"
#include "kforward/kernels/strips.hpp"

namespace kforward::kernels {

// In single precision, two strips fill a tile.
constexpr Index kPair = 2 * kStrip;

// A tile is kPivots rows of this many packs: 16 of AVX-512's 32 registers, and otherwise 8.
constexpr Index kSweepPacks = Pack::kSize == 8 ? 4 : 2;

// One row's rotations for one group of pivots.
template <class Scalar>
struct RotationsOf {
  Scalar q[kPivots];
  Scalar g[kPivots];
};
using Rotations = RotationsOf<double>;

struct NoPrefetch {
  void operator()(Index) const {}
};

// What the next group of pivots will read, a little for each row of this one. At single precision's
// speed, the processor's own prefetching falls behind.
struct PrefetchNextGroup {
  EIGEN_ALWAYS_INLINE void operator()(Index row) const {
    prefetch((row & 1 ? right : left) + (row * 4 & (kPivots * kStrip - 1)));
    prefetch(rotations + row);
  }

  const double* left;
  const double* right;
  const RotationsOf<float>* rotations;
};

// Rotates `count` rows of a strip against the tile at `s`. Both have `stride` values a row.
// For targets, `x` is left alone and `sums` gathers the predictions.
template <bool kLearn, bool kTargets, Index kPacks, class Scalar, class Prefetch = NoPrefetch>
EIGEN_ALWAYS_INLINE void rotate_tile(Scalar* s, Scalar* x, Scalar* sums, Index stride,
                                     const RotationsOf<Scalar>* rotations, Index count,
                                     Prefetch fetch_ahead = {}) {
  using V = PackOf<Scalar>;
  V tile[kPivots][kPacks];
  for (Index j = 0; j < kPivots; ++j) {
    for (Index v = 0; v < kPacks; ++v) tile[j][v] = load<V>(s + j * stride + v * V::kSize);
  }
  for (Index i = 0; i < count; ++i) {
    fetch_ahead(i);
    Scalar* changing = (kTargets ? sums : x) + i * stride;
    V row[kPacks];
    for (Index v = 0; v < kPacks; ++v) row[v] = load<V>(changing + v * V::kSize);
    for (Index j = 0; j < kPivots; ++j) {
      const Rotation<kLearn, V> rotation{rotations[i].q[j], kLearn ? rotations[i].g[j] : 0};
      for (Index v = 0; v < kPacks; ++v) {
        if constexpr (kTargets) {
          const V y = kLearn ? load<V>(x + i * stride + v * V::kSize) : V(0);
          rotation.apply_to_target(y, row[v], tile[j][v]);
        } else {
          rotation.apply(row[v], tile[j][v]);
        }
      }
    }
    for (Index v = 0; v < kPacks; ++v) store(changing + v * V::kSize, row[v]);
  }
  if constexpr (kLearn) {
    for (Index j = 0; j < kPivots; ++j) {
      for (Index v = 0; v < kPacks; ++v) store(s + j * stride + v * V::kSize, tile[j][v]);
    }
  }
}

// The same for columns [first, last) of a strip, in tiles as wide as fit.
template <bool kLearn, bool kTargets, Index kPacks = kSweepPacks>
EIGEN_ALWAYS_INLINE void rotate(double* s, double* x, double* sums, Index stride, Index first,
                                Index last, const Rotations* rotations, Index count) {
  for (; first + (kPacks - 1) * Pack::kSize < last; first += kPacks * Pack::kSize) {
    rotate_tile<kLearn, kTargets, kPacks>(s + first, x + first, sums + first, stride, rotations,
                                          count);
  }
  if constexpr (kPacks > 1) {
    rotate<kLearn, kTargets, kPacks - 1>(s, x, sums, stride, first, last, rotations, count);
  }
}

// Learning, for a group of pivots above the diagonals of two whole strips. A row of `x` holds both.
// S takes only the change, so that it keeps its own low digits.
inline void rotate_in_single(double* left, double* right, float* x,
                             const RotationsOf<float>* rotations, Index count) {
  alignas(64) float tile[kPivots * kPair];
  for (Index j = 0; j < kPivots; ++j) {
    for (Index k = 0; k < kStrip; ++k) {
      tile[j * kPair + k] = static_cast<float>(left[j * kStrip + k]);
      tile[j * kPair + kStrip + k] = static_cast<float>(right[j * kStrip + k]);
    }
  }
  const PrefetchNextGroup next{left + kPivots * kStrip, right + kPivots * kStrip,
                               rotations + count};
  for (Index first = 0; first < kPair; first += kSweepPacks * PackOf<float>::kSize) {
    rotate_tile<true, false, kSweepPacks>(tile + first, x + first, x, kPair, rotations, count,
                                          next);
  }
  const auto add_change = [](double* stored, const float* rotated) {
    for (Index k = 0; k < kStrip; ++k) stored[k] += rotated[k] - static_cast<float>(stored[k]);
  };
  for (Index j = 0; j < kPivots; ++j) {
    add_change(left + j * kStrip, tile + j * kPair);
    add_change(right + j * kStrip, tile + j * kPair + kStrip);
  }
}

// Forward substitution for kStrip whole rows of S above a whole strip's diagonal. S is only read,
// so here it is the block's rows that stay in registers, as in a matrix product.
template <Index kHeight = (Pack::kSize == 8 ? 6 : 4)>
void substitute_rows(double* s, double* x, const Rotations* rotations, Index count,
                     Index first = 0) {
  for (; first + kHeight <= count; first += kHeight) {
    for (Index column = 0; column < kStrip; column += kSweepPacks * Pack::kSize) {
      const auto at = [&](double* strip, Index i, Index v) {
        return strip + i * kStrip + column + v * Pack::kSize;
      };
      Pack tile[kHeight][kSweepPacks];
      for (Index i = 0; i < kHeight; ++i) {
        for (Index v = 0; v < kSweepPacks; ++v) tile[i][v] = load<Pack>(at(x, first + i, v));
      }
      for (Index pivot = 0; pivot < kStrip; ++pivot) {
        const Rotations* group = rotations + pivot / kPivots * count + first;
        Pack row[kSweepPacks];
        for (Index v = 0; v < kSweepPacks; ++v) row[v] = load<Pack>(at(s, pivot, v));
        for (Index i = 0; i < kHeight; ++i) {
          const Rotation<false, Pack> rotation{group[i].q[pivot & (kPivots - 1)], 0.0};
          for (Index v = 0; v < kSweepPacks; ++v) rotation.apply(tile[i][v], row[v]);
        }
      }
      for (Index i = 0; i < kHeight; ++i) {
        for (Index v = 0; v < kSweepPacks; ++v) store(at(x, first + i, v), tile[i][v]);
      }
    }
  }
  if constexpr (kHeight > 1) substitute_rows<(kHeight > 4 ? 4 : 1)>(s, x, rotations, count, first);
}

// Finds the rotations of one group of pivots. `corner` is the group's triangle of S, and `x` its
// columns of the block. One pivot at a time over all rows, so that no division waits for another.
template <bool kLearn, Index kPivot = 0>
EIGEN_ALWAYS_INLINE void find_rotations(double (&corner)[kPivots][kPivots], double* x, Index stride,
                                        double* weights, double* leverages, Rotations* rotations,
                                        Index count) {
  double s[kPivots];
  for (Index k = kPivot + 1; k < kPivots; ++k) s[k] = corner[kPivot][k];
  Pivot<double> pivot(corner[kPivot][kPivot]);
  for (Index i = 0; i < count; ++i) {
    double* row = x + i * stride;
    const double p = row[kPivot];
    const auto rotation = pivot.meet<kLearn>(p, weights[i]);
    rotations[i].q[kPivot] = rotation.q;
    if constexpr (kLearn) rotations[i].g[kPivot] = rotation.g;
    leverages[i] = madd(p, rotation.q, leverages[i]);
    for (Index k = kPivot + 1; k < kPivots; ++k) rotation.apply(row[k], s[k]);
  }
  s[kPivot] = pivot.value;
  for (Index k = kPivot; k < kPivots; ++k) corner[kPivot][k] = s[k];
  if constexpr (kPivot + 1 < kPivots) {
    find_rotations<kLearn, kPivot + 1>(corner, x, stride, weights, leverages, rotations, count);
  }
}

}  // namespace kforward::kernels
