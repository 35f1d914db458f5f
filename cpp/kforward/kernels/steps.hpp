// The loops over step nodes: see features/forest.hpp. A row of `leaves` has a leaf of each tree.
#pragma once

#include "kforward/kernels/bytes.hpp"

namespace kforward::kernels {

void find_leaves(BlockIn splits, BlockIn rows, Block<std::int8_t> leaves);

// One split, on the bins of a column: the rows of leaf `from` that are above `bin` go to leaf `to`.
void follow_split(const std::uint8_t* bins, Index count, int bin, int from, int to,
                  std::uint8_t* leaves);

// Adds each row of `nodes` to the row of `counts` that its one leaf names. Counts are unsigned.
void count_by_leaf(ByteBlock nodes, ByteBlock leaves, Block<std::int8_t> counts);
// Adds a strip of kTileColumns such counts to as many rows of sums, `sign` times.
void add_counts(ByteBlock counts, int sign, Word* sums);

// Adds to each row of `out` the rows of `values` that belong to its leaves.
void add_leaf_rows(ByteBlock leaves, BlockIn values, BlockOut out);

}  // namespace kforward::kernels
