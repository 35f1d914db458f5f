#include "kforward/forecast/forecaster.hpp"

#include <algorithm>

#include "kforward/series/seasons.hpp"

namespace kforward::forecast {
namespace {

constexpr Index kFewestToBacktest = 3;  // Values of a series.

constexpr double kOriginsBeforeSampling = 1000, kMostOriginsInPeriod = 1024;

const Settings& checked(const Settings& settings) {
  require(settings.is_valid(),
          "The forecaster's horizon, clock, seasons or inputs are out of range.");
  return settings;
}

std::shared_ptr<const series::FilterDesign> design_for(const Settings& settings, Matrix members) {
  return std::make_shared<series::FilterDesign>(
      settings.frequency, settings.seasons, settings.inputs, settings.numbers, std::move(members));
}

Matrix usual_members(const Settings& settings) {
  return series::Bank::usual_members(series::FilterDesign::bank_season(settings.seasons));
}

// About a year of months or weeks, four weeks of days, or four days of hours.
Index lateness_for(Index horizon, Index season) {
  const bool is_yearly = season == 12 || season == 52 || season > 288;
  return std::max({Index{12}, horizon, is_yearly ? 0 : 4 * season});
}

bool is_same(double a, double b) { return a == b || (a != a && b != b); }

// Where each stretch of periods ends. The smoothers run through a stretch series by series, which
// keeps their states in the cache, and then the pools follow period by period.
Selection stretch_ends(const Panel& rows, Index series_count) {
  constexpr Index kStride = 61;
  Selection periods, ends;
  for (Index i = 0; i < rows.count; i += kStride) periods.push_back(rows.periods[i]);
  std::sort(periods.begin(), periods.end());
  const auto size = static_cast<std::size_t>(std::max<Index>(16'384, 16 * series_count) / kStride);
  for (std::size_t i = size; i < periods.size(); i += size) ends.push_back(periods[i]);
  ends.push_back(*std::max_element(rows.periods, rows.periods + rows.count));
  return ends;
}

}  // namespace

bool Settings::is_valid() const {
  const auto is_input = [&](Index column) { return column >= 0 && column < inputs; };
  return horizon > 0 && horizon <= series::kLongestHorizon && frequency.is_valid() &&
         series::are_seasons(seasons) && inputs >= 0 && inputs <= series::kMostInputs &&
         std::all_of(numbers.begin(), numbers.end(), is_input);
}

// One series' way through a call.
struct Forecaster::Run {
  Key key;
  Series* own;
  Index first_row, end_row;
  Index before;  // Its latest period when the call began.
  Index next;    // The period that it comes to next.
};

// An origin that is judged at this period, or that the backtest issues there.
struct Forecaster::Event {
  Index period;
  int order;  // Its pool or, to be issued, one more than the last.
  Index draw;
  Key key;
  const Series* own;
  Outlook outlook;

  Origin origin() const { return {&own->values, &own->inputs, &outlook, draw}; }
};

Forecaster::Forecaster(const Settings& settings)
    : settings_(checked(settings)),
      design_(design_for(settings, usual_members(settings))),
      features_(design_, settings.horizon),
      lateness_(lateness_for(settings.horizon, features_.season())),
      series_(blank_series(), series::Store<Series>::kNoLimit),
      input_varies_(Vector::Zero(settings.inputs)) {}

Forecaster::Series Forecaster::blank_series() const {
  const Index H = settings_.horizon, youth = design_->youth() + 5;
  const auto longest = static_cast<Index>(
      settings_.seasons.empty() ? 1
                                : settings_.seasons.back() * (1 + design_->bank.is_quick()) + 1);
  Series blank{
      kNever,
      kNever,
      Timeline(1, std::max(features_.value_reach() + H, std::max(longest, youth) + lateness_)),
      Timeline(settings_.inputs, std::max(features_.input_reach() + H, youth + lateness_) + H),
      series::Filter(*design_),
      {},
      {},
      {}};
  blank.gaps.fill({kNever, kNever});
  return blank;
}

Index Forecaster::doubles_per_series() const {
  const Index regressors = design_->regressors() + 2, season = design_->bank.season();
  Index filter = design_->bank.blank().values.size() + regressors * (regressors + season);
  for (const double length : design_->long_seasons) filter += static_cast<Index>(length);
  return 4 * filter + features_.value_reach() +
         (features_.input_reach() + lateness_) * settings_.inputs;
}

void Forecaster::set_offsets(Matrix offsets) {
  settings_.frequency.offsets = std::move(offsets);
  design_ = design_for(checked(settings_), design_->bank.members());
  features_ = Features(design_, settings_.horizon);
  for (std::optional<Pool>& pool : pools_) {
    if (pool) pool->set_features(features_);
  }
}

bool Forecaster::is_timed(Index origin) const {
  const Index season = features_.season();
  return settings_.has_usual_origin && season >= 24 && season != 52 && season <= 288 &&
         series::floor_remainder(design_->frequency.place(origin) - settings_.usual_origin,
                                 season) == 0;
}

Pool::Kind Forecaster::kind_of(const Outlook& outlook) const {
  return outlook.counts ? Pool::kCounts : is_timed(outlook.origin) ? Pool::kTimed : Pool::kUsual;
}

double Forecaster::started_by(Index period) const {
  return static_cast<double>(std::upper_bound(starts_.begin(), starts_.end(), period) -
                             starts_.begin());
}

// Origins that are close together share most of their horizon, and a wide panel has more of them
// than a ridge needs. So only some are learned from, once there have been a good many.
double Forecaster::sampled_share(Index period, bool timed) const {
  const double series = std::max(1.0, started_by(period));
  const double most = kMostOriginsInPeriod / series;
  if (timed) return std::min(1.0, most);
  const double so_far =
      series * static_cast<double>(1 + std::max<Index>(0, period - starts_.front()));
  const double usual = (features_.season() >= 24 ? 4 : 6) / static_cast<double>(settings_.horizon);
  return std::min({1.0, most, settings_.effort * std::max(usual, kOriginsBeforeSampling / so_far)});
}

Index Forecaster::judged_steps(Pool::Kind kind, Index period) const {
  const Index H = settings_.horizon;
  const bool is_young = started_by(period) * static_cast<double>(period - starts_.front()) < 500;
  return std::min<Index>(H, kind == Pool::kTimed || is_young ? 48 : 4);
}

std::optional<Index> Forecaster::first_too_late(const Panel& rows) const {
  const Series* own = nullptr;
  for (Index i = 0; i < rows.count; ++i) {
    if (i == 0 || rows.series[i] != rows.series[i - 1])
      own = &series_.find(static_cast<Key>(rows.series[i]));
    const Index period = rows.periods[i];
    if (period > own->latest - lateness_ || rows.values[i] != rows.values[i]) continue;
    const auto holds = [&](const auto& gap) { return gap[0] <= period && period <= gap[1]; };
    if (period < own->first || period > own->settled.last_period() ||
        std::any_of(own->gaps.begin(), own->gaps.end(), holds)) {
      return i;
    }
  }
  return std::nullopt;
}

// Puts a series' rows in their places. A gap in a row that is sent again erases nothing.
void Forecaster::merge(Run& run, const Panel& rows) {
  Series& own = *run.own;
  const Index width = settings_.inputs;
  const std::int64_t *const all = rows.periods, *const end = all + run.end_row;
  run.before = own.latest;
  run.first_row = std::upper_bound(all + run.first_row, end, own.latest - lateness_) - all;
  for (Index i = run.first_row; i < run.end_row; ++i) {
    if (rows.values[i] != rows.values[i]) continue;
    if (own.first == kNever || all[i] < own.first) own.first = all[i];
    own.latest = std::max<Index>(own.latest, all[i]);
  }
  run.next = run.before == kNever ? own.first : run.before;
  const std::int64_t* const first = std::lower_bound(all + run.first_row, end, own.first);
  const std::int64_t* const last = std::upper_bound(first, end, own.latest + settings_.horizon);
  if (first == last) return;
  own.values.cover(*first, own.latest + 1);
  own.inputs.cover(*first, last[-1] + 1);
  bool changes_past = false;
  for (Index i = first - all; i < last - all; ++i) {
    const auto put = [&](double& cell, double value) {
      if (value != value || value == cell) return;
      changes_past |= all[i] <= run.before;
      cell = value;
    };
    if (rows.values[i] == rows.values[i]) {
      double& cell = *own.values.change(all[i]);
      values_learned_ += cell != cell;
      put(cell, rows.values[i]);
    }
    for (Index j = 0; j < width; ++j) {
      const double value = rows.inputs[i * width + j];
      const double previous =
          i > first - all ? rows.inputs[(i - 1) * width + j] : own.inputs.at(run.before, j);
      if (!is_same(value, previous) && (i > first - all || run.before != kNever))
        input_varies_[j] = 1;
      put(own.inputs.change(all[i])[j], value);
    }
  }
  if (changes_past || !own.current) catch_up(own, run.before);
}

void Forecaster::step(const Series& own, series::Filter& filter, Index period) const {
  if (own.values.has(period)) filter.learn(*design_, period, own.values, own.inputs);
}

void Forecaster::catch_up(Series& own, Index latest) const {
  own.current = own.settled;
  for (Index period = latest - lateness_ + 1; period <= latest && latest != kNever; ++period) {
    step(own, *own.current, period);
  }
}

void Forecaster::advance(Run& run, Index end, const Backtest* backtest,
                         std::vector<Event>& events) const {
  Series& own = *run.own;
  const Index H = settings_.horizon, closed = own.latest - lateness_;
  for (; run.next <= std::min(end, own.latest); ++run.next) {
    const Index period = run.next;
    series::Filter& filter = *own.current;
    if (const double value = own.values.at(period); period > run.before && value == value) {
      step(own, filter, period);
      auto due = own.waiting.begin();
      for (; due != own.waiting.end() && due->origin + H <= period; ++due) {
        const auto draw =
            static_cast<Index>(series::nested_key(~run.key, static_cast<double>(due->origin)));
        events.push_back({period, kind_of(*due), draw, run.key, &own, std::move(*due)});
      }
      own.waiting.erase(own.waiting.begin(), due);
      const double draw =
          0x1p-52 * static_cast<double>(series::nested_key(run.key, static_cast<double>(period)));
      if (filter.age() >= fewest_to_learn() && draw < sampled_share(period, is_timed(period))) {
        Outlook outlook = filter.outlook(*design_, period, H);
        if (is_learnable(outlook)) own.waiting.push_back(std::move(outlook));
      }
    }
    if (period == closed && period > run.before) own.settled = filter;
    if (backtest && period < own.latest && filter.age() >= kFewestToBacktest &&
        period >= backtest->first && period < backtest->end &&
        series::floor_remainder(period - backtest->anchor, backtest->every) == 0) {
      events.push_back(
          {period, Pool::kKinds, 0, run.key, &own, filter.outlook(*design_, period, H)});
    }
  }
}

Scores Forecaster::learn(const Panel& rows, Backtest* backtest, const Call& call) {
  Scores scores(settings_.horizon);
  if (rows.count == 0) return scores;
  std::vector<Run> runs;
  bool has_new_starts = false;
  for (Index i = 0, end; i < rows.count; i = end) {
    bool has_value = false;
    for (end = i; end < rows.count && rows.series[end] == rows.series[i]; ++end) {
      has_value |= rows.values[end] == rows.values[end];
    }
    const auto key = static_cast<Key>(rows.series[i]);
    if (latest(key) == kNever) {
      if (!has_value) continue;
      keys_.push_back(key);
    }
    Run& run = runs.emplace_back(Run{key, &series_.edit(key), i, end, 0, 0});
    const Index first = run.own->first;
    merge(run, rows);
    has_new_starts |= run.own->first != first;
    if (runs.size() % 256 == 0) call.team.poll();
  }
  if (has_new_starts) list_starts();

  constexpr Index kSeriesPerTask = 32;
  const auto count = static_cast<Index>(runs.size()),
             tasks = (count + kSeriesPerTask - 1) / kSeriesPerTask;
  const Selection ends = stretch_ends(rows, count);
  const auto stretches = static_cast<Index>(ends.size());
  for (Index s = 0; s < stretches; ++s) {
    std::vector<std::vector<Event>> found(static_cast<std::size_t>(tasks));
    call.team.run(tasks, 3e4 * static_cast<double>(rows.count / stretches), [&](Index task) {
      for (Index r = task * kSeriesPerTask; r < std::min(count, (task + 1) * kSeriesPerTask); ++r) {
        advance(runs.data()[r], ends.data()[s], backtest, found.data()[task]);
      }
    });
    std::vector<const Event*> events;
    for (const std::vector<Event>& own : found) {
      for (const Event& event : own) events.push_back(&event);
    }
    judge(events, backtest, scores, call.team);
    if (call.watch) call.watch(rows.count * (s + 1) / stretches, rows.count);
  }
  call.team.run(count, 3e4 * static_cast<double>(count), [&](Index r) { finish(runs.data()[r]); });
  return scores;
}

// Closes the periods that have become too old to change.
void Forecaster::finish(const Run& run) const {
  Series& own = *run.own;
  const Index closed = own.latest - lateness_;
  const Index first = std::max(own.first, run.before - lateness_ + 1);
  for (Index period = first; period <= closed; ++period) {
    if (const double value = own.values.at(period); value == value) {
      if (closed <= run.before) step(own, own.settled, period);
    } else if (own.gaps.back()[1] == period - 1) {
      own.gaps.back()[1] = period;
    } else {
      std::rotate(own.gaps.begin(), own.gaps.begin() + 1, own.gaps.end());
      own.gaps.back() = {period, period};
    }
  }
  own.values.trim(own.latest + 1);
  own.inputs.trim(own.latest + 1 + settings_.horizon);
}

void Forecaster::list_starts() {
  starts_.clear();
  for (const Key key : keys_) starts_.push_back(series_.find(key).first);
  std::sort(starts_.begin(), starts_.end());
}

void Forecaster::judge(std::vector<const Event*>& events, Backtest* backtest, Scores& scores,
                       Team& team) {
  // By their draws, so that those that reach the bands are a fair sample.
  std::sort(events.begin(), events.end(), [](const Event* a, const Event* b) {
    return std::tie(a->period, a->order, a->draw, a->key) <
           std::tie(b->period, b->order, b->draw, b->key);
  });
  Scores unwanted(settings_.horizon);
  std::vector<Origin> origins;
  Pool::Workspace work;
  for (auto first = events.begin(), end = first; first != events.end(); first = end) {
    const Index period = (*first)->period;
    const int order = (*first)->order;
    origins.clear();
    for (; end != events.end() && (*end)->period == period && (*end)->order == order; ++end) {
      origins.push_back((*end)->origin());
    }
    team.poll();
    if (order == Pool::kKinds) {
      record(&*first, origins, *backtest, scores, team);
      continue;
    }
    const auto kind = static_cast<Pool::Kind>(order);
    std::optional<Pool>& pool = pools_[static_cast<std::size_t>(kind)];
    if (!pool) pool.emplace(kind, features_, settings_.seed);
    const auto count = static_cast<Index>(origins.size());
    const Index steps = judged_steps(kind, period);
    // The bands' errors should come from a whole season.
    const Index per_period = std::max<Index>(
        1, 1024 / std::max<Index>(8, kind == Pool::kTimed ? 1 : features_.season()));
    const Index banded = per_period * settings_.horizon / steps;
    for (Index i = 0; i < count; i += Pool::kMostOrigins) {
      pool->learn(origins.data() + i, std::min(Pool::kMostOrigins, count - i), period, steps,
                  banded - i, backtest ? unwanted : scores, work, team);
    }
    const bool timed = kind == Pool::kTimed;
    const double pace = started_by(period) * sampled_share(period, timed) /
                        static_cast<double>(timed ? features_.season() : 1);
    pool->end_period(period, pace, steps, team);
  }
}

void Forecaster::record(const Event* const* events, const std::vector<Origin>& origins,
                        Backtest& backtest, Scores& scores, Team& team) const {
  std::vector<double> shares = backtest.shares;
  shares.insert(shares.end(), {Scores::kTail, 1 - Scores::kTail});
  const Index H = settings_.horizon, width = 1 + static_cast<Index>(shares.size());
  Matrix made(static_cast<Index>(origins.size()) * H, width);
  issue(origins, shares, made.data(), team);
  for (Index n = 0; n < made.rows(); ++n) {
    const Event& event = *events[n / H];
    const Index step = n % H;
    const double value = event.own->values.at(event.period + 1 + step), *own = &made(n, 0);
    if (value != value) continue;
    scores.add(step, value, *own, features_.seasonal_naive(event.origin(), step),
               {own[width - 2], own[width - 1]});
    backtest.rows.insert(backtest.rows.end(),
                         {static_cast<double>(event.key), static_cast<double>(event.period),
                          static_cast<double>(step + 1), value});
    backtest.rows.insert(backtest.rows.end(), own, own + width - 2);
  }
}

void Forecaster::Series::archive(RecordArchive& record) {
  const auto period = [&](Index& value) { record.within(value, kNever, -kNever); };
  period(first);
  period(latest);
  for (auto& gap : gaps) std::for_each(gap.begin(), gap.end(), period);
  record(values, inputs, settled);
}

void Forecaster::archive(Archive archive) {
  Matrix members = design_->bank.members();
  archive.rows("members", members);
  archive.require(series::Bank::are_members(members), "members");
  if (archive.loading()) {
    design_ = design_for(settings_, std::move(members));
    features_ = Features(design_, settings_.horizon);
    series_ = series::Store<Series>(blank_series(), series::Store<Series>::kNoLimit);
  }
  archive.field("input_varies", input_varies_);
  archive.count("values_learned", values_learned_);
  series_.archive(archive, "series");
  RecordArchive::list(archive, "keys", keys_);
  archive.require(static_cast<Index>(keys_.size()) == series_.size(), "keys");

  struct Waiting {
    Key key;
    Outlook outlook;

    void archive(RecordArchive& record) { record(key, outlook); }
  };
  std::vector<Waiting> waiting;
  for (const Key key : keys_) {
    const Series& own = series_.find(key);
    archive.require(
        own.first != kNever && own.first <= own.latest && own.values.end() == own.latest + 1 &&
            (own.settled.age() == 0 || own.settled.last_period() <= own.latest - lateness_),
        "series");
    for (const Outlook& outlook : own.waiting) waiting.push_back({key, outlook});
  }
  RecordArchive::list(archive, "waiting", waiting, {0, Outlook(*design_, settings_.horizon)});
  for (std::size_t kind = 0; kind < Pool::kKinds; ++kind) {
    const std::string name = "pool" + std::to_string(kind);
    bool exists = pools_[kind].has_value();
    archive.flag(name, exists);
    if (!exists) continue;
    if (archive.loading())
      pools_[kind].emplace(static_cast<Pool::Kind>(kind), features_, settings_.seed);
    pools_[kind]->archive(archive.section(name));
  }
  if (!archive.loading()) return;
  list_starts();
  for (const Key key : keys_) catch_up(series_.edit(key), latest(key));
  for (Waiting& own : waiting) {
    archive.require(latest(own.key) != kNever, "waiting");
    series_.edit(own.key).waiting.push_back(std::move(own.outlook));
  }
}

}  // namespace kforward::forecast
