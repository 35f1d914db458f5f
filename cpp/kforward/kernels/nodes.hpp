// The loops over a layer's nodes that are no matrix product: see features/ and ridge/byte_sums.hpp.
#pragma once

#include "kforward/kernels/bytes.hpp"

namespace kforward::kernels {

// Squared distances become 2·exp(−distance) − 1, in place.
void bumps(double* values, Index count);

// Values in [−1, 1] become the nearest multiples of 1/127, and `bytes` their numerators.
void round_to_bytes(double* values, Index count, std::int8_t* bytes);
// values = zeros + steps·bytes
void expand_bytes(const std::int8_t* bytes, Index count, const double* zeros, const double* steps,
                  double* values);
// factor·values, which are below 2¹⁴ in size, are rounded to 256·high + low.
void split_into_bytes(const double* values, Index count, double factor, std::int8_t* high,
                      std::int8_t* low);

// A strip of kTileColumns nodes. A node's place in its table is
//
//     (unit·(256·high + low) + bias + ratio·below)·gain,
//
// where `high`, `low` and `below` are its sums on the inputs' two bytes and on the layer below.
struct NodeStrip {
  static constexpr int kTableSize = 2048;
  static constexpr Index kMostRows = 16;
  using Sums = Word[3][kMostRows * kTileColumns];

  const float *ratios, *biases, *gains;
  const int* starts;  // Of each node's table.
  const std::int8_t* tables;
  bool periodic;  // Whether places wrap around, or stop at the ends.
};
// `units` has one for each row.
void look_up(const NodeStrip& strip, const NodeStrip::Sums& sums, const float* units,
             Block<std::int8_t> nodes);

// values/unit = Σ digits(d, ·)/128ᵈ, which is at most 127 in size.
void split_into_digits(const double* values, double unit, Block<std::int8_t> digits);

// Adds each column's sum, and its sum of squares, `sign` times. There are fewer than 2¹⁷ rows.
void add_column_sums(ByteBlock bytes, double sign, double* sums, double* squares);
// to += factor·bytes
void add_bytes(const std::int8_t* bytes, Index count, double factor, double* to);
// out += bytes·weightsᵀ
void add_byte_dots(ByteBlock bytes, BlockIn weights, BlockOut out);
// row = (row − a·as)·(b·bs) + c·cs
void centre_sums(double* row, Index count, double a, const double* as, double b, const double* bs,
                 double c, const double* cs);

// Ties go to the even number, as in rint(), which the oldest processors have no instruction for.
static inline std::int8_t nearest_byte(double value) {
  return static_cast<std::int8_t>(static_cast<int>((value + 0x1.8p52) - 0x1.8p52));
}
// For each column, raises `largest` to the size of its entries, and adds their squares.
void add_column_sizes(BlockIn values, double* largest, double* squares);
// Each value as the nearest multiple of its column's unit, which must fit a byte.
void round_to_bytes(BlockIn values, const double* units, Block<std::int8_t> out);

}  // namespace kforward::kernels
