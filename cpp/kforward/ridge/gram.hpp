// The ridge state as plain sums over the rows z = [x, y]: Σ w·zzᵀ, plus λ on the features'
// diagonal. A row costs d² flops, half of what a factor takes, but the sums answer nothing until
// they are factored, and they square the condition number.
//
// A pivot is what its column's sum of squares has left after the columns before it, and a target's
// residual is its pivot. Their ratio to that sum tells how many digits factoring will lose. Each is
// the minimum of a sum of squares, so it can only grow as rows are added. Pivots that were once
// known are therefore floors, and against the present diagonal they certify the sums with no
// factorisation.
#pragma once

#include "kforward/linalg/linalg.hpp"
#include "kforward/ridge/sqrt_solver.hpp"

namespace kforward {

class GramSums {
 public:
  // `sums` is (d + m) × (d + m), and its lower triangle is read. Between different targets the
  // entries mean nothing. `pivots` are its d pivots and m residuals, or floors of them.
  GramSums(Index features, const MatrixIn& sums, Vector pivots);

  // Weights may not be negative. Always in double precision: sums need twice a factor's digits.
  void learn(const Batch& batch, Team& team);

  // Whether the floors prove that factoring will keep enough digits.
  bool is_certified() const;
  void raise_floors(Vector pivots) { floors_ = std::move(pivots); }

  // Empty if the sums are not positive definite.
  std::optional<SqrtSolver> factored(Team& team) const {
    return SqrtSolver::from_moments(features_, sums_.dense(), nullptr, team);
  }

  // For features that have been 0 in every row.
  void restart_features(const Selection& features, const Vector& priors);
  void select_targets(const Selection& selection);
  void archive(Archive archive);

 private:
  Index features_;
  LowerPanels sums_;
  Vector floors_;
  Scratch summands_;
};

}  // namespace kforward
