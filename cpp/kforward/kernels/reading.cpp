#include "kforward/kernels/reading.hpp"

#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {
namespace {

template <class Scalar>
void read_by_entries(Block<const Scalar> from, BlockOut to) {
  for (Index i = 0; i < to.rows; ++i) {
    for (Index j = 0; j < to.cols; ++j) to.row(i)[j] = from(i, j);
  }
}

// A dataframe's columns, as squares that are transposed in the registers. The last square of each
// direction overlaps the one before it.
template <class Scalar>
void read_columns(Block<const Scalar> from, BlockOut to) {
  constexpr Index kSide = Pack::kSize;
  for (Index next = 0; next < to.cols; next += kSide) {
    const Index left = std::min(next, to.cols - kSide);
    for (Index below = 0; below < to.rows; below += kSide) {
      const Index top = std::min(below, to.rows - kSide);
      simd::PacketBlock<Pack::Packet> square;
      for (Index j = 0; j < kSide; ++j) {
        square.packet[j] = widened<Pack>(&from(top, left + j)).packet;
        prefetch<2>(&from(top, left + j) + to.rows);  // For the next block.
      }
      simd::ptranspose(square);
      for (Index i = 0; i < kSide; ++i) store(to.row(top + i) + left, Pack::of(square.packet[i]));
    }
  }
}

template <class Scalar>
void read_any(Block<const Scalar> from, BlockOut to) {
  if (from.step == 1 && from.stride == to.cols && to.stride == to.cols) {
    std::copy_n(from.data, to.rows * to.cols, to.data);
  } else if (from.step == 1) {
    for (Index i = 0; i < to.rows; ++i) std::copy_n(from.row(i), to.cols, to.row(i));
  } else if (from.stride == 1 && std::min(to.rows, to.cols) >= Pack::kSize) {
    read_columns(from, to);
  } else {
    read_by_entries(from, to);
  }
}

}  // namespace

void read(BlockIn from, BlockOut to) { read_any(from, to); }
void read(Block<const float> from, BlockOut to) { read_any(from, to); }

}  // namespace kforward::kernels
