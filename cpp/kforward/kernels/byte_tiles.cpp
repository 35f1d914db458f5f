#include <algorithm>

#include "kforward/base/processor.hpp"
#include "kforward/kernels/byte_shortcuts.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

// Arm's dot products are optional. Where the compiler does not assume them, as Apple's does, only
// these functions may use them, and Linux tells whether the processor has them.
#if defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
#define KFORWARD_SDOT
#elif defined(__aarch64__) && defined(__linux__) && defined(__clang__)
#if __clang_major__ >= 16
#define KFORWARD_SDOT __attribute__((target("dotprod")))
#endif
#elif defined(__aarch64__) && defined(__linux__) && __GNUC__ >= 10
#define KFORWARD_SDOT __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#ifdef KFORWARD_SDOT
#include <arm_neon.h>
#ifndef __ARM_FEATURE_DOTPROD
#include <sys/auxv.h>
#endif
#endif

namespace kforward::kernels {
namespace {

// The sum of two products of bytes fits 16 bits, in which compilers vectorise this well.
void add_tile_portably(const Word* left, const Word* right, Index steps, const Word*, Word* tile) {
  for (Index step = 0; step < steps; ++step, left += kTileRows, right += kTileColumns) {
    std::int16_t low[kTileColumns], high[kTileColumns];
    for (int j = 0; j < kTileColumns; ++j) {
      low[j] = static_cast<std::int16_t>(right[j]);
      high[j] = static_cast<std::int16_t>(right[j] >> 16);
    }
    for (int i = 0; i < kTileRows; ++i) {
      const auto a = static_cast<std::int16_t>(left[i]);
      const auto b = static_cast<std::int16_t>(left[i] >> 16);
      for (int j = 0; j < kTileColumns; ++j) {
        tile[i * kTileColumns + j] +=
            static_cast<Word>(static_cast<std::int16_t>(a * low[j] + b * high[j]));
      }
    }
  }
}

// Below, a row of sums is a struct with names: GCC spills an array of vectors to the stack.

#ifdef __AVX2__

int start_of(const Word* excess, int row) { return excess ? static_cast<int>(0 - excess[row]) : 0; }

void prefetch_tile(const Word* tile) {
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

void add_small_tile_avx2(const Word* left, const Word* right, Index steps, const Word* excess,
                         Word* tile) {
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

#endif
#ifdef __AVX512F__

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
#endif
#ifdef KFORWARD_SDOT

bool has_sdot() {
#ifdef __ARM_FEATURE_DOTPROD
  return true;
#else
  return (getauxval(AT_HWCAP) >> 20 & 1) != 0;  // HWCAP_ASIMDDP, which old headers lack.
#endif
}

int8x16_t load_bytes(const Word* at) { return vreinterpretq_s8_u32(vld1q_u32(at)); }

struct SdotRow {
  // `left` holds the words of four rows, of which this is number kLane.
  template <int kLane>
  KFORWARD_SDOT void add(int8x16_t left, int8x16_t right_first, int8x16_t right_second) {
    first = vdotq_laneq_s32(first, right_first, left, kLane);
    second = vdotq_laneq_s32(second, right_second, left, kLane);
  }
  void add_to(Word* at) const {
    vst1q_u32(at, vaddq_u32(vreinterpretq_u32_s32(first), vld1q_u32(at)));
    vst1q_u32(at + 4, vaddq_u32(vreinterpretq_u32_s32(second), vld1q_u32(at + 4)));
  }

  int32x4_t first = vdupq_n_s32(0);
  int32x4_t second = vdupq_n_s32(0);
};

// Eight columns at a time, whose sums take 16 of the 32 registers.
KFORWARD_SDOT void add_tile_sdot(const Word* left, const Word* right, Index steps, const Word*,
                                 Word* tile) {
  for (int column = 0; column < kTileColumns; column += 8) {
    SdotRow r0, r1, r2, r3, r4, r5, r6, r7;
    const Word *a = left, *b = right + column;
    for (Index step = 0; step < steps; ++step, a += kTileRows, b += kTileColumns) {
      const int8x16_t upper = load_bytes(a), lower = load_bytes(a + 4);
      const int8x16_t first = load_bytes(b), second = load_bytes(b + 4);
      r0.add<0>(upper, first, second);
      r1.add<1>(upper, first, second);
      r2.add<2>(upper, first, second);
      r3.add<3>(upper, first, second);
      r4.add<0>(lower, first, second);
      r5.add<1>(lower, first, second);
      r6.add<2>(lower, first, second);
      r7.add<3>(lower, first, second);
    }
    Word* corner = tile + column;
    r0.add_to(corner);
    r1.add_to(corner + kTileColumns);
    r2.add_to(corner + 2 * kTileColumns);
    r3.add_to(corner + 3 * kTileColumns);
    r4.add_to(corner + 4 * kTileColumns);
    r5.add_to(corner + 5 * kTileColumns);
    r6.add_to(corner + 6 * kTileColumns);
    r7.add_to(corner + 7 * kTileColumns);
  }
}

#endif

std::vector<ByteKernel> usable_kernels() {
  std::vector<ByteKernel> kernels;
#ifdef __AVX512F__
  if (has_vnni()) {
    kernels.push_back({"vnni", 4, true, add_tile_vnni<4>, add_tile_vnni<2>});
    kernels.insert(
        adds_beside_products() ? kernels.begin() : kernels.end(),
        {"vnni_pairs", 4, true, add_tile_vnni<4>, add_tile_vnni<2>, add_tile_vnni<4, true>});
  }
#endif
#ifdef __AVX2__
  static constexpr ByteKernel kSmall{"", 4, true, nullptr, nullptr, add_small_tile_avx2};
  kernels.push_back({"avx2", 2, false, add_tile_avx2<Avx2Products>, add_tile_avx2<Avx2Products>,
                     nullptr, &kSmall});
#endif
#ifdef KFORWARD_AVX_VNNI
  // Where AVX-512 could run, this build is asked for only to stand in for older processors.
  if (has_avx_vnni()) {
    kernels.insert(has_vnni() ? kernels.end() : kernels.begin(),
                   {"avx_vnni", 4, true, add_tile_avx2<AvxVnniProducts<4>>,
                    add_tile_avx2<AvxVnniProducts<2>>});
  }
#endif
#ifdef KFORWARD_SDOT
  if (has_sdot()) kernels.push_back({"sdot", 4, false, add_tile_sdot});
#endif
  kernels.push_back({"portable", 2, false, add_tile_portably});
  return kernels;
}

}  // namespace

const std::vector<ByteKernel>& byte_kernels() {
  // Never freed, since a daemon thread may still be using it when the process exits.
  static const auto* const usable = new std::vector<ByteKernel>(usable_kernels());
  return *usable;
}

}  // namespace kforward::kernels
