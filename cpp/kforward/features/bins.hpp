// Bins of about equal counts, for one column of a sample. An edge lies between two values, so it is
// no cell of the sample.
#pragma once

#include "kforward/base/types.hpp"

namespace kforward {

// In order. Values that differ only by rounding become ties, such as the sines of two hours: bins
// would otherwise set them as far apart as any others, and turn on the last bit of a row.
std::vector<double> sorted_column(const MatrixIn& rows, Index column);

struct Edge {
  double value;
  double share_below;
};
// Of at most so many bins. A constant has none.
std::vector<Edge> edges_of(const std::vector<double>& sorted, Index most_bins);

// `edges` rise, and are padded with infinities to kBins, which is a power of two.
template <Index kBins>
Index bin_of(const double* edges, double value) {
  Index below = 0;
  for (Index half = kBins / 2; half > 0; half /= 2)
    below += half * (edges[below + half - 1] < value);
  return below;
}

// The bin of each cell, for the columns that vary.
struct BinnedRows {
  static constexpr Index kBins = 256;

  struct Column {
    Index place;
    std::vector<double> edges;
    std::vector<std::uint8_t> bins;  // Of each row.

    Index count() const { return static_cast<Index>(edges.size()) + 1; }
  };

  // `sorted` has each column, of these rows or some of them.
  BinnedRows(const MatrixIn& rows, const std::vector<std::vector<double>>& sorted);

  std::vector<Column> columns;
};

}  // namespace kforward
