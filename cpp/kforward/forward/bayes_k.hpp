// The paper's -kF-Bayes, on top of the ridge state. With hm(M) = κ·b / trace((M + σI)⁻¹):
//
//     k  = hm(B·η_t·Bᵀ)            (22), or the previous k″ under the shared rule (21, 66)
//     Ŷ  = (I + kH)⁻¹·Bθ
//     k″ = hm(H·(I + kH)⁻¹)        the k_t that (20) recomputes when it removes the forward term
//
// Recursion (20) adds the forward term with k and removes it with k″. That is the same as learning
// the batch by ridge with the targets Y + (k″ − k)·Ŷ. The first batch has k = 0.
#pragma once

#include "kforward/forward/k_rule.hpp"

namespace kforward {

class BayesK final : public KRule {
 public:
  BayesK(const KSettings& settings, Index features) : KRule(settings), rows_(0, features) {}

  Offer last() const override { return k_; }
  Offer recomputed() const override { return recomputed_k_; }
  Offer for_batch(const Ridge& ridge, const Lookahead& batch, Team& team) const override;
  Vector for_rows(const Ridge& ridge, const MatrixIn& rows, const double* leverage,
                  Team& team) const override;
  void learn(Ridge& ridge, const Prediction& prediction, const Batch& batch, Team& team) override;
  void select_features(const Selection& places) override { rows_ = select_columns(rows_, places); }
  void archive(Archive head) override;

 private:
  bool is_shared() const { return settings().rule == KSettings::Rule::kSharedBayes; }
  double harmonic_mean(double trace, Index rank, Index size) const;
  double recompute(const Lookahead& batch, double k, Team& team) const;
  void remember(const Ridge& ridge, Matrix learned, const Lookahead* same_rows, Team& team);

  double k_ = 0;
  double recomputed_k_ = 0;  // Positive once a batch has been learned.

  // η_t counts the previous batch B′ with weight k′, where η† counts it with 1:
  //     η_t = η† + (1 − k′)·η†B′ᵀ·N⁻¹·B′η†,        N = I − (1 − k′)·B′η†B′ᵀ.
  Matrix rows_;    // B′, or a square factor of B′ᵀB′
  Matrix middle_;  // The Cholesky factor of N
};

}  // namespace kforward
