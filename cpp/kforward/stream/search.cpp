#include "kforward/stream/search.hpp"

#include "kforward/stream/stepwise.hpp"

namespace kforward::stream {
namespace {

constexpr Index kMostRowsScored = 3072;  // The latest. Earlier ones still fill the profiles.
constexpr Index kMostInputsScored = 64;
constexpr std::size_t kMostKeyColumns = 32;
constexpr std::size_t kMostLags = 4;
constexpr std::size_t kMostChanging = 8;
constexpr Index kLongestSingleLag = 16;
constexpr Index kLongestPeriod = 1024;
constexpr double kLeastShare = 0.01;

// Rows numbered by their key, from 0 in the order of arrival.
struct Groups {
  template <class KeyOf>
  Groups(Index rows, const KeyOf& key_of) {
    std::unordered_map<double, Index> numbers;
    for (Index i = 0; i < rows; ++i) {
      ids.push_back(numbers.try_emplace(key_of(i), numbers.size()).first->second);
    }
    count = numbers.size();
  }
  std::size_t operator[](Index row) const {
    return static_cast<std::size_t>(ids[static_cast<std::size_t>(row)]);
  }

  Selection ids;
  std::size_t count;
};

struct Candidate {
  Key key;
  Index lag = 0;  // In place of the key.
  Columns features;
  Stepwise::Gain gain;
};

template <class Item, class Score>
void keep_best(std::vector<Item>& items, std::size_t count, const Score& score) {
  std::stable_sort(items.begin(), items.end(),
                   [&](const Item& a, const Item& b) { return score(a) > score(b); });
  if (items.size() > count) items.erase(items.begin() + static_cast<Index>(count), items.end());
}

double merit_of(const Candidate& candidate) { return candidate.gain.merit(); }

class Search {
 public:
  Search(const Settings& settings, const Sample& sample, Design& design, Team& team)
      : settings_(settings), sample_(sample), design_(design), team_(team), n_(sample.rows.rows()) {
    read_labels();
    find_discrete_columns();
    if (settings.finds_lags && settings.by.empty()) find_series();
    follow_series();
    find_clock();
  }

  void run() {
    const Index slots = design_.slots;
    Stepwise fit(scored(slots, [&](Index i, Index s) { return values_(i, s); }),
                 std::max<Index>(1, slots - 1));
    const auto previous = [&](Index i, Index s) { return value_at(before(i, 1), s); };
    // A short stream is given the benefit of the doubt, since lags cost it little.
    const Stepwise::Gain own = fit.gain(scored(slots, previous));
    const double chance = 2.5 * own.freedom + 1.5 * std::log(static_cast<double>(n_));
    if (settings_.finds_lags && own.statistic > chance) design_.serial = 1;
    fit.take(scaled_inputs(std::min(kMostInputsScored, length(scored_) / 8)));
    const Index latest = settings_.classifier ? 2 : 3;
    if (settings_.uses_lags()) {
      const Columns lagged = scored(latest * slots, [&](Index i, Index c) {
        return value_at(before(known_[static_cast<std::size_t>(i)], c / slots), c % slots);
      });
      if (fit.gain(lagged).merit() > 0) design_.serial = 1;
      fit.take(lagged);
      choose_changes(fit);
    }
    if (settings_.lags.empty()) choose_memories(fit);
    if (!design_.serial) design_.changing.clear();
    design_.latest = design_.serial && settings_.finds_lags ? latest : 0;
  }

 private:
  Row row(Index i) const { return {sample_.rows.row(i).data(), settings_.width()}; }
  bool labelled(Index i) const { return sample_.weights[i] > 0; }
  double value_at(Index i, Index slot) const { return i < 0 ? means_[slot] : values_(i, slot); }

  // The row that many before this one in its series, or the series' first; −1 for none.
  Index before(Index i, Index count) const {
    if (i < 0) return -1;
    const auto at = static_cast<std::size_t>(i);
    if (count > 0 && positions_[at] == 0) return -1;
    return members_[series_[at]]
                   [static_cast<std::size_t>(std::max<Index>(0, positions_[at] - count))];
  }

