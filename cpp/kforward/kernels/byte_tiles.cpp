// The byte kernel for any processor, and the choice among all.
#include "kforward/base/processor.hpp"
#include "kforward/kernels/byte_tiles_avx2.hpp"
#include "kforward/kernels/byte_tiles_sdot.hpp"
#include "kforward/kernels/byte_tiles_vnni.hpp"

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
