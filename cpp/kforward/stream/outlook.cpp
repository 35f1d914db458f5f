#include "kforward/stream/outlook.hpp"

namespace kforward::stream {

Outlook::Outlook(const Forecaster& model, bool with_spread) : model_(model) {
  const Committee& committee = model.committee_;
  if (!committee.history().design().serial) return;
  path_ = Path{committee.history(), committee.waiting()};
  if (with_spread && !model.classifies()) pushed_ = path_;
}

Ticket& Outlook::step(Path& path, const Row& row, Team& team) const {
  for (; static_cast<Index>(path.waiting.size()) > model_.delay(); path.waiting.pop_front()) {
    model_.committee_.recall(path.waiting.front(), path.history);
  }
  Ticket ticket = model_.committee_.forecast(row, path.history, team);
  path.history.enter(row, ticket.view);
  return path.waiting.emplace_back(std::move(ticket));
}

double Outlook::widening(const Ticket& ticket, const Row& row, Team& team) {
  if (!pushed_) return 1;
  double& other = step(*pushed_, row, team).mixed[0];
  Response& response = responses_[ticket.view.series];
  if (response.push == 0) {
    other += response.push = ticket.error_size;
  } else {
    const double psi = std::clamp((other - ticket.mixed[0]) / response.push, -1e6, 1e6);
    response.squares += psi * psi;
  }
  return std::sqrt(1 + response.squares);
}

void Outlook::predict(const Rows& rows, const Outputs& outputs, const Call& call,
                      const Band& band) {
  const Committee& committee = model_.committee_;
  Matrix values(1, rows.cols());
  const Row row(values.data(), rows.cols());
  for (Index i = 0; i < rows.rows(); ++i) {
    if (i % 64 == 63) call.team.poll();
    rows.read(i, values);
    if (path_) {
      const Ticket& ticket = step(*path_, row, call.team);
      model_.write(ticket, widening(ticket, row, call.team), i, outputs, band);
    } else {
      model_.write(committee.forecast(row, committee.history(), call.team), 1, i, outputs, band);
    }
  }
}

void Forecaster::predict(const Rows& rows, const Query&, const Outputs& outputs, const Call& call,
                         const Band& band) const {
  if (rows.rows() != 1 || static_cast<Index>(marks_.size()) > delay_) {
    return Outlook(*this, outputs.deviations || band.bounds).predict(rows, outputs, call, band);
  }
  // The next row needs no copy of the history.
  Matrix values(1, features());
  rows.read(0, values);
  write(committee_.forecast(Row(values.data(), features()), committee_.history(), call.team), 1, 0,
        outputs, band);
}

}  // namespace kforward::stream
