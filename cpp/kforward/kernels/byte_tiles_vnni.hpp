// The byte kernels for AVX-512 VNNI.
#pragma once

#ifdef __AVX512F__
#include "kforward/kernels/byte_shortcuts.hpp"
#include "kforward/kernels/byte_tiles_avx2.hpp"

namespace kforward::kernels {

// The first processors with AVX-512 lack VNNI, so only these functions may use it.
#ifdef __GNUC__
#define KFORWARD_VNNI __attribute__((target("avx512vnni,avx512bw")))
#else
#define KFORWARD_VNNI
#endif

template <int kGroup>
struct VnniRow {
  VnniRow(const Word* excess, int row)
      : first(_mm512_set1_epi32(start_of(excess, row))), second(first) {}

  KFORWARD_VNNI static __m512i add_products(__m512i sums, __m512i right, __m512i left) {
#if defined(__GNUC__) && !defined(__clang__)
    // With the intrinsic, GCC copies every sum to another register and back at each step.
    if (kGroup == 4) __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(right), "v"(left));
    if (kGroup == 2) __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(right), "v"(left));
    return sums;
#else
    return kGroup == 4 ? _mm512_dpbusd_epi32(sums, right, left)
                       : _mm512_dpwssd_epi32(sums, right, left);
#endif
  }
  // `right` has two registers for each step.
  KFORWARD_VNNI void add(const Word* left, const __m512i* right) {
    const __m512i own = _mm512_set1_epi32(static_cast<int>(*left));
    first = add_products(first, right[0], own);
    second = add_products(second, right[1], own);
  }
  KFORWARD_VNNI void add_pair(const Word* left, const __m512i* right) {
    const __m512i own = _mm512_set1_epi32(static_cast<int>(left[0]));
    const __m512i next = _mm512_set1_epi32(static_cast<int>(left[kTileRows]));
    first = add_products(first, _mm512_add_epi8(right[0], next), _mm512_add_epi8(right[2], own));
    second = add_products(second, _mm512_add_epi8(right[1], next), _mm512_add_epi8(right[3], own));
  }
  void add_to(Word* at) const {
    _mm512_storeu_si512(at, _mm512_add_epi32(first, _mm512_loadu_si512(at)));
    _mm512_storeu_si512(at + 16, _mm512_add_epi32(second, _mm512_loadu_si512(at + 16)));
  }

  __m512i first, second;
};

template <int kGroup, bool kPairs, int... kRows>
KFORWARD_VNNI void add_rows_vnni(const Word* left, const Word* right, Index steps,
                                 const Word* excess, Word* tile) {
  prefetch_tile(tile);
  VnniRow<kGroup> rows[] = {{excess, kRows}...};
  __m512i own[4];
  const auto load = [&](int count) KFORWARD_VNNI {
    _mm_prefetch(reinterpret_cast<const char*>(left + 16 * kTileRows), _MM_HINT_T0);
    for (int i = 0; i < 2 * count; ++i, right += 16) own[i] = _mm512_loadu_si512(right);
  };
  for (; kPairs && steps >= kStepsToAPair;
       steps -= kStepsToAPair, left += kStepsToAPair * kTileRows) {
    load(2);
    (rows[kRows].add_pair(left + kRows, own), ...);
    load(2);
    (rows[kRows].add(left + 2 * kTileRows + kRows, own), ...);
    (rows[kRows].add(left + 3 * kTileRows + kRows, own + 2), ...);
  }
  for (; steps > 0; --steps, left += kTileRows) {
    load(1);
    (rows[kRows].add(left + kRows, own), ...);
  }
  (rows[kRows].add_to(tile + kRows * kTileColumns), ...);
}

template <int kGroup, bool kPairs = false>
constexpr ByteKernel::Tile add_tile_vnni = add_rows_vnni<kGroup, kPairs, 0, 1, 2, 3, 4, 5, 6, 7>;

#undef KFORWARD_VNNI
}  // namespace kforward::kernels
#endif
