// A head's prediction where it needs no leverage: baseline + (x − centre)·θ, at O(d) a row, or
// O(non-zeros). Centring first keeps the digits of a column whose level is far above its spread.
#pragma once

#include "kforward/linalg/linalg.hpp"
#include "kforward/linalg/rows.hpp"
#include "kforward/ridge/byte_sums.hpp"
#include "kforward/ridge/sparse_columns.hpp"

namespace kforward {

class LinearPredictor {
 public:
  // θ is d × m, and the next two are one row each. `columns` are for sparse rows, and any `scale`
  // for nodes that are bytes.
  LinearPredictor(Matrix theta, Matrix centre, Matrix baseline, SparseColumns columns,
                  std::shared_ptr<const ByteScale> scale);

  // Returns false if a value may be NaN, infinite or beyond kLargestValue.
  bool predict(const Rows& rows, MatrixMap out, Scratch& scratch, Team& team) const;
  void predict(const BytesIn& nodes, const MatrixIn& inputs, MatrixMap out, Scratch& scratch,
               Team& team) const;
  // The rows to take at once.
  Index block_rows(const Rows& rows) const;
  // If `compact`, the nodes are bytes with no inputs, and θ is rounded to bytes too. Only a
  // line reads sparse rows.
  void archive(Archive archive, bool compact, bool is_line);

 private:
  void fold_scale();
  void add_rounded(const BytesIn& nodes, MatrixMap out, Team& team) const;
  void archive_compact(const Archive& archive);
  bool goes_by_entries(const Rows& rows) const {
    return rows.sparse() && 4 * columns_.full_count() < theta_.rows();
  }
  bool predict_sparse(const Rows::Sparse& rows, MatrixMap out, Scratch& scratch) const;

  Matrix theta_, transposed_, centre_, baseline_;
  SparseColumns columns_;
  std::shared_ptr<const ByteScale> scale_;
  // The prediction is offsets + bytes·weightsᵀ + the part of the inputs.
  Matrix byte_weights_, byte_offsets_;
  // The same weights as `digits` bytes each, with a unit for each target. A wide model makes them
  // when it first predicts many rows. An exported one has nothing else.
  struct Rounded {
    std::vector<std::int8_t> exported;
    RowVector units;
    RightBytes packed;
    Index digits;
  };
  mutable std::shared_ptr<const Rounded> rounded_;
};

}  // namespace kforward
