// Small operations on matrices, compiled once. Written in place, each use of Eigen's reductions,
// broadcasts or indexed views would add about a quarter of a second to the build.
#pragma once

#include "kforward/linalg/linalg.hpp"

namespace kforward {

Matrix identity(Index size);
Matrix transposed(const MatrixIn& values);
Matrix select_rows(const MatrixIn& from, const Selection& selection);  // See select_columns.
// The first `count` places as they are, and then a selection among those after them.
Selection after_first(Index count, const Selection& selection);
Matrix side_by_side(const MatrixIn& left, const MatrixIn& right);
void enlarge(Matrix& values, Index rows, Index cols);  // With zeros.
void insert_zero_columns(Matrix& values, Index before, Index count);
void append_rows(Matrix& to, const MatrixIn& rows);
void append_latest(Matrix& to, const MatrixIn& rows, Index most);  // Drops the oldest beyond that.

Vector diagonal_of(const MatrixIn& square);
bool has_positive_diagonal(const MatrixIn& square);
void add_to_diagonal(MatrixOut square, double value);

Vector row_squares(const MatrixIn& values);        // The sum of squares in each row.
RowVector column_squares(const MatrixIn& values);  // And in each column.
double sum_of_squares(const MatrixIn& values);

// Whether every entry is in the closed range, which NaN is not.
bool is_within(const MatrixIn& values, double least, double most);

// Each takes a number for every column.
void scale_columns(MatrixOut values, const double* factors);
void add_to_rows(MatrixOut values, const double* row, double factor = 1);

// out += factor·values
void add_scaled(MatrixOut out, const MatrixIn& values, double factor);

}  // namespace kforward
