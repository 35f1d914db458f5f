// The products in a factorisation, in each precision. A panel's own columns in the rows above it
// are packed as bands, a chunk of those rows at a time. A band times a strip's part of that chunk,
// which is a `Right`, leaves the band's rows of the strip.
#pragma once

#include <cstring>

#include "kforward/kernels/bytes.hpp"
#include "kforward/kernels/nodes.hpp"
#include "kforward/kernels/product_tile.hpp"
#include "kforward/kernels/strips.hpp"

namespace kforward::kernels {

template <class Scalar>
constexpr Index kBandPacks = std::min(kTilePacks, kStrip / PackOf<Scalar>::kSize);
template <class Scalar>
constexpr Index kBandRows = kPivots * kTilePacks / kBandPacks<Scalar>;

template <Index kPacks, class Scalar>
void subtract_tile(const Scalar* left, const Scalar* right, Index stride, Index depth, double* out,
                   Index out_stride, Index columns) {
  constexpr Index kRows = kBandRows<Scalar>, kLanes = PackOf<Scalar>::kSize;
  PackOf<Scalar> sums[kRows][kPacks];
  multiply_tile([left](Index i, Index k) { return left[k * kRows + i]; }, right, stride, depth,
                sums);
  Scalar values[kRows][kPacks * kLanes];
  for (Index i = 0; i < kRows; ++i) {
    for (Index j = 0; j < kPacks; ++j) store(values[i] + j * kLanes, sums[i][j]);
  }
  for (Index i = 0; i < kRows; ++i, out += out_stride) {
    for (Index j = 0; j < kPacks * kLanes && j < columns; j += Pack::kSize)
      store(out + j, load<Pack>(out + j) - widened<Pack>(values[i] + j));
  }
}

// out −= leftᵀ·right. `left` is contiguous, and `right` is padded to whole packs.
template <class Scalar, class Right>
void subtract_band(const Scalar* left, Right right, BlockOut out) {
  constexpr Index kPacks = kBandPacks<Scalar>, kLanes = PackOf<Scalar>::kSize;
  Index j = 0;
  for (; j + kPacks * kLanes <= out.cols; j += kPacks * kLanes) {
    subtract_tile<kPacks, Scalar>(left, right.data + j, right.stride, right.rows, out.data + j,
                                  out.stride, kPacks * kLanes);
  }
  for (; j < out.cols; j += kLanes) {
    subtract_tile<1, Scalar>(left, right.data + j, right.stride, right.rows, out.data + j,
                             out.stride, out.cols - j);
  }
}

template <class Scalar>
class FloatBands {
 public:
  static constexpr Index kRows = kBandRows<Scalar>;
  static constexpr Index kDepth = 1024 / sizeof(Scalar);  // So much of a strip stays in L1.

  struct Right {
    explicit Right(BlockIn part) {
      if constexpr (std::is_same_v<Scalar, double>) {
        values = part;
      } else {
        const Index size = part.rows * part.cols;
        std::fill_n(std::copy_n(part.data, size, rounded), kStrip, 0);
        values = {rounded, part.rows, part.cols, part.cols};
      }
    }

    Block<const Scalar> values;
    alignas(64) Scalar rounded[(kDepth + 1) * kStrip];  // A last pack may reach past its row.
  };

  explicit FloatBands(Index most_entries) : packed_(most_entries) {}

  // The rows [from, to) of the columns [left, right).
  void pack(const Strips& strips, Index from, Index to, Index left, Index right) {
    columns_ = right - left;
    Scalar* next = packed_.data();
    for (Index first = from; first < to; first += kDepth) {
      for (Index column = left; column < right; column += kRows) {
        const BlockOut strip = strips[column / kStrip];
        for (Index k = first; k < std::min(to, first + kDepth); ++k) {
          const double* row = strip.row(k) + column % kStrip;
          for (Index i = 0; i < kRows; ++i) *next++ = static_cast<Scalar>(row[i]);
        }
      }
    }
  }

