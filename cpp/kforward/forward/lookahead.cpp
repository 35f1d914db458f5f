#include "kforward/forward/lookahead.hpp"

#include "kforward/linalg/matrices.hpp"

namespace kforward {

Matrix shifted_factor(const Matrix& gram, const Matrix* root, double scale, double shift,
                      Team& team) {
  const Index size = gram.rows();
  const double largest = scale * diagonal_of(gram).maxCoeff();
  Matrix lower = scale * gram;
  add_to_diagonal(lower, shift);
  // Each pivot carries an error of about ε·largest. Above this share it keeps eleven digits.
  const double smallest_safe_pivot = 1e-5 * largest;
  const bool factored = cholesky(lower, team);
  if (factored && (!root || diagonal_of(lower).minCoeff() >= std::sqrt(smallest_safe_pivot))) {
    return lower;
  }
  if (root) {
    Matrix stacked = std::sqrt(scale) * transposed(*root);
    append_rows(stacked, Matrix(std::sqrt(shift) * identity(size)));
    return transposed(triangular_factor(stacked, team));
  }
  // With no root, the best that can be done is to lift H clear of its own rounding errors.
  lower = scale * gram;
  add_to_diagonal(lower, shift + 1e-12 * largest);
  if (!cholesky(lower, team)) lower.resize(0, 0);
  return lower;
}

Matrix at_most_square(Matrix rows, Team& team) {
  if (rows.rows() > rows.cols()) return triangular_factor(rows, team);
  return rows;
}

Lookahead::Lookahead(const Ridge& ridge, const MatrixIn& batch, Team& team)
    : ridge_(ridge), team_(team), size_(batch.rows()), rows_(ridge.centred(batch)) {
  if (rows_.rows() > rows_.cols()) {
    tall_rows_ = std::move(rows_);
    rows_ = triangular_factor(tall_rows_, team);
  }
  projection_ = ridge.solver(team).project(rows_, team);
}

Matrix Lookahead::factor(double scale, double shift) const {
  Matrix lower =
      shifted_factor(projection_.gram, projection_.image_is_root ? &projection_.image : nullptr,
                     scale * ridge_.lookahead_weight(), shift, team_);
  if (lower.size() > 0) return lower;
  ridge_.solver(team_).throw_if_cause();
  throw NumericalError("The look-ahead batch is too large for this model. Scale the columns.");
}

Matrix Lookahead::filtered(double k) const {
  Matrix signal = projection_.signal;
  if (k == 0) return signal;
  const Matrix lower = factor(k, 1.0);
  solve_lower(lower, signal, team_);
  solve_lower_transposed(lower, signal, team_);
  return signal;
}

Matrix Lookahead::correction(double k) const {
  return -k * ridge_.lookahead_weight() *
         ridge_.solver(team_).gain(projection_, filtered(k), team_);
}

Matrix Lookahead::predictions(double k) const {
  if (!is_tall()) return filtered(k);
  Matrix theta = correction(k);
  add_scaled(theta, ridge_.coefficients(team_), 1);
  return product(tall_rows_, theta, Form::kPlain, team_);
}

}  // namespace kforward
