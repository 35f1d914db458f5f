// The ridge state as a triangular factor of A. It never squares the condition number, and one
// kernel (kernels/sweep.hpp) learns, unlearns, merges and changes λ.
#pragma once

#include <optional>

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/sweep.hpp"
#include "kforward/linalg/strip_matrix.hpp"
#include "kforward/ridge/solver.hpp"

namespace kforward {

class SqrtSolver final : public Solver {
 public:
  SqrtSolver(Index features, Index targets, double alpha);
  SqrtSolver(const Vector& priors, Index targets);

  // Writes columns of A from `left` on, from the top to their diagonal block.
  using StripReader = std::function<void(Index left, MatrixOut strip)>;
  // Factors A. `cross` is Σ w·xyᵀ, and `squares` Σ w·y². Empty if A is not positive definite.
  static std::optional<SqrtSolver> from_sums(const StripReader& read, const Matrix& cross,
                                             const RowVector& squares, Precision precision,
                                             Team& team);

  // A negative weight removes a row; check is_definite() afterwards. Single precision takes about
  // half the time, and is used where it has the range and the digits.
  void learn(const Batch& batch, RowForecast before, const Projection* known, Precision allowed,
             Team& team) override;
  void forecast(const MatrixIn& rows, RowForecast out, Team& team) const override;
  Projection project(const MatrixIn& rows, Team& team) const override;
  Matrix cross(const MatrixIn& left, const MatrixIn& right, const Projection* known,
               Team& team) const override;
  Matrix gain(const Projection& batch, const MatrixIn& z, Team& team) const override;
  Matrix coefficients(Team& team) const override;
  Matrix inverse(Team& team) const override;
  Matrix explained(Entries entries, Team& team) const override;
  const RowVector& residual() const override { return s_.residuals(); }
  void add_features(Index count, double alpha) override;
  void select_targets(const Selection& selection) override;
  void archive(Archive archive) override;

  // For rows that it has learned, adds `changes` to their targets, and `squares` to Σ w·y².
  void add_to_targets(const MatrixIn& rows, const MatrixIn& changes, const RowVector& squares,
                      Team& team);
  // Adds one target to another. `product` is Σ w·y·y of the two.
  void add_target(Index from, Index to, double product);
  // Adds to the diagonal of A, in 2d³/3 flops.
  void shift_prior(const Vector& changes, Team& team);
  // Leaves a feature nothing but this prior. That is exact if it has been 0 in every row.
  void restart_feature(Index feature, double prior);
  // The state of these features, which have these priors. A place of −1 is a new one.
  SqrtSolver selected(const Selection& places, const Vector& priors, Team& team) const;

  // Multiplies A, prior included, and every other sum by `factor`. θ stays.
  void fade(double factor) { s_.fade(factor); }

  // Adds the other state, prior included.
  void absorb(const SqrtSolver& other, Team& team);

  // Rows of R, for A = RᵀR, from their diagonal on; and R⁻ᵀb.
  Matrix root_rows(Index first, Index count) const;
  Matrix root_targets() const;

  Vector pivots() const { return s_.diagonal(); }  // D of A = UᵀDU
  Vector diagonal() const;                         // of A
  bool is_definite() const;

  // S = DU, for the kernels of kernels/narrow.hpp.
  kernels::Strips strips() const { return s_.view(); }

 private:
  Index targets() const { return residual().size(); }
  Vector root_pivots() const;
  kernels::Sweep sweep(kernels::BlockIn rows, kernels::BlockOut signal, double* leverages,
                       Precision precision = Precision::kDouble) const;
  bool suits_single(kernels::BlockIn rows, const double* weights) const;
  template <class Fill>
  void learn_triangle(const Fill& fill, kernels::BlockIn labels, const Vector& weights, Team& team);

  // Fills V = BR⁻¹ for A = RᵀR too, unless `root` is null.
  void substitute(const MatrixIn& rows, RowForecast out, Matrix* root, Team& team) const;
  Matrix root_of(const MatrixIn& rows, Team& team) const;
  Matrix back_substitute(Matrix right, Team& team) const;  // S⁻¹·right

  Index features_;
  StripMatrix s_;
  mutable Scratch rotations_, rows_, signal_;
};

}  // namespace kforward
