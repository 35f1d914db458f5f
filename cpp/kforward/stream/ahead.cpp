#include "kforward/stream/ahead.hpp"

namespace kforward::stream {
namespace {

constexpr Index kGroups = 5;           // Of steps: each has four times those of the last.
constexpr Index kMostSeries = 20'000;  // That have smoothers of their own.
constexpr Index kMostTriedSeries = 256;
constexpr Index kMostFresh = 16;  // Labels of a series.
constexpr Index kMostFreshInAll = 1024;
constexpr Index kSpans[] = {5, 13, 47, 7, 191, 4, 23, 9, 61};
constexpr double kPriorTrials = 15;  // What the members' first weights are worth.
constexpr double kMost = 12;         // Of a feature or a correction, in its unit.
constexpr double kMeanSize = 0.8;    // Of a normal error, in deviations.

forecast::Settings settings_for(const Timing& timing, Index seed) {
  forecast::Settings settings;
  settings.seasons = timing.seasons;
  settings.frequency.step = 1;
  if (timing.regular) settings.frequency = timing.frequency;
  const Index season = timing.seasons.empty() ? 1 : std::lround(timing.seasons.front());
  settings.horizon = season > 12 ? 48 : season == 12 ? 18 : season >= 5 ? 28 : 12;
  settings.seed = seed;
  settings.has_usual_origin = false;
  // A few series have little to pool, and for one the regressions here do as well.
  settings.effort = timing.crowd < 2 ? 0 : std::clamp(timing.crowd / 16, 0.2, 1.0);
  return settings;
}

Recipe linear_recipe(Index width, double crowd, double alpha) {
  const double trials = 4000 * std::clamp(crowd / 32, 1.0, 8.0);
  return {kLinear, width, /*nodes=*/0, {1 - 1 / trials, /*block=*/32}, alpha};
}

template <std::size_t kSize>
Vector as_vector(const std::array<double, kSize>& values) {
  return Eigen::Map<const Vector>(values.data(), kSize);
}

}  // namespace

Ahead::Ahead(const Timing& timing, Index seed)
    : settings_(settings_for(timing, seed)),
      lead_(std::clamp<Index>(timing.lead, 1, 512)),
      stacks_(Trial::kStacks, {linear_recipe(Trial::kFeatures, timing.crowd, 20), 1, 0}),
      error_model_(linear_recipe(Trial::kErrorFeatures, timing.crowd, 50), 1, 0),
      losses_(Matrix::Zero(kGroups, Trial::kMembers + 1)) {}

std::optional<Ahead::Path> Ahead::path(Key series, const Labels& more, Team& team) const {
  const auto found = fresh_.find(series);
  Labels labels = found == fresh_.end() ? Labels() : found->second;
  labels.insert(labels.end(), more.begin(), more.end());
  if (forecaster_) return forecaster_->glimpse(series, labels, team);
  return labels.empty() ? std::nullopt
                        : forecast::Forecaster(settings_).glimpse(series, labels, team);
}

Index Ahead::group_of(Index step) const {
  Index group = 0;
  for (Index beyond = std::min(step, farthest_) - lead_; beyond > 1 && group + 1 < kGroups;
       beyond /= 4)
    ++group;
  return group;
}

double Ahead::nearness_of(Index step) const {
  return 3 / (2 + static_cast<double>(std::max<Index>(1, step - lead_ + 1)));
}

const std::optional<Ahead::Path>& Ahead::Paths::of(const Ahead& ahead, Key series, Team& team) {
  constexpr std::size_t kMostKept = 4096;
  if (made_.size() > kMostKept) made_.clear();
  const auto found = made_.find(series);
  if (found != made_.end()) return found->second;
  const auto more = labels_.find(series);
  return made_[series] = ahead.path(series, more == labels_.end() ? Labels() : more->second, team);
}

Trial Ahead::forecast(const Features& row, const History& history, double near, Paths& paths,
                      Team& team) const {
  const std::optional<Path>& path = paths.of(*this, row.series, team);
  // A path lacks the label of a leap in time.
  if (path && row.period > path->origin() && !history.has_leapt(row)) {
    const auto [mean, deviation] = path->at(row.period);
    return combine(row, history, near, row.period - path->origin(), mean, deviation, team);
  }
  const double size = history.usual_error(row) / kMeanSize;
  return combine(row, history, near, row.distance, history.level(row).last,
                 size * std::sqrt(static_cast<double>(row.distance)), team);
}

Trial Ahead::combine(const Features& row, const History& history, double near, Index step,
                     double mean, double deviation, Team& team) const {
  const History::Level level = history.level(row);
  const double usual = history.usual_error(row), plain = level.plain;
  const double nearness = nearness_of(step);
  const double steady = plain + level.residuals[1];
  Trial trial;
  trial.step = step;
  trial.is_sparse = level.is_sparse;
  trial.units = {std::max(kSmallestWeight, deviation), 2 * usual};
  trial.members = {mean, plain, 0, 0, history.design().recurs() ? near : steady};
  for (std::size_t s = 0; s < Trial::kStacks; ++s) {
    const double base = trial.members[s], unit = trial.units[s];
    double *out = trial.features[s].data(), *const end = out + Trial::kFeatures;
    const auto write = [&](double change, double factor = 1) {
      *out++ = factor * std::clamp(change / unit, -kMost, kMost);
    };
    if (s == Trial::kPath) {
      for (const double other : {plain, steady, level.slow}) write(other - base);
      for (const double other : {steady, plain + level.residuals[0], level.slow, level.last})
        write(other - base, nearness);
      for (const auto& own : level.profiles) write(own ? own->back() - base : 0);
      for (Index j = 0; j < history.design().inputs.width() && out < end; ++j)
        *out++ = std::clamp(row.plain[j], -4.0, 4.0) / 2;
    } else {
      write(mean - base);
      write(mean - base, nearness);
      for (const double residual : level.residuals) {
        for (const double factor : {nearness * nearness, nearness, 1.0}) write(residual, factor);
      }
      for (const auto& own : level.profiles) {
        for (std::size_t k = 0; k < 3; ++k) write(own ? (*own)[k] - base : 0);
      }
    }
    double shift = 0;
    stacks_[s].predict(as_vector(trial.features[s]), &shift, team);
    trial.members[Trial::kStacks + s] = base + unit * std::clamp(shift, -kMost, kMost);
  }
  mix(trial, usual);
  size_error(trial, row, history, steady, team);
  return trial;
}

// A member's weight is (least loss / own loss)^32. A group of steps borrows losses from the others.
void Ahead::mix(Trial& trial, double usual) const {
  const Index step = trial.step;
  const double mean = trial.members[Trial::kPath], size = kMeanSize * trial.units[Trial::kPath];
  // Until errors tell, the path is trusted unless the inputs explain far more than it does.
  const bool is_outdone =
      step <= 4 * lead_ + 8 && size > 4 * usual * std::sqrt(static_cast<double>(step));
  const double priors[] = {1, 1.5, 1.05, 1.5, is_outdone ? 0.7 : 1.3};
  const Index group = group_of(step);
  double all[Trial::kMembers + 1], total = 0;
  for (Index m = 0; m <= Trial::kMembers; ++m)
    all[m] = losses_(group, m) + 0.3 * losses_(std::max<Index>(0, group - 1), m) +
             0.03 * losses_.col(m).sum() + 1e-9;
  const double best = *std::min_element(all, all + Trial::kMembers) / all[Trial::kMembers];
  for (Index m = 0; m < Trial::kMembers; ++m) all[m] += kPriorTrials * priors[m] * best;
  const double least = *std::min_element(all, all + Trial::kMembers);
  for (Index m = 0; m < Trial::kMembers; ++m) {
    const double share = std::pow(least / all[m], 32);
    trial.value += share * (trial.members.data()[m] - mean);
    total += share;
  }
  trial.value = std::clamp(mean + trial.value / total, -kLargestValue, kLargestValue);
}

// As for a near row, a gamma regression predicts it, here relative to the path's own.
void Ahead::size_error(Trial& trial, const Features& row, const History& history, double steady,
                       Team& team) const {
  const Index step = trial.step;
  const double mean = trial.members[Trial::kPath], size = kMeanSize * trial.units[Trial::kPath];
  double* out = trial.error_features.data();
  history.describe_errors(row, trial.value, out + 6);
  out[0] = std::log(std::clamp(history.usual_error(row) / size, 0.02, 50.0));
  // A line in the logarithm of the step, with two bends.
  out[1] = std::log(static_cast<double>(std::max<Index>(1, std::min(step, farthest_) - lead_)));
  out[4] = 2 * std::min(out[1], 1.5);
  out[5] = std::max(out[1], 3.0);
  out[2] = std::log(0.5 + std::min(kMost, std::abs(steady - mean) / trial.units[Trial::kPath]));
  out[3] = out[0] * nearness_of(step);
  double log_size = 0;
  error_model_.predict(as_vector(trial.error_features), &log_size, team);
  trial.expected_size = size * std::exp(std::clamp(log_size, -4.0, 3.0));
  // A few spans may all have been calm by chance, so the size is raised by its own error.
  const double trials = losses_.col(Trial::kMembers).tail(kGroups - group_of(step)).sum();
  const double cautious = trial.expected_size * std::exp(0.6 / std::sqrt(0.1 + trials));
  trial.error_size = std::min(cautious, std::max(size, trial.expected_size));
}

Interval Ahead::band(double error_size, double level) const {
  const auto end = [&](double share) { return errors_.quantile(share) * error_size / kMeanSize; };
  return {std::min(0.0, end((1 - level) / 2)), std::max(0.0, end((1 + level) / 2))};
}

// A long span's rows all tell the same story, so ever fewer of them are tried.
Trial Ahead::try_out(Row values, const Features& placed, const Score& score, Team& team) {
  if (!vantage_ || placed.out_of_order) return {};
  const std::vector<Standing>& paths = vantage_->paths;
  const auto own =
      std::lower_bound(paths.begin(), paths.end(), placed.series,
                       [](const Standing& path, Key key) { return path.series < key; });
  if (own == paths.end() || own->series != placed.series) return {};
  const Index step = placed.period - own->origin;
  const double draw =
      0x1p-52 * static_cast<double>(nested_key(placed.series, static_cast<double>(placed.period)));
  History& history = vantage_->history;
  const bool recurs = history.design().recurs();
  const bool counts = step > lead_ && draw * static_cast<double>(step - lead_) <= 24;
  if (step < 1 || step > own->means.size() || !(counts || recurs)) return {};
  Features row = history.features(values, &placed);
  if (!row.has_lags || (recurs && row.skipped > 0)) return {};
  row.far = step > lead_;
  const double near = score(history, vantage_->plain, row);
  const Trial trial = row.far ? combine(row, history, near, step, own->means[step - 1],
                                        own->deviations[step - 1], team)
                              : Trial();
  if (recurs) {
    history.pass(values);
    history.enter(values, row);
    history.record_missing(row, row.far ? trial.value : near);
  }
  return counts ? trial : Trial();
}

void Ahead::learn(const Trial& trial, double label, double crowd, Team& team) {
  farthest_ = std::max(farthest_, trial.step);
  const Index group = group_of(trial.step);
  // Rows that are far out along one span share their error, and count as fewer.
  const auto beyond = static_cast<double>(std::max<Index>(1, trial.step - lead_));
  const double share = std::min(1.0, 4 / std::min(beyond, 24.0)),
               weight = std::min(1.0, 2 / std::sqrt(beyond));
  const double memory = 1 - share / (400 * std::clamp(crowd / 8, 1.0, 32.0));
  losses_(group, Trial::kMembers) = memory * losses_(group, Trial::kMembers) + share;
  // The median of slow sales is 0, so theirs are squared errors, which ask for the mean.
  const double unit =
      trial.units[Trial::kPlain] * std::sqrt(1 + static_cast<double>(trial.step / lead_) / 4) / 2;
  const double most = 8 * std::max(1.0, std::abs(label - trial.value) / unit);
  for (Index m = 0; m < Trial::kMembers; ++m) {
    const double miss =
        std::min(most, std::abs(label - trial.members.data()[m]) / unit) / std::max(1.0, most / 64);
    losses_(group, m) =
        memory * losses_(group, m) + share * (trial.is_sparse ? miss * miss / 2 : miss);
  }
  const double size = std::min(6.0, std::abs(label - trial.value) / trial.expected_size);
  const auto relative = [&](std::size_t s) {
    return trial.expected_size / (kMeanSize * trial.units[s]);
  };
  for (std::size_t s = 0; s < Trial::kStacks; ++s) {
    const double target = std::clamp((label - trial.members[s]) / trial.units[s], -kMost, kMost);
    const double spread =
        trial.is_sparse ? 1 : std::max(1.0, size) * std::clamp(relative(s), 0.2, 5.0);
    stacks_[s].learn(as_vector(trial.features[s]), target, weight / spread, team);
  }
  error_model_.learn(as_vector(trial.error_features), std::log(relative(Trial::kPath)) + size - 1,
                     weight, team);
  // The window is for their shape, and must hold many spans.
  credit_ += share / std::max(1.0, std::min(crowd, 256.0) / 8);
  if (credit_ < 1) return;
  credit_ -= 1;
  errors_.add(in_units(kMeanSize * (label - trial.value), trial.expected_size));
}

void Ahead::add(const Features& row, double label) {
  const bool is_full = forecaster_ && forecaster_->series_count() >= kMostSeries;
  if (is_full && forecaster_->latest(row.series) == forecast::Forecaster::kNever) return;
  if (!is_full && length(fresh_) >= kMostSeries && !fresh_.count(row.series)) return;
  Labels& own = fresh_[row.series];
  own.emplace_back(row.period, label);
  most_fresh_ = std::max(most_fresh_, length(own));
}

Index Ahead::span() const {
  return std::clamp<Index>(periods_ / 4, 4, kSpans[renewals_ % std::size(kSpans)]);
}

bool Ahead::catch_up(const History& history, const BufferedModel& plain, Team& team) {
  const bool is_due = periods_ + most_fresh_ - renewed_ >= std::max<Index>(span_, 4);
  if (most_fresh_ < kMostFresh && most_fresh_ * length(fresh_) < kMostFreshInAll && !is_due)
    return false;
  if (!forecaster_) forecaster_.emplace(settings_);
  const Team::Hold hold(team, true);
  forecaster_->learn(fresh_, team);
  fresh_.clear();
  periods_ += std::exchange(most_fresh_, 0);
  if (is_due) renew(history, plain, team);
  return true;
}

void Ahead::renew(const History& history, const BufferedModel& plain, Team& team) {
  renewed_ = periods_;
  span_ = span();
  ++renewals_;
  // Copying a wide panel's history takes as long as several of its periods do.
  if (history.series_count() > kMostTriedSeries) span_ = std::max<Index>(span_, 12);
  Vantage* const next = &vantage_.emplace(Vantage{history, plain, {}});
  const std::vector<Key>& keys = forecaster_->keys();
  const Index count = std::min(length(keys), kMostTriedSeries), steps = lead_ + span_;
  for (Index n = 0; n < count; ++n) {
    const Key key = keys.data()[(n * length(keys) / count + renewals_) % length(keys)];
    const Path own = *forecaster_->glimpse(key, {}, team);
    Standing& standing =
        next->paths.emplace_back(Standing{key, own.origin(), Vector(steps), Vector(steps)});
    own.write(steps, standing.means.data(), standing.deviations.data());
  }
  std::sort(next->paths.begin(), next->paths.end(),
            [](const Standing& a, const Standing& b) { return a.series < b.series; });
}

void Trial::archive(RecordArchive& record) {
  record(step, is_sparse, value, expected_size, error_size, units[0], units[1]);
  record.require(step == 0 || (units[0] > 0 && units[1] > 0 && expected_size > 0));
  for (double& own : members) record(own);
  for (auto& stack : features) {
    for (double& own : stack) record(own);
  }
  for (double& own : error_features) record(own);
}

void Ahead::Standing::archive(RecordArchive& record) {
  record(series);
  record.within(origin, forecast::Forecaster::kNever, -forecast::Forecaster::kNever);
  record(means, deviations);
}

void Ahead::archive(Archive archive, const History& history, const BufferedModel& plain) {
  bool has_begun = forecaster_ || !fresh_.empty(), has_forecaster = forecaster_.has_value(),
       has_vantage = vantage_.has_value();
  archive.flag("has_begun", has_begun);
  if (!has_begun) return;
  struct Fresh {
    Key series;
    Index period;
    double label;

    void archive(RecordArchive& record) {
      record(series, label);
      record.within(period, forecast::Forecaster::kNever / 2, -forecast::Forecaster::kNever / 2);
    }
  };
  std::vector<Fresh> fresh;
  for (const auto& [series, labels] : fresh_) {
    for (const auto& [period, label] : labels) fresh.push_back({series, period, label});
  }
  RecordArchive::list(archive, "fresh", fresh);
  for (std::size_t n = 0; archive.loading() && n < fresh.size(); ++n) {
    fresh_[fresh[n].series].emplace_back(fresh[n].period, fresh[n].label);
  }
  archive.count("most_fresh", most_fresh_);
  archive.count("periods", periods_);
  archive.count("renewed", renewed_);
  archive.count("renewals", renewals_);
  archive.number("credit", credit_, 0, 1);
  archive.count("span", span_, 512);
  archive.count("farthest", farthest_);
  archive.require(farthest_ > 0, "farthest");
  archive.field("losses", losses_, 0.0);
  for (std::size_t s = 0; s < stacks_.size(); ++s)
    stacks_[s].archive(archive.section("stack" + std::to_string(s)));
  error_model_.archive(archive.section("error_model"));
  errors_.archive(archive.section("errors"));
  archive.flag("has_forecaster", has_forecaster);
  if (has_forecaster && archive.loading()) forecaster_.emplace(settings_);
  if (has_forecaster) forecaster_->archive(archive.section("forecaster"));
  archive.flag("has_vantage", has_vantage);
  if (!has_vantage) return;
  Vantage* const own =
      archive.loading() ? &vantage_.emplace(Vantage{history.blank(), plain, {}}) : &*vantage_;
  const Vector steps = Vector::Zero(lead_ + span_);
  own->history.archive(archive.section("vantage.history"), true);
  own->plain.archive(archive.section("vantage.plain"));
  RecordArchive::list(archive, "vantage.paths", own->paths, {0, 0, steps, steps});
}

}  // namespace kforward::stream