  template <class Cell>
  Columns scored(Index width, const Cell& cell) const {
    Columns columns(length(scored_), width);
    for (Index c = 0; c < width; ++c) {
      for (Index r = 0; r < columns.rows(); ++r)
        columns(r, c) = cell(scored_[static_cast<std::size_t>(r)], c);
    }
    return columns;
  }

  // values_ has targets in deviations from their mean, or classes one-hot.
  void read_labels() {
    for (Index i = 0; i < n_; ++i) {
      if (labelled(i)) scored_.push_back(i);
    }
    const Index slots = design_.slots;
    if (!settings_.classifier) {
      Columns targets = scored(1, [&](Index i, Index) { return sample_.labels[i]; });
      const double first = targets(0, 0);
      targets.array() -= first;
      const double mean = targets.mean();
      design_.centre = first + mean;
      const double spread = std::sqrt((targets.array() - mean).square().mean());
      design_.spread = std::max(kSmallestWeight, spread > 0   ? spread
                                                 : first != 0 ? 1e-3 * std::abs(first)
                                                              : 1);
    }
    values_.setZero(n_, slots);
    for (const Index i : scored_) {
      for (Index s = 0; s < slots; ++s) values_(i, s) = label_part(standard(i), s, slots);
    }
    means_ = values_.colwise().sum() / static_cast<double>(scored_.size());
    scored_.erase(scored_.begin(), scored_.end() - std::min(length(scored_), kMostRowsScored));
  }
  double standard(Index i) const { return (sample_.labels[i] - design_.centre) / design_.spread; }

  void find_discrete_columns() {
    for (Index column = settings_.first_code(); column < settings_.width(); ++column) {
      if (column == settings_.time_column()) continue;
      if (discrete_.size() == kMostKeyColumns) break;
      if (std::count(settings_.by.begin(), settings_.by.end(), column) > 0) continue;
      const Groups groups(n_, [&](Index i) { return sample_.rows(i, column); });
      if (groups.count > 1 && 3 * groups.count <= 2 * static_cast<std::size_t>(n_)) {
        discrete_.emplace_back(column, groups.count);
      }
    }
  }

  // A column names the series if a row's label is far nearer to the last with that value than to
  // the row before. It must also be nearer than to that value's mean, or the column would be a
  // mere kind of row; unless there is one row for each time and value.
  void find_series() {
    double best = settings_.classifier ? 0.5 : 0.65;
    for (const auto& discrete : discrete_) {
      const Index column = discrete.first;
      const auto codes = sample_.rows.col(column).array();
      if (6 * discrete.second > static_cast<std::size_t>(n_) || (codes != codes.floor()).any())
        continue;
      const Groups groups(n_, [&](Index i) { return sample_.rows(i, column); });
      std::vector<Profile> seen(groups.count, Profile(design_.slots));
      double own = 0, mean = 0, across = 0, last = 0;
      Index repeats = 0;
      for (Index i = 0; i < n_; ++i) {
        if (!labelled(i)) continue;
        Profile& profile = seen[groups[i]];
        for (Index s = 0; profile.count > 0 && s < design_.slots; ++s) {
          own += std::abs(values_(i, s) - label_part(profile.last, s, design_.slots));
          across += std::abs(values_(i, s) - label_part(last, s, design_.slots));
          mean += std::abs(values_(i, s) - profile.slow[s]);
        }
        repeats += profile.count > 1;
        profile.absorb(last = standard(i), true, design_.rates);
      }
      if (repeats < 24 || !(own < best * across) || !(own < 0.85 * mean || completes_time(column)))
        continue;
      best = own / across;
      design_.series = {column};
    }
  }

  bool completes_time(Index column) const {
    const Index time = settings_.time_column();
    const Groups times(n_, [&](Index i) { return sample_.rows(i, time); });
    const Groups pairs(n_, [&](Index i) {
      return nested_key(static_cast<double>(times[i]), sample_.rows(i, column));
    });
    const auto rows = static_cast<std::size_t>(n_);
    return 3 * times.count <= 2 * rows && 20 * pairs.count >= 19 * rows;
  }

