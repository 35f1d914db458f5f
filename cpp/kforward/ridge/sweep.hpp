// The kernels of SqrtSolver: square-root-free Givens rotations at the rate of a matrix product.
//
// Write A = UᵀDU with U unit upper triangular, and store S = DU, so S_jj = D_j. The targets are
// further columns of S. Pivot j takes in a row x of weight w by Gentleman's rotation (1973):
//
//     p = x_j      q = p / S_jj      g = w·p
//     (x_k, S_jk) ← (x_k − q·S_jk,  S_jk + g·x_k)    for k ≥ j, both from the old values
//     w ← w · S_jj(old) / S_jj(new)
//
// That is two fused multiply-adds an entry, 2d² flops a row. On the way, Σ_j p·q is the row's
// leverage and Σ_j q·S_jy its prediction, both from before the row was learned.
//
// Column k needs only the pairs (q, g) of the pivots to its left. So a tile of S can stay in
// registers while a whole block of rows passes through it. Each entry sees the operations of a
// row-by-row loop in the same order: how rows are cut into blocks changes no bit.
//
// With kLearn false, S is only read, and what remains is forward substitution.
#pragma once

#include "kforward/base/types.hpp"

namespace kforward::sweep {

namespace simd = Eigen::internal;
template <class Scalar>
constexpr Index kLanesOf = simd::packet_traits<Scalar>::size;
constexpr Index kLanes = kLanesOf<double>;

constexpr Index kPivots = 4;  // The height of a tile.
constexpr Index kStrip = 32;  // S is stored in strips of this many columns, each row-major.
constexpr Index kRows = 64;   // Rows in a block; one strip of them fits the L1 cache.

// In single precision, two strips fill a tile, and a block must be taller to hide the traffic of S.
constexpr Index kPair = 2 * kStrip;
constexpr Index kRowsInSingle = 128;

// A tile takes half of the vector registers: 16 of AVX-512's 32, else 8.
constexpr Index kTilePackets = kLanes == 8 ? 4 : 2;

// One row's rotations for one group of pivots.
template <class Scalar>
struct RotationsOf {
  Scalar q[kPivots];
  Scalar g[kPivots];
};
using Rotations = RotationsOf<double>;

template <class Packet>
EIGEN_ALWAYS_INLINE Packet subtract_product(Packet from, Packet a, Packet b) {
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
  return simd::pnmadd(a, b, from);
#else
  return simd::pmadd(simd::pnegate(a), b, from);
#endif
}

struct NoPrefetch {
  void operator()(Index) const {}
};

// What the next group of pivots will read, a little for each row of this one. At single precision's
// speed, the processor's own prefetching falls behind.
struct PrefetchNextGroup {
  EIGEN_ALWAYS_INLINE void operator()([[maybe_unused]] Index row) const {
#ifdef __GNUC__  // GCC drops calls of Eigen's wrapper, as having no effect.
    __builtin_prefetch((row & 1 ? right : left) + (row * 4 & (kPivots * kStrip - 1)));
    __builtin_prefetch(rotations + row);
#endif
  }

