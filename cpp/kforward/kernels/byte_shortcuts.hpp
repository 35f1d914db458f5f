// Faster ways to the exact product of bytes with their own transpose, if most are small once they
// are raised, as those of square nodes are.
//
// By pairs, a quarter of the multiplications become additions, and a processor that adds beside its
// multipliers passes their peak. Of every four steps the first two are a pair. By Winograd's
// identity, for raised entries a and b,
//
//     (a₀ + b₁)(a₁ + b₀) = a₀b₀ + a₁b₁ + a₀a₁ + b₀b₁,
//
// where the last two terms are an excess of a column and of a row. The few sums in brackets that do
// not fit a byte are put right one by one.
//
// With both operands raised, the products of several steps nearly always fit 16 bits. AVX2 then
// does twice as many at once, and its kernel repeats the steps that did not fit.
#pragma once

#include <optional>

#include "kforward/kernels/bytes.hpp"

namespace kforward::kernels {

constexpr Index kStepsToAPair = 4;

// Judged by a few of the rows.
bool are_mostly_small(ByteBlock values);

class Shortcut {
 public:
  // Each readies `left`, the transpose of `right`, and its `excess` for ByteKernel::add_shortcut.
  // The first leaves them where that would not pay.
  static std::optional<Shortcut> by_pairs(const Word* right, Index steps, Index width, Word* left,
                                          Index height, Word* excess);
  static Shortcut by_raising(Index steps, Word* left, Index height, const Word* excess);

  // For `sums` that add_shortcut has given the rows [first, last) of one strip.
  void correct(Index first, Index last, Index strip, Word* sums) const;

 private:
  struct Correction {
    bool operator<(const Correction& other) const { return place < other.place; }

    Index place;  // In row-major strips.
    Word amount;
  };

  explicit Shortcut(Index width) : side_(round_up(width, kTileColumns)) {}
  Index place_of(Index row, Index column) const {
    return (column / kTileColumns * side_ + row) * kTileColumns + column % kTileColumns;
  }
  bool find_wraps(const Word* right, Index steps, Index width);

  Index side_;
  std::vector<Word> column_excess_;
  std::vector<Correction> corrections_;
};

}  // namespace kforward::kernels
