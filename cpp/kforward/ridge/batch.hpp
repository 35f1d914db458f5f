// Rows on their way to being learned.
#pragma once

#include "kforward/base/types.hpp"

namespace kforward {

struct Batch {
  MatrixIn rows;          // n × d
  MatrixIn targets;       // n × m
  const double* weights;  // n
  Index batch_size;       // Rows that are predicted together, before any of them is learned.

  Index size() const { return rows.rows(); }
  Batch part(Index first, Index count) const {
    return {rows.middleRows(first, count), targets.middleRows(first, count), weights + first,
            batch_size};
  }
};

}  // namespace kforward
