#include <utility>

#include "kforward/kernels/narrow.hpp"
#include "kforward/kernels/rotation.hpp"

namespace kforward::kernels {
namespace {

// Every index is a constant, so the row stays in registers.
template <bool kLearn, Index kWidth>
struct LoneRow {
  static constexpr Index kPacks = kMostNarrowTargets / Pack::kSize;

  template <Index kPivot, Index... kLater>
  EIGEN_ALWAYS_INLINE void rotate(double* s, double* t, std::integer_sequence<Index, kLater...>) {
    Pivot<double> pivot(s[kPivot]);
    const auto rotation = pivot.meet<kLearn>(x[kPivot], weight);
    leverage = madd(x[kPivot], rotation.q, leverage);
    if constexpr (kLearn) s[kPivot] = pivot.value;
    (rotation.apply(x[kPivot + 1 + kLater], s[kPivot + 1 + kLater]), ...);
    for (Index v = 0; v < kPacks; ++v, t += Pack::kSize) {
      Pack stored = load<Pack>(t);
      Rotation<kLearn, Pack>{rotation.q, rotation.g}.apply_to_target(y[v], sums[v], stored);
      if constexpr (kLearn) store(t, stored);
    }
  }

  template <Index... kEach>
  EIGEN_ALWAYS_INLINE void pass(double* triangle, double* rectangle,
                                std::integer_sequence<Index, kEach...>) {
    (rotate<kEach>(triangle + kEach * round_up(kWidth, kPadding),
                   rectangle + kEach * kMostNarrowTargets,
                   std::make_integer_sequence<Index, kWidth - 1 - kEach>()),
     ...);
  }

  Pack y[kPacks], sums[kPacks];
  double x[kWidth];
  double weight, leverage;
};

template <bool kLearn, Index kWidth = kMostLoneFeatures>
double pass_lone_row(const Strips& factor, const double* x, const double* y, double weight,
                     double* signal) {
  if constexpr (kWidth > kPivots) {
    if (factor.features <= kWidth - kPivots) {
      return pass_lone_row<kLearn, kWidth - kPivots>(factor, x, y, weight, signal);
    }
  }
  LoneRow<kLearn, kWidth> row;
  for (Index k = 0; k < kWidth; ++k) row.x[k] = x[k];
  for (Index v = 0; v < row.kPacks; ++v) {
    row.y[v] = kLearn ? load<Pack>(y + v * Pack::kSize) : Pack(0.0);
    row.sums[v] = 0.0;
  }
  row.weight = weight;
  row.leverage = 0;
  row.pass(factor.triangle, factor.rectangle, std::make_integer_sequence<Index, kWidth>());
  for (Index v = 0; v < row.kPacks; ++v) store(signal + v * Pack::kSize, row.sums[v]);
  for (Index j = 0; kLearn && j < factor.targets; ++j) {
    const double error = y[j] - signal[j];
    factor.residuals[j] = madd(row.weight * error, error, factor.residuals[j]);
  }
  return row.leverage;
}

}  // namespace

double forecast_lone_row(const Strips& factor, const double* x, double* signal) {
  return pass_lone_row<false>(factor, x, nullptr, 0.0, signal);
}

double learn_lone_row(const Strips& factor, const double* x, const double* y, double weight,
                      double* signal) {
  return pass_lone_row<true>(factor, x, y, weight, signal);
}

}  // namespace kforward::kernels
