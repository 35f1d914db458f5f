// The search for a design. Every candidate is a group of features as the stream would have had
// them, from labels that were due. It is taken if it explains what the inputs, the latest labels
// and the earlier picks do not, by more than chance would. So shuffled rows get no lags at all.
#include "kforward/series/seasons.hpp"
#include "kforward/stream/layout.hpp"
#include "kforward/stream/stepwise.hpp"

namespace kforward::stream {
namespace {

constexpr Index kMostRowsScored = 3072;  // The latest. Earlier ones still fill the profiles.
constexpr Index kMostInputsScored = 64;
constexpr std::size_t kMostLags = 4;
constexpr std::size_t kMostChanging = 8;
constexpr Index kLongestSingleLag = 16;
constexpr double kLeastShare = 0.01;

// A profile, a lag, or the changes of an input.
struct Candidate {
  // A pair's keys are rarer than those of its parts, so it must be clearly better.
  void judge(const Stepwise& fit) {
    gain = fit.gain(features);
    if (grouping.second.column != KeyPart::kNone) gain.statistic *= 0.9;
  }

  Grouping grouping;
  Index index;  // The lag or the input. A profile has 0.
  Matrix features;
  Stepwise::Gain gain;
};

// Puts the best first, and of equals the earlier.
void keep_best(std::vector<Candidate>& pool, std::size_t count) {
  std::vector<Candidate> best;
  while (best.size() < count && !pool.empty()) {
    const auto next = std::max_element(pool.begin(), pool.end(), [](const auto& a, const auto& b) {
      return a.gain.merit() < b.gain.merit();
    });
    best.push_back(std::move(*next));
    pool.erase(next);
  }
  pool = std::move(best);
}

class Search {
 public:
  Search(const Settings& settings, const Sample& sample, Design& design, Team& team)
      : settings_(settings), sample_(sample), design_(design), team_(team), n_(sample.rows.rows()) {
    read_labels();
    Selection named = settings.by;
    named.push_back(settings.time_column());
    discrete_ = discrete_columns(sample.rows, settings.first_code(), named);
    if (settings.finds_lags && settings.by.empty()) {
      FoundSeries found = find_series(settings, sample, values_, discrete_);
      design.by = std::move(found.by);
      may_be_one_series_ = !design.by.empty() && !found.is_certain;
    }
    design.timing = layout_.emplace(settings, sample, design.by).timing();
    follow_series();
  }

  void run() {
    const Index slots = design_.slots;
    Stepwise fit(scored(slots, [&](Index i, Index s) { return values_(i, s); }),
                 std::max<Index>(1, slots - 1), team_);
    const auto previous = [&](Index i, Index s) { return value_at(before(i, 1), s); };
    // A short stream needs little evidence, since lags cost it little.
    const Stepwise::Gain own = fit.gain(scored(slots, previous));
    const double chance = 2.5 * own.freedom + 1.5 * std::log(static_cast<double>(n_));
    const bool is_panel = !design_.by.empty() && !may_be_one_series_ && !settings_.classifier;
    design_.serial |= settings_.finds_lags && (own.statistic > chance || is_panel);
    fit.take(scaled_inputs(std::min(kMostInputsScored, length(scored_) / 8)));
    const Index latest = settings_.classifier ? 2 : 3;
    if (settings_.uses_lags()) {
      const Matrix lagged = scored(latest * slots, [&](Index i, Index c) {
        return value_at(before(known(i), c / slots), c % slots);
      });
      design_.serial |= fit.gain(lagged).merit() > 0;
      fit.take(lagged);
      if (design_.timing.clocked && !design_.by.empty()) {  // Series share the shocks of a time.
        const Groups times(sample_.rows, {settings_.time_column()});
        std::vector<std::size_t> clusters;
        for (const Index i : scored_) clusters.push_back(times[i]);
        fit.cluster(clusters, 12);
      }
      choose_changes(fit);
    }
    if (settings_.lags.empty()) choose_memories(fit);
    choose_seasons();
    if (!design_.serial) design_.changing.clear();
    design_.latest = design_.serial && settings_.finds_lags ? latest : 0;
  }

