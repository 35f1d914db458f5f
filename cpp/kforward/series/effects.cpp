#include "kforward/series/effects.hpp"

#include <algorithm>

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/vectors.hpp"

namespace kforward::series {

namespace {

constexpr double kReferenceRate = 0.05;  // Of the plain filter's level and season.
constexpr Index kTrendCycles = 3;

}  // namespace

Effects::Effects(Index regressors, Index season, bool has_slopes) : season_(season) {
  if (regressors == 0) return;
  const Index width = regressors + 1;
  coefficients_.setZero(regressors);
  offsets_.setZero(season);
  levels_.setZero(width);
  seasons_.setZero(season * width);
  last_errors_.setZero(width);
  firsts_ = slopes_.setZero(has_slopes ? width : 0);
  sums_.setZero((width + 1) * (width + 1));
}

double Effects::of(const double* regressors, Index phase) const {
  return size() == 0 ? 0 : offsets_[phase] + kernels::dot(coefficients(), regressors, size());
}

// Rounding in a regressor that is constant must not pass for a signal.
double Effects::error_of(const double* row, Index phase, Index column) const {
  const double error = row[column] - levels_[column] - seasons_[phase * (size() + 1) + column];
  return std::abs(error) > 1e-10 * std::abs(row[column]) && std::abs(error) > 1e-120 ? error : 0;
}

bool Effects::is_novel(const double* regressors, Index count, Index phase) const {
  for (Index j = 0; j < count; ++j) {
    const double error = error_of(regressors, phase, j);
    if (error * error > 0.3 * sums_[j * (size() + 3)]) return true;
  }
  return false;
}

bool Effects::has_trend() const { return steady_cycles_ == kTrendCycles; }

// A slope is the mean one since the first row, between rows of the same phase. If the target's
// first cycles rise alike, the filter starts again with those.
void Effects::follow_trend(const double* row) {
  const Index width = size() + 1, cycles = age_ / season_;
  const double rise = row[size()] - std::exchange(cycle_start_, row[size()]);
  if (cycles == 0) return void(std::copy_n(row, width, firsts_.data()));
  if (cycles <= kTrendCycles) {
    const double mean = (row[size()] - firsts_[size()]) / static_cast<double>(cycles);
    steady_cycles_ += std::abs(rise - mean) < 0.15 * std::abs(mean);
    if (has_trend()) {
      for (Vector* part : {&seasons_, &last_errors_, &sums_}) part->setZero();
      squares_ = lagged_products_ = 0;
    }
  }
  const double lag =
      std::min(static_cast<double>(age_ - kTrendCycles * season_), 1 / kReferenceRate) / 2;
  for (Index j = 0; j < width && has_trend(); ++j) {
    const double slope = (row[j] - firsts_[j]) / static_cast<double>(age_);
    levels_[j] += lag * (slope - std::exchange(slopes_[j], slope));
  }
}

void Effects::learn(const double* row, Index phase, bool at_once, std::pair<Index, Index> idle) {
  const Index count = size(), width = count + 1;
  if (count == 0) return;
  if (slopes_.size() > 0 && age_ % season_ == 0) follow_trend(row);
  const Index age = ++age_ - (has_trend() ? kTrendCycles * season_ : 0);
  if (age == 1) std::copy_n(row, width, levels_.data());
  const Index cycles = (age - 1) / season_;
  const double level_rate = std::max(kReferenceRate, 1 / static_cast<double>(age));
  const double season_rate =
      season_ == 1
          ? 0
          : (1 - level_rate) * std::max(kReferenceRate, 1 / static_cast<double>(cycles + 1));
  const double correlation = squares_ > 0 ? std::clamp(lagged_products_ / squares_, 0.0, 0.7) : 0;
  double white[kMostRegressors + 2], residual = 0, last_residual = 0;
  for (Index j = 0; j < width; ++j) {
    const double error = error_of(row, phase, j), factor = j < count ? -coefficients_[j] : 1;
    levels_[j] += level_rate * error;
    seasons_[phase * width + j] += season_rate * error;
    residual += factor * error;
    last_residual += factor * last_errors_[j];
    white[j] = error - correlation * std::exchange(last_errors_[j], error);
  }
  for (Index j = 0; j < slopes_.size(); ++j) levels_[j] += slopes_[j];
  if (cycles == 0) return;  // Its errors are the seasons themselves.
  squares_ = 0.995 * squares_ + residual * residual;
  lagged_products_ = 0.995 * lagged_products_ + residual * last_residual;
  white[width] = 1;  // A trend leaves the errors a mean.
  for (Index i = 0; i <= width; ++i) {
    if (white[i] != 0) kernels::add_multiple(&sums_[i * (width + 1)], white[i], white, i + 1);
  }
  if (at_once || age_ - fitted_age_ >= std::min<Index>(16, 1 + age_ / 16)) refit(idle);
}

// A few sweeps of Gauss and Seidel, from the last coefficients.
void Effects::refit(std::pair<Index, Index> idle) {
  const Index count = size(), width = count + 1;
  const double memory = std::max(2000.0, 100 * static_cast<double>(season_));
  const auto elapsed = static_cast<double>(age_ - std::exchange(fitted_age_, age_));
  kernels::fade(sums_.data(), sums_.size(), 1 - elapsed / memory);
  const auto sum = [&](Index i, Index j) { return sums_[i * (width + 1) + j]; };
  const double rows = sum(width, width);
  if (rows < 4) return;
  const auto centred = [&, share = 1 / rows](Index i, Index j) {
    return sum(std::max(i, j), std::min(i, j)) - sum(width, i) * share * sum(width, j);
  };
  double* const beta = coefficients_.data();
  double before[kMostRegressors], left[kMostRegressors + 1];  // Each column times the residual.
  std::copy_n(beta, count, before);
  const auto move = [&](Index j, double change) {
    for (Index i = 0; change != 0 && i < width; ++i) left[i] -= change * centred(i, j);
  };
  for (Index i = 0; i < width; ++i) left[i] = centred(i, count);
  for (Index j = 0; j < count; ++j) move(j, beta[j]);
  for (int sweep = 0; sweep < 2; ++sweep) {
    const double noise = std::max(0.0, left[count] - kernels::dot(beta, left, count)) / rows;
    for (Index j = 0; j < count; ++j) {
      if (j >= idle.first && j < idle.second) continue;
      const double squares = centred(j, j);
      const double alone = squares > 1e-9 * sum(j, j) ? beta[j] + left[j] / squares : 0;
      const double explained = alone * squares * alone, chance = (4 + 60 / rows) * noise;
      const double next = explained > chance ? alone * (1 - chance / explained) : 0;
      move(j, next - std::exchange(beta[j], next));
    }
  }
  for (Index j = 0; j < count; ++j) before[j] -= beta[j];
  const double level = kernels::dot(before, levels_.data(), count);
  for (Index phase = 0; phase < season_; ++phase) {
    offsets_[phase] += level + kernels::dot(before, &seasons_[phase * width], count);
  }
}

void Effects::archive(RecordArchive& record) {
  record(age_, fitted_age_, coefficients_, offsets_, levels_, seasons_, last_errors_, sums_,
         squares_, lagged_products_, firsts_, slopes_, cycle_start_, steady_cycles_);
  record.require(fitted_age_ <= age_ && steady_cycles_ <= kTrendCycles &&
                 (!has_trend() || age_ > kTrendCycles * season_));
}

}  // namespace kforward::series
