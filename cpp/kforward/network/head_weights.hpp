// How much each head counts, by its error on rows that it has not learned.
//
// That error is estimated from the state alone, by generalised cross-validation: the leave-one-out
// error if every row had the mean leverage,
//
//     e = Σ w·(y − xᵀθ)² / (1 − df/n)²,      df = d − λ·trace(η†), plus 1 for an intercept.
//
// So rows that were summed, merged or unlearned count exactly as rows that were predicted first.
// Heads share a part of their errors, the noise at least. If that part is ρ·min(e) and the rest are
// independent, the best weights are in proportion to 1 / (e − ρ·min(e)).
#pragma once

#include "kforward/forward/head.hpp"

namespace kforward {

class HeadWeights {
 public:
  explicit HeadWeights(Index heads = 0) : factors_(RowVector::Ones(heads)) {}

  // Positive, with a mean of 1.
  double factor(std::size_t head) const { return factors_[static_cast<Index>(head)]; }
  const RowVector& factors() const { return factors_; }

  void level() { factors_.setOnes(); }
  // About d³ flops for each head. If it throws, the weights are as they were.
  void judge(const std::vector<Head>& heads, Team& team);

  void archive(Archive archive);

 private:
  RowVector factors_;
};

}  // namespace kforward
