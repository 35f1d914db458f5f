// How much each head counts, and how sure a classifier may be, by the errors on rows not learned.
//
// That error is estimated from the state alone, by generalised cross-validation: the leave-one-out
// error if every row had the mean leverage,
//
//     e = mean((y − xᵀθ)²) / (1 − df/n)²,    df = d − λ·trace(η†), plus 1 for an intercept.
//
// So rows that were summed, merged or unlearned count exactly as rows that were predicted first.
// Nodes that were fitted to the same rows make e too hopeful. That optimism is measured once, on
// rows that the nodes never saw, and fades as later rows outweigh the nodes' own.
//
// Heads share a part of their errors, the noise at least. If that part is ρ·min(e) and the rest are
// independent, the best weights are in proportion to 1 / (e − ρ·min(e)).
//
// A classifier's e are Brier scores on new rows, and set the sharpness of its link
// (stats/probabilities.hpp).
#pragma once

#include "kforward/forward/head.hpp"

namespace kforward {

struct Optimism {
  double factor(Index head, const Ridge& ridge) const;  // On that head's e.
  void archive(Archive archive, Index heads);

  // For each head, its squared residuals on the unseen rows over those on all rows, relative to the
  // least such ratio. It is empty if they have not been measured.
  RowVector ratios;
  double rows = 0;  // That the heads had learned then.
  double age = 0;   // The rows since, under forgetting.
};

class HeadWeights {
 public:
  HeadWeights() = default;
  // Unless they are `by_error`, the heads always count alike.
  HeadWeights(Index heads, bool by_error, bool classifier);

  bool by_error() const { return by_error_; }
  const RowVector& factors() const { return factors_; }  // Positive, with a mean of 1.
  double brier() const { return brier_; }

  // Whether update() has anything to do.
  bool can_change() const { return by_error_ && (classifier_ || factors_.size() > 1); }
  // Up to d³ flops for each head. If it throws, the weights are as they were.
  void update(const std::vector<Head>& heads, const Optimism& optimism, Team& team);
  // Just after an update with no optimism: finds it from each head's mean squared residual on the
  // unseen rows, and weighs the heads again.
  Optimism correct(const std::vector<Head>& heads, const RowVector& unseen);

  void archive(Archive archive);

 private:
  void weigh(const std::vector<Head>& heads, const Optimism& optimism);

  bool by_error_ = false;
  bool classifier_ = false;
  RowVector factors_;
  double brier_ = 1;
  RowVector residuals_, errors_;  // Of the latest update: mean((y − xᵀθ)²), and e.
};

// The heads of a model, and what each counts for in their mean.
struct Heads {
  std::vector<Head> all;
  HeadWeights weights;
};

}  // namespace kforward
