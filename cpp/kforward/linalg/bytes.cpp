#include "kforward/linalg/bytes.hpp"

#include <algorithm>

#include "kforward/base/pages.hpp"
#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/nodes.hpp"
#include "kforward/kernels/steps.hpp"

namespace kforward {
namespace {

// This much of a strip is 32 kB, and stays in the L1 cache while bands pass by it.
constexpr Index kStepsAtOnce = 256;

const ByteKernel& kernel_to_square(const BytesIn& rows, const ByteKernel& usual) {
  return usual.for_small && kernels::are_mostly_small(kernels::block_of(rows)) ? *usual.for_small
                                                                               : usual;
}

}  // namespace

void archive_bytes(const Archive& archive, const std::string& name,
                   std::vector<std::int8_t>& bytes) {
  constexpr std::size_t kEach = 6;
  RowVector numbers = RowVector::Zero(static_cast<Index>((bytes.size() + kEach - 1) / kEach));
  for (std::size_t i = 0; !archive.loading() && i < bytes.size(); ++i) {
    numbers[static_cast<Index>(i / kEach)] +=
        static_cast<double>(std::int64_t{bytes[i] + kLargestByte} << 8 * (i % kEach));
  }
  archive.field(name, numbers);
  if (!archive.loading()) return;
  const std::size_t count = bytes.size();
  bytes.resize(count + kEach);
  std::int8_t* to = bytes.data();
  bool valid = true;
  for (const double number : numbers) {
    valid &= number >= 0 && number < 0x1p48;
    const auto whole = static_cast<std::int64_t>(valid ? number : 0);
    valid &= static_cast<double>(whole) == number;
    for (std::size_t i = 0; i < kEach; ++i)
      *to++ = static_cast<std::int8_t>((whole >> 8 * i & 0xff) - kLargestByte);
  }
  bytes.resize(count);
  valid &= std::find(bytes.begin(), bytes.end(), std::int8_t{-128}) == bytes.end();
  archive.require(valid, name, "is out of range");
}

RightBytes::RightBytes(Index steps, Index width)
    : steps_(steps), words_(large<Words>(steps * round_up(width, kTileColumns))) {}

RightBytes::RightBytes(const BytesIn& values, const ByteKernel& kernel)
    : RightBytes(kernel.steps_for(values.rows()), values.cols()) {
  kernel.pack_right(kernels::block_of(values), words_.data());
}

LeftBytes::LeftBytes(const BytesIn& values, const ByteKernel& kernel)
    : kernel_(&kernel),
      steps_(kernel.steps_for(values.cols())),
      words_(large_zeros<Words>(steps_ * round_up(values.rows(), kTileRows))) {
  kernel.pack_left(kernels::block_of(values), words_.data());
  find_excess();
}

LeftBytes::LeftBytes(const RightBytes& right, Index strips, const ByteKernel& kernel)
    : kernel_(&kernel), steps_(right.steps()), words_(steps_ * strips * kTileColumns) {
  kernel.transpose(right.strip(0), steps_, strips, words_.data());
  find_excess();
}

void LeftBytes::find_excess() {
  if (!kernel_->raised || steps_ == 0) return;
  excess_.resize(words_.size() / steps_);
  kernels::find_excess(words_.data(), steps_, excess_.size(), excess_.data());
}

void LeftBytes::add_product(Index first, Index last, const RightBytes& right, Index strip,
                            Word* sums) const {
  const ByteKernel::Tile add_tile = shortcut_ ? kernel_->add_shortcut : kernel_->add_tile;
  for (Index step = 0; step < steps_; step += kStepsAtOnce) {
    for (Index row = first; row < last; row += kTileRows) {
      const bool corrects = step == 0 && excess_.size() > 0;
      add_tile(words_.data() + row * steps_ + step * kTileRows,
               right.strip(strip) + step * kTileColumns, std::min(kStepsAtOnce, steps_ - step),
               corrects ? &excess_[row] : nullptr, sums + (row - first) * kTileColumns);
    }
  }
  if (shortcut_) shortcut_->correct(first, last, strip, sums);
}

void LeftBytes::prepare_square(const RightBytes& right, Index width) {
  using kernels::Shortcut;
  if (!kernel_->add_tile) {
    shortcut_ = Shortcut::by_raising(steps_, words_.data(), excess_.size(), excess_.data());
  } else if (kernel_->add_shortcut) {
    shortcut_ = Shortcut::by_pairs(right.strip(0), steps_, width, words_.data(), excess_.size(),
                                   excess_.data());
  }
}

RightBytes LeftBytes::transposed() const {
  const Index rows = words_.size() / steps_;
  RightBytes right(steps_, rows);
  kernel_->transpose_left(words_.data(), steps_, rows, right.words_.data());
  return right;
}

Digits::Digits(const Matrix& rows, Index count)
    : bytes(count * rows.rows(), rows.cols()), units(rows.rows()) {
  for (Index i = 0; i < rows.rows(); ++i) {
    units[i] = std::max(kernels::largest_size(&rows(i, 0), rows.cols()), 1e-300) / kLargestByte;
    kernels::split_into_digits(&rows(i, 0), units[i],
                               kernels::block_of(bytes).middle_rows(count * i, count));
  }
}

Matrix rounded_product(const Matrix& left, const BytesIn& rows, Team& team) {
  constexpr Index kDigits = 3, kColumns = 8 * kTileColumns;
  require(rows.rows() <= kDeepestProduct, "The product is too deep.");
  const Digits digits(left, kDigits);
  const LeftBytes packed(digits.bytes, byte_kernels().front());
  const Index height = round_up(digits.bytes.rows(), kTileRows);
  Matrix out = large<Matrix>(left.rows(), rows.cols());
  const double flops = kByteFlops * static_cast<double>(digits.bytes.size() * rows.cols());
  team.run((rows.cols() + kColumns - 1) / kColumns, flops, [&](Index task) {
    const Index first = task * kColumns, end = std::min(rows.cols(), first + kColumns);
    const RightBytes right(rows.middleCols(first, end - first), byte_kernels().front());
    for (Index column = first; column < end; column += kTileColumns) {
      Words sums = Words::Zero(height * kTileColumns);
      packed.add_product(0, height, right, (column - first) / kTileColumns, sums.data());
      for (Index i = 0; i < left.rows(); ++i) {
        for (Index j = 0; j < std::min<Index>(kTileColumns, end - column); ++j) {
          out(i, column + j) =
              digits.units[i] *
              Digits::joined(&sums[kDigits * i * kTileColumns + j], kTileColumns, kDigits);
        }
      }
    }
  });
  return out;
}

void add_row_products(Matrix& out, const BytesIn& rows, double factor, Team& team) {
  constexpr Index kHeight = 2 * kTileColumns;  // So many whole rows stay in the L2 cache.
  const Index n = rows.rows(), tasks = (n + kHeight - 1) / kHeight;
  for (Index first = 0; first < rows.cols(); first += kDeepestProduct) {
    const Index depth = std::min(kDeepestProduct, rows.cols() - first);
    LeftBytes left(rows.middleCols(first, depth), kernel_to_square(rows, byte_kernels().front()));
    const RightBytes right = left.transposed();
    left.prepare_square(right, n);
    team.run(tasks, kByteFlops * static_cast<double>(n * n * depth / 2), [&](Index task) {
      const Index top = (tasks - 1 - task) * kHeight, end = std::min(n, top + kHeight);
      for (Index column = 0; column < end; column += kTileColumns) {
        alignas(64) Word sums[kHeight * kTileColumns] = {};
        left.add_product(top, round_up(end, kTileRows), right, column / kTileColumns, sums);
        for (Index i = std::max(top, column); i < end; ++i) {
          double* const to = &out(i, column);
          const Word* const own = sums + (i - top) * kTileColumns;
          for (Index j = 0, count = std::min<Index>(kTileColumns, i + 1 - column); j < count; ++j)
            to[j] += factor * static_cast<std::int32_t>(own[j]);
        }
      }
    });
  }
}

std::int64_t ByteSquares::at(Index place) const {
  return (words_.size() > 0 ? static_cast<std::int32_t>(words_[place]) : 0) +
         (wide_.size() > 0 ? wide_[place] : 0);
}

void ByteSquares::make_room(Index rows) {
  if (words_.size() == 0) words_ = large_zeros<Words>(start_of(strips()));
  if (depth_ + rows > kDeepestProduct) {
    if (wide_.size() == 0) wide_.setZero(words_.size());
    for (Index i = 0; i < words_.size(); ++i) wide_[i] = at(i);
    words_.setZero();
    depth_ = 0;
  }
  depth_ += rows;
}

void ByteSquares::add(const BytesIn& rows, int sign, Team& team) {
  // A task's bands stay in the L2 cache while the strips pass by them.
  constexpr Index kHeight = 384;
  const ByteKernel& kernel = sign > 0 ? kernel_to_square(rows, *kernel_) : *kernel_;
  const Index most = kStepsAtOnce * kernel.group, side = strips() * kTileColumns;
  for (Index first = 0; first < rows.rows(); first += most) {
    const BytesIn block = rows.middleRows(first, std::min(most, rows.rows() - first));
    const RightBytes right(block, kernel);
    LeftBytes left = sign > 0 ? LeftBytes(right, strips(), kernel)
                              : LeftBytes(RightBytes(-block, kernel), strips(), kernel);
    if (sign > 0) left.prepare_square(right, width_);
    make_room(block.rows());
    const double flops = kByteFlops * static_cast<double>(block.rows() * words_.size());
    team.run((side + kHeight - 1) / kHeight, flops, [&](Index task) {
      const Index top = task * kHeight;
      for (Index strip = top / kTileColumns; strip < strips(); ++strip) {
        left.add_product(top, std::min(top + kHeight, (strip + 1) * kTileColumns), right, strip,
                         words_.data() + start_of(strip) + top * kTileColumns);
      }
    });
  }
}

// A leaf's row of the sums is the sum of the rows that reach it, so a row costs an addition of
// bytes for each tree, where a product has one for each leaf.
void ByteSquares::add_leaves(const BytesIn& rows, Index leaves, int sign, Team& team) {
  constexpr Index kCountable = 255;                              // By a byte.
  constexpr Index kRowsAtOnce = 5 * kCountable, kColumns = 384;  // They stay in the L2 cache.
  const Index side = strips() * kTileColumns;
  for (Index first = 0; first < rows.rows(); first += kRowsAtOnce) {
    const Index count = std::min(kRowsAtOnce, rows.rows() - first);
    const kernels::ByteBlock all = kernels::block_of(rows).middle_rows(first, count);
    make_room(count);
    const double flops = 0.1 * static_cast<double>(count * side * all.cols);
    team.run((side + kColumns - 1) / kColumns, flops, [&](Index task) {
      const Index left = task * kColumns, width = std::min(kColumns, side - left);
      const Index trees = std::min(all.cols, (left + width + leaves - 1) / leaves);
      ByteMatrix nodes = ByteMatrix::Zero(count, width), counts;
      for (Index i = 0; i < count; ++i) {
        for (Index tree = left / leaves; tree < trees; ++tree) {
          const Index j = tree * leaves + all(i, tree) - left;
          if (j >= 0 && j < width) nodes(i, j) = 1;
        }
      }
      for (Index tree = 0; tree < trees; ++tree) {
        for (Index at = 0, top = tree * leaves; at < count; at += kCountable) {
          const Index some = std::min(kCountable, count - at);
          counts.setZero(leaves, width);
          kernels::count_by_leaf(kernels::block_of(nodes).middle_rows(at, some),
                                 all.part(at, tree, some, 1), kernels::block_of(counts));
          for (Index j = 0; j < width; j += kTileColumns) {
            const Index height = std::min(leaves, left + j + kTileColumns - top);
            if (height > 0) {
              kernels::add_counts(kernels::block_of(counts).part(0, j, height, kTileColumns), sign,
                                  words_.data() + place_of(top, left + j));
            }
          }
        }
      }
    });
  }
}

void ByteSquares::add(const ByteSquares& other) {
  if (other.words_.size() == 0) return;
  make_room(other.depth_);
  words_ += other.words_;
  if (other.wide_.size() == 0) return;
  if (wide_.size() == 0) wide_.setZero(words_.size());
  wide_ += other.wide_;
}

void ByteSquares::read(Index strip, MatrixOut out) const {
  if (words_.size() == 0) return void(out.setZero());
  for (Index i = 0, place = start_of(strip); i < out.rows(); ++i, place += kTileColumns) {
    double* row = kernels::block_of(out).row(i);
    std::copy_n(reinterpret_cast<const std::int32_t*>(&words_[place]), out.cols(), row);
    for (Index j = 0; wide_.size() > 0 && j < out.cols(); ++j)
      row[j] += static_cast<double>(wide_[place + j]);
  }
}

RowVector ByteSquares::packed() const {
  RowVector packed(width_ * (width_ + 1) / 2);
  for (Index i = 0, to = 0; i < width_; ++i) {
    for (Index j = i; j < width_; ++j) packed[to++] = static_cast<double>(at(place_of(i, j)));
  }
  return packed;
}

void ByteSquares::unpack(const RowVector& packed) {
  const double rows = std::ceil(kernels::largest_size(packed.data(), packed.size()) /
                                (kLargestByte * kLargestByte));
  const bool narrow = rows <= kDeepestProduct;
  depth_ = narrow ? static_cast<Index>(rows) : 0;
  words_ = large_zeros<Words>(start_of(strips()));
  wide_.setZero(narrow ? 0 : words_.size());
  for (Index i = 0, from = 0; i < width_; ++i) {
    for (Index j = i; j < width_; ++j) {
      const auto value = static_cast<std::int64_t>(packed[from++]);
      if (narrow) {
        words_[place_of(i, j)] = static_cast<Word>(value);
      } else {
        wide_[place_of(i, j)] = value;
      }
    }
  }
}

}  // namespace kforward
