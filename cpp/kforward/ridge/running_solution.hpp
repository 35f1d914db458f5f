// What calibration needs of a ridge, θ and the trace of Λη† for the penalties Λ, kept current
// through a few rows at a time.
//
// Solving for them costs as much as dozens of rows do. With U the rows since, times √weight, V
// their targets, G = η†Uᵀ and P the probes of the trace,
//
//     θ ← θ + G·(V − Uθ)        trace ← trace − tr(PG·(I − UG)⁻¹·(PG)ᵀ)
//
// The result equals a fresh one to rounding, so it may serve only what is then rounded far more.
#pragma once

#include "kforward/ridge/solver.hpp"

namespace kforward {

// Rows z for which Σ zᵀMz is about the trace of M.
Matrix trace_probes(Index features);

class RunningSolution {
 public:
  // Call with the rows that the solver learns, and reset() at any other change.
  void note(const Batch& batch) {
    if (is_kept_) keep(batch);
  }
  void reset() { is_kept_ = false; }

  // With `follow`, the next update starts from this one.
  void update(const Solver& solver, const Vector& penalties, bool follow, Team& team);
  const Matrix& theta() const { return theta_; }
  // Exact in narrow models, and else estimated from random signs (Hutchinson 1989).
  double trace() const { return trace_; }

 private:
  void keep(const Batch& batch);
  bool catch_up(const Solver& solver, Team& team);

  bool is_kept_ = false;
  Index steps_ = 0;
  Matrix signs_, probes_, theta_, rows_, targets_;
  double trace_ = 0;
};

}  // namespace kforward
