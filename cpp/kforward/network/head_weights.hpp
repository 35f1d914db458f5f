// How much each head counts, and how sure a classifier may be, by the errors on rows not learned.
//
// That error is estimated from the state alone, by generalised cross-validation: the leave-one-out
// error if every row had the mean leverage,
//
//     e = mean((y − xᵀθ)²) / (1 − df/n)²,    df = d − λ·trace(η†), plus 1 for an intercept.
//
// So rows that were summed, merged or unlearned count exactly as rows that were predicted first.
// Heads share a part of their errors, the noise at least. If that part is ρ·min(e) and the rest are
// independent, the best weights are in proportion to 1 / (e − ρ·min(e)).
//
// A classifier's least e is a Brier score B on new rows, and sets the sharpness of its link
// (stats/probabilities.hpp).
#pragma once

#include "kforward/forward/head.hpp"

namespace kforward {

class HeadWeights {
 public:
  HeadWeights() = default;
  HeadWeights(Index heads, bool classifier)
      : classifier_(classifier), factors_(RowVector::Ones(heads)) {}

  // Positive, with a mean of 1.
  double factor(std::size_t head) const { return factors_[static_cast<Index>(head)]; }
  const RowVector& factors() const { return factors_; }

  double sharpness(const std::vector<Head>& heads) const;

  // Whether judge() has anything to do.
  bool judges() const { return classifier_ || factors_.size() > 1; }
  void level() { *this = HeadWeights(factors_.size(), classifier_); }
  // About d³ flops for each head. If it throws, the weights are as they were.
  void judge(const std::vector<Head>& heads, Team& team);

  void archive(Archive archive);

 private:
  bool classifier_ = false;
  RowVector factors_;
  double brier_ = 1;
};

}  // namespace kforward
