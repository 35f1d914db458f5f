// A ridge state that can answer at any time: A = λI + Σ w·xxᵀ, θ = A⁻¹ Σ w·xyᵀ, for d features
// and m targets. The paper's η† is A⁻¹.
#pragma once

#include "kforward/base/archive.hpp"
#include "kforward/base/team.hpp"
#include "kforward/ridge/batch.hpp"

namespace kforward {

// What the state says about a batch B (b × d) that it has not learned.
struct Projection {
  Matrix signal;  // Bθ, b × m
  Matrix gram;    // H = Bη†Bᵀ, b × b
  Matrix image;   // b × d, in the solver's own terms: V with VVᵀ = H, or Bη†
  bool image_is_root = false;
};

// For row i of a block, the ridge prediction xᵀθ (n × m) and the leverage xᵀη†x (n).
struct RowForecast {
  RowForecast part(Index first, Index count) {
    return {signal.middleRows(first, count), leverage + first};
  }

  MatrixOut signal;
  double* leverage;
};

class Solver {
 public:
  virtual ~Solver() = default;

  // Learns the rows in order. `before` describes each row just before it
  // was learned, and never depends on that row's target. `known` may hold project(rows), and
  // `allowed` is the least precision that may be used: a solver is free to ignore both.
  virtual void learn(const Batch& batch, RowForecast before, const Projection* known,
                     Precision allowed, Team& team) = 0;
  void add_rows(const Batch& batch, Team& team);  // The same, in double and with no forecast.

  virtual void forecast(const MatrixIn& rows, RowForecast out, Team& team) const = 0;
  virtual Projection project(const MatrixIn& rows, Team& team) const = 0;

  // left·η†·rightᵀ, where `known` may hold project(right); and η†BᵀZ (d × c), for Z of b × c. A
  // solver whose images are not Bη† has its own.
  virtual Matrix cross(const MatrixIn& left, const MatrixIn& right, const Projection* known,
                       Team& team) const;
  virtual Matrix gain(const Projection& batch, const MatrixIn& z, Team& team) const;

  virtual Matrix coefficients(Team& team) const = 0;  // θ, d × m
  virtual Matrix inverse(Team& team) const = 0;       // η†, d × d
  // θᵀAθ, m × m; or its diagonal as a row, which costs m times less.
  enum class Entries { kAll, kDiagonal };
  virtual Matrix explained(Entries entries, Team& team) const = 0;

  // Σ w·(y − xᵀθ)² + λ‖θ‖², for each target.
  virtual const RowVector& residual() const = 0;

  // Call when a matrix made from η† turns out indefinite. Throws if this solver is the likely
  // cause.
  virtual void throw_if_cause() const {}

  // Appends features that have been 0 in every row so far, under the prior `alpha`.
  virtual void add_features(Index count, double alpha) = 0;
  virtual void select_targets(const Selection& selection) = 0;

  virtual void archive(Archive archive) = 0;

 protected:
  Solver() = default;
  Solver(const Solver&) = default;
  Solver& operator=(const Solver&) = default;

  static Matrix square_of(const MatrixIn& root, Entries entries, Team& team);  // Of rootᵀ·root.
};

// The recursion (9), row by row, on a batch's b × b matrix G = noise·H and its signal. With G as it
// is when row j is learned, that row has the rate w_j / (noise + w_j·G_jj).
struct Elimination {
  // Fills `before`, and adds to `residual`.
  Elimination(const Matrix& gram, const Matrix& signal, double noise, const Batch& batch,
              RowForecast before, RowVector& residual);

  Matrix lower;   // L_ij = G_ij·rate_j, with ones on its diagonal.
  Vector roots;   // Of the rates.
  Matrix errors;  // Each row's, just before it was learned, times its root.
  bool is_definite = true;
};

}  // namespace kforward
