#include "kforward/ridge/lanes.hpp"

#include <tuple>

namespace kforward {

bool RidgeLanes::suit(const std::vector<Ridge>& ridges, Index rows) {
  constexpr Index kFewestRows = 2;
  const Ridge& first = ridges.front();
  return ridges.size() > 1 && rows >= kFewestRows && first.is_narrow(kernels::kMostNarrowFeatures);
}

std::vector<Forecast> RidgeLanes::learn(std::vector<Ridge>& ridges, const MatrixIn& rows,
                                        const MatrixIn& targets, const double* weights,
                                        Team& team) {
  const auto count = static_cast<Index>(ridges.size());
  std::vector<Forecast> forecasts;
  std::vector<kernels::NarrowState> states;
  std::vector<double> priors;
  forecasts.reserve(ridges.size()), states.reserve(ridges.size()), priors.reserve(ridges.size());
  for (Ridge& ridge : ridges) {
    Forecast& own = forecasts.emplace_back(ridge.reserve_forecast(rows.rows()));
    states.push_back({ridge.state_.as_factor(team).strips(),
                      {ridge.feature_mean_.origin_.data(), ridge.feature_mean_.offset_.data()},
                      {ridge.target_mean_.origin_.data(), ridge.target_mean_.offset_.data()},
                      own.baseline.data(),
                      own.signal.data(),
                      own.leverage});
    priors.push_back(ridge.prior(ridge.alpha()));
    ridge.forget_solutions();
  }
  std::vector<kernels::NarrowStep> steps(static_cast<std::size_t>(rows.rows() * count));
  kernels::NarrowStep* step = steps.data();
  for (Index i = 0; i < rows.rows(); ++i) {
    for (std::size_t s = 0; s < ridges.size(); ++s, ++step) {
      Ridge& ridge = ridges[s];
      std::tie(step->share, step->weight) = ridge.count_row(ridge.weight_, ridge.rows_, weights[i]);
      ridge.forgetting_.inflate(&step->weight, &step->inflation, 1);
      if (!ridge.forgetting_.restoration_is_due()) continue;
      const Forgetting::Restoration change = ridge.forgetting_.restore(priors[s]);
      step->kept = change.kept;
      step->prior = change.prior;
    }
  }
  kernels::learn_side_by_side(states.data(), {steps.data(), rows.rows(), count, count},
                              kernels::block_of(rows), kernels::block_of(targets),
                              ridges.front().settings_.intercept);
  return forecasts;
}

}  // namespace kforward