  // For the chunk that begins `first` rows into those, and the band `row` columns into them.
  void subtract(Index first, Index row, const Right& right, BlockOut out) const {
    subtract_band(packed_.data() + first * columns_ + row * right.values.rows, right.values, out);
  }

 private:
  Workspace<Scalar> packed_;
  Index columns_ = 0;
};

// Each column of a chunk is rounded to 16-bit integers, on a scale that gives it a length of under
// √2³¹. So by Cauchy and Schwarz no product of two columns overflows a word.
class ShortBands {
 public:
  static constexpr Index kRows = kTileRows, kDepth = 384;
  static_assert(kStrip == kTileColumns);

  static bool are_fast() { return byte_kernels().front().add_shorts != nullptr; }

  struct Right {
    explicit Right(BlockIn part) {
      double squares[kStrip] = {}, largest[kStrip] = {}, scales[kStrip] = {};
      add_column_sizes(part, largest, squares);
      for (Index j = 0; j < kStrip; ++j) {
        units[j] = std::max({std::sqrt(squares[j]) / 46000, largest[j] / 32700, 1e-150});
        scales[j] = 1 / units[j];
      }
      const auto round_pairs = [&](auto width) {
        for (Index k = 0; k < kDepth; k += 2) {
          const double *const upper = part.row(k), *const lower = part.row(k + 1);
          for (Index j = 0; j < width; ++j) {
            words[k / 2 * kStrip + j] =
                (raised(upper[j] * scales[j]) | raised(lower[j] * scales[j]) << 16) ^ 0x80008000;
          }
        }
      };
      if (part.cols == kStrip) {
        round_pairs(std::integral_constant<Index, kStrip>());
      } else {
        std::fill_n(words, kDepth / 2 * kStrip, 0);
        round_pairs(part.cols);
      }
    }

    // The nearest whole number, plus 2¹⁵. Adding 2⁵² moves it to the last bits of a double.
    static Word raised(double value) {
      const double moved = value + (0x1p52 + 0x1p15);
      std::uint64_t bits;
      std::memcpy(&bits, &moved, sizeof bits);
      return static_cast<Word>(bits);
    }

    alignas(64) Word words[kDepth / 2 * kStrip];
    alignas(64) double units[kStrip];
  };

  explicit ShortBands(Index most_entries)
      : words_(most_entries / 2), units_(most_entries / kDepth) {}

  // Whole chunks of whole strips.
  void pack(const Strips& strips, Index from, Index to, Index left, Index right) {
    columns_ = right - left;
    for (Index first = from; first < to; first += kDepth) {
      for (Index column = 0; column < columns_; column += kStrip) {
        const Right part(strips[(left + column) / kStrip].middle_rows(first, kDepth));
        const Index place = place_of(first - from, column);
        std::copy_n(part.units, kStrip, units_.data() + place);
        Word* next = words_.data() + place * kDepth / 2;
        for (Index row = 0; row < kStrip; row += kRows) {
          for (Index step = 0; step < kDepth / 2; ++step)
            next = std::copy_n(part.words + step * kStrip + row, kRows, next);
        }
      }
    }
  }

  void subtract(Index first, Index row, const Right& right, BlockOut out) const {
    const Index place = place_of(first, row);
    alignas(64) Word tile[kRows * kStrip] = {};
    add_shorts_(words_.data() + place * kDepth / 2, right.words, kDepth / 2, nullptr, tile);
    for (Index i = 0; i < kRows; ++i) {
      const double unit = units_.data()[place + i];
      double* __restrict const to = out.row(i);
      for (Index j = 0; j < out.cols; ++j)
        to[j] -= unit * right.units[j] * static_cast<std::int32_t>(tile[i * kStrip + j]);
    }
  }

 private:
  Index place_of(Index first, Index column) const { return first / kDepth * columns_ + column; }

  ByteKernel::Tile add_shorts_ = byte_kernels().front().add_shorts;
  Workspace<Word> words_;
  Workspace<double> units_;
  Index columns_ = 0;
};

}  // namespace kforward::kernels
