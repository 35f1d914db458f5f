// Ridge::forecast and Ridge::learn for a lone row, once there is a mean.
#include "kforward/ridge/ridge.hpp"

namespace kforward {

Forecast Ridge::lone_forecast() const {
  const Index m = settings_.targets;
  return {{lone_.baseline, 1, m}, {lone_.signal, 1, m}, &lone_.leverage};
}

Forecast Ridge::forecast_lone(const double* row, Team& team) const {
  double x[kernels::kMostLoneFeatures] = {};
  for (Index j = 0; j < settings_.features; ++j) {
    x[j] = settings_.intercept ? feature_mean_.centred(j, row[j]) : row[j];
  }
  for (Index j = 0; j < settings_.targets; ++j) {
    lone_.baseline[j] = settings_.intercept ? target_mean_.value(j) : 0.0;
  }
  lone_.leverage = kernels::forecast_lone_row(factor(team).strips(), x, lone_.signal) * inflation();
  return lone_forecast();
}

Forecast Ridge::learn_lone(const double* row, const double* target, double weight, Team& team) {
  const kernels::Strips strips = state_.as_factor(team).strips();
  forget_solutions();
  auto [share, effective] = count_row(weight_, rows_, weight);
  double x[kernels::kMostLoneFeatures] = {}, y[kernels::kMostNarrowTargets] = {};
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
  lone_.leverage = kernels::learn_lone_row(strips, x, y, effective, lone_.signal) * inflated;
  if (forgetting_.restoration_is_due()) restore_prior(team);
  return lone_forecast();
}

}  // namespace kforward
