// From a window's factor to its least-squares solution:
//
//   β = R⁻¹·Qᵀy,   var(βⱼ) ∝ ‖row j of R⁻¹‖²
#pragma once

#include "kforward/kernels/rolling/factor.hpp"
#include "kforward/kernels/rolling/record.hpp"

namespace kforward::rolling {

template <class V>
struct Solution {
  explicit Solution(const Shape& shape)
      : coefs(shape.targets * shape.coefs),
        variances(shape.coefs),
        residuals(shape.targets),
        totals(shape.targets),
        roundings(shape.targets) {}

  V count = 0.0;
  V mass = 0.0;  // These two only under a half-life.
  V squared_mass = 0.0;
  V dependence = 0.0;   // kWhole, kCollinear or kConstantColumn
  Buffer<V> coefs;      // targets × q, for columns from which the anchor has been taken
  Buffer<V> variances;  // q, for a unit of noise. The intercept's is that of the fit at x = 0.
  Buffer<V> residuals;  // Sums of squares for each target: with the ridge penalty,
  Buffer<V> totals;     // about the mean,
  Buffer<V> roundings;  // and what rounding alone could give.
  const V* anchor = nullptr;
  double redundant = 0;  // The coefficients that cost no degree of freedom: see latest.hpp.
};

template <class V>
class Solver {
 public:
  explicit Solver(const Shape& shape) : shape_(shape), inverses_(shape.coefs), work_(shape.coefs) {}

  void solve(const V* factor, double alpha, bool with_variances, Solution<V>& out) {
    const Shape shape = shape_;
    for (Index i = 0; i < shape.coefs; ++i) inverses_[i] = V(1.0) / factor[shape.row(i) + i];
    out.count = factor[Shape::kCount];
    out.mass = factor[Shape::kMass];
    out.squared_mass = factor[Shape::kSquaredMass];
    out.anchor = factor + Shape::kAnchor;
    out.dependence = find_dependence(factor, alpha);
    for (Index target = 0; target < shape.targets; ++target) {
      const Index column = shape.coefs + target;
      back_substitute(factor, out.coefs.data() + target * shape.coefs,
                      [&](Index i) { return factor[shape.row(i) + column]; });
      out.residuals[target] = factor[shape.residual + column];
      out.totals[target] = factor[shape.spread + column];
      out.roundings[target] = rounding(factor, column);
    }
    if (!with_variances) return;
    if (shape.first > 0) out.variances[0] = leverage(factor, [](Index) { return 0.0; });
    for (Index i = shape.first; i < shape.coefs; ++i) {
      const V* row = factor + shape.row(i);
      const V inverse = inverses_[i];
      for (Index j = i + 1; j < shape.coefs; ++j) work_[j] = row[j] * inverse;
      out.variances[i] = madd(inverse, inverse, solved_squares(factor, i + 1));
    }
  }

  // The rest is about the factor that was last solved.

  // ‖R⁻ᵀ·[1, x − x₀]‖², the variance of the fit at x for a unit of noise. x(j) is feature j.
  template <class Features>
  V leverage(const V* factor, const Features& x) {
    work_[0] = 1.0;
    for (Index j = shape_.first; j < shape_.coefs; ++j) {
      work_[j] = V(x(j - shape_.first)) - factor[Shape::kAnchor + j];
    }
    return solved_squares(factor, 0);
  }

  const V* inverse_diagonal() const { return inverses_.data(); }

 private:
  // A column is dependent if the others explain it to within this share of its spread, where fewer
  // than five digits of its coefficient would be left,
  static constexpr double kLeastShare = 1e-11;
  // or to within the rounding of its values, a few units in their last place.
  static constexpr double kLastPlaces = 1e-15;

  // The sum of squares that rounding alone could give a column about its mean.
  V rounding(const V* factor, Index j) const {
    if (shape_.first == 0) return kLeastSquare;
    const V* means = factor + shape_.row(0);
    const V level = madd(factor[Shape::kAnchor + j], means[0], means[j]) * kLastPlaces;
    return madd(level, level, kLeastSquare);
  }

  // What the other columns leave of column j is 1/‖row j of R⁻¹‖. That row's first entry and its
  // product with a fixed vector estimate its length in O(d²). Pivots alone would miss a column that
  // repeats a larger one but for the larger one's rounding.
  V find_dependence(const V* factor, double alpha) {
    back_substitute(factor, work_.data(),
                    [](Index i) { return V(0.5 + 0.01 * static_cast<double>(i * 37 & 63)); });
    V collinear = 0.0, constant = 0.0;
    for (Index j = shape_.first; j < shape_.coefs; ++j) {
      const V spread = factor[shape_.spread + j], noise = rounding(factor, j);
      const V length = madd(work_[j], work_[j], inverses_[j] * inverses_[j]);
      collinear = if_less(length * madd(spread, kLeastShare * kLeastShare, noise), 1.0, collinear,
                          double{kCollinear});
      constant = if_less(noise, spread + alpha, constant, double{kConstantColumn});
    }
    return if_less(constant, 0.5, collinear, constant);
  }

  // out = R⁻¹·right
  template <class Right>
  void back_substitute(const V* factor, V* out, const Right& right) const {
    const Shape shape = shape_;
    for (Index i = shape.coefs - 1; i >= 0; --i) {
      const V* row = factor + shape.row(i);
      V even = 0.0, odd = 0.0;
      Index j = shape.coefs - 1;
      for (; j > i + 1; j -= 2) {
        even = madd(row[j], out[j], even);
        odd = madd(row[j - 1], out[j - 1], odd);
      }
      if (j > i) even = madd(row[j], out[j], even);
      out[i] = (right(i) - odd - even) * inverses_[i];
    }
  }

  // ‖R⁻ᵀ·work‖², where work counts as 0 before `begin`. It is overwritten.
  V solved_squares(const V* factor, Index begin) {
    const Shape shape = shape_;
    V* work = work_.data();
    V squares = 0.0;
    for (Index i = begin; i < shape.coefs; ++i) {
      const V* row = factor + shape.row(i);
      const V solved = work[i] * inverses_[i];
      squares = madd(solved, solved, squares);
      for (Index j = i + 1; j < shape.coefs; ++j) work[j] = work[j] - solved * row[j];
    }
    return squares;
  }

  Shape shape_;
  Buffer<V> inverses_;  // Of R's diagonal.
  Buffer<V> work_;
};

// The anchor keeps the digits that intercept + β·x would lose. x(j) is feature j.
template <class V, class Features>
V forecast(const Shape& shape, const Solution<V>& solution, Index target, const Features& x) {
  const V* beta = solution.coefs.data() + target * shape.coefs;
  V sum = shape.first > 0 ? beta[0] : V(0.0);
  for (Index j = shape.first; j < shape.coefs; ++j) {
    sum = madd(beta[j], x(j - shape.first) - solution.anchor[j], sum);
  }
  return sum + solution.anchor[shape.coefs + target];
}

}  // namespace kforward::rolling
