// A head's prediction where it needs no leverage: baseline + (x − centre)·θ, at O(d) a row, or
// O(non-zeros). Centring first keeps the digits of a column whose level is far above its spread.
#pragma once

#include "kforward/linalg/linalg.hpp"
#include "kforward/linalg/rows.hpp"
#include "kforward/ridge/sparse_columns.hpp"

namespace kforward {

class LinearPredictor {
 public:
  // θ is d × m, and the next two are one row each. `columns` are for sparse rows.
  LinearPredictor(Matrix theta, Matrix centre, Matrix baseline, SparseColumns columns);

  // Returns false if a value may be NaN, infinite or beyond kLargestValue.
  bool predict(const Rows& rows, MatrixMap out, Scratch& scratch, Team& team) const;
  // The rows to take at once.
  Index block_rows(const Rows& rows) const;

 private:
  bool goes_by_entries(const Rows& rows) const {
    return rows.sparse() && 4 * columns_.full_count() < theta_.rows();
  }
  bool predict_sparse(const Rows::Sparse& rows, MatrixMap out, Scratch& scratch) const;

  Matrix theta_, transposed_, centre_, baseline_;
  SparseColumns columns_;
};

}  // namespace kforward