 private:
  Row row(Index i) const { return sample_.row(i); }
  bool labelled(Index i) const { return sample_.weights[i] > 0; }
  double standard(Index i) const { return (sample_.labels[i] - design_.centre) / design_.spread; }
  double value_at(Index i, Index slot) const { return i < 0 ? means_[slot] : values_(i, slot); }
  Index known(Index i) const { return layout_->known(i); }
  Index before(Index i, Index periods) const { return layout_->before(i, periods); }

  // Variables for Stepwise, from cell(row, variable).
  template <class Cell>
  Matrix scored(Index count, const Cell& cell) const {
    Matrix variables(count, length(scored_));
    double* out = variables.data();
    for (Index c = 0; c < count; ++c) {
      for (const Index i : scored_) *out++ = cell(i, c);
    }
    return variables;
  }

  // values_ has targets in deviations from their mean, or classes one-hot.
  void read_labels() {
    for (Index i = 0; i < n_; ++i) {
      if (labelled(i)) scored_.push_back(i);
    }
    const Index slots = design_.slots;
    if (!settings_.classifier) {
      Matrix targets = scored(1, [&](Index i, Index) { return sample_.labels[i]; });
      targets.resize(targets.size(), 1);
      const Scaling found(ColumnMoments(targets, nullptr));
      design_.centre = found.centre[0];
      const double otherwise = design_.centre != 0 ? 1e-3 * std::abs(design_.centre) : 1;
      design_.spread = std::max(kSmallestWeight, found.scale[0] > 0 ? found.scale[0] : otherwise);
    }
    values_.setZero(n_, slots);
    means_.setZero(slots);
    for (const Index i : scored_) {
      for (Index s = 0; s < slots; ++s)
        means_[s] += values_(i, s) = label_part(standard(i), s, slots);
    }
    for (double& mean : means_) mean /= static_cast<double>(scored_.size());
  }

  void follow_series() {
    double steps = 0, count = 0;
    scored_.clear();
    for (Index i = 0; i < n_; ++i) {
      const Index previous = before(i, 1);
      if (!labelled(i)) {
        for (Index s = 0; s < design_.slots; ++s) values_(i, s) = value_at(previous, s);
      } else if (layout_->is_step(i)) {
        scored_.push_back(i);
        if (previous >= 0) steps += std::abs(values_(i, 0) - values_(previous, 0));
        count += previous >= 0;
      }
    }
    scored_.erase(scored_.begin(), scored_.end() - std::min(length(scored_), kMostRowsScored));
    design_.step =
        std::max(kSmallestWeight, design_.spread * (steps > 0 ? std::max(1e-6, steps / count) : 1));
  }

  Matrix scaled_inputs(Index most) const {
    Selection columns;
    for (Index j = 0; j < settings_.inputs && length(columns) < most; ++j) {
      if (design_.inputs.has_own_place(j)) columns.push_back(j);
    }
    return scored(length(columns), [&](Index i, Index c) {
      return design_.inputs.scaled(row(i), columns[static_cast<std::size_t>(c)]);
    });
  }

  void choose_changes(Stepwise& fit) {
    std::vector<Candidate> found;
    for (const Index column : settings_.numbers) {
      if (!design_.inputs.has_own_place(column)) continue;
      team_.poll();
      const auto scaled = [&](Index i) { return design_.inputs.scaled(row(i), column); };
      Matrix earlier(n_, 3);  // The value before, the mean before, and the value at the last label.
      for (Index i = 0; i < n_; ++i) {
        const Index previous = before(i, 1);
        earlier(i, 0) = scaled(previous < 0 ? i : previous);
        const double mean = previous < 0 ? earlier(i, 0) : earlier(previous, 1);
        earlier(i, 1) = mean + design_.rates.slow * (earlier(i, 0) - mean);
        earlier(i, 2) = scaled(known(i) < 0 ? i : known(i));
      }
      // From 0 the changes, and at −1 the input itself.
      const auto variables = [&](Index first, Index end) {
        return scored(end - first, [&](Index i, Index c) {
          return scaled(i) - (first + c < 0 ? 0.0 : earlier(i, first + c));
        });
      };
      const Index kinds = 2 + design_.late;
      Matrix changes = variables(0, kinds);
      const Stepwise::Gain gain = fit.gain(changes);
      // A change holds the input itself, which says nothing about order and may not be taken yet.
      design_.serial |=
          gain.merit() > 10 &&
          fit.gain(variables(-1, kinds)).merit() - fit.gain(variables(-1, 0)).statistic > 10;
      if (gain.statistic <= 1.5 * gain.freedom) continue;
      found.push_back({{}, column, std::move(changes), gain});
      keep_best(found, kMostChanging);
    }
    for (const Candidate& candidate : found) {
      design_.changing.push_back(candidate.index);
      if (candidate.gain.merit() > 0) fit.take(candidate.features);
    }
    std::sort(design_.changing.begin(), design_.changing.end());
  }

