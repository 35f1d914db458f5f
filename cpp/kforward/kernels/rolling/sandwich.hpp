// White's (1980) and Newey and West's (1987) standard errors, with no correction for small samples.
//
// Row t moves the coefficients by uₜ = wₜ·eₜ·(RᵀR)⁻¹·[1, xₜ]. With Bartlett's weights on L lags,
//
//   var(βⱼ) = Σₜ (uₜⱼ + uₜ₋₁,ⱼ + … + uₜ₋L,ⱼ)² / (L + 1)
//
// where u is 0 outside the window. White's is L = 0. Each window has residuals e of its own, so its
// rows are visited again, at O(d²) each. Running fourth moments would avoid that, but they need
// O(d⁴) numbers and lose the digits that QR has kept.
#pragma once

#include "kforward/kernels/rolling/statistics.hpp"

namespace kforward::rolling {

class Sandwich {
 public:
  explicit Sandwich(const Shape& shape);

  // Replaces the classical errors in the record of one lane and target.
  template <class V>
  void correct(const Series& series, Range window, const V* factor, const Solution<V>& solution,
               int l, Index target, const Record& layout, double* record) {
    if (std::isnan(record[layout.sigma])) return;
    for (Index i = 0; i < shape_.size; ++i) factor_[i] = lane(factor[i], l);
    for (Index j = 0; j < shape_.coefs; ++j)
      coefs_[j] = lane(solution.coefs[target * shape_.coefs + j], l);
    find_errors(series, window, target, record + layout.stds + 1 - shape_.first);
  }

 private:
  void find_errors(const Series& series, Range window, Index target, double* errors);
  Index read_block(const Series& series, Range block, Index last, Index target);
  void find_influences(Index count);

  Shape shape_;
  Buffer<double> factor_;
  Buffer<double> coefs_;
  Buffer<double> block_;  // A line for each column of Z up to the target, and one for the weights.
  Buffer<Index> rows_;
  std::vector<double> lagged_;  // For each coefficient, the last L influences and then the block's.
};

}  // namespace kforward::rolling
