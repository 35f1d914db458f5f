// The byte kernels for registers of 256 bits.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>

#include <algorithm>

#include "kforward/kernels/bytes.hpp"

namespace kforward::kernels {

inline int start_of(const Word* excess, int row) {
  return excess ? static_cast<int>(0 - excess[row]) : 0;
}

inline void prefetch_tile(const Word* tile) {
  for (int at = 0; at < kTileRows * kTileColumns; at += 16)
    _mm_prefetch(reinterpret_cast<const char*>(tile + at), _MM_HINT_T0);
}

struct Avx2Products {
  static __m256i add(__m256i sums, __m256i right, __m256i left) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(left, right));
  }
};

// Intel's processors for laptops and desktops have had VNNI without AVX-512 since 2021. These are
// its instructions, in assembly, since no other code of this build may use them.
#if (defined(__clang__) && __clang_major__ >= 15) || __GNUC__ >= 12
#define KFORWARD_AVX_VNNI
template <int kGroup>
struct AvxVnniProducts {
  static __m256i add(__m256i sums, __m256i right, __m256i left) {
    if (kGroup == 4) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(right), "x"(left));
    if (kGroup == 2) __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(right), "x"(left));
    return sums;
  }
};
#endif

template <class Products>
struct Avx2Row {
  Avx2Row(const Word* excess, int row)
      : first(_mm256_set1_epi32(start_of(excess, row))), second(first) {}

  void add(Word word, __m256i right_first, __m256i right_second) {
    const __m256i left = _mm256_set1_epi32(static_cast<int>(word));
    first = Products::add(first, right_first, left);
    second = Products::add(second, right_second, left);
  }
  void add_to(Word* at) const {
    __m256i* const place = reinterpret_cast<__m256i*>(at);
    _mm256_storeu_si256(place, _mm256_add_epi32(first, _mm256_loadu_si256(place)));
    _mm256_storeu_si256(place + 1, _mm256_add_epi32(second, _mm256_loadu_si256(place + 1)));
  }

  __m256i first, second;
};

// A quarter of the tile at a time, which is what 16 registers hold.
template <class Products>
void add_tile_avx2(const Word* left, const Word* right, Index steps, const Word* excess,
                   Word* tile) {
  prefetch_tile(tile);
  for (int column = 0; column < kTileColumns; column += 16) {
    for (int row = 0; row < kTileRows; row += 4) {
      Avx2Row<Products> r0(excess, row), r1(excess, row + 1), r2(excess, row + 2),
          r3(excess, row + 3);
      const Word *a = left + row, *b = right + column;
      for (Index step = 0; step < steps; ++step, a += kTileRows, b += kTileColumns) {
        const __m256i first = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(b));
        const __m256i second = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(b + 8));
        r0.add(a[0], first, second);
        r1.add(a[1], first, second);
        r2.add(a[2], first, second);
        r3.add(a[3], first, second);
      }
      Word* corner = tile + row * kTileColumns + column;
      r0.add_to(corner);
      r1.add_to(corner + kTileColumns);
      r2.add_to(corner + 2 * kTileColumns);
      r3.add_to(corner + 3 * kTileColumns);
    }
  }
}

// A quarter of a tile, for two raised operands.
class SmallQuarter {
 public:
  static constexpr Index kSteps = 8;

  // In 16 bits, which saturate. It needs left bytes under 128, and returns whether all has fitted.
  bool try_shorts(const Word* left, const Word* right) {
    each([&](int at) { sums_[at] = _mm256_setzero_si256(); });
#ifdef __GNUC__
#pragma GCC unroll 8
#endif
    for (Index step = 0; step < kSteps; ++step, left += kTileRows, right += kTileColumns) {
      each([&](int at) {
        sums_[at] = _mm256_adds_epi16(
            sums_[at], _mm256_maddubs_epi16(load(right + at % 2 * 8), spread(left[at / 2])));
      });
    }
    __m256i most = _mm256_setzero_si256();
    each([&](int at) {
      most = _mm256_max_epi16(most, sums_[at]);
      sums_[at] = _mm256_madd_epi16(sums_[at], _mm256_set1_epi16(1));
    });
    return _mm256_movemask_epi8(_mm256_cmpeq_epi16(most, _mm256_set1_epi16(INT16_MAX))) == 0;
  }

  void sum_words(const Word* left, const Word* right, Index steps) {
    each([&](int at) { sums_[at] = _mm256_setzero_si256(); });
    const __m256i even = _mm256_set1_epi16(0xff);
    for (Index step = 0; step < steps; ++step, left += kTileRows, right += kTileColumns) {
      each([&](int at) {
        const __m256i a = spread(left[at / 2]), b = load(right + at % 2 * 8);
        sums_[at] =
            Avx2Products::add(sums_[at], _mm256_and_si256(a, even), _mm256_and_si256(b, even));
        sums_[at] = Avx2Products::add(sums_[at], _mm256_srli_epi16(a, 8), _mm256_srli_epi16(b, 8));
      });
    }
  }

  void add_to(Word* corner) const {
    each([&](int at) {
      Word* const to = corner + at / 2 * kTileColumns + at % 2 * 8;
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm256_add_epi32(sums_[at], load(to)));
    });
  }

  static __m256i load(const Word* at) {
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(at));
  }

 private:
  static __m256i spread(Word word) { return _mm256_set1_epi32(static_cast<int>(word)); }
  template <class Work>
  static void each(const Work& work) {
    work(0), work(1), work(2), work(3), work(4), work(5), work(6), work(7);
  }

  __m256i sums_[8];
};

inline void add_small_tile_avx2(const Word* left, const Word* right, Index steps,
                                const Word* excess, Word* tile) {
  constexpr Index kSteps = SmallQuarter::kSteps;
  alignas(32) Word sums[kTileRows * kTileColumns];
  prefetch_tile(tile);
  for (int row = 0; row < kTileRows; ++row)
    std::fill_n(sums + row * kTileColumns, kTileColumns, static_cast<Word>(start_of(excess, row)));
  for (; steps > 0; steps -= kSteps, left += kSteps * kTileRows, right += kSteps * kTileColumns) {
    __m256i bits = _mm256_set1_epi8(steps < kSteps ? -1 : 0);
    for (Index step = 0; steps >= kSteps && step < kSteps; ++step)
      bits = _mm256_or_si256(bits, SmallQuarter::load(left + step * kTileRows));
    const auto large = static_cast<unsigned>(_mm256_movemask_epi8(bits));  // Four bits a row.
    for (int at = 0; at < 4; ++at) {
      const int row = at % 2 * 4, column = at / 2 * 16;
      SmallQuarter quarter;
      if ((large >> 4 * row & 0xffff) != 0 || !quarter.try_shorts(left + row, right + column))
        quarter.sum_words(left + row, right + column, std::min(steps, kSteps));
      quarter.add_to(sums + row * kTileColumns + column);
    }
  }
  for (int at = 0; at < kTileRows * kTileColumns; ++at) tile[at] += sums[at];
}

}  // namespace kforward::kernels
#endif
