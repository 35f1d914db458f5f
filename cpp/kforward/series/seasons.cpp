#include "kforward/series/seasons.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kforward/kernels/vectors.hpp"
#include "kforward/stats/quantiles.hpp"

namespace kforward::series {
namespace {

constexpr Index kLongestPeriod = 1024;

// Adds n times the autocorrelation at each lag to `sums`.
void add_autocorrelations(const std::vector<double>& values, bool of_changes, Vector& sums) {
  const Index count = static_cast<Index>(values.size()) - 1;
  if (count < 4) return;
  Vector terms(count);
  const double* value = values.data();
  for (Index i = 0; i < count; ++i) terms[i] = value[i + 1] - (of_changes ? value[i] : 0.0);
  const double mean = terms.sum() / static_cast<double>(count);
  for (double& term : terms) term -= mean;
  const auto product_at = [&](Index lag) {
    return kernels::dot(terms.data(), terms.data() + lag, count - lag);
  };
  const double variance = product_at(0) / static_cast<double>(count);
  for (Index lag = 0; variance > 1e-18 && lag < std::min(count, sums.size()); ++lag) {
    sums[lag] += product_at(lag) / variance;
  }
}

// Series less their trends, and less what each value says of the next two. Noise is then white,
// and a season still repeats, so the usual tests of a regression apply.
class SeasonTest {
 public:
  explicit SeasonTest(const std::vector<std::vector<double>>& all_series) {
    for (const std::vector<double>& values : all_series) {
      if (values.size() >= 8) add(values);
    }
  }

  // The series with their gaps filled and their outliers cut, in units of their own.
  const std::vector<std::vector<double>>& tidy() const { return tidy_; }

  // Above 0 if chance is no explanation: the likelihood ratio of a mean for each phase, or of two
  // waves, less what chance would give. Each series has its own.
  double merit(Index season) const {
    double means = 0, waves = 0, freedom = 0, tested = 0;
    Vector sums(season), angles[2];
    const bool has_waves = season > 12;
    for (Index part = 0; part < 2 && has_waves; ++part) {
      angles[part].resize(season);
      for (Index j = 0; j < season; ++j) {
        angles[part][j] = static_cast<double>(EIGEN_PI) *
                          (2 * static_cast<double>(j) / static_cast<double>(season) -
                           0.5 * static_cast<double>(part));
      }
      kernels::cos(angles[part].data(), season);
    }
    for (const Vector& errors : errors_) {
      const Index count = errors.size();
      const double squares = kernels::dot(errors.data(), errors.data(), count);
      if (count < 2 * season + 2 || !(squares > 1e-12)) continue;
      const auto rows = static_cast<double>(count), cells = static_cast<double>(season);
      const auto ratio = [&](double explained, double used) {
        return -(rows - used) * std::log(std::max(1e-4, 1 - explained / squares));
      };
      means += ratio(fold(errors, sums), cells);
      double explained = 0;
      for (Index part = 0; part < 2 && has_waves; ++part) {
        explained += 2 * std::pow(kernels::dot(sums.data(), angles[part].data(), season), 2) / rows;
      }
      waves += ratio(explained, 2);
      freedom += cells - 1;
      ++tested;
    }
    const auto beyond_chance = [](double statistic, double degrees) {
      return statistic - 1.25 * degrees - 5 * std::sqrt(degrees) - 6;
    };
    return std::max(beyond_chance(means, freedom), beyond_chance(waves, 3 * tested));
  }

  void remove(Index season) {
    Vector sums(season);
    for (Vector& errors : errors_) {
      const Index count = errors.size();
      if (count < 2 * season) continue;
      fold(errors, sums);
      for (Index i = 0; i < count; ++i)
        errors[i] -= sums[i % season] / rows_at(i % season, count, season);
    }
  }

  double rows() const { return rows_; }

 private:
  static double rows_at(Index phase, Index count, Index season) {
    return static_cast<double>(count / season + (phase < count % season));
  }

  // Sums the errors by phase, and returns the squares that their means explain.
  static double fold(const Vector& errors, Vector& sums) {
    const Index count = errors.size(), season = sums.size();
    sums.setZero();
    for (Index first = 0; first < count; first += season) {
      for (Index j = 0; j < std::min(season, count - first); ++j) sums[j] += errors[first + j];
    }
    double explained = 0;
    for (Index j = 0; j < season; ++j) explained += sums[j] * sums[j] / rows_at(j, count, season);
    return explained;
  }

