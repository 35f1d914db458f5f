#include "kforward/stream/panel.hpp"

namespace kforward::stream {
namespace {

Index count_groups(const MatrixIn& rows, Selection columns, const Selection& more = {}) {
  columns.insert(columns.end(), more.begin(), more.end());
  return static_cast<Index>(Groups(rows, columns).count());
}

// How labels follow each other if some columns name the series, as sums of distances.
struct Likeness {
  Likeness(const Sample& sample, const Matrix& values, const Selection& by, Index time) {
    const Groups groups(sample.rows, by);
    const Index slots = values.cols();
    Selection latest(groups.count(), -1), counts(groups.count(), 0);
    Matrix means = Matrix::Zero(static_cast<Index>(groups.count()), slots);
    std::vector<double> changes(static_cast<std::size_t>(slots));
    for (Index i = 0, last = -1; i < values.rows(); ++i) {
      if (sample.weights[i] == 0) continue;
      const Index before = std::exchange(latest[groups[i]], i), count = ++counts[groups[i]];
      const bool is_edge = last >= 0 && sample.row(i)[time] != sample.row(last)[time];
      for (Index s = 0; s < slots; ++s) {
        double& mean = means(static_cast<Index>(groups[i]), s);
        if (before >= 0) {
          const double change = values(i, s) - values(before, s);
          own += std::abs(change);
          across += std::abs(values(i, s) - values(last, s));
          from_mean += std::abs(values(i, s) - mean);
          turns[is_edge] += std::abs(change - std::exchange(changes.data()[s], change));
        }
        update_mean(mean, values(i, s), count, series::Rates().slow);
      }
      steps[is_edge] += before >= 0;
      repeats += count > 2;
      last = i;
    }
  }

  // Whether the rows of one time change together, and apart from the next time's.
  bool breaks_with_time() const {
    return steps[1] >= 3 && turns[1] * steps[0] > (1.4 + 4 / steps[1]) * turns[0] * steps[1];
  }

  // From a label to its series' last, to the row before, and to its series' mean.
  double own = 0, across = 0, from_mean = 0;
  // Between the changes of two rows in turn: within a time, and from one time to the next.
  double turns[2] = {}, steps[2] = {};
  Index repeats = 0;
};

// Each value has one run of rows, and most runs begin by going back in time.
bool is_stacked(const Sample& sample, const DiscreteColumn& own, Index time) {
  Index runs = 1, falls = 0;
  for (Index i = 1; i < sample.rows.rows(); ++i) {
    const Row row = sample.row(i), before = sample.row(i - 1);
    if (row[own.column] == before[own.column]) continue;
    if (++runs > own.values) return false;
    falls += row[time] < before[time] && row[time] != kNoTime;
  }
  return 2 * falls >= runs;
}

}  // namespace

std::vector<DiscreteColumn> discrete_columns(const MatrixIn& rows, Index first,
                                             const Selection& known) {
  constexpr std::size_t kMostColumns = 32;
  std::vector<DiscreteColumn> found;
  for (Index column = first; column < rows.cols() && found.size() < kMostColumns; ++column) {
    if (std::count(known.begin(), known.end(), column) > 0) continue;
    const Index values = count_groups(rows, {column});
    if (values > 1 && 3 * values <= 2 * rows.rows()) found.push_back({column, values});
  }
  return found;
}

Selection completing_columns(const MatrixIn& rows, const Selection& known,
                             const std::vector<DiscreteColumn>& discrete) {
  constexpr Index kMostPaired = 8;
  const Index n = rows.rows(), times = count_groups(rows, known);
  Selection best;
  if (3 * times > 2 * n) return best;
  // A panel fills a good part of its grid of times and series. If it does not, its rows must differ
  // far more often than those of a rounded measurement would by chance.
  Index fewest = 2 * n / 3 + 1;
  const auto consider = [&](const Selection& columns, Index values) {
    if (values >= fewest || 10 * values * times < 8 * n) return;
    const double by_chance =
        static_cast<double>(n * (n - times)) / static_cast<double>(2 * times * values);
    const bool is_full = values * times <= 4 * n;
    if (!is_full && by_chance < 6) return;
    const auto alike = static_cast<double>(n - count_groups(rows, known, columns));
    if (alike > 0.1 * (is_full ? static_cast<double>(n) : by_chance)) return;
    best = columns;
    fewest = values;
  };
  for (const auto [column, values] : discrete) consider({column}, values);
  for (Index b = 1; b < std::min(length(discrete), kMostPaired) && best.size() != 1; ++b) {
    for (Index a = 0; a < b; ++a) {
      const DiscreteColumn one = discrete.data()[a], other = discrete.data()[b];
      if (std::max(one.values, other.values) >= fewest) continue;
      consider({one.column, other.column}, count_groups(rows, {one.column, other.column}));
    }
  }
  return best;
}

FoundSeries find_series(const Settings& settings, const Sample& sample, const Matrix& values,
                        const std::vector<DiscreteColumn>& discrete) {
  const Index time = settings.time_column(), n = sample.rows.rows();
  const double nearer = settings.classifier ? 0.5 : 0.65;
  if (settings.time_code >= 0) {
    for (const DiscreteColumn& own : discrete) {
      if (is_stacked(sample, own, time)) return {{own.column}, true};
    }
    // One row for each time and value is a panel, unless they are numbers that only divide the time
    // further, as hours do a date. The labels then run on from row to row.
    if (Selection by = completing_columns(sample.rows, {time}, discrete); !by.empty()) {
      const Likeness labels(sample, values, by, time);
      const Selection& numbers = settings.number_codes;
      const bool is_name = std::count(numbers.begin(), numbers.end(), by.front()) == 0;
      const bool is_apart = labels.breaks_with_time() || labels.own < nearer * labels.across;
      if (is_name || (is_apart && labels.steps[0] + labels.steps[1] >= 8))
        return {std::move(by), true};
    }
  }
  // Otherwise a label must be far nearer to the last with its value than to the row before. It must
  // also be nearer than to that value's mean, or the column would be a mere kind of row.
  FoundSeries found;
  double best = nearer;
  for (const auto [column, count] : discrete) {
    bool is_code = 6 * count <= n;
    for (Index i = 0; is_code && i < n; ++i) {
      is_code = sample.row(i)[column] == std::floor(sample.row(i)[column]);
    }
    if (!is_code) continue;
    const Likeness labels(sample, values, {column}, time);
    if (labels.repeats < 24 || !(labels.own < best * labels.across)) continue;
    if (!(labels.own < 0.85 * labels.from_mean)) continue;
    best = labels.own / labels.across;
    found.by = {column};
  }
  return found;
}

}  // namespace kforward::stream
