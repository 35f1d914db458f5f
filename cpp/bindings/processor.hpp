// Which modules this processor can run. The import asks, and so does a build from source.
#pragma once

#include <string>
#include <vector>

#if defined(_MSC_VER) && defined(_M_X64)
#include <intrin.h>
#endif

namespace kforward::bindings {

// What the processor and the operating system both support, best first.
inline std::vector<std::string> instruction_sets() {
  bool avx2 = false;
  bool avx512 = false;
#if defined(_MSC_VER) && defined(_M_X64)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const auto has = [](auto bits, unsigned mask) {
    return (static_cast<unsigned>(bits) & mask) == mask;
  };
  const auto saved_registers = has(basic[2], 1u << 27) ? _xgetbv(0) : 0;
  avx2 = has(saved_registers, 0x06) && has(basic[2], 1u << 12) && has(extended[1], 1u << 5);
  avx512 = avx2 && has(saved_registers, 0xe6) && has(extended[1], 0xd0030000);  // F, DQ, CD, BW, VL
#elif defined(__x86_64__)
  avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
#endif
  std::vector<std::string> names;
  if (avx512) names.emplace_back("avx512");
  if (avx2) names.emplace_back("avx2");
  names.emplace_back("baseline");
  return names;
}

}  // namespace kforward::bindings
