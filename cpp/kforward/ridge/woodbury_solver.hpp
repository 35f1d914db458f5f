// The ridge state as the paper keeps it: θ and an explicit η†, updated by (9).
// Subtracting from η† cancels digits when leverages are large.
#pragma once

#include "kforward/ridge/solver.hpp"

namespace kforward {

class WoodburySolver final : public Solver {
 public:
  WoodburySolver(Index features, Index targets, double alpha);

  // Throws NumericalError, with the state spoiled, when η† stops being positive definite.
  void learn(const Batch& batch, RowForecast before, const Projection* known, Precision allowed,
             Team& team) override;
  void forecast(const MatrixIn& rows, RowForecast out, Team& team) const override;
  Projection project(const MatrixIn& rows, Team& team) const override;
  Matrix coefficients(Team&) const override { return theta_; }
  Matrix inverse(Team&) const override { return eta_; }
  Matrix explained(Entries entries, Team& team) const override;
  const RowVector& residual() const override { return residual_; }
  void throw_if_cause() const override;
  void add_features(Index count, double alpha) override;
  void select_targets(const Selection& selection) override;
  void archive(Archive archive) override;

 private:
  void learn_projected(Projection known, const Batch& batch, RowForecast before, Team& team);

  Matrix eta_;  // Both triangles are valid.
  Matrix theta_;
  RowVector residual_;
};

}  // namespace kforward
