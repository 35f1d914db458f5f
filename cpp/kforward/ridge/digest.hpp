// What calibration needs of a ridge, θ and the trace of η†, kept current through a few rows at a
// time.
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

class Digest {
 public:
  // Call with the rows that the solver learns, and clear() at any other change.
  void note(const MatrixIn& rows, const MatrixIn& targets, const double* weights) {
    if (is_kept_) keep(rows, targets, weights);
  }
  void clear() { is_kept_ = false; }

  // With `follow`, the next update starts from this one.
  void update(const Solver& solver, Index features, bool follow, Team& team);
  const Matrix& theta() const { return theta_; }
  // Exact in narrow models, and else estimated from random signs (Hutchinson 1989).
  double trace() const { return trace_; }

 private:
  void keep(const MatrixIn& rows, const MatrixIn& targets, const double* weights);
  bool catch_up(const Solver& solver, Team& team);

  bool is_kept_ = false;
  Index steps_ = 0;
  Matrix probes_, theta_, rows_, targets_;
  double trace_ = 0;
};

}  // namespace kforward