  // Of some of the series, by period and with NaN in a gap.
  std::vector<std::vector<double>> latest_values() const {
    std::vector<std::int64_t> series, periods;
    std::vector<double> values;
    for (const Selection& rows : layout_->steps()) {
      for (const Index i : rows) {
        series.push_back(static_cast<std::int64_t>(layout_->series()[i]));
        periods.push_back(layout_->place(i).position);
        values.push_back(labelled(i) ? values_(i, 0) : NAN);
      }
    }
    return series::sample_series(series.data(), periods.data(), values.data(), length(values));
  }

  Selection periods() const {
    std::vector<std::vector<double>> all_series = latest_values();
    for (std::vector<double>& own : all_series) {
      for (std::size_t k = 1; k < own.size(); ++k) {
        if (std::isnan(own[k])) own[k] = own[k - 1];
      }
      own.erase(own.begin(), own.end() - std::min(length(own), kMostRowsScored));
    }
    return series::likely_periods(all_series);
  }

  void choose_seasons() {
    Timing& timing = design_.timing;
    if (timing.regular) timing.seasons = timing.frequency.seasons();
    if (!design_.serial || settings_.classifier) return;
    timing.seasons = series::find_seasons(latest_values(), timing.seasons);
    // A wide panel's last design may see too few periods to put its season to a test.
    const Index season = timing.season();
    const double periods = static_cast<double>(n_) / timing.crowd;
    if (settings_.finds_lags && timing.crowd > 256 && periods < 3 * static_cast<double>(season) &&
        design_.profiles.empty()) {
      design_.profiles.push_back({{KeyPart::kPeriod, {1, 0, season}}, {}});
    }
  }

  std::vector<KeyPart> calendar() const {
    const Index column = settings_.wall_clock_column();
    std::vector<KeyPart> parts;
    if (!sample_.has_dates(settings_)) return parts;
    for (const auto& cycle : series::calendar_cycles(design_.timing.interval))
      parts.push_back({column, cycle});
    return parts;
  }

  // The slow mean comes first. It alone does not depend on the order of the rows.
  Candidate profile_candidate(const Grouping& grouping, const Stepwise& fit) const {
    team_.poll();
    const Index slots = design_.slots;
    Groups groups;
    for (Index i = 0; i < n_; ++i) {
      groups.add(grouping.key(row(i), layout_->series()[i], layout_->place(i).period));
    }
    std::vector<Smoother> profiles(groups.count(), Smoother(slots));
    Matrix all(n_, settings_.classifier ? 2 * slots : 5);
    for (Index i = 0, released = 0; i < n_; ++i) {
      for (; released < layout_->released_before(i); ++released) {
        const Index due = layout_->released().data()[released];
        if (labelled(due)) profiles[groups[due]].update(standard(due), true, design_.rates);
      }
      const Smoother& own = profiles[groups[i]];
      for (Index s = 0; s < slots; ++s) {
        const double otherwise = value_at(design_.serial ? known(i) : -1, s);
        all(i, s) = own.count > 0 ? own.slow[s] : otherwise;
        all(i, slots + s) = own.count > 0 ? own.fast[s] : otherwise;
      }
      if (settings_.classifier) continue;
      all(i, 2) = own.count > 0 ? own.last : all(i, 0);
      // What the profile said of the last known label, whose residual may persist.
      all(i, 3) = all(known(i) < 0 ? i : known(i), 0);
      all(i, 4) = all(known(i) < 0 ? i : known(i), 2);
    }
    Matrix features = scored(settings_.finds_lags ? all.cols() : slots,
                             [&](Index i, Index c) { return all(i, c); });
    Candidate made{grouping, 0, std::move(features), {}};
    made.judge(fit);
    return made;
  }

