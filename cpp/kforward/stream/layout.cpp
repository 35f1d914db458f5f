#include "kforward/stream/layout.hpp"

#include "kforward/stats/quantiles.hpp"
#include "kforward/stream/repeats.hpp"

namespace kforward::stream {
namespace {

// The distinct times of each series' labelled rows, in order, and what they were like as they came.
struct LabelTimes {
  LabelTimes(const Settings& settings, const Sample& sample, const Groups& groups, Index column) {
    std::vector<std::vector<double>> all(groups.count());
    Repeats seen;
    for (Index i = 0; i < sample.rows.rows(); ++i) {
      const double time = sample.row(i)[column];
      if (time == kNoTime || sample.weights[i] == 0) continue;
      if (!seen.add(sample.row(i), settings, sample.labels[i])) continue;
      std::vector<double>& own = all[groups[i]];
      if (!own.empty()) (time < own.back() ? falls : time > own.back() ? rises : ties) += 1;
      own.push_back(time);
    }
    for (std::size_t s = 0; s < all.size(); ++s) {
      std::sort(all[s].begin(), all[s].end());
      all[s].erase(std::unique(all[s].begin(), all[s].end()), all[s].end());
      for (std::size_t k = 1; k < all[s].size(); ++k) steps.push_back(all[s][k] - all[s][k - 1]);
      times.insert(times.end(), all[s].begin(), all[s].end());
      series.resize(times.size(), static_cast<std::int64_t>(s));
    }
  }

  std::vector<double> times, steps;
  std::vector<std::int64_t> series;
  Index falls = 0, rises = 0, ties = 0;
};

}  // namespace

Layout::Layout(const Settings& settings, const Sample& sample, const Selection& by)
    : series_(sample.rows, by), steps_(series_.count()) {
  if (settings.time_code >= 0) find_clock(settings, sample);
  follow(settings, sample);
}

void Layout::find_clock(const Settings& settings, const Sample& sample) {
  LabelTimes own(settings, sample, series_, settings.time_column());
  // Late labels go back in time now and then. Half of a shuffled table's rows do.
  if (own.steps.empty() || 2 * own.falls > own.rises) return;
  timing_.interval = median(own.steps);
  timing_.clocked = 10 * length(own.steps) >= 7 * (own.falls + own.rises + own.ties);
  if (!timing_.clocked) return;
  timing_.has_ties = (settings.classifier ? 1000 : 100) * own.ties > length(own.steps);

  series::Frequency given;
  given.dated = sample.has_dates(settings);
  timing_.by_wall = given.dated && timing_.interval > 0.9 * series::kDay;
  if (timing_.by_wall) own = LabelTimes(settings, sample, series_, settings.wall_clock_column());
  if (own.steps.empty()) return;
  const auto found =
      series::Frequency::find({own.series.data(), own.times.data(), length(own.times)}, given);
  // Events at whole seconds are on a clock too, but hardly any of its periods has a row.
  timing_.regular =
      found && found->is_valid() && (found->months > 0 || timing_.interval < 2.5 * found->step);
  if (timing_.regular) {
    timing_.frequency = *found;
  } else {
    // The mean step turns a time far ahead into rows. The longest have no part in it.
    const double longest = 1.5 * quantile(own.steps, 0.98);
    double total = 0;
    for (const double step : own.steps) total += std::min(step, longest);
    timing_.interval = total / static_cast<double>(own.steps.size());
    timing_.slack = std::llround(std::clamp(longest / timing_.interval, 2.0, 1e6));
  }
}

void Layout::follow(const Settings& settings, const Sample& sample) {
  struct Waiting {
    Index row;
    Moment moment;
  };
  Pending<Waiting> pending;
  Due due{sample.delay, {}};
  std::vector<Course> courses(series_.count());
  Selection known(series_.count(), -1), labelled = known;
  std::vector<double> distances;
  for (Index i = 0; i < sample.rows.rows(); ++i) {
    due.now = due.now.next(sample.row(i), settings);
    for (; const Waiting* next = pending.due(due); pending.pop()) {
      released_.push_back(next->row);
      if (!is_step(next->row)) continue;
      known[series_[next->row]] = next->row;
      if (sample.weights[next->row] > 0) labelled[series_[next->row]] = next->row;
    }
    due.enqueue(pending, {i, due.now});
    const std::size_t own = series_[i];
    const Place row = courses[own].place(timing_, timing_.time_of(sample.row(i), settings));
    entries_.push_back({row, -1, known[own], length(released_)});
    if (timing_.clocked && sample.weights[i] == 0) continue;
    courses[own].enter(row);
    if (row.out_of_order) continue;
    entries_.back().rank = length(steps_[own]);
    steps_[own].push_back(i);
    if (sample.weights[i] > 0 && labelled[own] >= 0) {
      distances.push_back(static_cast<double>(row.position - place(labelled[own]).position));
    }
  }
  Index longest = 1, all = 0;
  for (const Selection& own : steps_) {
    longest = std::max(longest, length(own));
    all += length(own);
  }
  timing_.crowd = std::max(1.0, static_cast<double>(all) / static_cast<double>(longest));
  if (distances.empty()) distances.push_back(1);
  timing_.lead = std::max<Index>(1, std::llround(median(distances)));
  timing_.reach =
      std::max<Index>(timing_.lead + timing_.lead / 8, std::llround(quantile(distances, 0.8)));
}

Index Layout::before(Index i, Index periods) const {
  if (i < 0 || periods == 0) return i;
  const Index rank = at(i).rank, wanted = place(i).position - periods;
  if (rank <= 0) return -1;
  const Index* const own = steps_[series_[i]].data();
  const Index* const first = own + std::max<Index>(0, rank - periods);
  if (place(*first).position >= wanted) return *first;
  return std::partition_point(first, own + rank,
                              [&](Index row) { return place(row).position <= wanted; })[-1];
}

}  // namespace kforward::stream
