// From a window's solution to what is reported of it.
//
// The noise has the variance RSS/ν, with ν = n − q. Under ridge, q is the trace of the hat matrix,
// q − α·Σⱼ‖row j of R⁻¹‖². Under a half-life, n is Kish's effective number of rows,
// (Σ decay)² / Σ decay², and the weights are scaled to add up to it.
#pragma once

#include "kforward/kernels/rolling/record.hpp"
#include "kforward/kernels/rolling/solution.hpp"

namespace kforward::rolling {

inline double least_rows(const Shape& shape, const Settings& settings, double redundant = 0) {
  return std::max(settings.min_rows, settings.alpha > 0 ? 1 : real(shape.coefs) - redundant);
}

// Fills a record for each target, but for its forecast. Coefficients that cannot be estimated
// become NaN in the solution too.
template <class V>
void report(const Shape& shape, const Settings& settings, const Record& record,
            Solution<V>& solution, V* out) {
  constexpr double kLeastFreedom = 1e-9;
  V fault = if_less(solution.count, least_rows(shape, settings, solution.redundant),
                    double{kTooFewRows}, solution.dependence);
  // After a long gap all rows have faded, and an underflow would make their number infinite.
  if (settings.half_life > 0) {
    fault = if_less(solution.squared_mass, kLeastSquare, double{kTooFewRows}, fault);
  }
  const auto unless_faulty = [&](V value) { return if_less(fault, 0.5, value, kNotANumber); };

  V rows = solution.count, mean_decay = 1.0;
  if (settings.half_life > 0) {
    mean_decay = solution.squared_mass / solution.mass;
    rows = solution.mass / mean_decay;
  }
  V freedom = rows - (real(settings.alpha > 0 ? shape.first : shape.coefs) - solution.redundant);
  for (Index j = shape.first; record.errors && settings.alpha > 0 && j < shape.coefs; ++j) {
    freedom = freedom + madd(solution.variances[j], settings.alpha, -1.0);
  }
  freedom = if_less(kLeastFreedom, freedom, freedom, kNotANumber);

  for (Index target = 0; target < shape.targets; ++target, out += record.size) {
    V* beta = solution.coefs.data() + target * shape.coefs;
    V* slopes = out + Record::kCoefs + 1 - shape.first;
    V intercept = shape.first > 0 ? beta[0] + solution.anchor[shape.coefs + target] : V(0.0);
    V squares = 0.0;
    for (Index j = shape.first; j < shape.coefs; ++j) {
      const V slope = slopes[j] = beta[j] = unless_faulty(beta[j]);
      intercept = intercept - slope * solution.anchor[j];
      squares = madd(slope, slope, squares);
    }
    out[Record::kCoefs] = intercept;

    V residual = solution.residuals[target];
    if (settings.alpha > 0) residual = residual - squares * settings.alpha;
    residual = unless_faulty(if_less(0.0, residual, residual, 0.0));
    const V total = solution.totals[target], noise = solution.roundings[target];
    out[Record::kR2] = if_less(noise, total, V(1.0) - residual / total, kNotANumber);
    const V reason = if_less(0.0, freedom, if_less(noise, total, 0.0, double{kConstantTarget}),
                             double{kNoFreedom});
    out[Record::kStatus] =
        madd(solution.count, Record::kReasons, if_less(fault, 0.5, reason, fault));
    if (!record.errors) continue;

    const V deviation = root(residual / freedom);
    out[record.stds] = deviation * 0.0;
    for (Index j = 0; j < shape.coefs; ++j) {
      out[record.stds + 1 - shape.first + j] = deviation * root(solution.variances[j]);
    }
    out[record.sigma] = settings.half_life > 0 ? deviation / root(mean_decay) : deviation;
    if (record.freedom < record.size) out[record.freedom] = unless_faulty(freedom);
  }
}

}  // namespace kforward::rolling