  void follow_series() {
    const Groups groups(n_, [&](Index i) { return design_.series_of(row(i)); });
    members_.resize(groups.count);
    Selection due(groups.count, -1);
    double steps = 0, count = 0;
    for (Index i = 0; i < n_; ++i) {
      if (const Index released = i - sample_.delay - 1; released >= 0)
        due[groups[released]] = released;
      known_.push_back(due[groups[i]]);
      series_.push_back(groups[i]);
      positions_.push_back(length(members_[groups[i]]));
      members_[groups[i]].push_back(i);
      const Index previous = before(i, 1);
      if (!labelled(i)) {
        for (Index s = 0; s < design_.slots; ++s) values_(i, s) = value_at(previous, s);
      } else if (previous >= 0) {
        steps += std::abs(values_(i, 0) - values_(previous, 0));
        ++count;
      }
    }
    design_.step =
        std::max(kSmallestWeight, design_.spread * (steps > 0 ? std::max(1e-6, steps / count) : 1));
  }

  void find_clock() {
    std::vector<double> gaps;
    std::size_t backwards = 0;
    for (Index i = 0; i < n_; ++i) {
      const Index previous = before(i, 1);
      if (previous < 0) continue;
      const double now = row(i)[settings_.time_column()],
                   then = row(previous)[settings_.time_column()];
      if (now == kNoTime || then == kNoTime) continue;
      backwards += now < then;
      if (now <= then) continue;
      gaps.push_back(now - then);
      origin_ = now;
    }
    if (gaps.empty() || 4 * backwards > gaps.size()) return;
    std::sort(gaps.begin(), gaps.end());
    design_.interval = gaps[gaps.size() / 2];
  }

  Columns scaled_inputs(Index most) const {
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
      Columns earlier(n_,
                      3);  // The value before, the mean before, and the value of the last label.
      const auto scaled = [&](Index i) { return design_.inputs.scaled(row(i), column); };
      for (Index i = 0; i < n_; ++i) {
        const Index previous = before(i, 1), known = known_[static_cast<std::size_t>(i)];
        earlier(i, 0) = scaled(previous < 0 ? i : previous);
        const double mean = previous < 0 ? earlier(i, 0) : earlier(previous, 1);
        earlier(i, 1) = mean + design_.rates.slow * (earlier(i, 0) - mean);
        earlier(i, 2) = scaled(known < 0 ? i : known);
      }
      Columns changes =
          scored(2 + design_.late, [&](Index i, Index c) { return scaled(i) - earlier(i, c); });
      const Stepwise::Gain gain = fit.gain(changes);
      if (gain.merit() > 10) {
        // A change holds the input itself, which says nothing about order and may not be taken yet.
        Columns both(changes.rows(), changes.cols() + 1);
        both << scored(1, [&](Index i, Index) { return scaled(i); }), changes;
        design_.serial |= fit.gain(both).merit() - fit.gain(both.leftCols(1)).statistic > 10;
      }
      if (gain.statistic > 1.5 * gain.freedom)
        found.push_back({{}, column, std::move(changes), gain});
      keep_best(found, kMostChanging, merit_of);
    }
    for (const Candidate& candidate : found) {
      design_.changing.push_back(candidate.lag);
      if (candidate.gain.merit() > 0) fit.take(candidate.features);
    }
    std::sort(design_.changing.begin(), design_.changing.end());
  }

