// The paper's -kF-Bayes, on top of the ridge state. With hm(M) = κ·b / trace((M + σI)⁻¹):
//
//     k  = hm(B·η_t·Bᵀ)            (22), or the previous k″ under the shared rule (21, 66)
//     Ŷ  = (I + kH)⁻¹·Bθ
//     k″ = hm(H·(I + kH)⁻¹)        the k_t that (20) recomputes when it removes the forward term
//
// Recursion (20) adds the forward term with k and removes it with k″. That is the same as learning
// the batch by ridge with the targets Y + (k″ − k)·Ŷ. The first batch has k = 0.
#pragma once

#include "kforward/forward/grid.hpp"
#include "kforward/forward/lookahead.hpp"
#include "kforward/forward/settings.hpp"
#include "kforward/ridge/batch.hpp"

namespace kforward {

class BayesK {
 public:
  static constexpr bool kPlain = false;
  explicit BayesK(const KSettings& k)
      : settings_{k.rule == KSettings::Rule::kSharedBayes, k.bayes_scale, k.bayes_jitter} {}

  double batch_ks(const PerK& grid, const Ridge& ridge, const Lookahead& batch, Team& team) const;
  auto row_ks(const PerK&, const Ridge& ridge, const MatrixIn& rows, const double* leverage,
              Team& team) const {
    return [ks = own_ks(ridge, rows, leverage, team)](Index i) { return ks[i]; };
  }
  void teach(Ridge& ridge, const Attempt& attempt, const Batch& lesson, Team& team);

  double last_ks(const PerK&) const { return k_; }
  double recomputed_ks(const PerK&) const { return recomputed_k_; }

  bool is_ridge() const { return false; }
  void configure(const BayesK& fresh) { settings_ = fresh.settings_; }
  void add_features(Index count) { rows_ = with_zero_columns(rows_, count); }
  void archive(Archive head);

 private:
  struct Settings {
    bool shared;
    double scale;   // κ
    double jitter;  // σ
  };

  // The k of each row as its own look-ahead.
  Vector own_ks(const Ridge& ridge, const MatrixIn& rows, const double* leverage, Team& team) const;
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
