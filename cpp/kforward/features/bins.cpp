#include "kforward/features/bins.hpp"

#include <algorithm>

#include "kforward/stats/outliers.hpp"
#include "kforward/stats/quantiles.hpp"

namespace kforward {

std::vector<double> sorted_column(const MatrixIn& rows, Index column) {
  std::vector<double> values = column_values(rows, column);
  // Most columns of a wide table are indicators, which this sorts.
  const double top = *std::max_element(values.begin(), values.end());
  std::partition(values.begin(), values.end(), [=](double x) { return x < top; });
  if (!std::is_sorted(values.begin(), values.end())) {
    std::vector<double> sizes = values;
    for (double& size : sizes) size = std::abs(size);
    // What should have been 0 has the rounding error of a typical value.
    const double typical = median(std::move(sizes));
    std::sort(values.begin(), values.end());
    for (std::size_t i = 1; i < values.size(); ++i) {
      if (values[i] - values[i - 1] <= 1e-12 * std::max(std::abs(values[i]), typical))
        values[i] = values[i - 1];
    }
  }
  const Outliers outliers(values);
  for (double& value : values) value = outliers.denoised(value);
  return values;
}

std::vector<Edge> edges_of(const std::vector<double>& sorted, Index most_bins) {
  const auto count = static_cast<Index>(sorted.size());
  const double* const values = sorted.data();
  Selection changes, starts;
  for (Index i = 1; i < count; ++i) {
    if (values[i] != values[i - 1]) changes.push_back(i);
  }
  // With an edge on either side of every value, the edges would give the values back.
  const Index most = std::clamp<Index>(count / 3, 2, most_bins);
  const bool has_few = static_cast<Index>(changes.size()) < most;
  for (const Index i : changes) {
    const Index left = most - static_cast<Index>(starts.size());
    const Index last = starts.empty() ? 0 : starts.back();
    const bool is_due = (i - last) * left >= count - last || (last == 0 && i == changes.back());
    if (has_few || (left > 1 && is_due)) starts.push_back(i);
  }
  std::vector<Edge> edges;
  for (const Index i : starts) {
    // Not halfway, where a later whole number could lie, and its side would turn on rounding.
    edges.push_back({values[i - 1] + 0.48712 * (values[i] - values[i - 1]),
                     static_cast<double>(i) / static_cast<double>(count)});
  }
  return edges;
}

BinnedRows::BinnedRows(const MatrixIn& rows, const std::vector<std::vector<double>>& sorted) {
  const Index n = rows.rows();
  for (Index j = 0; j < rows.cols(); ++j) {
    Column own{j, {}, std::vector<std::uint8_t>(static_cast<std::size_t>(n))};
    for (const Edge& edge : edges_of(sorted.data()[j], kBins)) own.edges.push_back(edge.value);
    if (own.edges.empty()) continue;
    double padded[kBins];
    std::fill(std::copy(own.edges.begin(), own.edges.end(), padded), padded + kBins, HUGE_VAL);
    const bool has_two = own.count() == 2;
    for (Index i = 0; i < n; ++i) {
      own.bins.data()[i] = static_cast<std::uint8_t>(has_two ? bin_of<2>(padded, rows(i, j))
                                                             : bin_of<kBins>(padded, rows(i, j)));
    }
    columns.push_back(std::move(own));
  }
}

}  // namespace kforward