  // The highest peaks of the autocorrelation, of the labels and of their changes.
  Selection periods() const {
    Selection found;
    Index longest = 0;
    for (const Selection& rows : members_) longest = std::max(longest, length(rows));
    longest = std::min(kLongestPeriod, longest / 2);
    for (const Index order : {0, 1}) {
      Vector sums = Vector::Zero(longest + 2);
      for (const Selection& rows : members_) {
        const Index count = std::min(length(rows), kMostRowsScored) - 1;
        if (count < 4) continue;
        Vector series(count);
        const Index* at = rows.data() + length(rows) - count;
        for (Index i = 0; i < count; ++i) {
          series[i] = values_(at[i], 0) - static_cast<double>(order) * values_(at[i - 1], 0);
        }
        series.array() -= series.mean();
        const double size = series.squaredNorm() / static_cast<double>(count);
        for (Index lag = 0; size > 1e-18 && lag < std::min(count, sums.size()); ++lag) {
          sums[lag] += series.head(count - lag).dot(series.tail(count - lag)) / size;
        }
      }
      Selection peaks;
      for (Index lag = 2; lag <= longest; ++lag) {
        // Noise makes small peaks on the slopes of a wide one.
        const Index reach = std::min(1 + lag / 8, longest + 1 - lag);
        const bool highest = sums[lag] >= sums.segment(lag - reach, 2 * reach + 1).maxCoeff();
        if (highest && sums[lag] > 2.5 * std::sqrt(sums[0])) peaks.push_back(lag);
      }
      if (!peaks.empty()) found.push_back(peaks.front());
      keep_best(peaks, 2, [&](Index lag) { return sums[lag]; });
      found.insert(found.end(), peaks.begin(), peaks.end());
    }
    std::sort(found.begin(), found.end());
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }

  std::vector<KeyPart> calendar() const {
    constexpr double kHour = 3600, kDay = 24 * kHour, kYear = 365.2425 * kDay;
    const auto column = static_cast<double>(settings_.wall_clock_column());
    std::vector<KeyPart> parts;
    if (sample_.rows.col(settings_.wall_clock_column()).maxCoeff() == kNoTime) return parts;
    const double interval = design_.interval > 0 ? design_.interval : kHour;
    if (interval < kHour && interval >= 60)
      parts.push_back({column, interval, 0, std::round(kDay / interval)});
    if (interval < kDay) parts.push_back({column, kHour, 0, 24});
    if (interval < 7 * kDay) parts.push_back({column, kDay, 0, 7});
    // Months of equal length, whose edges the first and the last day of a real one stay clear of.
    if (interval >= kDay) parts.push_back({column, kYear / 12, -kYear / 24, 12});
    return parts;
  }

  // The slow mean comes first. It alone does not depend on the order of the rows.
  Candidate profile_candidate(const Key& key, const Stepwise& fit) const {
    team_.poll();
    const Index slots = design_.slots;
    const Groups groups(n_, [&](Index i) {
      const auto at = static_cast<std::size_t>(i);
      return key.of(row(i), static_cast<double>(series_[at]), static_cast<double>(positions_[at]));
    });
    std::vector<Profile> profiles(groups.count, Profile(slots));
    Matrix all(n_, settings_.classifier ? 2 * slots : 5);
    for (Index i = 0; i < n_; ++i) {
      if (const Index due = i - sample_.delay - 1; due >= 0 && labelled(due)) {
        profiles[groups[due]].absorb(standard(due), true, design_.rates);
      }
      const Profile& own = profiles[groups[i]];
      const Index known = known_[static_cast<std::size_t>(i)];
      for (Index s = 0; s < slots; ++s) {
        const double otherwise = value_at(design_.serial ? known : -1, s);
        all(i, s) = own.count > 0 ? own.slow[s] : otherwise;
        all(i, slots + s) = own.count > 0 ? own.fast[s] : otherwise;
      }
      if (settings_.classifier) continue;
      all(i, 2) = own.count > 0 ? own.last : all(i, 0);
      // What the profile said of the last known label, whose surprise may persist.
      all(i, 3) = all(known < 0 ? i : known, 0);
      all(i, 4) = all(known < 0 ? i : known, 2);
    }
    Columns features = scored(settings_.finds_lags ? all.cols() : slots,
                              [&](Index i, Index c) { return all(i, c); });
    const Stepwise::Gain gain = fit.gain(features);
    return {key, 0, std::move(features), gain};
  }

