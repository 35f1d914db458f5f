#include "kforward/stream/rollout.hpp"

namespace kforward::stream {

Rollout::Rollout(const StreamModel& model, bool with_spread) : model_(model) {
  const Ensemble& ensemble = model.ensemble_;
  if (!ensemble.history().design().serial) return;
  path_.emplace(Path{ensemble.history(), ensemble.pending()});
  if (with_spread && !model.classifies()) perturbed_.emplace(*path_);
}

Forecast& Rollout::step(Path& path, Row row, Team& team) const {
  for (; const Forecast* due = path.pending.due(model_.delay()); path.pending.pop()) {
    model_.ensemble_.record(*due, path.history);
  }
  Forecast forecast = model_.ensemble_.forecast(row, path.history, team);
  path.history.enter(row, forecast.row);
  return path.pending.push(std::move(forecast));
}

double Rollout::widening(const Forecast& forecast, Row row, Team& team) {
  if (!perturbed_) return 1;
  double& other = step(*perturbed_, row, team).mixed[0];
  Response& response = responses_[forecast.row.series];
  if (response.impulse == 0) {
    other += response.impulse = forecast.error_size;
  } else {
    const double psi = std::clamp((other - forecast.mixed[0]) / response.impulse, -1e6, 1e6);
    response.squares += psi * psi;
  }
  return std::sqrt(1 + response.squares);
}

void Rollout::predict(const Rows& rows, const Outputs& outputs, const Call& call,
                      const BandOutput& band) {
  const Ensemble& ensemble = model_.ensemble_;
  Matrix values(1, rows.cols());
  const Row row = values.data();
  for (Index i = 0; i < rows.rows(); ++i) {
    if (i % 64 == 63) call.team.poll();
    rows.read(i, values);
    if (path_) {
      const Forecast& forecast = step(*path_, row, call.team);
      model_.write(forecast, widening(forecast, row, call.team), i, outputs, band);
    } else {
      model_.write(ensemble.forecast(row, ensemble.history(), call.team), 1, i, outputs, band);
    }
  }
}

}  // namespace kforward::stream