  const double* left;
  const double* right;
  const RotationsOf<float>* rotations;
};

// Rotates `count` rows of a strip against the tile at `s`. Both have `stride` values a row.
// For targets, `x` is left alone and `sums` gathers the predictions: forming them as y minus the
// error would let the rounding of a row's own target into its prediction.
template <bool kLearn, bool kTargets, Index kPackets, class Scalar, class Prefetch = NoPrefetch>
EIGEN_ALWAYS_INLINE void rotate_tile(Scalar* s, Scalar* x, Scalar* sums, Index stride,
                                     const RotationsOf<Scalar>* rotations, Index count,
                                     Prefetch prefetch = {}) {
  using Packet = typename simd::packet_traits<Scalar>::type;
  constexpr Index kWidth = kLanesOf<Scalar>;
  Packet tile[kPivots][kPackets];
  for (Index j = 0; j < kPivots; ++j) {
    for (Index v = 0; v < kPackets; ++v) {
      tile[j][v] = simd::ploadu<Packet>(s + j * stride + v * kWidth);
    }
  }
  for (Index i = 0; i < count; ++i) {
    prefetch(i);
    Scalar* changing = (kTargets ? sums : x) + i * stride;
    Packet row[kPackets];
    for (Index v = 0; v < kPackets; ++v) row[v] = simd::ploadu<Packet>(changing + v * kWidth);
    for (Index j = 0; j < kPivots; ++j) {
      const Packet q = simd::pset1<Packet>(rotations[i].q[j]);
      for (Index v = 0; v < kPackets; ++v) {
        Packet old = row[v];
        row[v] = kTargets ? simd::pmadd(q, tile[j][v], old) : subtract_product(old, q, tile[j][v]);
        if constexpr (kLearn) {
          if constexpr (kTargets) {
            old = simd::psub(simd::ploadu<Packet>(x + i * stride + v * kWidth), old);
          }
          tile[j][v] = simd::pmadd(simd::pset1<Packet>(rotations[i].g[j]), old, tile[j][v]);
        }
      }
    }
    for (Index v = 0; v < kPackets; ++v) simd::pstoreu(changing + v * kWidth, row[v]);
  }
  if constexpr (kLearn) {
    for (Index j = 0; j < kPivots; ++j) {
      for (Index v = 0; v < kPackets; ++v) simd::pstoreu(s + j * stride + v * kWidth, tile[j][v]);
    }
  }
}

// The same for columns [first, last) of a strip, in tiles as wide as fit.
template <bool kLearn, bool kTargets, Index kPackets = kTilePackets>
EIGEN_ALWAYS_INLINE void rotate(double* s, double* x, double* sums, Index stride, Index first,
                                Index last, const Rotations* rotations, Index count) {
  for (; first + (kPackets - 1) * kLanes < last; first += kPackets * kLanes) {
    rotate_tile<kLearn, kTargets, kPackets>(s + first, x + first, sums + first, stride, rotations,
                                            count);
  }
  if constexpr (kPackets > 1) {
    rotate<kLearn, kTargets, kPackets - 1>(s, x, sums, stride, first, last, rotations, count);
  }
}

// Learning, for a group of pivots above the diagonals of two whole strips. A row of `x` holds both.
// S takes only the change, so that it keeps its own low digits.
inline void rotate_in_single(double* left, double* right, float* x,
                             const RotationsOf<float>* rotations, Index count) {
  // Plain loops: with AVX2, GCC does not inline Eigen's casts of this size, which costs 5%.
  alignas(64) float tile[kPivots * kPair];
  for (Index j = 0; j < kPivots; ++j) {
    for (Index k = 0; k < kStrip; ++k) {
      tile[j * kPair + k] = static_cast<float>(left[j * kStrip + k]);
      tile[j * kPair + kStrip + k] = static_cast<float>(right[j * kStrip + k]);
    }
  }
  const PrefetchNextGroup next{left + kPivots * kStrip, right + kPivots * kStrip,
                               rotations + count};
  for (Index first = 0; first < kPair; first += kTilePackets * kLanesOf<float>) {
    rotate_tile<true, false, kTilePackets>(tile + first, x + first, x, kPair, rotations, count,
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

// Forward substitution for `pivots` whole rows of S above a strip's diagonal. S is only read, so
// here it is the block's rows that stay in registers, as in a matrix product.
template <Index kHeight = (kLanes == 8 ? 6 : 4)>
void substitute_rows(const double* s, double* x, Index stride, const Rotations* rotations,
                     Index pivots, Index count, Index first = 0) {
  using Packet = simd::packet_traits<double>::type;
  for (; first + kHeight <= count; first += kHeight) {
    for (Index column = 0; column < kStrip; column += kTilePackets * kLanes) {
      double* corner = x + first * stride + column;
      Packet tile[kHeight][kTilePackets];
      for (Index i = 0; i < kHeight; ++i) {
        for (Index v = 0; v < kTilePackets; ++v) {
          tile[i][v] = simd::ploadu<Packet>(corner + i * stride + v * kLanes);
        }
      }
      for (Index pivot = 0; pivot < pivots; ++pivot) {
        const Rotations* group = rotations + pivot / kPivots * count + first;
        Packet row[kTilePackets];
        for (Index v = 0; v < kTilePackets; ++v) {
          row[v] = simd::ploadu<Packet>(s + pivot * stride + column + v * kLanes);
        }
        for (Index i = 0; i < kHeight; ++i) {
          const Packet q = simd::pset1<Packet>(group[i].q[pivot & (kPivots - 1)]);
          for (Index v = 0; v < kTilePackets; ++v) {
            tile[i][v] = subtract_product(tile[i][v], q, row[v]);
          }
        }
      }
      for (Index i = 0; i < kHeight; ++i) {
        for (Index v = 0; v < kTilePackets; ++v) {
          simd::pstoreu(corner + i * stride + v * kLanes, tile[i][v]);
        }
      }
    }
  }
  if constexpr (kHeight > 1) {
    substitute_rows<(kHeight > 4 ? 4 : 1)>(s, x, stride, rotations, pivots, count, first);
  }
}

// Finds the rotations of one group of pivots. `corner` is the group's triangle of S, and `x` its
// columns of the block. One pivot at a time over all rows, so that no division waits for another.
template <bool kLearn, Index kPivot = 0>
EIGEN_ALWAYS_INLINE void find_rotations(double (&corner)[kPivots][kPivots], double* x, Index stride,
                                        double* weights, double* leverages, Rotations* rotations,
                                        Index count) {
  double s[kPivots];
  for (Index k = kPivot; k < kPivots; ++k) s[k] = corner[kPivot][k];
  double reciprocal = 1.0 / s[kPivot];
  for (Index i = 0; i < count; ++i) {
    double* row = x + i * stride;
    const double p = row[kPivot];
    const double q = p * reciprocal;
    const double g = kLearn ? weights[i] * p : 0.0;
    rotations[i].q[kPivot] = q;
    leverages[i] += p * q;
    for (Index k = kPivot + 1; k < kPivots; ++k) {
      const double old = row[k];
      row[k] = old - q * s[k];
      if constexpr (kLearn) s[k] += g * old;
    }
    if constexpr (kLearn) {
      rotations[i].g[kPivot] = g;
      const double old = s[kPivot];
      s[kPivot] += g * p;
      reciprocal = 1.0 / s[kPivot];
      weights[i] *= old * reciprocal;
    }
  }
  for (Index k = kPivot; k < kPivots; ++k) corner[kPivot][k] = s[k];
  if constexpr (kPivot + 1 < kPivots) {
    find_rotations<kLearn, kPivot + 1>(corner, x, stride, weights, leverages, rotations, count);
  }
}

}  // namespace kforward::sweep