  Candidate lag_candidate(Index lag, const Stepwise& fit) const {
    Columns features = scored(design_.slots, [&](Index i, Index s) {
      return value_at(std::min(before(i, lag), known_[static_cast<std::size_t>(i)]), s);
    });
    const Stepwise::Gain gain = fit.gain(features);
    return {{}, lag, std::move(features), gain};
  }

  std::vector<Candidate> candidates(const Stepwise& fit) const {
    std::vector<KeyPart> parts = calendar(), partners = parts;
    for (const auto& [column, values] : discrete_) {
      if (design_.series == Selection{column}) continue;
      // One row tells little of a class, so a classifier's keys must repeat more often.
      if (settings_.classifier && 24 * values > static_cast<std::size_t>(n_)) continue;
      // A network tells a few values apart by itself.
      if (settings_.classifier && !design_.serial && values <= 8) continue;
      parts.push_back({static_cast<double>(column)});
      if (values <= 32 && partners.size() < 12) partners.push_back(parts.back());
    }
    std::vector<Candidate> keys, lags;
    if (settings_.finds_lags) {
      for (const Index period : periods()) {
        const auto rows = static_cast<double>(period);
        parts.push_back({KeyPart::kPosition, 1, 0, rows});
        if (design_.interval > 0) {
          parts.push_back({static_cast<double>(settings_.time_column()), design_.interval,
                           origin_ - design_.interval / 2, rows});
        }
      }
      const Index first = sample_.delay / static_cast<Index>(members_.size());
      const Index last =
          std::min(first + kLongestSingleLag / (settings_.classifier ? 2 : 1), kLongestLag);
      for (Index lag = first + 3; lag <= last; ++lag) {
        lags.push_back(lag_candidate(lag, fit));
      }
    }
    for (const KeyPart& part : parts) keys.push_back(profile_candidate({part, {}}, fit));
    keep_best(keys, 8, merit_of);
    const std::size_t singles = std::min<std::size_t>(2, keys.size());
    for (std::size_t k = 0; k < singles && keys[k].gain.merit() > -10; ++k) {
      const KeyPart first = keys[k].key.first;
      for (const KeyPart& second : partners) {
        if (second == first) continue;
        keys.push_back(profile_candidate({first, second}, fit));
      }
    }
    // If the series were only found, the row before may still be the same series in truth. But
    // with one row for each time and series, it is another series' label of this very time.
    if (design_.series != settings_.by && !completes_time(design_.series.front())) {
      keys.push_back(profile_candidate({{}, {}, 1}, fit));
    }
    keep_best(keys, 8, merit_of);
    keep_best(lags, kMostLags, merit_of);
    for (Candidate& lag : lags) keys.push_back(std::move(lag));
    return keys;
  }

  void choose_memories(Stepwise& fit) {
    const auto most_profiles = std::size_t{settings_.classifier ? 2u : 3u};
    std::vector<Candidate> pool = candidates(fit);
    while (!pool.empty()) {
      keep_best(pool, pool.size(), merit_of);
      const Candidate best = std::move(pool.front());
      pool.erase(pool.begin());
      if (best.gain.merit() <= 0 || best.gain.share < kLeastShare) break;
      if (best.lag > 0) {
        design_.lags.push_back(best.lag);
        design_.serial = 1;
      } else if (design_.profiles.size() < most_profiles) {
        design_.profiles.push_back(best.key);
        fit.take(best.features.leftCols(design_.slots));
        design_.serial |= best.key.first.column < 0 || fit.gain(best.features).merit() > 10;
      } else {
        continue;
      }
      fit.take(best.features);
      team_.poll();
      for (Candidate& other : pool) other.gain = fit.gain(other.features);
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
  std::vector<std::pair<Index, std::size_t>> discrete_;  // Columns, with their numbers of values.
  // For each row: its series, its number there, and the series' last row whose label was due.
  std::vector<std::size_t> series_;
  Selection positions_, known_;
  std::vector<Selection> members_;  // The rows of each series.
  double origin_ = 0;               // The time of some row.
};

}  // namespace

void search(const Settings& settings, const Sample& sample, Design& design, Team& team) {
  Search(settings, sample, design, team).run();
}

}  // namespace kforward::stream
