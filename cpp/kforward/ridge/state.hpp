// The form in which a ridge keeps A, and the only place that knows more than one of them.
//
// A square root and Gram sums turn into each other, for about d³/3 flops each way, when they are
// changed in a way that only the other can be. Reading never changes the form: the factor of Gram
// sums is a cache, so a prediction changes no later result and no saved byte.
#pragma once

#include <optional>
#include <variant>

#include "kforward/ridge/gram.hpp"
#include "kforward/ridge/sqrt_solver.hpp"
#include "kforward/ridge/woodbury_solver.hpp"

namespace kforward {

enum class SolverKind { kSquareRoot, kWoodbury };

class RidgeState {
 public:
  RidgeState(SolverKind kind, Index features, Index targets, double alpha);

  // To read. The factor does not exist under Woodbury, here or below.
  const Solver& solver(Team& team) const;
  const SqrtSolver& factor(Team& team) const;

  // To change.
  Solver& as_solver(Team& team);
  SqrtSolver& as_factor(Team& team);
  GramSums& as_sums(Team& team);

  // Whether a run of this many rows, with no forecast wanted, is cheaper to sum than to solve.
  bool prefers_sums(Index rows) const;
  // Call after adding to the sums. False if they have lost digits, and the state is then spoiled.
  [[nodiscard]] bool certify(Team& team);

  // Whether learning may throw, and spoil the state.
  bool can_fail() const { return std::holds_alternative<WoodburySolver>(form_); }

  void add_features(Index count, double alpha, Team& team);
  void select_targets(const Selection& selection);
  void archive(Archive archive);

 private:
  bool cache_factor(Team& team) const;

  Index features_;
  Index targets_;
  std::variant<SqrtSolver, WoodburySolver, GramSums> form_;
  mutable std::optional<SqrtSolver> factor_of_sums_;
};

}  // namespace kforward
