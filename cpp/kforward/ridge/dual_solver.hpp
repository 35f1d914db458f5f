// The ridge state of n rows, fewer than its d features, as those rows. With Z = √w·X and
//
//     λI + ZZᵀ = LLᵀ        T = L⁻¹·√w·Y
//
// η† = (I − ZᵀL⁻ᵀL⁻¹Z)/λ and θ = ZᵀL⁻ᵀT. A row costs about n·d flops, and another λ costs n³.
// Where feature j has the penalty λ·size_j, column j of Z is divided by √size_j.
//
// Rows that it learns one after another stay as they are, so that is only for a model which says
// so. Rows that it is made from are first mixed by a rotation, which changes neither ZᵀZ nor ZᵀY.
#pragma once

#include <memory>
#include <optional>

#include "kforward/linalg/bytes.hpp"
#include "kforward/ridge/sqrt_solver.hpp"

namespace kforward {

class DualSolver final : public Solver {
 public:
  DualSolver(Index features, Index targets, double alpha);

  // Takes all its rows and targets, times √w. Call set_penalties() before anything that solves.
  DualSolver(Matrix rows, Matrix targets, double alpha);

  // Rows that stay as they are, with the lower triangle of ZZᵀ. It is ready to solve.
  struct ByteRows {
    ByteMatrix bytes;
    RowVector zeros, steps;  // Z = zeros + steps·bytes
  };
  DualSolver(ByteRows rows, Matrix targets, Matrix kernel, double alpha, Precision precision,
             Team& team);
  void add_to_targets(Matrix changes, Team& team);  // A row for each of Z.

  // Weights may not be negative, and the sizes must be 1.
  void learn(const Batch& batch, RowForecast before, const Projection* known, Precision allowed,
             Team& team) override;
  void forecast(const MatrixIn& rows, RowForecast out, Team& team) const override;
  Projection project(const MatrixIn& rows, Team& team) const override;
  Matrix coefficients(Team& team) const override;
  Matrix inverse(Team& team) const override;
  Matrix explained(Entries entries, Team& team) const override;
  const RowVector& residual() const override { return residual_; }
  void add_features(Index count, double alpha) override;
  void select_targets(const Selection& selection) override;
  void archive(Archive archive) override;

  // Whether nine digits are left, at this λ and with rows of this Σ w·‖x‖² more.
  // That sum bounds the largest eigenvalue of ZZᵀ, and leverages are differences of that size.
  bool is_accurate(double alpha, double more_squares) const {
    return squares_ + more_squares <= 1e7 * alpha;
  }

  Index size() const { return size_; }
  double alpha() const { return alpha_; }
  Matrix targets(Team& team) const;  // √w·Y
  Matrix kernel(Team& team) const;   // The lower triangle of λI + ZZᵀ.

  // The same rows under another λ. `kernel` and `targets` are this solver's.
  struct Refactored {
    Matrix lower;
    Matrix solved;
    RowVector residual;
  };
  std::optional<Refactored> at_alpha(double alpha, Matrix kernel, Matrix targets, Team& team) const;
  // Returns false if that would not be accurate. Only factor() then still holds.
  [[nodiscard]] bool set_penalties(double alpha, const Vector& penalties, Team& team);

  Vector penalties() const { return alpha_ * sizes_; }
  Vector feature_squares() const;       // Σ w·x²
  SqrtSolver factor(Team& team) const;  // The same state.

 private:
  Index byte_rows() const { return bytes_ ? bytes_->bytes.rows() : 0; }
  MatrixIn rows() const;  // Z, after those.
  Matrix all_rows() const;
  void widen(Index first, MatrixOut out) const;
  Matrix sums_of_bytes(const MatrixIn& shares, Team& team) const;  // Their part of sharesᵀ·Z.
  void drop_bytes();
  bool is_factored() const { return lower_.rows() >= size_; }
  Vector scales() const { return sizes_.cwiseSqrt().cwiseInverse(); }
  Matrix scaled(Matrix rows) const;  // In the units of Z.
  MatrixIn lower() const;
  MatrixIn solved() const;
  Matrix overlaps(const MatrixIn& rows, Team& team) const;  // L⁻¹Z·rowsᵀ
  void reserve(Index count);

  double alpha_;
  Vector sizes_;
  Index size_ = 0;
  double squares_ = 0;  // Of Z.
  // In single precision, the rows that it was made from stay bytes, in an eighth of the room.
  std::shared_ptr<const ByteRows> bytes_;
  // These have room for more rows.
  Matrix rows_;
  Matrix lower_;
  Matrix solved_;  // T, or √w·Y until there is an L.
  RowVector residual_;
};

}  // namespace kforward
