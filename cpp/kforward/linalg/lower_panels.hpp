// The lower triangle of a symmetric matrix, in little over half the memory of a square. Its rows
// are in panels, each as wide as its last row.
#pragma once

#include "kforward/linalg/linalg.hpp"

namespace kforward {

class LowerPanels {
 public:
  explicit LowerPanels(Index size);  // Of zeros.

  Index size() const { return static_cast<Index>(starts_.size()); }
  // Valid as far as the diagonal.
  double* row(Index i) { return values_.data() + starts_.data()[i]; }
  const double* row(Index i) const { return values_.data() + starts_.data()[i]; }
  Vector diagonal() const;

  // += scale·rowsᵀ·rows. Rows that are narrower than the matrix stand for its last columns.
  void add_squares(const MatrixIn& rows, double scale, Team& team);
  void add(const LowerPanels& other);
  void fade(double factor);

 private:
  Selection edges_;   // The first row of each panel, and then the size.
  Selection starts_;  // Of each row, among the values.
  Vector values_;
};

}  // namespace kforward
