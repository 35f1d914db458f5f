// A Forecaster for a caller whose rows come one by one, as the stream estimators' do.
#include "kforward/forecast/forecaster.hpp"

namespace kforward::forecast {
namespace {

// Those that follow `latest`, or each other, within a limit; in order, and one for each period.
Forecaster::Values in_order(Forecaster::Values values, Index latest) {
  constexpr Index kLongestGap = 100'000;
  std::stable_sort(values.begin(), values.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  Forecaster::Values kept;
  for (const auto& own : values) {
    if (latest != Forecaster::kNever && own.first > latest + kLongestGap) break;
    if (!kept.empty() && kept.back().first == own.first) kept.pop_back();
    kept.push_back(own);
    latest = std::max(latest, own.first);
  }
  return kept;
}

}  // namespace

void Forecaster::learn(const std::map<Key, Values>& values, Team& team) {
  std::vector<std::int64_t> keys, periods;
  std::vector<double> numbers;
  for (const auto& [key, own] : values) {
    for (const auto& [period, value] : in_order(own, latest(key))) {
      keys.push_back(static_cast<std::int64_t>(key));
      periods.push_back(period);
      numbers.push_back(value);
    }
  }
  learn({keys.data(), periods.data(), numbers.data(), nullptr, static_cast<Index>(keys.size())},
        nullptr, {team});
}

std::optional<Forecaster::Glimpse> Forecaster::glimpse(Key key, const Values& more,
                                                       Team& team) const {
  const Series& own = series_.find(key);
  Glimpse made(design_, own.current ? *own.current : own.settled);
  Timeline values = own.values;
  for (const auto& [period, value] : in_order(more, own.latest)) {
    if (period <= own.latest - lateness_) continue;
    values.cover(period, period + 1);
    *values.change(period) = value;
    if (period > own.latest) made.filter_.learn(*design_, period, values, own.inputs);
  }
  if (made.filter_.age() == 0) return std::nullopt;
  const Index H = settings_.horizon;
  const Outlook outlook = made.filter_.outlook(*design_, made.origin(), H);
  made.means_.resize(H);
  made.deviations_.resize(H);
  outlook.resolve(*design_, own.inputs, made.means_.data(), made.deviations_.data());
  if (pools_[kind_of(outlook)])
    issue({{&values, &own.inputs, &outlook, 0}}, {}, made.means_.data(), team);
  return made;
}

series::Bank::Expectation Forecaster::Glimpse::at(Index period) const {
  const Index step = period - origin() - 1;
  if (step < means_.size()) return {means_[step], deviations_[step]};
  series::Bank::Expectation far{};
  filter_.outlook(*design_, period - 1, 1)
      .resolve(*design_, Timeline(0, 0), &far.value, &far.deviation);
  far.deviation = std::max(far.deviation, deviations_.minCoeff());
  return far;
}

void Forecaster::Glimpse::write(Index steps, double* means, double* deviations) const {
  if (steps > means_.size()) {
    filter_.outlook(*design_, origin(), steps).resolve(*design_, Timeline(0, 0), means, deviations);
  }
  std::copy_n(means_.data(), std::min(steps, means_.size()), means);
  std::copy_n(deviations_.data(), std::min(steps, means_.size()), deviations);
}

}  // namespace kforward::forecast