  void add(std::vector<double> values) {
    const auto count = static_cast<Index>(values.size());
    double* const own = values.data();
    for (Index i = 1; i < count; ++i) own[i] = own[i] == own[i] ? own[i] : own[i - 1];
    const double centre = median(values);
    std::vector<double> distances = values;
    for (double& distance : distances) distance = std::abs(distance - centre);
    const double unit = quantile(distances, 0.995 - 1.0 / static_cast<double>(count));
    if (!(unit > 1e-9 * std::abs(centre))) return;
    double mean = 0, slope = 0, squares = 0;
    const auto from_middle = [&](Index i) { return static_cast<double>(2 * i + 1 - count); };
    for (Index i = 0; i < count; ++i) {
      mean += own[i] = std::clamp((own[i] - centre) / unit, -2.0, 2.0);
      slope += own[i] * from_middle(i);
      squares += from_middle(i) * from_middle(i);
    }
    for (Index i = 0; i < count; ++i)
      own[i] -= mean / static_cast<double>(count) + slope / squares * from_middle(i);
    // The two coefficients of an autoregression, by least squares.
    const Index rows = count - 2;
    const auto product = [&](Index a, Index b) { return kernels::dot(own + a, own + b, rows); };
    const double near = product(1, 1) * (1 + 1e-3), far = product(0, 0) * (1 + 1e-3),
                 both = product(0, 1);
    const double determinant = near * far - both * both;
    if (!(determinant > 1e-18)) return;
    double first = (far * product(2, 1) - both * product(2, 0)) / determinant;
    double second = (near * product(2, 0) - both * product(2, 1)) / determinant;
    // One that swings would take a season for itself.
    if (first < 0 || first * first + 4 * second < -0.1 || second > 0.6) {
      first = std::max(0.0, product(2, 1) / near);
      second = 0;
    }
    Vector& errors = errors_.emplace_back(rows);
    for (Index i = 0; i < rows; ++i) errors[i] = own[i + 2] - first * own[i + 1] - second * own[i];
    errors.array() -= errors.sum() / static_cast<double>(rows);
    rows_ += static_cast<double>(rows);
    tidy_.push_back(std::move(values));
  }