  Candidate lag_candidate(Index lag, const Stepwise& fit) const {
    Matrix features = scored(design_.slots, [&](Index i, Index s) {
      return value_at(std::min(before(i, lag), known(i)), s);
    });
    const Stepwise::Gain gain = fit.gain(features);
    return {{}, lag, std::move(features), gain};
  }

  std::vector<Candidate> candidates(const Stepwise& fit) const {
    std::vector<KeyPart> parts = calendar(), partners = parts;
    for (const auto [column, values] : discrete_) {
      if (std::count(design_.by.begin(), design_.by.end(), column) > 0) continue;
      // One row tells little of a class, so a classifier's keys must repeat more often.
      if (settings_.classifier && 24 * values > n_) continue;
      // A network tells a few values apart by itself.
      if (settings_.classifier && !design_.serial && values <= 8) continue;
      parts.push_back({column});
      if (values <= 32 && partners.size() < 12) partners.push_back(parts.back());
    }
    std::vector<Candidate> profiles, lags;
    if (settings_.finds_lags) {
      const double interval = design_.timing.interval;
      const double origin = row(scored_.back())[settings_.time_column()];
      for (const Index period : periods()) {
        parts.push_back({KeyPart::kPeriod, {1, 0, period}});
        if (interval == 0 || design_.timing.regular || origin == kNoTime) continue;
        parts.push_back({settings_.time_column(), {interval, origin - interval / 2, period}});
      }
      const Index first = design_.timing.lead - 1;
      const Index last =
          std::min(first + kLongestSingleLag / (settings_.classifier ? 2 : 1), kLongestLag);
      for (Index lag = first + 3; lag <= last; ++lag) lags.push_back(lag_candidate(lag, fit));
    }
    for (const KeyPart& part : parts) profiles.push_back(profile_candidate({part, {}}, fit));
    keep_best(profiles, 8);
    const std::size_t singles = std::min<std::size_t>(2, profiles.size());
    for (std::size_t k = 0; k < singles && profiles[k].gain.merit() > -10; ++k) {
      const KeyPart first = profiles[k].grouping.first;
      for (const KeyPart& second : partners) {
        if (!(second == first)) profiles.push_back(profile_candidate({first, second}, fit));
      }
    }
    if (may_be_one_series_) profiles.push_back(profile_candidate({{}, {}, true}, fit));
    keep_best(profiles, 8);
    keep_best(lags, kMostLags);
    for (Candidate& lag : lags) profiles.push_back(std::move(lag));
    return profiles;
  }

  void choose_memories(Stepwise& fit) {
    const auto most_profiles = std::size_t{settings_.classifier ? 2u : 3u};
    std::vector<Candidate> pool = candidates(fit);
    while (!pool.empty()) {
      keep_best(pool, pool.size());
      const Candidate best = std::move(pool.front());
      pool.erase(pool.begin());
      if (best.gain.merit() <= 0 || best.gain.share < kLeastShare) break;
      if (best.index > 0) {
        design_.lags.push_back(best.index);
        design_.serial = true;
      } else if (design_.profiles.size() < most_profiles) {
        design_.profiles.push_back(best.grouping);
        fit.take(best.features.topRows(design_.slots));
        design_.serial |= best.grouping.first.column < 0 || fit.gain(best.features).merit() > 10;
      } else {
        continue;
      }
      fit.take(best.features);
      team_.poll();
      for (Candidate& other : pool) other.judge(fit);
    }
    std::sort(design_.lags.begin(), design_.lags.end());
  }

  const Settings& settings_;
  const Sample& sample_;
  Design& design_;
  Team& team_;
  Index n_;
  Selection scored_;
  Matrix values_;
  RowVector means_;
  std::vector<DiscreteColumn> discrete_;
  bool may_be_one_series_ = false;  // Whether they were found, and the row before may yet tell.
  std::optional<Layout> layout_;
};

}  // namespace

void Design::search(const Settings& settings, const Sample& sample, Team& team) {
  Search(settings, sample, *this, team).run();
}

}  // namespace kforward::stream
