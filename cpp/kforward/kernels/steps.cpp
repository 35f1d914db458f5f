#include "kforward/kernels/steps.hpp"

#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {
namespace {

// `columns` has kPacks·kLanes<V> values of each column, side by side.
template <class V, Index kPacks>
void follow_trees(BlockIn splits, const double* columns, Block<std::int8_t> leaves) {
  constexpr Index kRows = kPacks * kLanes<V>;
  const Index depth = splits.rows / leaves.cols;
  const double* split = splits.data;
  for (Index tree = 0; tree < leaves.cols; ++tree) {
    V at[kPacks];
    std::fill_n(at, kPacks, V(0.0));
    for (Index k = 1; k <= depth; ++k, split += splits.stride) {
      const double* const values = columns + static_cast<Index>(split[1]) * kRows;
      const V from = split[0], threshold = split[2], to = static_cast<double>(k);
      for (Index p = 0; p < kPacks; ++p) {
        const V moved = if_less(threshold, load<V>(values + p * kLanes<V>), to, at[p]);
        at[p] = if_less(size_of(at[p] - from), V(0.5), moved, at[p]);
      }
    }
    double found[kRows];
    for (Index p = 0; p < kPacks; ++p) store(found + p * kLanes<V>, at[p]);
    for (Index i = 0; i < leaves.rows; ++i) leaves(i, tree) = static_cast<std::int8_t>(found[i]);
  }
}

}  // namespace

void find_leaves(BlockIn splits, BlockIn rows, Block<std::int8_t> leaves) {
  if (leaves.cols == 0) return;
  if (rows.rows == 1) return follow_trees<double, 1>(splits, rows.data, leaves);
  constexpr Index kPacks = 4, kRows = kPacks * Pack::kSize;
  Buffer<double> columns(kRows * rows.cols);
  for (Index first = 0; first < rows.rows; first += kRows) {
    const Index count = std::min(kRows, rows.rows - first);
    for (Index i = 0; i < count; ++i) {
      for (Index j = 0; j < rows.cols; ++j) columns[j * kRows + i] = rows(first + i, j);
    }
    follow_trees<Pack, kPacks>(splits, columns.data(), leaves.middle_rows(first, count));
  }
}

void follow_split(const std::uint8_t* __restrict bins, Index count, int bin, int from, int to,
                  std::uint8_t* __restrict leaves) {
  const auto last = static_cast<std::uint8_t>(bin), old = static_cast<std::uint8_t>(from),
             fresh = static_cast<std::uint8_t>(to);
  for (Index i = 0; i < count; ++i)
    leaves[i] = ((leaves[i] == old) & (bins[i] > last)) ? fresh : leaves[i];
}

void count_by_leaf(ByteBlock nodes, ByteBlock leaves, Block<std::int8_t> counts) {
  for (Index i = 0; i < nodes.rows; ++i) {
    const std::int8_t* __restrict const from = nodes.row(i);
    auto* __restrict const to = reinterpret_cast<std::uint8_t*>(counts.row(leaves(i, 0)));
    for (Index j = 0, width = nodes.cols; j < width; ++j)
      to[j] = static_cast<std::uint8_t>(to[j] + from[j]);
  }
}

void add_counts(ByteBlock counts, int sign, Word* __restrict sums) {
  for (Index i = 0; i < counts.rows; ++i, sums += kTileColumns) {
    const auto* __restrict const own = reinterpret_cast<const std::uint8_t*>(counts.row(i));
    for (int j = 0; j < kTileColumns; ++j) sums[j] += static_cast<Word>(sign * own[j]);
  }
}

void add_leaf_rows(ByteBlock leaves, BlockIn values, BlockOut out) {
  const Index each = values.rows / leaves.cols;
  for (Index i = 0; i < out.rows; ++i) {
    const std::int8_t* const own = leaves.row(i);
    for_lanes(out.cols, [&](auto kind, Index j) {
      auto sum = load<decltype(kind)>(out.row(i) + j);
      for (Index tree = 0; tree < leaves.cols; ++tree)
        sum = sum + load<decltype(kind)>(values.row(tree * each + own[tree]) + j);
      store(out.row(i) + j, sum);
    });
  }
}

}  // namespace kforward::kernels
