// Exact products of signed bytes, one tile at a time. Every kernel gives the same integers.
//
// An operand is made of 32-bit words, each of which holds `group` consecutive entries along the
// depth of the product: four bytes, or two 16-bit numbers. For each step of the depth, the left
// operand has kTileRows words and the right one kTileColumns.
#pragma once

#include <cstdint>
#include <vector>

#include "kforward/kernels/block.hpp"

namespace kforward::kernels {

// Unsigned, so that sums wrap. A sum is right whenever its final value fits a signed word.
using Word = std::uint32_t;

constexpr Word kRaise = 0x80808080;  // Adds 128 to each of four signed bytes, by exclusive or.

constexpr int kTileRows = 8;
constexpr int kTileColumns = 32;

using ByteBlock = Block<const std::int8_t>;

struct ByteKernel {
  // tile += leftᵀ·right, for a row-major tile. A raised kernel also takes any `excess` off each
  // row.
  using Tile = void (*)(const Word* left, const Word* right, Index steps, const Word* excess,
                        Word* tile);

  Index steps_for(Index depth) const { return (depth + group - 1) / group; }

  // A right operand is depth × width, in strips of kTileColumns. A left one is height × depth, in
  // bands of kTileRows, whose words start as zeros.
  void pack_right(ByteBlock values, Word* words) const;
  void pack_left(ByteBlock values, Word* words) const;
  // The left operand that is the transpose of a right one.
  void transpose(const Word* right, Index steps, Index strips, Word* left) const;
  // The other way, for a left operand of this many rows in whole bands.
  void transpose_left(const Word* left, Index steps, Index rows, Word* right) const;

  const char* name;
  int group;
  // Whether the right operand's entries are raised by 128, for an instruction that multiplies
  // signed bytes by unsigned ones.
  bool raised;
  Tile add_tile;
  // The same for words of any two 16-bit numbers, if that is faster than single precision.
  Tile add_shorts = nullptr;
  // See byte_shortcuts.hpp. A kernel takes its shortcut by pairs, unless it is another's
  // `for_small`. That kind has no other tile, and raises both operands.
  Tile add_shortcut = nullptr;
  const ByteKernel* for_small = nullptr;
};

// Those of this build that the processor can run, the fastest first.
const std::vector<ByteKernel>& byte_kernels();

// For each row of a left operand, what a raised right operand adds to its products: 128 times its
// sum.
void find_excess(const Word* left, Index steps, Index rows, Word* excess);

// out += scale·a·b. Widening all of b at once would take longer than the product.
void add_product(BlockOut out, BlockIn a, ByteBlock b, double scale);

}  // namespace kforward::kernels
