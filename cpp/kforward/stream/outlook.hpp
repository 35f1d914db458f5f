// Forecasts of rows that continue the stream. Nothing here changes the state.
//
// Each row gets the lags that it would have had in the stream: labels that wait become lags as they
// fall due. Beyond them, a regressor's forecasts stand in for their own labels, and a classifier
// turns to the members that need none.
//
// An error in a stand-in spreads to later rows. A second pass, with each series' first stand-in
// moved by its expected error, gives the response ψ of each later row. As for any autoregression,
// the variance h rows ahead is then 1 + ψ₁² + … + ψₕ² times that of one step.
#pragma once

#include "kforward/stream/forecaster.hpp"

namespace kforward::stream {

// Each call goes on where the last one stopped. The model must outlive it, and stay as it is.
class Outlook {
 public:
  // `with_spread` is needed for deviations and bands.
  Outlook(const Forecaster& model, bool with_spread);

  void predict(const Rows& rows, const Outputs& outputs, const Call& call, const Band& band);

 private:
  // A copy of the history that runs ahead of the model's.
  struct Path {
    History history;
    std::deque<Ticket> waiting;
  };
  struct Response {
    double push = 0;
    double squares = 0;  // Σ ψ²
  };

  // The ticket is valid until the next step.
  Ticket& step(Path& path, const Row& row, Team& team) const;
  double widening(const Ticket& ticket, const Row& row, Team& team);

  const Forecaster& model_;
  std::optional<Path> path_, pushed_;
  std::unordered_map<double, Response> responses_;  // By series.
};

}  // namespace kforward::stream
