// Matrices of signed bytes from −127 to 127, and their exact products.
#pragma once

#include "kforward/base/archive.hpp"
#include "kforward/base/team.hpp"
#include "kforward/kernels/byte_shortcuts.hpp"

namespace kforward {

using kernels::byte_kernels;
using kernels::ByteKernel;
using kernels::kTileColumns;
using kernels::kTileRows;
using kernels::Word;

constexpr int kLargestByte = 127;
// Of a product whose entries are sure to fit 32 bits.
constexpr Index kDeepestProduct = INT32_MAX / (kLargestByte * kLargestByte);

using ByteMatrix = Eigen::Matrix<std::int8_t, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using BytesIn = Eigen::Ref<const ByteMatrix>;
using Words = Eigen::Array<Word, Eigen::Dynamic, 1>;

// What a multiplication of bytes costs, in the flops by which a team measures work.
constexpr double kByteFlops = 0.4;

// Saves or loads bytes, six to a number. `bytes` already has its right size.
void archive_bytes(const Archive& archive, const std::string& name,
                   std::vector<std::int8_t>& bytes);

// The right operand of a product: depth × width, in strips of kTileColumns.
class RightBytes {
 public:
  RightBytes(const BytesIn& values, const ByteKernel& kernel);

  const Word* strip(Index strip) const { return words_.data() + strip * steps_ * kTileColumns; }
  Index steps() const { return steps_; }

 private:
  friend class LeftBytes;
  RightBytes(Index steps, Index width);

  Index steps_;
  Words words_;
};

// The left operand: height × depth, in bands of kTileRows.
class LeftBytes {
 public:
  LeftBytes(const BytesIn& values, const ByteKernel& kernel);
  // The transpose of a right operand of this many strips.
  LeftBytes(const RightBytes& right, Index strips, const ByteKernel& kernel);

  RightBytes transposed() const;
  // May speed up products with `right`, which is its transpose and this wide. It serves no other
  // afterwards.
  void prepare_square(const RightBytes& right, Index width);

  // sums += rows [first, last) of this · one strip of `right`. Both ends are multiples of
  // kTileRows, and `sums` is row-major.
  void add_product(Index first, Index last, const RightBytes& right, Index strip, Word* sums) const;

 private:
  void find_excess();

  const ByteKernel* kernel_;
  Index steps_;
  Words words_;
  Words excess_;  // For each row, what a raised right operand adds to its products.
  std::optional<kernels::Shortcut> shortcut_;
};

// Each row of a matrix as `count` rows of bytes, which are its digits of base 128 in some unit.
struct Digits {
  Digits(const Matrix& rows, Index count);

  // The value of the products with a row's digits, which lie `stride` apart.
  static double joined(const Word* products, Index stride, Index count) {
    double sum = 0;
    while (count-- > 0) sum = sum / 128 + static_cast<std::int32_t>(products[count * stride]);
    return sum;
  }

  ByteMatrix bytes;
  RowVector units;
};

// left·rows, several times as fast, with each row of `left` rounded to 21 bits of its largest.
Matrix rounded_product(const Matrix& left, const BytesIn& rows, Team& team);

// Adds factor·rows·rowsᵀ to the lower triangle of `out`.
void add_row_products(Matrix& out, const BytesIn& rows, double factor, Team& team);

// Σ qqᵀ over rows q, for any number of them. It takes no memory before its first row.
class ByteSquares {
 public:
  using Wide = Eigen::Matrix<std::int64_t, Eigen::Dynamic, 1>;

  explicit ByteSquares(Index width, const ByteKernel& kernel = byte_kernels().front())
      : width_(width), kernel_(&kernel) {}

  // With a `sign` of −1, takes the rows away. If it throws, the sums are spoiled.
  void add(const BytesIn& rows, int sign, Team& team);
  // The same for rows of 0s and 1s, each given as the place of the 1 in every run of `leaves`.
  void add_leaves(const BytesIn& rows, Index leaves, int sign, Team& team);
  void add(const ByteSquares& other);

  // Rows [0, out.rows()) of the strip's columns, which reach down to its diagonal block.
  void read(Index strip, MatrixOut out) const;

  // The upper triangle, row by row. Doubles hold it exactly for 5·10¹¹ rows.
  RowVector packed() const;
  void unpack(const RowVector& packed);

 private:
  Index strips() const { return (width_ + kTileColumns - 1) / kTileColumns; }
  static Index start_of(Index strip) {
    return kTileColumns * kTileColumns * strip * (strip + 1) / 2;
  }
  static Index place_of(Index row, Index column) {
    return start_of(column / kTileColumns) + row * kTileColumns + column % kTileColumns;
  }
  std::int64_t at(Index place) const;
  void make_room(Index rows);

  Index width_;
  const ByteKernel* kernel_;
  // A sum is its word plus its wide part. Words are carried over before they can overflow.
  Words words_;
  Wide wide_;
  Index depth_ = 0;  // No word is larger than this many rows could make it.
};

}  // namespace kforward
