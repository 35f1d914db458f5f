// Dense products, solves and factorisations, cut into panels for a team of threads.
//
// All code outside kernels/ is compiled for the oldest processors, so it multiplies matrices, and
// takes exponentials of them, through these functions and never through Eigen's expressions.
#pragma once

#include "kforward/base/team.hpp"
#include "kforward/base/types.hpp"
#include "kforward/kernels/block.hpp"

namespace kforward {

enum class Form { kPlain, kTransposeLeft, kTransposeRight };

// out += scale · A·B, with A or B transposed as `form` says. `out` may not alias A or B.
void add_product(MatrixOut out, const MatrixIn& a, const MatrixIn& b, Form form, double scale,
                 Team& team);
Matrix product(const MatrixIn& a, const MatrixIn& b, Form form, Team& team);
// The same on views, for which a transposed operand is just another view.
void add_product(kernels::BlockOut out, kernels::BlockIn a, kernels::BlockIn b, double scale,
                 Team& team);
// A times `count` columns of B from `first` on, on this thread.
SingleMatrix product(const SingleMatrix& a, const SingleMatrix& b, Index first, Index count);

// The same for a product known to be symmetric, at half the cost. Reads the lower triangle of
// `out` and writes both.
void add_symmetric_product(MatrixOut out, const MatrixIn& a, const MatrixIn& b, Form form,
                           double scale, Team& team);
// The same, but writes only the lower triangle.
void add_lower_product(MatrixOut out, const MatrixIn& a, const MatrixIn& b, Form form, double scale,
                       Team& team);
Matrix symmetric_product(const MatrixIn& a, const MatrixIn& b, Form form, Team& team);

// A·L or A·Lᵀ, and L·B or Lᵀ·B, for a lower triangular L that has zeros stored above its diagonal.
// They skip most of those, which leaves little over half the cost of a full product.
Matrix times_lower(const MatrixIn& a, const MatrixIn& lower, bool transposed, Team& team);
Matrix lower_times(const MatrixIn& lower, bool transposed, const MatrixIn& b, Team& team);

// Replaces A by lower triangular L with LLᵀ = A, reading the lower triangle. Returns false, with A
// as it was, if A is not positive definite.
[[nodiscard]] bool cholesky(Matrix& a, Team& team, Precision precision = Precision::kDouble);

// B ← L⁻¹B and B ← L⁻ᵀB for lower triangular L.
void solve_lower(const MatrixIn& lower, MatrixOut b, Team& team);
void solve_lower_transposed(const MatrixIn& lower, MatrixOut b, Team& team);

// L⁻¹ for lower triangular L.
Matrix invert_lower(const MatrixIn& lower, Team& team);

// Upper triangular R (d × d) with RᵀR = BᵀB: the R of B = QR, by Givens rotations.
Matrix triangular_factor(const MatrixIn& rows, Team& team);

// Multiplies row i by scales[i].
void scale_rows(MatrixOut rows, const double* scales);

// Of each entry.
Matrix exp(Matrix values);
Matrix log(Matrix values);

}  // namespace kforward
