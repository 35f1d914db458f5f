// What an x86 processor can run. The import asks, and so do the byte kernels and a source build.
#pragma once

#include <array>
#include <string>
#include <vector>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(_M_X64)
#include <intrin.h>
#endif
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

namespace kforward {

// Not __builtin_cpu_supports, which finds no AVX in a Windows module that Zig has linked.
// Returns EAX, EBX, ECX and EDX, or zeros on another kind of processor.
inline std::array<unsigned, 4> processor_leaf([[maybe_unused]] unsigned leaf,
                                              [[maybe_unused]] unsigned part = 0) {
  std::array<unsigned, 4> words{};
#if defined(__x86_64__)
  __cpuid_count(leaf, part, words[0], words[1], words[2], words[3]);
#elif defined(_M_X64)
  __cpuidex(reinterpret_cast<int*>(words.data()), static_cast<int>(leaf), static_cast<int>(part));
#endif
  return words;
}

// XCR0: the kinds of register that the operating system saves. It may be read only under OSXSAVE.
inline unsigned saved_registers() {
  unsigned kinds = 0;
#if defined(__x86_64__)
  __asm__ volatile("xgetbv" : "=a"(kinds) : "c"(0) : "edx");
#elif defined(_M_X64)
  kinds = static_cast<unsigned>(_xgetbv(0));
#endif
#ifdef __APPLE__  // macOS sets the bits for AVX-512 only once a thread has used it.
  int enabled = 0;
  std::size_t size = sizeof enabled;
  if (sysctlbyname("hw.optional.avx512f", &enabled, &size, nullptr, 0) == 0 && enabled)
    kinds |= 0xe0;
#endif
  return kinds;
}

inline bool has_vnni() { return (processor_leaf(7)[2] >> 11 & 1) != 0; }  // Given AVX-512.
inline bool has_avx_vnni() {                                              // Given AVX2.
  return processor_leaf(7)[0] >= 1 && (processor_leaf(7, 1)[0] >> 4 & 1) != 0;
}

// AMD's Zen 5 and later have two adders of 512 bits beside their two multipliers.
inline bool adds_beside_products() {
  constexpr unsigned kAuth = 0x68747541;  // Of "AuthenticAMD".
  return processor_leaf(0)[1] == kAuth && (processor_leaf(1)[0] >> 20 & 0xff) + 15 >= 26;
}

// What the processor and the operating system both support, best first.
inline std::vector<std::string> instruction_sets() {
  const auto has = [](unsigned bits, unsigned mask) { return (bits & mask) == mask; };
  const unsigned basic = processor_leaf(1)[2];
  const unsigned extended = processor_leaf(0)[0] >= 7 ? processor_leaf(7)[1] : 0;
  const unsigned saved = has(basic, 1u << 27) ? saved_registers() : 0;
  const bool avx2 = has(saved, 0x06) && has(basic, 1u << 12) && has(extended, 1u << 5);  // And FMA.
  const bool avx512 = avx2 && has(saved, 0xe6) && has(extended, 0xd0030000);  // F, DQ, CD, BW, VL
  std::vector<std::string> names;
  if (avx512) names.emplace_back("avx512");
  if (avx2) names.emplace_back("avx2");
  names.emplace_back("baseline");
  return names;
}

}  // namespace kforward
