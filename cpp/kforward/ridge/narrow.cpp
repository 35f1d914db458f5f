#include "kforward/ridge/narrow.hpp"

#include <utility>

#include "kforward/ridge/ridge.hpp"
#include "kforward/ridge/sweep.hpp"

namespace kforward {
namespace {

static_assert(NarrowFactor::kMostFeatures == sweep::kStrip);

// A lone row on its way through the pivots. Every index is a constant, so it stays in registers.
template <bool kLearn, Index kWidth>
struct LoneRow {
  using Targets = Eigen::Array<double, 1, NarrowFactor::kMostTargets>;

  template <Index kPivot, Index... kLater>
  EIGEN_ALWAYS_INLINE void rotate(double* s, double* t, std::integer_sequence<Index, kLater...>) {
    const double pivot = s[kPivot], p = x[kPivot];
    const double q = p * (1.0 / pivot), g = weight * p;
    leverage += p * q;
    [[maybe_unused]] const auto rotate_column = [&](Index k) {
      const double old = x[k];
      x[k] = old - q * s[k];
      if constexpr (kLearn) s[k] += g * old;
    };
    (rotate_column(kPivot + 1 + kLater), ...);
    const Targets stored = Targets::Map(t);
    if constexpr (kLearn) {
      Targets::Map(t) = stored + g * (y - sums);
      s[kPivot] = pivot + g * p;
      weight *= pivot * (1.0 / s[kPivot]);
    }
    sums += q * stored;
  }

  template <Index... kPivots>
  EIGEN_ALWAYS_INLINE void pass(double* strip, double* targets,
                                std::integer_sequence<Index, kPivots...>) {
    (rotate<kPivots>(strip + kPivots * round_up(kWidth, 8),
                     targets + kPivots * NarrowFactor::kMostTargets,
                     std::make_integer_sequence<Index, kWidth - 1 - kPivots>()),
     ...);
  }

  Targets y, sums;
  double x[kWidth];
  double weight, leverage;
};

}  // namespace

template <bool kLearn, Index kWidth>
double NarrowFactor::pass(const double* row, const double* y, double weight, double* signal) const {
  if constexpr (kWidth > sweep::kPivots) {
    if (features_ <= kWidth - sweep::kPivots) {
      return pass<kLearn, kWidth - sweep::kPivots>(row, y, weight, signal);
    }
  }
  using Targets = typename LoneRow<kLearn, kWidth>::Targets;
  LoneRow<kLearn, kWidth> lone;
  for (Index k = 0; k < kWidth; ++k) lone.x[k] = row[k];
  if constexpr (kLearn) lone.y = Targets::Map(y);
  lone.sums.setZero();
  lone.weight = weight;
  lone.leverage = 0;
  lone.pass(strip_, target_strip_, std::make_integer_sequence<Index, kWidth>());
  Targets::Map(signal) = lone.sums;
  for (Index j = 0; kLearn && j < targets_; ++j) {
    const double error = y[j] - signal[j];
    residual_[j] += lone.weight * error * error;
  }
  return lone.leverage;
}

double NarrowFactor::forecast(const double* x, double* signal) const {
  return pass<false>(x, nullptr, 0.0, signal);
}

double NarrowFactor::learn(const double* x, const double* y, double weight, double* signal) const {
  return pass<true>(x, y, weight, signal);
}

// Ridge::forecast and Ridge::learn for a lone row, once there is a mean.

Forecast Ridge::lone_forecast() const {
  const Index m = settings_.targets;
  return {{lone_.baseline, 1, m}, {lone_.signal, 1, m}, &lone_.leverage};
}

Forecast Ridge::forecast_lone(const double* row, Team& team) const {
  double x[NarrowFactor::kMostLoneFeatures] = {};
  for (Index j = 0; j < settings_.features; ++j) {
    x[j] = settings_.intercept ? feature_mean_.centred(j, row[j]) : row[j];
  }
  for (Index j = 0; j < settings_.targets; ++j) {
    lone_.baseline[j] = settings_.intercept ? target_mean_.value(j) : 0.0;
  }
  lone_.leverage = NarrowFactor(factor(team)).forecast(x, lone_.signal) * inflation();
  return lone_forecast();
}

Forecast Ridge::learn_lone(const double* row, const double* target, double weight, Team& team) {
  const NarrowFactor narrow(state_.as_factor(team));
  forget_solutions();
  auto [share, effective] = count_row(weight_, rows_, weight);
  double x[NarrowFactor::kMostLoneFeatures] = {}, y[NarrowFactor::kMostTargets] = {};
  for (Index j = 0; j < settings_.features; ++j) {
    x[j] = settings_.intercept ? feature_mean_.centre_and_move(j, row[j], share) : row[j];
  }
  for (Index j = 0; j < settings_.targets; ++j) {
    lone_.baseline[j] = settings_.intercept ? target_mean_.value(j) : 0.0;
    const double centred = target_mean_.centre_and_move(j, target[j], share);
    y[j] = settings_.intercept ? centred : target[j];
  }
  double inflated = 1;
  forgetting_.inflate(&effective, &inflated, 1);
  lone_.leverage = narrow.learn(x, y, effective, lone_.signal) * inflated;
  if (forgetting_.restoration_is_due()) restore_prior(team);
  return lone_forecast();
}

}  // namespace kforward
