// The byte kernel for Arm.
#pragma once

#include "kforward/kernels/bytes.hpp"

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

namespace kforward::kernels {

inline bool has_sdot() {
#ifdef __ARM_FEATURE_DOTPROD
  return true;
#else
  return (getauxval(AT_HWCAP) >> 20 & 1) != 0;  // HWCAP_ASIMDDP, which old headers lack.
#endif
}

inline int8x16_t load_bytes(const Word* at) { return vreinterpretq_s8_u32(vld1q_u32(at)); }

// The sums have names, since GCC spills an array of them to the stack.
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
KFORWARD_SDOT inline void add_tile_sdot(const Word* left, const Word* right, Index steps,
                                        const Word*, Word* tile) {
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

}  // namespace kforward::kernels
#endif
