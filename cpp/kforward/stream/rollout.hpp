// Recursive forecasts of rows that continue the stream. Nothing here changes the model.
//
// Each row gets the lags that it would have had in the stream: pending labels become lags as they
// fall due. Beyond them, a regressor's forecasts are imputed for their own labels, and a classifier
// turns to the members that need none.
//
// An error in an imputed label spreads to later rows. A second pass, with an impulse of the
// expected error on each series' first one, gives the response ψ of each later row. As for any
// autoregression, the variance h rows ahead is then 1 + ψ₁² + … + ψₕ² times that of one step.
#pragma once

#include "kforward/stream/model.hpp"

namespace kforward::stream {

// Each call goes on where the last one stopped. The model must outlive it, and stay as it is.
class Rollout {
 public:
  // `with_spread` is needed for deviations and bands.
  Rollout(const StreamModel& model, bool with_spread);

  void predict(const Rows& rows, const Outputs& outputs, const Call& call, const BandOutput& band);

 private:
  // A copy of the history that runs ahead of the model's.
  struct Path {
    History history;
    Pending<Forecast> pending;
  };
  struct Response {
    double impulse = 0;
    double squares = 0;  // Σ ψ²
  };

  // The forecast is valid until the next step.
  Forecast& step(Path& path, Row row, Team& team) const;
  double widening(const Forecast& forecast, Row row, Team& team);

  const StreamModel& model_;
  std::optional<Path> path_, perturbed_;
  std::unordered_map<Key, Response> responses_;  // By series.
};

}  // namespace kforward::stream
