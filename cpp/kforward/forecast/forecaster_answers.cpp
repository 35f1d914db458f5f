// How a Forecaster forecasts. Nothing here changes it.
#include "kforward/forecast/forecaster.hpp"

namespace kforward::forecast {
namespace {

constexpr Index kFewestTimedOrigins = 48;  // Before those are forecast by their own pool.

}  // namespace

void Forecaster::issue(const std::vector<Origin>& origins, const std::vector<double>& shares,
                       double* out, Team& team) const {
  const Index size = settings_.horizon * (1 + static_cast<Index>(shares.size()));
  const std::optional<Pool>& timed = pools_[Pool::kTimed];
  Pool::Workspace work;
  std::vector<Origin> own[Pool::kKinds];
  std::vector<double*> places[Pool::kKinds];
  for (const Origin& origin : origins) {
    Pool::Kind kind = kind_of(*origin.outlook);
    if (kind == Pool::kTimed && !(timed && timed->judged() >= kFewestTimedOrigins))
      kind = Pool::kUsual;
    own[kind].push_back(origin);
    places[kind].push_back(std::exchange(out, out + size));
  }
  for (std::size_t kind = 0; kind < Pool::kKinds; ++kind) {
    if (own[kind].empty()) continue;
    std::optional<Pool> blank;
    const Pool& pool =
        pools_[kind] ? *pools_[kind]
                     : blank.emplace(static_cast<Pool::Kind>(kind), features_, settings_.seed);
    const auto count = static_cast<Index>(own[kind].size());
    const Index block =
        std::max<Index>(1, 12 * Pool::kMostOrigins / std::max<Index>(12, settings_.horizon));
    for (Index i = 0; i < count; i += block) {
      pool.forecast(own[kind].data() + i, std::min(block, count - i), shares,
                    places[kind].data() + i, work, team);
    }
  }
}

void Forecaster::forecast(const std::int64_t* keys, const std::int64_t* origins, Index count,
                          const double* inputs, const std::vector<double>& shares, double* out,
                          Team& team) const {
  constexpr Index kSeriesPerTask = 256;
  const Index H = settings_.horizon, width = settings_.inputs;
  const Index size = H * (1 + static_cast<Index>(shares.size()));
  team.run(
      (count + kSeriesPerTask - 1) / kSeriesPerTask, 1e5 * static_cast<double>(count),
      [&](Index task) {
        const Index first = task * kSeriesPerTask, end = std::min(count, first + kSeriesPerTask);
        std::deque<Outlook> outlooks;
        std::deque<Timeline> known;
        std::vector<Origin> all;
        for (Index i = first; i < end; ++i) {
          const Series& own = series_.find(static_cast<Key>(keys[i]));
          require(own.current && origins[i] >= own.latest, "There is no such series or origin.");
          outlooks.push_back(own.current->outlook(*design_, origins[i], H));
          if (width > 0) {
            Timeline& ahead = known.emplace_back(own.inputs);
            ahead.trim(origins[i] + 1 + H);
            std::copy_n(inputs + i * H * width, H * width, ahead.change(origins[i] + 1));
          }
          all.push_back(
              {&own.values, width > 0 ? &known.back() : &own.inputs, &outlooks.back(), 0});
        }
        Team alone;
        issue(all, shares, out + first * size, alone);
      });
}

}  // namespace kforward::forecast
