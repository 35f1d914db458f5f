// A product of bytes with their own transpose, with a quarter of the multiplications traded for
// additions. A processor that adds beside its multipliers then passes their peak.
//
// Of every four steps, the first two are a pair. By Winograd's identity, for raised entries a and
// b,
//
//     (a₀ + b₁)(a₁ + b₀) = a₀b₀ + a₁b₁ + a₀a₁ + b₀b₁,
//
// where the last two terms are an excess of a column and of a row. The sums in brackets must fit a
// byte. Those of square nodes nearly all do, and the few that wrap are put right one by one.
#pragma once

#include <optional>

#include "kforward/kernels/bytes.hpp"

namespace kforward::kernels {

constexpr Index kStepsToAPair = 4;

class Pairing {
 public:
  // Readies `left`, the transpose of `right`, and its `excess` for ByteKernel::add_paired. Or it
  // leaves them, where that would not pay.
  static std::optional<Pairing> of(const Word* right, Index steps, Index width, Word* left,
                                   Index height, Word* excess);

  // For `sums` that add_paired has given the rows [first, last) of one strip.
  void correct(Index first, Index last, Index strip, Word* sums) const;

 private:
  struct Correction {
    bool operator<(const Correction& other) const { return place < other.place; }

    Index place;  // In row-major strips.
    Word amount;
  };

  explicit Pairing(Index width) : side_(round_up(width, kTileColumns)) {}
  Index place_of(Index row, Index column) const {
    return (column / kTileColumns * side_ + row) * kTileColumns + column % kTileColumns;
  }
  bool find_wraps(const Word* right, Index steps, Index width);

  Index side_;
  std::vector<Word> column_excess_;
  std::vector<Correction> corrections_;
};

}  // namespace kforward::kernels
