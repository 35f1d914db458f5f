// Finds inputs that matter only together, from the targets' means in the quartiles of each pair.
//
// A tree finds such a pair only if it happens to split on one of the two, which among many idle
// columns it never does. Counting does not suffer from that.
#pragma once

#include "kforward/features/boosting.hpp"

namespace kforward {

// For each column, the squares that its pairs explain beyond what it does alone, and beyond what
// chance would give the best of that many pairs.
RowVector screen_pairs(const StandardSample& sample, const BinnedRows& binned, Random& random,
                       Team& team);

}  // namespace kforward
