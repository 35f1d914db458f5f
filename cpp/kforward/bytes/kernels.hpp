// Exact products of signed bytes, one tile at a time. Every kernel gives the same integers.
//
// An operand is made of 32-bit words, each of which holds `group` consecutive entries along the
// depth of the product: four bytes, or two 16-bit numbers. For each step of the depth, the left
// operand has kTileRows words and the right one kTileColumns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace kforward {

// Unsigned, so that sums wrap. A sum is right whenever its final value fits a signed word.
using Word = std::uint32_t;

constexpr int kTileRows = 8;
constexpr int kTileColumns = 32;

struct ByteKernel {
  const char* name;
  int group;
  // Whether the right operand's entries are raised by 128, for an instruction that multiplies
  // signed bytes by unsigned ones. The caller takes the excess off.
  bool raised;
  // tile += leftᵀ·right, for a row-major tile.
  void (*add_tile)(const Word* left, const Word* right, std::ptrdiff_t steps, Word* tile);
};

// Those of this build that the processor can run, the fastest first. A kernel for another
// instruction, such as Arm's sdot (a group of 4, not raised), needs only its place in this list.
const std::vector<ByteKernel>& byte_kernels();

}  // namespace kforward
