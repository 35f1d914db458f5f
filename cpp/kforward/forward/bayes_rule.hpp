// The paper's -kF-Bayes, on top of the ridge state. With hm(M) = κ·b / trace((M + σI)⁻¹):
//
//     k  = hm(B·η_t·Bᵀ)            (22), or the previous k″ under the shared rule (21, 66)
//     Ŷ  = (I + kH)⁻¹·Bθ
//     k″ = hm(H·(I + kH)⁻¹)        the k_t that (20) recomputes when it removes the forward term
//
// Recursion (20) adds the forward term with k and removes it with k″. That is the same as learning
// the batch by ridge with the targets Y + (k″ − k)·Ŷ. The first batch has k = 0.
#pragma once

#include "kforward/forward/lookahead.hpp"

namespace kforward {

class BayesRule {
 public:
  struct Settings {
    bool shared;
    double scale;   // κ
    double jitter;  // σ
  };

  BayesRule(const Settings& settings, Index features) : settings_(settings), rows_(0, features) {}

  void configure(const Settings& settings) { settings_ = settings; }

  double batch_k(const Ridge& ridge, const Lookahead& batch, Team& team) const;

  // The k of each row as its own look-ahead.
  Vector row_ks(const Ridge& ridge, const MatrixIn& rows, const double* leverage, Team& team) const;

  // Predicts one batch into `predictions`, learns it, and returns the k it was predicted with.
  double step(Ridge& ridge, const MatrixIn& rows, const MatrixIn& targets, const double* weights,
              MatrixOut predictions, Team& team);

  double last_k() const { return k_; }
  double recomputed_k() const { return recomputed_k_; }

  void add_features(Index count) { rows_ = with_zero_columns(rows_, count); }
  void archive(Archive archive);

 private:
  double harmonic_mean(double trace, Index rank, Index size) const;
  double recompute(const Lookahead& batch, double k, Team& team) const;
  void remember(const Ridge& ridge, Matrix learned, const Lookahead* same_rows, Team& team);

  Settings settings_;
  double k_ = 0;
  double recomputed_k_ = 0;  // Positive once a batch has been learned.

  // η_t counts the previous batch B′ with weight k′, where η† counts it with 1:
  //     η_t = η† + (1 − k′)·η†B′ᵀ·N⁻¹·B′η†,        N = I − (1 − k′)·B′η†B′ᵀ.
  Matrix rows_;    // B′, or a square factor of B′ᵀB′
  Matrix middle_;  // The Cholesky factor of N
};

}  // namespace kforward
