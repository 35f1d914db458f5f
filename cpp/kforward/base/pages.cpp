#include "kforward/base/pages.hpp"

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace kforward {

void ask_for_huge_pages([[maybe_unused]] void* start, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t kHuge = 1 << 21;
  const std::size_t skipped = (kHuge - reinterpret_cast<std::uintptr_t>(start) % kHuge) % kHuge;
  if (bytes >= 2 * kHuge)  // It is only advice, so a refusal does not matter.
    madvise(static_cast<char*>(start) + skipped, (bytes - skipped) / kHuge * kHuge, MADV_HUGEPAGE);
#endif
}

}  // namespace kforward
