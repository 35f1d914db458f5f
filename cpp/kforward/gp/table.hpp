// Rows as the Gaussian process holds them.
#pragma once

#include "kforward/linalg/matrices.hpp"
#include "kforward/online/call.hpp"
#include "kforward/stats/scaling.hpp"
#include "kforward/stats/weights.hpp"

namespace kforward::gp {

// A table has a row [x, y, weight] for each sample, unscaled, and with a positive weight.
using Table = MatrixIn;

inline bool holds_rows(const Matrix& table) {
  return is_within(table, -kLargestValue, kLargestValue) &&
         is_within(table.rightCols(1), std::numeric_limits<double>::denorm_min(), HUGE_VAL);
}

inline double weight_of(const Stream& stream, Index row) {
  return stream.weights ? stream.weights[row] : 1.0;
}

inline double unit_weight_of(const Table& table) {
  return unit_weight(column_values(table, table.cols() - 1));
}

// Of the columns from `first` on, the weights apart.
inline ColumnMoments weighted_moments(const Table& table, Index first) {
  const Index last = table.cols() - 1;
  return {table.middleCols(first, last - first), column_values(table, last).data()};
}

// Writes [x, y].
inline void read_row(const Stream& stream, Index row, double* values) {
  const Index inputs = stream.rows.cols();
  stream.rows.read(row, MatrixMap(values, 1, inputs));
  stream.targets.read(row, MatrixMap(values + inputs, 1, stream.targets.cols()));
}

}  // namespace kforward::gp
