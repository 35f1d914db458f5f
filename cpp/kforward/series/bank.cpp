#include "kforward/series/bank.hpp"

#include <algorithm>

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward::series {
namespace {

using kernels::kDrift;
using kernels::kLevel;
using kernels::kSlope;
using kernels::kSmootherRows;
using kernels::kSquares;

// The columns of a member. The slope and the season have a variance at the start.
enum Variance { kNoise, kLevelNoise, kFirstSlope, kDriftShock, kFirstSeason, kSeasonNoise, kKinds };

constexpr double kDamping = 0.9;

double memory_for(Index season) {
  return season > Bank::kLongestSlowSeason ? 0.996 : season >= 5 && season <= 7 ? 0.99 : 0.98;
}

// What a slope adds in so many periods. Far ahead it counts only as far as it is beyond chance.
double rise(double slope, double variance, double periods) {
  constexpr double kNear = 48;
  if (periods <= kNear) return slope * periods;
  const double share = slope * slope > 4 * variance ? 1 - 4 * variance / (slope * slope) : 0;
  return slope * (kNear + share * (periods - kNear));
}

}  // namespace

// Five ratios of noise, with no trend, a slope or a drift. With seasons, each of four kinds takes
// every other of those, which forecasts as well as all of them do. Those with no season come last.
Matrix Bank::usual_members(Index season) {
  using Pair = std::pair<double, double>;
  Matrix members(0, kKinds), member(1, kKinds);
  Index kind = 0;
  for (const auto& [first, change] : {Pair{1.5, 0.001}, {200, 0.003}, {20, 0.04}, {0, 0}}) {
    if (season == 1 && first > 0) continue;
    const double seasonal = change * 12 / static_cast<double>(season);
    Index turn = kind;
    for (const auto& [noise, level] :
         {Pair{1, 0.003}, {1, 0.05}, {0.7, 0.3}, {0.3, 0.7}, {0.02, 1}}) {
      for (const auto& [slope, drift] : {Pair{0, 0}, {0.03, 0}, {0.02, 0.1}}) {
        const double unit = level + 0.05 * noise;
        member << noise, level, slope * unit, drift * unit, first, seasonal;
        if (turn++ % 2 == 0 || season == 1) append_rows(members, member);
      }
    }
    if (kind++ % 2 == 0 && season > 1) continue;
    // One more fills the lanes: a slow level for counts, or a smooth curve.
    if (first == 0) {
      member << 1, 0.015, 0, 0, 0, 0;
    } else {
      member << 0.02, 1, 0.02, 0.5, first, seasonal;
    }
    append_rows(members, member);
  }
  // A straight line of any slope, which needs strong evidence. With seasons it takes the place of
  // the first with a slope, so that the lanes stay full.
  member << 1, 0, 100, 0, 200 * (season > 1), 0;
  if (season == 1) append_rows(members, member);
  if (season > 1) members.row(8) = member;
  return members;
}

bool Bank::are_members(const Matrix& members) {
  return members.cols() == kKinds && members.rows() > 0 &&
         members.rows() <= kernels::Smoothers::kMost && is_within(members, 0, 1e3) &&
         is_within(members.leftCols(1), 1e-3, 1e3);
}

Bank::Bank(Matrix members, Index season)
    : members_(std::move(members)),
      shape_{members_.rows(), 0, season, kDamping, memory_for(season)} {
  while (shape_.seasonal < size() && members_(shape_.seasonal, kFirstSeason) > 0) ++shape_.seasonal;
  const Index ages = std::max<Index>(150, 5 * season);
  gains_.setZero(ages, shape_.size());
  log_variances_.resize(ages, size());
  terms_.resize(ages, kTerms * size());
  for (Vector& prior : priors_) prior.setZero(size());
  for (Index k = 0; k < size(); ++k) {
    tabulate(k);
    if (members_(k, kFirstSlope) > 1) line_ = k;
    const bool trends = members_(k, kFirstSlope) > 0;
    priors_[0][k] = members_(k, kDriftShock) > 0 ? -1 : members_(k, kFirstSlope) > 1 ? -4 : 0;
    priors_[1][k] =
        -6 * trends - 8 * (members_(k, kFirstSeason) > 0.1) - 12 * members_(k, kLevelNoise);
  }
  kernels::log(log_variances_.data(), log_variances_.size());
}

// The Riccati recursion, for the state [level, slope, drift, seasons by their distance].
void Bank::tabulate(Index k) {
  const auto own = [&](Variance kind) { return members_(k, kind); };
  const Index count = size(), m = k < shape_.seasonal ? season() : 0, d = 3 + m;
  Matrix P = Matrix::Zero(d, d), moved(d, d);
  const auto add_to_seasons = [&](double variance) {  // They add up to 0.
    const double shared = variance / static_cast<double>(season());
    for (Index i = 3; i < d; ++i) {
      for (Index j = 3; j < d; ++j) P(i, j) -= shared;
      P(i, i) += variance;
    }
  };
  const auto advance = [&](const double* from, double* to) {
    to[kLevel] = from[kLevel] + from[kSlope] + from[kDrift];
    to[kSlope] = from[kSlope];
    to[kDrift] = kDamping * from[kDrift];
    if (m > 0) std::rotate_copy(from + 3, from + 4, from + d, to + 3);
  };
  P(kLevel, kLevel) = 1e5;
  P(kSlope, kSlope) = own(kFirstSlope);
  P(kDrift, kDrift) = own(kDriftShock) / (1 - kDamping * kDamping);
  add_to_seasons(own(kFirstSeason));
  Vector u(d);
  for (Index age = 0; age < gains_.rows(); ++age) {
    for (Index i = 0; i < d; ++i) u[i] = P(kLevel, i) + (m > 0 ? P(3, i) : 0);
    const double F = u[kLevel] + (m > 0 ? u[3] : 0) + own(kNoise), precision = 1 / F;
    const double terms[kTerms] = {F,
                                  2 * P(kLevel, kSlope) + own(kLevelNoise) + own(kSeasonNoise),
                                  2 * P(kLevel, kDrift),
                                  P(kSlope, kSlope),
                                  2 * P(kSlope, kDrift),
                                  P(kDrift, kDrift),
                                  own(kDriftShock)};
    for (Index t = 0; t < kTerms; ++t) terms_(age, t * count + k) = terms[t];
    log_variances_(age, k) = F;
    double* const gain = &gains_(age, k);
    gain[kLevel * count] = (u[kLevel] + u[kSlope] + u[kDrift]) * precision;
    gain[kSlope * count] = u[kSlope] * precision;
    gain[kDrift * count] = kDamping * u[kDrift] * precision;
    gain[kSquares * count] = precision;
    for (Index j = 0; j < m; ++j)
      gain[kSmootherRows * count + j * shape_.seasonal] = u[3 + j] * precision;

    for (Index i = 0; i < d; ++i) {
      kernels::add_multiple(&P(i, 0), -u[i] * precision, u.data(), d);
      advance(&P(i, 0), &moved(i, 0));
    }
    for (Index j = 0; j < d; ++j) {
      P(kLevel, j) = moved(kLevel, j) + moved(kSlope, j) + moved(kDrift, j);
      P(kSlope, j) = moved(kSlope, j);
      P(kDrift, j) = kDamping * moved(kDrift, j);
    }
    if (m > 0) std::rotate_copy(&moved(3, 0), &moved(3, 0) + d, moved.data() + d * d, &P(3, 0));
    P(kLevel, kLevel) += own(kLevelNoise);
    P(kDrift, kDrift) += own(kDriftShock);
    add_to_seasons(own(kSeasonNoise));
  }
}

Bank::Expectation Bank::expect(const State& state, Index phase) const {
  const Index count = size(), k = state.best;
  const double* values = state.values.data() + k;
  const double seasonal =
      k < shape_.seasonal ? values[kSmootherRows * count + phase * shape_.seasonal] : 0;
  const double* terms = &terms_(row_for(state), k);
  const double relative = *terms + static_cast<double>(state.gap) * terms[kLinear * count];
  return {*values + seasonal,
          std::sqrt(relative * values[kSquares * count] / std::max(1.0, state.count))};
}

void Bank::learn(State& state, Index phase, double value) const {
  const Index count = size(), row = row_for(state);
  if (state.age++ == 0) {
    std::fill_n(state.values.data(), count, value);
    state.gap = 0;
    return;
  }
  const double* gains = &gains_(row, 0);
  const double* logs = &log_variances_(row, 0);
  Vector widened;
  if (state.gap > 0) {  // The level has wandered, so it takes all of the variance that was added.
    widened.resize(shape_.size() + count);
    std::copy_n(gains, shape_.size(), widened.data());
    const auto gap = static_cast<double>(std::exchange(state.gap, 0));
    for (Index k = 0; k < count; ++k) {
      const double* terms = &terms_(row, k);
      const double bend =
          terms[kSquare * count] + 10 * terms[kDriftNoise * count] * (gap > 10) / gap;
      const double F = *terms + gap * (std::abs(terms[kLinear * count]) + gap * bend);
      const double kept = *terms / F;
      widened[k] = 1 - (1 - widened[k]) * kept;
      for (Index r = kSlope; r < kSmootherRows; ++r) widened[r * count + k] *= kept;
      for (Index j = 0; k < shape_.seasonal && j < season(); ++j) {
        widened[kSmootherRows * count + j * shape_.seasonal + k] *= kept;
      }
      widened[shape_.size() + k] = F;
    }
    kernels::log(widened.data() + shape_.size(), count);
    gains = widened.data();
    logs = gains + shape_.size();
  }
  kernels::smooth(shape_, gains, phase, value, state.values.data());
  double* const sums = state.log_variances.data();
  for (Index k = 0; k < count; ++k) sums[k] = shape_.memory * sums[k] + logs[k];
  state.count = shape_.memory * state.count + 1;
  if (state.age % 4 != 0) return;
  const double *squares = &state.values[kSquares * count], *variances = &terms_(row, 0);
  double least = HUGE_VAL;
  for (Index k = 0; k < count; ++k) {
    if (squares[k] * variances[k] < least) least = squares[state.best = k] * variances[k];
  }
}

void Bank::forget(State& state, double kept) const {
  kernels::fade(&state.values[kSquares * size()], size(), kept);
  state.log_variances *= kept;
  state.count *= kept;
}

void Bank::skip(State& state, Index periods) const {
  const Index count = size();
  const auto steps = static_cast<double>(periods);
  const double kept = periods > 1000 ? 0 : std::pow(kDamping, steps);
  double* const values = state.values.data();
  for (Index k = 0; k < count; ++k) {
    double& drift = values[kDrift * count + k];
    const double variance = terms_(row_for(state), kSquare * count + k) *
                            values[kSquares * count + k] / std::max(1.0, state.count);
    values[k] +=
        rise(values[kSlope * count + k], variance, steps) + drift * (1 - kept) / (1 - kDamping);
    drift = state.gap > 1000 ? 0 : drift * kept;
  }
  state.gap += periods;
}

// The evidence that errors give levels off, however many they are.
double Bank::temper(const State& state) const {
  return 1 / (1 + state.count / (is_quick() ? 4 : 12));
}

void Bank::weigh(const State& state, double least, bool counts, double* variances,
                 double* logs) const {
  const Index count = size();
  const double errors = std::max(1.0, state.count), share = 1 / errors,
               power = -0.5 * temper(state);
  const double *squares = &state.values[kSquares * count], *prior = priors_[counts].data();
  for (Index k = 0; k < count; ++k) logs[k] = variances[k] = squares[k] * share + least;
  kernels::log(logs, count);
  for (Index k = 0; k < count; ++k) {
    logs[k] = power * (errors * logs[k] + state.log_variances.data()[k]);
  }
  // A long line with nothing but noise around it is rare enough to be taken at its full likelihood.
  double lead = HUGE_VAL;
  for (Index k = 0; k < count && line_ >= 0; ++k) {
    if (k != line_) lead = std::min(lead, logs[line_] - logs[k]);
  }
  if (line_ >= 0 && lead > 0 && !counts && state.age > 40)
    logs[line_] += lead * (1 / temper(state) - 1);
  for (Index k = 0; k < count; ++k) logs[k] += prior[k];
}

void Bank::forecast(const State& state, const double* weights, const double* variances,
                    const Index* phases, Index steps, double* means, double* spreads) const {
  const Index count = size();
  const double* values = state.values.data();
  double scaled[kernels::Smoothers::kMost], trend[3], seasons[kLongestSeason], terms[kTerms];
  for (Index k = 0; k < count; ++k) scaled[k] = weights[k] * variances[k];
  kernels::dots(trend, weights, {values, 3, count, count});
  kernels::dots(seasons, weights,
                {values + kSmootherRows * count, season(), shape_.seasonal, shape_.seasonal});
  kernels::dots(terms, scaled, {&terms_(row_for(state), 0), kTerms, count, count});
  // The state has moved through any gap, but its variance is still that of the last value.
  double damped = 0, uncertain = 0, noise = 0;
  const auto pass = [&] {
    noise += uncertain * uncertain;
    uncertain = 1 + kDamping * uncertain;
  };
  for (Index h = 0; h < std::min<Index>(state.gap, 200); ++h) pass();
  noise += static_cast<double>(std::max<Index>(0, state.gap - 200)) * uncertain * uncertain;
  for (Index h = 0; h < steps; ++h, damped = 1 + kDamping * damped, pass()) {
    const auto ahead = static_cast<double>(h + state.gap);
    means[h] = trend[kLevel] + rise(trend[kSlope], terms[kSquare], static_cast<double>(h)) +
               damped * trend[kDrift] + seasons[phases[h]];
    const double added =
        ahead * (terms[kLinear] + ahead * terms[kSquare] + uncertain * terms[kCross]) +
        uncertain * (terms[kDamped] + uncertain * terms[kDampedSquare]) +
        noise * terms[kDriftNoise];
    spreads[h] = terms[kFirst] + std::max(0.0, added);
  }
}

}  // namespace kforward::series
