// Dense products and factorisations. Eigen's large kernels are instantiated here alone, which
// keeps the build short, and are cut into panels for a team of threads.
#pragma once

#include "kforward/base/team.hpp"

namespace kforward {

enum class Form { kPlain, kTransposeLeft, kTransposeRight };

// out += scale · A·B, with A or B transposed as `form` says. `out` may not alias A or B.
void add_product(MatrixOut out, MatrixIn a, MatrixIn b, Form form, double scale, Team& team);
Matrix product(MatrixIn a, MatrixIn b, Form form, Team& team);

// The same for a product known to be symmetric, at half the cost. Reads the lower triangle of
// `out` and writes both.
void add_symmetric_product(MatrixOut out, MatrixIn a, MatrixIn b, Form form, double scale,
                           Team& team);
// The same, but writes only the lower triangle.
void add_lower_product(MatrixOut out, MatrixIn a, MatrixIn b, Form form, double scale, Team& team);
Matrix symmetric_product(MatrixIn a, MatrixIn b, Form form, Team& team);

// The lower triangle of a symmetric matrix, in about half the memory of a square.
class LowerPanels {
 public:
  explicit LowerPanels(const MatrixIn& lower);

  void add_squares(MatrixIn rows, Team& team);  // += rowsᵀ·rows
  Vector diagonal() const;
  Matrix dense() const;  // Zero above the diagonal.

 private:
  // From the bottom up, each holds some rows as far as the last one's diagonal.
  std::vector<Matrix> panels_;
};

// Replaces A by lower triangular L with LLᵀ = A, reading the lower triangle. Returns false, with A
// spoiled, if A is not positive definite.
[[nodiscard]] bool cholesky(Matrix& a, Team& team);

// B ← L⁻¹B and B ← L⁻ᵀB for lower triangular L; B ← U⁻¹B for upper triangular U.
void solve_lower(MatrixIn lower, MatrixOut b, Team& team);
void solve_lower_transposed(MatrixIn lower, MatrixOut b, Team& team);
void solve_upper(MatrixIn upper, MatrixOut b);

// L⁻¹ for lower triangular L.
Matrix invert_lower(MatrixIn lower, Team& team);

// Upper triangular R (d × d) with RᵀR = BᵀB, by Householder QR of B (b × d, b ≥ d).
Matrix triangular_factor(MatrixIn rows, Team& team);

}  // namespace kforward
