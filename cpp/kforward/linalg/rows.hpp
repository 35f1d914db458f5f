// The caller's matrix, read a block at a time and never copied whole.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>
#include <variant>

#include "kforward/base/types.hpp"
#include "kforward/kernels/block.hpp"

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
  // Compressed sparse rows, with no repeated entries.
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
  explicit Rows(const MatrixIn& rows);

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }

  Rows part(Index first, Index count) const;
  const Sparse* sparse() const { return std::get_if<Sparse>(&storage_); }
  // Empty unless the rows are dense, aligned and of this type.
  template <class Scalar>
  std::optional<kernels::Block<const Scalar>> block() const;

  // The row, the column and the value of the first cell that is NaN, infinite or beyond the limit.
  std::optional<std::tuple<Index, Index, double>> first_beyond(double limit) const;

  // Fills `out` with the rows from `first` on.
  void read(Index first, MatrixOut out) const;

  // The same rows as a view: of the caller's memory if its layout allows, else of `scratch`.
  Eigen::Map<const Matrix> view(Index first, Index count, Scratch& scratch) const;

 private:
  Index rows_;
  Index cols_;
  std::variant<Dense, Sparse, OneHot> storage_;
};

template <class Scalar>
std::optional<kernels::Block<const Scalar>> Rows::block() const {
  constexpr Index kSize = sizeof(Scalar);
  const auto* dense = std::get_if<Dense>(&storage_);
  if (!dense || dense->single_precision != std::is_same_v<Scalar, float> ||
      dense->row_stride % kSize != 0 || dense->column_stride % kSize != 0 ||
      reinterpret_cast<std::uintptr_t>(dense->data) % kSize != 0) {
    return std::nullopt;
  }
  return kernels::Block<const Scalar>{reinterpret_cast<const Scalar*>(dense->data), rows_, cols_,
                                      dense->row_stride / kSize,
                                      cols_ == 1 ? 1 : dense->column_stride / kSize};
}

}  // namespace kforward