  std::vector<std::vector<double>> tidy_;
  std::vector<Vector> errors_;
  double rows_ = 0;
};

}  // namespace

bool are_seasons(const std::vector<double>& lengths) {
  return lengths.size() <= 4 && std::is_sorted(lengths.begin(), lengths.end()) &&
         (lengths.empty() || (lengths.front() >= 2 && lengths.back() <= 10'080));
}

std::vector<Index> likely_periods(const std::vector<std::vector<double>>& all_series) {
  Index longest = 0;
  for (const auto& values : all_series) {
    longest = std::clamp(static_cast<Index>(values.size()) / 2, longest, kLongestPeriod);
  }
  std::vector<Index> found;
  for (const bool of_changes : {false, true}) {
    Vector sums = Vector::Zero(longest + 2);
    for (const auto& values : all_series) add_autocorrelations(values, of_changes, sums);
    Index first = 0, best = 0, second = 0;
    for (Index lag = 2; lag <= longest; ++lag) {
      // Noise makes small peaks on the slopes of a wide one.
      const Index reach = std::min(1 + lag / 8, longest + 1 - lag);
      const double top = *std::max_element(&sums[lag - reach], &sums[lag + reach] + 1);
      if (sums[lag] < top || sums[lag] <= 2.5 * std::sqrt(sums[0])) continue;
      if (first == 0) first = lag;
      if (best == 0 || sums[lag] > sums[best]) {
        second = std::exchange(best, lag);
      } else if (second == 0 || sums[lag] > sums[second]) {
        second = lag;
      }
    }
    for (const Index lag : {first, best, second}) {
      if (lag > 0 && std::count(found.begin(), found.end(), lag) == 0) found.push_back(lag);
    }
  }
  std::sort(found.begin(), found.end());
  return found;
}

std::vector<std::vector<double>> sample_series(const std::int64_t* series,
                                               const std::int64_t* periods, const double* values,
                                               Index count) {
  constexpr Index kMostValues = 16'384, kLongestSample = 4 * kLongestPeriod, kMostSeries = 128;
  Selection ends;
  for (Index i = 1; i <= count; ++i) {
    if (i == count || series[i] != series[i - 1]) ends.push_back(i);
  }
  const auto all = static_cast<Index>(ends.size());
  const Index each = std::clamp<Index>(count / std::max<Index>(1, all), 1, kLongestSample);
  const Index wanted = std::min({all, kMostSeries, kMostValues / each});
  std::vector<std::vector<double>> sample;
  for (Index n = 0; n < wanted; ++n) {
    const Index s = n * all / wanted;
    Index first = s > 0 ? ends.data()[s - 1] : 0, end = ends.data()[s];
    while (end > first && values[end - 1] != values[end - 1]) --end;
    while (first < end &&
           (values[first] != values[first] || periods[end - 1] - periods[first] >= kLongestSample))
      ++first;
    if (first == end) continue;
    auto& own =
        sample.emplace_back(static_cast<std::size_t>(periods[end - 1] - periods[first] + 1), NAN);
    for (Index i = first; i < end; ++i) own.data()[periods[i] - periods[first]] = values[i];
  }
  return sample;
}

std::vector<double> find_seasons(const std::vector<std::vector<double>>& all_series,
                                 std::vector<double> calendar) {
  constexpr Index kLongestShort = 53;
  SeasonTest test(all_series);
  Selection candidates = likely_periods(test.tidy());
  // A long season's peak is flat, and a short one may hide under a multiple.
  for (const Index peak : Selection(candidates)) {
    for (Index lag = peak - peak / 32; lag <= peak + peak / 32; ++lag) candidates.push_back(lag);
    for (Index lag = 2; lag <= std::min(kLongestShort, peak / 2); ++lag) {
      if (peak % lag == 0) candidates.push_back(lag);
    }
  }
  candidates.insert(candidates.end(), {4, 7, 12, 24, 52, 168, 365});
  const auto best_of = [&](const auto& is_allowed) {
    std::sort(candidates.begin(), candidates.end());
    candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
    std::pair<Index, double> best{0, 0};
    for (const Index lag : candidates) {
      const double merit = is_allowed(lag) ? test.merit(lag) : 0;
      if (merit > best.second) best = {lag, merit};
    }
    return best;
  };
  std::vector<double> seasons = std::move(calendar);
  const bool has_calendar = !seasons.empty();
  if (!has_calendar) {
    auto [first, merit] = best_of([](Index) { return true; });
    if (first == 0) return seasons;
    const auto part =
        best_of([longer = first](Index lag) { return lag < longer && longer % lag == 0; });
    if (first > kLongestShort && part.second > 0.2 * merit) first = part.first;
    seasons.push_back(static_cast<double>(first));
    // These are days of hours or minutes. Their week shows only in some series, and costs little.
    if (first == 24 || first == 48 || first == 96 || first == 144 || first == 288) {
      return {static_cast<double>(first), static_cast<double>(7 * first)};
    }
    if (7 * first <= 2 * kLongestPeriod) candidates.push_back(7 * first);
  }
  for (const double length : seasons) {
    if (length == std::floor(length)) test.remove(static_cast<Index>(length));
  }
  const auto [other, merit] = best_of([&](Index lag) {
    return std::none_of(seasons.begin(), seasons.end(), [&](double length) {
      const double ratio =
          std::max(length, static_cast<double>(lag)) / std::min(length, static_cast<double>(lag));
      // A season whose shape drifts also seems to have seasons near its first multiples.
      const bool is_near = std::abs(ratio - std::round(ratio)) < 0.04 * ratio && ratio < 13;
      const bool is_longer =
          ratio == std::round(ratio) && ratio > 3 && static_cast<double>(lag) > length;
      return is_near && (has_calendar || !is_longer);
    });
  });
  if (merit > (has_calendar ? 0.15 : 0.01) * test.rows() &&
      (has_calendar || seasons[0] >= 24 || other == 365 || merit > 0.15 * test.rows()))
    seasons.push_back(static_cast<double>(other));
  std::sort(seasons.begin(), seasons.end());
  return seasons;
}

}  // namespace kforward::series
