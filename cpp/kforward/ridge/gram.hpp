// The ridge state as plain sums over the rows: Σ w·xxᵀ plus the penalties, Σ w·xyᵀ and Σ w·y². A
// row costs d² flops, half of what a factor takes, but the sums answer nothing until they are
// factored, and they square the condition number.
//
// A pivot is what its column's sum of squares has left after the columns before it, and a target's
// residual is its pivot. Their ratio to that sum tells how many digits factoring will lose. Each is
// the minimum of a sum of squares, so it can only grow as rows are added. Pivots that were once
// known are therefore floors, and against the present diagonal they certify the sums with no
// factorisation.
#pragma once

#include "kforward/linalg/lower_panels.hpp"
#include "kforward/ridge/sqrt_solver.hpp"

namespace kforward {

class GramSums {
 public:
  // The entries of a sparse row, each column at most once.
  using Entries = std::vector<std::pair<Index, double>>;

  GramSums(const Vector& priors, Index targets);
  GramSums(const SqrtSolver& factor, Team& team);

  // Rows and targets come times √w. Always in double precision: sums need twice a factor's digits.
  void add(const MatrixIn& rows, const MatrixIn& targets, Team& team);
  void add(const Entries& row, const double* targets);
  void subtract(const MatrixIn& rows, Team& team) { sums_.add_squares(rows, -1, team); }
  void add(const GramSums& other);
  // Multiplies every sum by `factor`, the penalties included.
  void fade(double factor);

  // Whether the floors prove that factoring will keep enough digits, also once these squares of the
  // features and then the targets have been added.
  bool is_certified(bool automatic, const double* more = nullptr) const;
  void raise_floors(const SqrtSolver& factor);

  // With any `changes` added to the diagonal. Empty if the sums are not positive definite.
  std::optional<SqrtSolver> factored(const double* changes, Team& team) const;
  Vector diagonal() const { return sums_.diagonal(); }
  const RowVector& target_squares() const { return squares_; }

  // No penalty may fall below the share `kept` of what it was.
  void shift_prior(const Vector& changes, double kept);
  // For features that have been 0 in every row.
  void restart_features(const Selection& features, const Vector& priors);
  void select_targets(const Selection& selection);
  void archive(Archive archive);

 private:
  Index features() const { return cross_.rows(); }

  LowerPanels sums_;
  Matrix cross_;
  RowVector squares_;
  Vector floors_;  // Of the d pivots and then the m residuals.
};

}  // namespace kforward
