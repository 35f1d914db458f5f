// The product of a few columns with a strip of sweep::kStrip, at the processor's full rate and with
// no packing of the strip.
#pragma once

#include <algorithm>

#include "kforward/ridge/sweep.hpp"

namespace kforward::tiles {

namespace simd = sweep::simd;
using sweep::kLanesOf;

// So many rows of a strip stay in the L1 cache.
template <class Scalar>
constexpr Index kDepth = 1024 / sizeof(Scalar);

// A tile is kBand rows of kPackets, and its sums take half of the vector registers.
template <class Scalar>
constexpr Index kPackets = std::min(sweep::kTilePackets, sweep::kStrip / kLanesOf<Scalar>);
template <class Scalar>
constexpr Index kBand = sweep::kPivots * sweep::kTilePackets / kPackets<Scalar>;

template <Index kCount, class Scalar>
void subtract_tile(const Scalar* left, const Scalar* right, Index width, Index depth, double* out,
                   Index out_stride) {
  using Packet = typename simd::packet_traits<Scalar>::type;
  constexpr Index kRows = kBand<Scalar>, kLanes = kLanesOf<Scalar>, kWidth = kCount * kLanes;
  Packet sums[kRows][kCount];
  for (auto& row : sums) {
    for (Packet& sum : row) sum = simd::pset1<Packet>(0);
  }
  for (Index k = 0; k < depth; ++k, left += kRows, right += width) {
    Packet own[kCount];
    for (Index j = 0; j < kCount; ++j) own[j] = simd::ploadu<Packet>(right + j * kLanes);
    for (Index i = 0; i < kRows; ++i) {
      const Packet factor = simd::pset1<Packet>(left[i]);
      for (Index j = 0; j < kCount; ++j) sums[i][j] = simd::pmadd(factor, own[j], sums[i][j]);
    }
  }
  Scalar values[kRows][kWidth];
  for (Index i = 0; i < kRows; ++i) {
    for (Index j = 0; j < kCount; ++j) simd::pstoreu(values[i] + j * kLanes, sums[i][j]);
  }
  for (Index i = 0; i < kRows; ++i) {
    for (Index j = 0; j < kWidth; ++j) out[i * out_stride + j] -= values[i][j];
  }
}

// out −= leftᵀ·right. `left` is depth × kBand and `right` is depth × width, both contiguous, and
// the width is a whole number of packets.
template <class Scalar>
void subtract_band(const Scalar* left, const Scalar* right, Index width, Index depth, double* out,
                   Index out_stride) {
  constexpr Index kLanes = kLanesOf<Scalar>, kWidth = kPackets<Scalar> * kLanes;
  Index j = 0;
  for (; j + kWidth <= width; j += kWidth) {
    subtract_tile<kPackets<Scalar>>(left, right + j, width, depth, out + j, out_stride);
  }
  for (; j < width; j += kLanes) {
    subtract_tile<1>(left, right + j, width, depth, out + j, out_stride);
  }
}

}  // namespace kforward::tiles
