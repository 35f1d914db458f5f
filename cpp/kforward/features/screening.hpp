// A first guess at which inputs matter, from the targets' means in the quartiles of each column and
// of each pair of columns.
//
// Among many idle columns all rows are about equally far apart, so a kernel fits nothing, and its
// slopes point nowhere. Counting does not suffer from that, and finds even two inputs that matter
// only together.
#pragma once

#include "kforward/base/team.hpp"
#include "kforward/base/types.hpp"

namespace kforward {

// For each column, the squares that it explains, alone and in pairs, beyond what chance would give
// the best of that many. `ranks` (n × d) is Transform::kRanks. The targets (n × m) have a weighted
// mean of 0, and their variances add up to 1. The weights average 1.
RowVector screen_inputs(const MatrixIn& ranks, const MatrixIn& targets, const Vector& weights,
                        Team& team);

}  // namespace kforward
