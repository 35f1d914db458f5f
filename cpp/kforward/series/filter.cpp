#include "kforward/series/filter.hpp"

#include <algorithm>

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/stats/scaling.hpp"

namespace kforward::series {
namespace {

// Whether a value is nearer than `reach` to those of so many seasons before it or, if that is
// negative, after it. Only the `known` periods count.
bool recurs(const FilterDesign& design, const Timeline& values, Index period, Index cycles,
            std::pair<Index, Index> known, double reach) {
  return std::any_of(design.seasons.begin(), design.seasons.end(), [&](double length) {
    for (Index cycle = cycles; cycle != 0; cycle += cycles < 0 ? 1 : -1) {
      const Index other = period - std::lround(static_cast<double>(cycle) * length);
      if (other < known.first || other > known.second ||
          !(std::abs(values.at(other) - values.at(period)) < reach))
        return false;
    }
    return true;
  });
}

bool recurs_monthly(const FilterDesign& design, const Timeline& values, Index period,
                    double reach) {
  const Frequency& clock = design.frequency;
  if (!clock.is_daily()) return false;
  const Index mark = design.month_day(period);
  for (Index other = period - 1; mark >= 0 && other >= period - 31; --other) {
    if (design.month_day(other) == mark)
      return std::abs(values.at(other) - values.at(period)) < reach;
  }
  return false;
}

Index phase_in(double season, Index place) {
  const auto at = static_cast<double>(place);
  const auto phase = static_cast<Index>(at - season * std::floor(at / season));
  return std::min(phase, static_cast<Index>(season) - 1);
}

}  // namespace

Filter::Filter(const FilterDesign& design)
    : scales_{{design.bank.blank(),
               Effects(design.regressors(), design.bank.season(), design.year > 0),
               {}},
              {design.bank.blank(),
               Effects(design.regressors(), design.bank.season(), design.year > 0),
               {}}},
      phase_errors_(Vector::Ones(design.bank.season())),
      inputs_(design.inputs) {
  Index size = 0;
  for (const double length : design.long_seasons) size += 1 + static_cast<Index>(length);
  for (Scale& scale : scales_) scale.profiles.setZero(size);
}

void Filter::write_profiles(const FilterDesign& design, const Scale& scale, Index place,
                            double* out) const {
  const double* profile = scale.profiles.data();
  for (const double length : design.long_seasons) {
    *out++ = profile[1 + phase_in(length, place)];
    profile += 1 + static_cast<Index>(length);
  }
}

// Each long season takes what the shorter ones leave.
void Filter::learn_profiles(const FilterDesign& design, Scale& scale, Index place,
                            double value) const {
  double* profile = scale.profiles.data();
  for (const double length : design.long_seasons) {
    double& own = profile[1 + phase_in(length, place)];
    const double error = value - profile[0] - own;
    update_mean(profile[0], value - own, age(), 2 / length);
    const auto cycles = static_cast<Index>(static_cast<double>(period_ - first_period_) / length);
    if (age() > 1) own += std::max(0.2, 1 / static_cast<double>(cycles + 1)) * error;
    value -= own;
    profile += 1 + static_cast<Index>(length);
  }
}

// The first values reach the smoothers before anything can judge them: before an outlier can be
// told, or an input's effect is known. A static season would never get over that. So twice in its
// youth a series runs through them again.
void Filter::restart(const FilterDesign& design, const Timeline& values, const Timeline& inputs) {
  Selection periods;
  for (Index period = first_period_; period <= period_; ++period) {
    if (values.has(period)) periods.push_back(period);
  }
  bool has_effects = false;
  const auto less_effects = [&](Index s) {
    std::vector<double> rests;
    double row[kMostRegressors];
    for (const Index period : periods) {
      inputs_.write(design, inputs.row(period), row);
      design.write_calendar(period, row + design.given());
      const double effect =
          kernels::dot(scales_[s].effects.coefficients(), row, design.given() + design.calendar);
      const double value = values.at(period);
      has_effects |= effect != 0;
      rests.push_back((s == 0 ? value : std::log(std::max(value, lowest_))) - effect);
    }
    return rests;
  };
  const std::vector<double> rests = less_effects(0);
  const MedianFence fence(rests);
  Selection kept;
  for (std::size_t n = 0; n < periods.size(); ++n) {
    const Index period = periods[n];
    const double reach = std::abs(rests[n] - fence.clipped(rests[n])) / 2;
    const auto is_like = [&](Index other) {
      return other > period_ || std::abs(values.at(other) - values.at(period)) < reach;
    };
    if (reach == 0 || zeros_ > 0.1 || is_like(period - 1) || is_like(period + 1) ||
        recurs(design, values, period, 1, {first_period_, period_}, reach) ||
        recurs(design, values, period, -1, {first_period_, period_}, reach)) {
      kept.push_back(period);
    }
  }
  if (kept.size() < periods.size()) {
    const Index first = first_period_;
    *this = Filter(design);
    for (const Index period : periods = kept) learn_value(design, period, values, inputs);
    first_period_ = first;
  }
  if (!has_effects) return;
  const Bank& bank = design.bank;
  log_jacobian_ = 0;
  for (Index s = 0; s < 1 + positive_; ++s) {
    const std::vector<double> own = less_effects(s);
    Bank::State& state = scales_[s].bank = bank.blank();
    scales_[s].effects.clear_offsets();
    for (std::size_t n = 0; n < periods.size(); ++n) {
      if (n > 0 && periods[n] > periods[n - 1] + 1)
        bank.skip(state, periods[n] - periods[n - 1] - 1);
      if (n > 0 && s == 1)
        log_jacobian_ =
            bank.memory() * log_jacobian_ + std::log(std::max(values.at(periods[n]), lowest_));
      bank.learn(state, floor_remainder(design.frequency.place(periods[n]), bank.season()), own[n]);
    }
  }
  slow_error_ = 1;
}

void Filter::describe(double value) {
  const Index count = age() + 1;
  positive_ &= value > 0;
  negative_ |= value < 0;
  whole_ &= value == std::floor(value);
  lowest_ = count == 1 ? value : std::min(lowest_, value);
  highest_ = count == 1 ? value : std::max(highest_, value);
  update_mean(mean_, value, count, 0.02);
  update_mean(mean_square_, value * value, count, 0.02);
  update_mean(zeros_, value == 0, count, 0.02);
  if (mean_square_ < kernels::kFaintest && value == 0) mean_ = mean_square_ = 0;
}

// The first cycle of a season has nothing to be judged
// by, and a demand that is often 0 comes in lumps.
double Filter::outlier_limit(const FilterDesign& design, double deviation, Index phase) const {
  if (age() <= design.bank.season() + 8 || highest_ == lowest_) return HUGE_VAL;
  return std::max(4 * deviation * std::sqrt(phase_errors_[phase]),
                  zeros_ > 0.1 ? 10 * (highest_ - lowest_) : 0);
}

// The sizes are 1 for normal errors of the expected deviation.
void Filter::note_error(double deviations, Index phase) {
  const Index season = phase_errors_.size();
  last_error_ = std::clamp(deviations, -8.0, 8.0);
  const double size = 1.25 * std::abs(last_error_);
  update_mean(recent_error_, size, age(), 0.15);
  slow_error_ += 0.05 * (size - slow_error_);
  // A deviation from a handful of errors makes wild sizes, which a phase would remember for long.
  if (age() <= season + std::max<Index>(season, 8)) return;
  update_mean(phase_errors_[phase], std::clamp(last_error_ * last_error_, 0.01, 25.0),
              age() / season + 8, 0.03);
}

void Filter::learn(const FilterDesign& design, Index period, const Timeline& values,
                   const Timeline& inputs) {
  const Index before = period_ - first_period_, half = design.youth() / 2;
  learn_value(design, period, values, inputs);
  const Index lasted = period - first_period_;
  if (lasted <= design.youth() + 4 && lasted / half > before / half && age() >= 12)
    restart(design, values, inputs);
}

void Filter::learn_value(const FilterDesign& design, Index period, const Timeline& values,
                         const Timeline& inputs) {
  double value = values.at(period);
  const Bank& bank = design.bank;
  const Index place = design.frequency.place(period), phase = floor_remainder(place, bank.season());
  if (age() == 0) first_period_ = level_since_ = period;
  for (Scale& scale : scales_) {
    if (age() > 0 && period > period_ + 1) bank.skip(scale.bank, period - period_ - 1);
  }
  period_ = period;
  const double previous = std::exchange(last_value_, value);
  inputs_.learn(inputs.row(period));
  double row[kMostRegressors + 1];
  double* const profiles = row + design.given() + design.calendar;
  inputs_.write(design, nullptr, row);
  if (design.calendar > 0) design.write_calendar(period, row + design.given());
  write_profiles(design, scales_[0], place, profiles);

  Bank::Expectation expected = bank.expect(scales_[0].bank, phase);
  expected.value += scales_[0].effects.of(row, phase);
  const double error = value - expected.value;
  double limit = outlier_limit(design, expected.deviation, phase);
  // An outlier is cut down unless something explains it: regressors that are as unusual, or a like
  // value in the seasons before.
  const bool is_far = std::abs(error) > limit,
             is_new = is_far && (scales_[0].effects.is_novel(row, design.given(), phase) ||
                                 recurs_monthly(design, values, period, std::abs(error) / 2));
  const bool is_odd = is_far && !is_new &&
                      !recurs(design, values, period, 1 + bank.is_quick(), {level_since_, period},
                              std::abs(error) / 2);
  // After a run of them that are alike it is a new level, in which the seasons must have no part.
  // Through a run that differs the limit widens, as suits growth that has sped up.
  const bool is_like_last = std::abs(value - previous) < std::abs(error) / 4;
  const bool shifts = is_odd && is_like_last && outliers_in_run_ >= (bank.is_quick() ? 8 : 2);
  if (is_odd && !is_like_last) limit *= std::pow(bank.is_quick() ? 1.3 : 4, outliers_in_run_);
  const bool is_outlier = is_odd && !shifts && std::abs(error) > limit;
  if (shifts) {
    level_since_ = period - outliers_in_run_;
    mean_square_ = std::max(0.0, mean_square_ + error * (2 * mean_ + error));
    mean_ += error;
  }
  outliers_in_run_ = is_outlier ? outliers_in_run_ + 1 : 0;
  if (is_outlier) {
    value = std::clamp(expected.value + std::copysign(limit, error), std::min(value, lowest_),
                       std::max(value, highest_));
    if (whole_) value = std::round(value);
  }
  if (age() > 2 && expected.deviation > 0) note_error(error / expected.deviation, phase);
  describe(value);
  for (Index s = 0; s < 1 + positive_; ++s) {
    Scale& scale = scales_[s];
    const double own = s == 0 ? value : std::log(value);
    if (s == 1) {
      write_profiles(design, scale, place, profiles);
      if (scale.bank.age > 0) log_jacobian_ = bank.memory() * log_jacobian_ + own;
    }
    row[design.regressors()] = own;
    double effect = scale.effects.of(row, phase);
    if (shifts) {
      const double by = own - effect - bank.expect(scale.bank, phase).value;
      bank.shift(scale.bank, by);
      scale.effects.shift(by);
      for (Index at = 0, n = 0; at < scale.profiles.size();
           at += 1 + static_cast<Index>(design.long_seasons.data()[n++])) {
        scale.profiles[at] += by;
      }
    }
    scale.effects.learn(row, phase, is_new, design.idle_waves(period - first_period_));
    if (is_new) effect = scale.effects.of(row, phase);
    bank.learn(scale.bank, phase, own - effect);
    learn_profiles(design, scale, place, own);
  }
  // Errors that stay far below what is expected show that the likelihoods are stuck in the past.
  if (slow_error_ < 0.35 && zeros_ < 0.1) {
    constexpr double kKept = 0.75;
    for (Scale& scale : scales_) bank.forget(scale.bank, kKept);
    log_jacobian_ *= kKept;
  }
}

bool Filter::are_counts(const FilterDesign& design) const {
  if (negative_ || !(zeros_ > 0.15 || (whole_ && age() >= 12))) return false;
  const double noise = design.bank.expect(scales_[0].bank, 0).deviation;
  const bool is_noise = noise * noise >= 0.7 * (mean_square_ - mean_ * mean_);
  return noise >= 0.5 * mean_ && (zeros_ > 0.15 || is_noise);
}

Outlook Filter::outlook(const FilterDesign& design, Index origin, Index steps) const {
  const Bank& bank = design.bank;
  const Index members = bank.size(), count = design.given();
  Outlook made(design, steps);
  made.inputs = inputs_;
  made.origin = origin;
  made.age = age();
  made.pause = origin - period_;
  made.level_since = level_since_;
  made.whole = whole_;
  made.counts = are_counts(design);
  made.has_varied = highest_ > lowest_;
  const double reach = (10 + static_cast<double>(steps + origin - period_)) * (highest_ - lowest_) +
                       std::abs(highest_);
  made.least = negative_ ? std::max(-kLargestValue, lowest_ - reach) : 0;
  made.most = std::min(kLargestValue, highest_ + reach);
  made.mean = mean_;
  made.highest = highest_;
  made.last_value = last_value_;
  made.lump = mean_ > 0 && mean_square_ > 0
                  ? std::max(mean_square_ / mean_ - mean_, whole_ ? 1 : 0.1 * mean_)
                  : 1;
  made.unit = whole_ ? std::max(1.0, 0.25 * mean_) : std::max(0.1 * made.lump, 0.25 * mean_);
  made.last_error = origin == period_ ? last_error_ : 0;
  made.recent_error = recent_error_;

  const Index scales = 1 + (positive_ && !made.counts);
  double weights[2 * kernels::Smoothers::kMost], variances[2 * kernels::Smoothers::kMost];
  // Members that are exact must differ by no rounding. One or two values say nothing of the noise.
  const double size = std::max(std::abs(lowest_), std::abs(highest_));
  const double doubt = !made.has_varied ? 0.3 / static_cast<double>(age()) : age() < 3 ? 0.1 : 1e-9;
  const double least = std::max(1e-290, std::pow(doubt * (size > 0 ? size : 1), 2));
  bank.weigh(scales_[0].bank, least, made.counts, variances, weights);
  if (scales > 1) {
    bank.weigh(scales_[1].bank, doubt * doubt, false, variances + members, weights + members);
    // Slow series mostly grow by factors. A quick one may come near 0, where its logarithm is wild.
    const double shift =
        (bank.is_quick() ? -1 : 1) -
        bank.temper(scales_[1].bank) * (age() > 1 ? log_jacobian_ : std::log(size));
    for (Index k = 0; k < members; ++k) weights[members + k] += shift;
  }
  const double top = *std::max_element(weights, weights + scales * members);
  for (Index k = 0; k < scales * members; ++k) weights[k] = std::max(-60.0, weights[k] - top);
  kernels::exp(weights, scales * members);
  const double totals[] = {kernels::sum_of_sizes(weights, members),
                           scales > 1 ? kernels::sum_of_sizes(weights + members, members) : 0};
  made.log_share = totals[1] / (totals[0] + totals[1]);

  // The likelihoods remember long, and the size of the errors changes sooner.
  const double calm = std::pow(0.05 + slow_error_, 0.6);
  Index places[kLongestHorizon], phases[kLongestHorizon];
  for (Index h = 0; h < steps; ++h) {
    places[h] = design.frequency.place(origin + 1 + h);
    const bool follows =
        h > 0 && places[h] == places[h - 1] + 1 && phases[h - 1] + 1 < bank.season();
    phases[h] = follows              ? phases[h - 1] + 1
                : bank.season() == 1 ? 0
                                     : floor_remainder(places[h], bank.season());
  }
  for (Index s = 0; s < scales; ++s) {
    std::optional<Bank::State> moved;
    if (origin > period_) bank.skip(moved.emplace(scales_[s].bank), origin - period_);
    double *const own = weights + s * members, *const path = &made.paths[2 * s * steps];
    for (Index k = 0; k < members; ++k) own[k] *= 1 / totals[s];
    bank.forecast(moved ? *moved : scales_[s].bank, own, variances + s * members, phases, steps,
                  path, path + steps);
    for (Index h = 0; h < steps; ++h) path[steps + h] *= calm;
    kernels::sqrt(path + steps, steps);
    std::copy_n(scales_[s].effects.coefficients(), count, made.effects.data() + s * count);
  }
  // A slow series' logarithms already give its high seasons their larger errors.
  const double by_phase = 0.8 * (bank.is_quick() ? 1 : 1 - made.log_share);
  const double usual = phase_errors_.mean();  // The size of all is in the deviations.
  for (Index h = 0; h < steps; ++h)
    made.unrest[h] = std::sqrt(1 + by_phase * (phase_errors_[phases[h]] / usual - 1));
  double row[kMostRegressors];
  std::fill_n(row, count, 0.0);
  for (Index h = 0; h < steps && design.regressors() > 0; ++h) {
    if (design.calendar > 0) design.write_calendar(origin + 1 + h, row + count);
    for (Index s = 0; s < scales; ++s) {
      write_profiles(design, scales_[s], places[h], row + count + design.calendar);
      made.paths[2 * s * steps + h] += scales_[s].effects.of(row, phases[h]);
    }
  }
  return made;
}

void Filter::archive(RecordArchive& record) {
  for (Index* period : {&first_period_, &period_, &level_since_}) {
    record.within(*period, Frequency::kOff / 2, -Frequency::kOff / 2);
  }
  record(scales_[0], scales_[1], positive_, negative_, whole_, last_value_, lowest_, highest_,
         mean_, mean_square_, zeros_, log_jacobian_, last_error_, recent_error_, slow_error_,
         outliers_in_run_, phase_errors_, inputs_);
  for (const Scale& scale : scales_)
    record.require(scale.bank.best < scale.bank.log_variances.size());
  record.require(phase_errors_.minCoeff() > 0 && recent_error_ >= 0 && slow_error_ >= 0);
  record.require(lowest_ <= highest_ && first_period_ <= period_);
}

}  // namespace kforward::series
