// Centring would fill sparse rows, and without it a column loses the digits by which its level
// exceeds its spread. So only the full columns, which are mostly not 0, are centred, as a short
// dense row. In the others, the zeros make the spread at least as large as the level.
#pragma once

#include "kforward/linalg/rows.hpp"

namespace kforward {

class SparseColumns {
 public:
  SparseColumns() = default;
  // is_full(column) tells which.
  template <class IsFull>
  SparseColumns(Index width, const IsFull& is_full) : places_(static_cast<std::size_t>(width), -1) {
    for (Index j = 0; j < width; ++j) {
      if (!is_full(j)) continue;
      places_.data()[j] = full_count();
      full_.push_back(j);
    }
  }

  Index full_count() const { return static_cast<Index>(full_.size()); }
  bool is_full(Index column) const { return places_.data()[column] >= 0; }

  // Calls take(column, value) for the row's entries, with each full column among them, less its
  // centre. `scratch` has room for those.
  template <class Take>
  void visit(const Rows::Sparse& rows, Index row, const double* centre, double* scratch,
             const Take& take) const {
    std::fill_n(scratch, full_count(), 0.0);
    for (auto at = rows.row_starts[row], end = rows.row_starts[row + 1]; at < end; ++at) {
      const Index column = rows.columns[at], place = places_.data()[column];
      if (place >= 0) {
        scratch[place] = rows.values[at];
      } else {
        take(column, rows.values[at]);
      }
    }
    for (const Index column : full_) take(column, *scratch++ - centre[column]);
  }

 private:
  Selection full_;
  Selection places_;  // Of each column among the full ones, or −1.
};

}  // namespace kforward
