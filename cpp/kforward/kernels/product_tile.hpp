// The inner loop of every matrix product: a tile of sums that stays in the vector registers.
#pragma once

#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {

// The width of a tile, in packs. AVX-512 and Arm have 32 vector registers, and the others 16.
#if defined(EIGEN_VECTORIZE_AVX512) || defined(__aarch64__)
constexpr Index kTilePacks = 4;
#else
constexpr Index kTilePacks = 2;
#endif

// sums(i, j) = Σₖ left(i, k)·right[k·stride + j]
template <Index kRows, Index kPacks, class Scalar, class Left>
EIGEN_ALWAYS_INLINE void multiply_tile(const Left& left, const Scalar* right, Index stride,
                                       Index depth, PackOf<Scalar> (&sums)[kRows][kPacks]) {
  using V = PackOf<Scalar>;
  for (auto& row : sums) {
    for (V& sum : row) sum = V(0);
  }
  for (Index k = 0; k < depth; ++k, right += stride) {
    V own[kPacks];
    for (Index j = 0; j < kPacks; ++j) own[j] = load<V>(right + j * V::kSize);
    for (Index i = 0; i < kRows; ++i) {
      const V factor = left(i, k);
      for (Index j = 0; j < kPacks; ++j) sums[i][j] = madd(factor, own[j], sums[i][j]);
    }
  }
}

}  // namespace kforward::kernels
