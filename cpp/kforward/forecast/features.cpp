#include "kforward/forecast/features.hpp"

#include "kforward/kernels/elementwise.hpp"

namespace kforward::forecast {
namespace {

constexpr Index kLongestWindow = 168, kMostBlocks = 48, kSeasonsAveraged = 7;
constexpr Index kWindowScalars = 11, kStepScalars = 23, kPerNumber = 10, kPerIndicator = 3;

// The values of a series' present level.
struct Past {
  double at(Index period) const { return period < since ? NAN : values.at(period); }

  const Timeline& values;
  Index since;
};

double knee(bool timed) { return timed ? 1.5 : 1; }

Index count_of(const Selection& values) { return static_cast<Index>(values.size()); }

// Of those that are known, or NaN.
template <class Term>
double mean_of(Index first, Index end, const Term& term) {
  double total = 0, known = 0;
  for (Index i = first; i < end; ++i) {
    const double value = term(i);
    if (value != value) continue;
    total += value;
    ++known;
  }
  return known == 1 ? total : total / known;
}

double mean_over(const double* values, Index count) {
  return mean_of(0, count, [=](Index i) { return values[i]; });
}

// An input that has never varied in a series says nothing.
double input_scale(const Outlook& outlook, Index column) {
  const double deviation = outlook.inputs.deviation(column);
  return deviation > 1e-9 * std::abs(outlook.inputs.means[column]) ? 1.5 / deviation : 0;
}

}  // namespace

class Features::Writer {
 public:
  explicit Writer(double* out) : begin_(out), out_(out) {}

  void operator()(double value) { *out_++ = value == value ? value : 0; }
  template <class Term>
  void blocks(Index count, Index block, const Term& term) {
    for (Index first = 0; first < count; first += block) {
      (*this)(block == 1 ? term(first) : mean_of(first, std::min(count, first + block), term));
    }
  }
  // All that has been written.
  void squash(double knee) {
    constexpr double kMost = 100;
    for (double* value = begin_; value != out_; ++value) *value = std::clamp(*value, -kMost, kMost);
    kernels::squash(begin_, out_ - begin_, knee);
  }

