// Sums and products of contiguous vectors. No result depends on where they lie in memory.
#pragma once

#include "kforward/kernels/block.hpp"

namespace kforward::kernels {

double dot(const double* a, const double* b, Index count);
// outᵢ = rows.row(i)·a
void dots(double* out, const double* a, BlockIn rows);
// out += factor·a
void add_multiple(double* out, double factor, const double* a, Index count);
// out += a∘a
void add_squares(double* out, const double* a, Index count);
// out ← out∘a
void multiply(double* out, const double* a, Index count);
// (a, b) ← (cosine·a + sine·b, cosine·b − sine·a)
void turn(double* a, double* b, double cosine, double sine, Index count);
// out += Σᵢ factors[i]·rows.row(i). A factor of 0 costs nothing, as suits one-hot features.
void add_rows(double* out, const double* factors, BlockIn rows);

}  // namespace kforward::kernels
