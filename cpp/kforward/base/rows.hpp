// The caller's matrix, read a block at a time and never copied whole.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "kforward/base/types.hpp"

namespace kforward {

class Rows {
 public:
  // Strides are in bytes and may be negative or zero; the data need not be aligned.
  struct Dense {
    const char* data;
    Index row_stride;
    Index column_stride;
    bool single_precision;
  };
  // Compressed sparse rows. Repeated entries add up.
  struct Sparse {
    const double* values;
    const std::int64_t* columns;
    const std::int64_t* row_starts;
  };
  // One-hot rows, given by the column of each row's 1.
  struct OneHot {
    const std::int64_t* columns;
  };

  Rows(Index rows, Index cols, std::variant<Dense, Sparse, OneHot> storage)
      : rows_(rows), cols_(cols), storage_(storage) {}
  // A view of contiguous row-major doubles.
  Rows(Index rows, Index cols, const double* data);

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

  // Fills `out` with the rows from `first` on.
  void read(Index first, MatrixOut out) const;

  // The same rows as a view: of the caller's memory if its layout allows, else of `scratch`.
  Eigen::Map<const Matrix> view(Index first, Index count, Scratch& scratch) const;

 private:
  Index rows_;
  Index cols_;
  std::variant<Dense, Sparse, OneHot> storage_;
};

}  // namespace kforward