 private:
  double *begin_, *out_;
};

Features::Features(std::shared_ptr<const series::FilterDesign> design, Index horizon)
    : design_(std::move(design)), horizon_(horizon), numbers_(design_->numbers) {
  // The cost grows with the square of the width. Further inputs act through their effects alone.
  constexpr std::size_t kMostNumbers = 12, kMostIndicators = 48;
  for (Index j = 0; j < design_->inputs && indicators_.size() < kMostIndicators; ++j) {
    if (std::count(numbers_.begin(), numbers_.end(), j) == 0) indicators_.push_back(j);
  }
  numbers_.resize(std::min(numbers_.size(), kMostNumbers));
  const std::vector<double>& seasons = design_->seasons;
  if (!seasons.empty()) season_ = std::lround(seasons[0]);
  if (seasons.size() > 1) {
    const Index cycles = std::lround(seasons[1] / seasons[0]);
    const bool nests = std::abs(static_cast<double>(cycles * season_) / seasons[1] - 1) < 0.01;
    long_season_ = nests ? cycles * season_ : std::lround(seasons[1]);
    if (nests && cycles <= 7) weekdays_ = cycles;
  }
  window_ = season_ >= 5 && season_ <= 7 ? 4 * season_ : std::max<Index>(8, 2 * season_ + 1);
  if (long_season_ <= kLongestWindow) window_ = std::max(window_, long_season_);
  if (window_ > kLongestWindow) window_ = kMostBlocks;
  block_ = (horizon_ + kMostBlocks - 1) / kMostBlocks;
}

Index Features::value_reach() const {
  const Index cycles = season_ > 365 ? 2 : kSeasonsAveraged;
  const Index longs = (weekdays_ > 0 ? 2 : 1) * long_season_;
  // Clocks may have changed by up to two hours.
  const Index shift = design_->frequency.dated ? 1 + season_ / 12 : 0;
  return shift + (step_width(false) == 0 ? window_ + 1
                                         : std::max({window_, cycles * season_, longs + season_}));
}

Index Features::input_reach() const { return 2 + (weekdays_ > 0 ? weekdays_ + 2 : 3) * season_; }

Index Features::earlier(Index period, Index length, Index origin) const {
  Index before = period - length;
  if (before > origin) before -= (before - origin + length - 1) / length * length;
  const series::Frequency& clock = design_->frequency;
  if (clock.offsets.rows() == 0) return before;
  const Index moved = before + (clock.place(period) - period) - (clock.place(before) - before);
  return moved > origin ? moved - length : moved;
}

double Features::seasonal_naive(const Origin& origin, Index step) const {
  const Index now = origin.outlook->origin, period = earlier(now + 1 + step, season_, now);
  for (const Index before : {period, period - season_}) {
    if (const double value = origin.values->at(before); value == value) return value;
  }
  return origin.outlook->last_value;
}

void Features::write_weekday(Index period, Writer& out) const {
  if (weekdays_ == 0) return;
  const Index day = series::floor_quotient(design_->frequency.place(period), season_);
  for (Index d = 0, own = series::floor_remainder(day, weekdays_); d < weekdays_; ++d) {
    out(d == own);
  }
}

Index Features::window_inputs(bool timed) const {
  return timed && count_of(numbers_) * std::min(horizon_, kMostBlocks) <= 96 ? count_of(numbers_)
                                                                             : 0;
}

Index Features::window_width(bool timed) const {
  const auto blocks = [&](Index count) { return (count + block_ - 1) / block_; };
  Index width = window_ + blocks(horizon_) + kWindowScalars + weekdays_;
  if (season_ > window_) width += blocks(std::min(horizon_, season_));
  if (long_season_ > window_) width += blocks(std::min(horizon_, long_season_)) + 1;
  return width + window_inputs(timed) * (3 * blocks(horizon_) + 1);
}

void Features::write_window(const Path& path, bool timed, double* row) const {
  const Outlook& outlook = *path.outlook;
  const Past values{*path.values, outlook.level_since};
  const Index now = outlook.origin, H = horizon_;
  const double level = mean_over(path.means, std::min(H, season_));
  const double unit = mean_over(path.deviations, H), scale = 1 / unit;
  Writer out(row);
  const auto a_season_ago = [&](Index length) {
    out.blocks(std::min(H, length), block_, [&](Index h) {
      return (values.at(earlier(now + 1 + h, length, now)) - path.means[h]) * scale;
    });
  };
  // The values a season before the steps are small and telling as distances from their forecasts.
  const auto centre_for = [&](Index lag) {
    for (const Index length : {season_, long_season_}) {
      const Index step = length - 1 - lag;
      if (length > 1 && step >= 0 && step < H) return path.means[step];
    }
    return level;
  };
  for (Index lag = 0; lag < window_; ++lag) out((values.at(now - lag) - centre_for(lag)) * scale);
  out.blocks(H, block_, [&](Index h) { return (path.means[h] - level) * scale; });
  if (season_ > window_) a_season_ago(season_);
  if (long_season_ > window_) {
    a_season_ago(long_season_);
    out(scale * mean_of(now + 1 - season_, now + 1, [&](Index period) {
          return values.at(period) - values.at(period - long_season_);
        }));
  }
  for (Index n = 0; n < window_inputs(timed); ++n) {
    const Index j = numbers_.data()[n];
    const auto input = [&](Index period) { return path.inputs->at(period, j); };
    const double own = input_scale(outlook, j);
    const double recent =
        mean_of(now + 1 - std::max<Index>(1, weekdays_) * season_, now + 1, input);
    out.blocks(H, block_, [&](Index h) { return (input(now + 1 + h) - recent) * own; });
    for (const Index length : {season_, weekdays_ > 0 ? long_season_ : 2 * season_}) {
      out.blocks(H, block_, [&](Index h) {
        return (input(now + 1 + h) - input(earlier(now + 1 + h, length, now))) * own;
      });
    }
    out((recent - outlook.inputs.means[j]) * own);
  }
  out(std::min(27.0, 5 * unit / std::abs(level)));
  out(0.1 * level * scale);
  out((outlook.mean - level) * scale);
  out(0.3 * (outlook.highest - level) * scale);
  out(outlook.last_error);
  out.squash(knee(timed));
  out(0.5 * std::log(path.deviations[0] * scale));
  out(0.5 * std::log(path.deviations[H - 1] * scale));
  out(std::log(std::min(static_cast<double>(outlook.age), 200.0) / 40));
  out(outlook.counts ? std::log(unit / outlook.unit) : 2 * outlook.log_share - 1);
  out(std::log(0.1 + outlook.recent_error));
  write_weekday(now + 1, out);
  out(1);
}

Index Features::step_width(bool timed) const {
  if (design_->inputs == 0 && design_->long_seasons.empty()) return 0;
  return kStepScalars + weekdays_ + kPerNumber * count_of(numbers_) +
         kPerIndicator * count_of(indicators_) + 4 +
         (timed && horizon_ <= kMostBlocks ? horizon_ : 0);
}

void Features::write_steps(const Path& path, bool timed, const Index* steps, Index count,
                           double* rows) const {
  const Outlook& outlook = *path.outlook;
  const Past values{*path.values, outlook.level_since};
  const Index now = outlook.origin, H = horizon_, m = season_, width = step_width(timed);
  const Index longer = long_season_ > 0 ? long_season_ : 4 * m, lately = std::min<Index>(m, 48);
  const auto value = [&](Index period) { return values.at(period); };
  const double level = mean_over(path.means, std::min(H, m)), last = value(now);
  const double recent = mean_of(now + 1 - lately, now + 1, value);
  double lowest = recent, highest = recent;
  for (Index period = now + 1 - lately; period <= now; ++period) {
    lowest = std::min(lowest, value(period));
    highest = std::max(highest, value(period));
  }
  const auto change_over = [&](Index length) {
    return mean_of(now + 1 - lately, now + 1,
                   [&](Index p) { return value(p) - value(p - length); });
  };
  const double short_change = change_over(m), long_change = change_over(longer);
  Matrix input_means(2, count_of(numbers_));  // Over the last season, and over the horizon.
  for (Index n = 0; n < input_means.cols(); ++n) {
    const auto input = [&](Index period) { return path.inputs->at(period, numbers_.data()[n]); };
    input_means(0, n) = mean_of(now + 1 - lately, now + 1, input);
    input_means(1, n) = mean_of(now + 1, now + 1 + H, input);
  }
  for (Index s = 0; s < count; ++s) {
    const Index h = steps[s], period = now + 1 + h;
    const Index before = earlier(period, m, now), long_before = earlier(period, longer, now);
    const double own = path.means[h], scale = 1 / path.deviations[h];
    const double nearness = 1 / std::pow(1 + static_cast<double>(h) / 6, 2);
    Writer out(rows + s * width);
    for (const Index earlier_period : {before, before - m, long_before}) {
      out((value(earlier_period) - own) * scale);
    }
    out(weekdays_ > 0 ? (value(long_before - longer) - own) * scale : 0);
    const Index cycles = m > 365 ? 2 : kSeasonsAveraged;
    out((mean_of(0, cycles, [&](Index c) { return value(before - c * m); }) - own) * scale);
    for (const double other : {own, last, recent, lowest, highest, outlook.mean})
      out((other - level) * scale);
    out(short_change * scale);
    out(long_change * scale);
    out(nearness * (last - value(now - m)) * scale);
    out(nearness * (last - value(now - longer)) * scale);
    out(nearness * (last - value(now - 1)) * scale);
    out(nearness * outlook.last_error);
    out((value(before) - 0.5 * (value(before - 1) + value(std::min(now, before + 1)))) * scale);
    out(std::min(27.0, 5 / (scale * std::abs(own))));
    for (Index n = 0; n < count_of(numbers_); ++n) {
      const Index j = numbers_.data()[n];
      const auto input = [&](Index at) { return path.inputs->at(at, j); };
      const double present = input(period), unit = input_scale(outlook, j);
      for (const double other :
           {outlook.inputs.means[j], input_means(0, n), input(before), input(before - m),
            weekdays_ > 0 ? input(long_before) : present, input(period - 1),
            input(std::min(period + 1, now + H)), input_means(1, n)}) {
        out((present - other) * unit);
      }
      out(nearness * (present - input(now)) * unit);
      out(outlook.input_effect(j, own) * (present - input_means(0, n)) * scale);
    }
    out.squash(knee(timed));
    for (const Index j : indicators_) {
      for (const Index at : {period, before, now}) out(2 * path.inputs->at(at, j));
    }
    const Index phase = series::floor_remainder(design_->frequency.place(period), m);
    const double angle =
        2 * static_cast<double>(EIGEN_PI) * static_cast<double>(phase) / static_cast<double>(m);
    const double cosine = std::cos(angle), sine = std::sin(angle);
    for (const double wave : {cosine, sine, cosine * cosine - sine * sine, 2 * sine * cosine}) {
      out(m > 1 ? 1.5 * wave : 0);
    }
    write_weekday(period, out);
    for (Index step = 0; timed && H <= kMostBlocks && step < H; ++step) out(step == h);
    out(2 * nearness);
    out(2 * static_cast<double>(h) / static_cast<double>(H) - 1);
    out(outlook.recent_error - 1);
    out(1);
  }
}

}  // namespace kforward::forecast
