#include <algorithm>

#include "kforward/kernels/bytes.hpp"
#include "kforward/kernels/product.hpp"

namespace kforward::kernels {
namespace {

template <int kGroup>
Word word_of(const std::int8_t* first, Index stride) {
  constexpr int kBits = 32 / kGroup;
  Word word = 0;
  for (int i = 0; i < kGroup; ++i) {
    word |= (static_cast<Word>(first[i * stride]) & ((Word{1} << kBits) - 1)) << (i * kBits);
  }
  return word;
}

// A copy of constant length is much the faster.
void copy_tile_row(const std::int8_t* from, Index width, std::int8_t* to) {
  if (width >= kTileColumns) return void(std::copy_n(from, kTileColumns, to));
  std::fill(std::copy_n(from, width, to), to + kTileColumns, std::int8_t{0});
}

template <int kGroup>
void pack_strips(ByteBlock values, Index steps, Word flip, Word* words) {
  for (Index step = 0; step < steps; ++step) {
    for (Index left = 0; left < values.cols; left += kTileColumns) {
      std::int8_t corner[kGroup * kTileColumns];
      for (Index i = 0, row = step * kGroup; i < kGroup; ++i, ++row) {
        const bool exists = row < values.rows;
        copy_tile_row(values.row(exists ? row : 0) + left, exists ? values.cols - left : 0,
                      corner + i * kTileColumns);
      }
      Word* to = words + left * steps + step * kTileColumns;
      for (int j = 0; j < kTileColumns; ++j) {
        to[j] = word_of<kGroup>(corner + j, kTileColumns) ^ flip;
      }
    }
  }
}

template <int kGroup>
void pack_row(const std::int8_t* row, Index depth, Word* words) {
  for (; depth >= kGroup; depth -= kGroup, row += kGroup, words += kTileRows) {
    *words = word_of<kGroup>(row, 1);
  }
  if (depth == 0) return;
  std::int8_t rest[kGroup] = {};
  std::copy_n(row, depth, rest);
  *words = word_of<kGroup>(rest, 1);
}

}  // namespace

void ByteKernel::pack_right(ByteBlock values, Word* words) const {
  const auto pack = group == 4 ? pack_strips<4> : pack_strips<2>;
  pack(values, steps_for(values.rows), raised ? kRaise : 0, words);
}

void ByteKernel::pack_left(ByteBlock values, Word* words) const {
  const auto pack = group == 4 ? pack_row<4> : pack_row<2>;
  for (Index i = 0; i < values.rows; ++i) {
    const Index within = i % kTileRows;
    pack(values.row(i), values.cols, words + (i - within) * steps_for(values.cols) + within);
  }
}

void ByteKernel::transpose(const Word* right, Index steps, Index strips, Word* left) const {
  const Word flip = raised ? kRaise : 0;
  for (Index row = 0; row < strips * kTileColumns; row += kTileRows) {
    const Word* from = right + row / kTileColumns * steps * kTileColumns + row % kTileColumns;
    for (Index step = 0; step < steps; ++step, from += kTileColumns, left += kTileRows) {
      Word band[kTileRows];
      for (int i = 0; i < kTileRows; ++i) band[i] = from[i] ^ flip;
      std::copy_n(band, kTileRows, left);
    }
  }
}

void ByteKernel::transpose_left(const Word* left, Index steps, Index rows, Word* right) const {
  const Word flip = raised ? kRaise : 0;
  for (Index top = 0; top < rows; top += kTileColumns) {
    for (Index step = 0; step < steps; ++step) {
      for (Index row = top; row < top + kTileColumns; row += kTileRows, right += kTileRows) {
        Word band[kTileRows] = {};
        if (row < rows) std::copy_n(left + row * steps + step * kTileRows, kTileRows, band);
        for (int i = 0; i < kTileRows; ++i) right[i] = band[i] ^ flip;
      }
    }
  }
}

// Raised bytes are added in pairs, in the two halves of a word.
void find_excess(const Word* left, Index steps, Index rows, Word* excess) {
  for (Index row = 0; row < rows; row += kTileRows) {
    Word sums[kTileRows] = {};
    for (Index step = 0; step < steps; ++step, left += kTileRows) {
#ifdef __GNUC__
#pragma GCC unroll 1  // Or it is not vectorised.
#endif
      for (int i = 0; i < kTileRows; ++i) {
        const Word raised = left[i] ^ kRaise;
        const Word pairs = (raised & 0x00ff00ff) + (raised >> 8 & 0x00ff00ff);
        sums[i] += (pairs & 0xffff) + (pairs >> 16);
      }
    }
    for (int i = 0; i < kTileRows; ++i) {
      excess[row + i] = 128 * (sums[i] - static_cast<Word>(512 * steps));
    }
  }
}

void add_product(BlockOut out, BlockIn a, ByteBlock b, double scale) {
  constexpr Index kDepth = 128;  // So much of a strip stays in the L1 cache.
  alignas(64) double widened[kDepth * kTileColumns];
  for (Index left = 0; left < b.cols; left += kTileColumns) {
    const Index width = std::min<Index>(kTileColumns, b.cols - left);
    for (Index first = 0; first < b.rows; first += kDepth) {
      const Index depth = std::min(kDepth, b.rows - first);
      for (Index k = 0; k < depth; ++k) {
        std::int8_t bytes[kTileColumns];
        copy_tile_row(b.row(first + k) + left, width, bytes);
        std::copy_n(bytes, kTileColumns, widened + k * kTileColumns);
      }
      add_product(out.middle_cols(left, width), a.middle_cols(first, depth),
                  BlockIn{widened, depth, width, kTileColumns}, scale);
    }
  }
}

}  // namespace kforward::kernels
