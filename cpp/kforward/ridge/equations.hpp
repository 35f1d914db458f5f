// The normal equations Aθ = b of one ridge, in one of four forms. This is the only place that knows
// more than one of them.
//
// A square root and Gram sums turn into each other, for about d³/3 flops each way, when they are
// changed in a way that only the other can be. A state that may hold a few rows starts as those,
// and becomes a square root for good. Reading never changes the form: the factor of another form is
// a cache, so a prediction changes no later result and no saved byte.
#pragma once

#include <optional>
#include <variant>

#include "kforward/base/cached.hpp"
#include "kforward/ridge/dual_solver.hpp"
#include "kforward/ridge/gram.hpp"
#include "kforward/ridge/settings.hpp"
#include "kforward/ridge/sqrt_solver.hpp"
#include "kforward/ridge/woodbury_solver.hpp"

namespace kforward {

class NormalEquations {
 public:
  // With `most_held`, even if it is 0, the state takes no memory before it learns.
  NormalEquations(SolverKind kind, Index features, Index targets, double alpha,
                  std::optional<Index> most_held);
  NormalEquations(Index features, SqrtSolver factor);
  NormalEquations(Index features, DualSolver rows, Index most_held);

  // To read. The factor does not exist under Woodbury, here or below.
  const Solver& solver(Team& team) const;
  const SqrtSolver& factor(Team& team) const;
  const DualSolver* dual() const { return std::get_if<DualSolver>(&*form_); }
  const GramSums* sums() const { return std::get_if<GramSums>(&*form_); }

  // To change.
  Solver& as_solver(Team& team);
  // The same, but held rows stay so if these may join them.
  Solver& solver_for(const MatrixIn& rows, const double* weights, Team& team);
  SqrtSolver& as_factor(Team& team) {
    if (!std::holds_alternative<SqrtSolver>(*form_)) become_factor(team);
    return std::get<SqrtSolver>(form_.change());
  }
  DualSolver& held_rows() { return std::get<DualSolver>(form_.change()); }
  GramSums& as_sums(Team& team);
  void hold_at_most(Index rows, Team& team);
  // In place of a state that has no rows. The second must follow, and no more rows can join them.
  void hold(Matrix rows, Matrix targets, double alpha);
  void set_penalties_of_held_rows(double alpha, const Vector& penalties, Team& team);

  // Whether a run of this many rows, with no forecast wanted, is cheaper to sum than to solve.
  bool prefers_sums(Index rows) const;
  // Call after adding to the sums. False if they have lost digits, and the state is then spoiled.
  [[nodiscard]] bool certify(bool automatic, Team& team);

  // Whether learning may throw, and spoil the state.
  bool can_fail() const { return std::holds_alternative<WoodburySolver>(*form_); }

  // `priors` have an entry for every feature, as it is afterwards. See SqrtSolver for both. Only a
  // factor or sums can do more than take new features at their end.
  void restart_features(const Selection& features, const Vector& priors, Team& team);
  void select_features(const Selection& places, const Vector& priors, Team& team);
  void select_targets(const Selection& selection);
  void archive(Archive archive);

 private:
  using AnyForm = std::variant<SqrtSolver, WoodburySolver, GramSums, DualSolver>;

  static AnyForm prior_alone(SolverKind kind, Index features, Index targets, double alpha,
                             bool holds);
  // Of Gram sums or held rows. Empty if the sums are not positive definite.
  const std::optional<SqrtSolver>& cached_factor(Team& team) const;
  void become_factor(Team& team);

  Index features_;
  Index targets_;
  Index most_held_ = 0;
  Cached<AnyForm, std::optional<SqrtSolver>> form_;
};

[[noreturn]] void throw_indefinite_sums();

}  // namespace kforward
