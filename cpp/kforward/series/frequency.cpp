#include "kforward/series/frequency.hpp"

#include <algorithm>
#include <numeric>

#include "kforward/base/records.hpp"
#include "kforward/stats/quantiles.hpp"

namespace kforward::series {
namespace {

constexpr double kFirstMonday = 4 * kDay;
constexpr Index kMostTimesSampled = 2048;

Index length_of(const Selection& values) { return static_cast<Index>(values.size()); }
Index whole_part(double value) { return static_cast<Index>(std::floor(value)); }

// Some rows from all parts of the table, and not all from one place in a cycle.
template <class Value>
std::vector<double> sampled(const SortedTimes& rows, const Value& value) {
  std::vector<double> values;
  const Index stride = rows.count / kMostTimesSampled + 1;
  for (Index i = 0, n = 0; i < rows.count; i += stride, ++n) {
    values.push_back(value(std::min(rows.count - 1, i + n * 7919 % stride)));
  }
  return values;
}

double commonest(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  auto best = std::make_pair(values.begin(), values.begin());
  for (auto run = best; run.second != values.end();) {
    run = {run.second, std::upper_bound(run.second, values.end(), *run.second)};
    if (run.second - run.first > best.second - best.first) best = run;
  }
  return *best.first;
}

// A length that a person would have chosen, near one that was measured with jitter.
double round_length(double seconds) {
  for (const double unit : {7 * kDay, kDay, 3600.0, 900.0, 300.0, 60.0, 5.0, 1.0, 0.01, 1e-3}) {
    const double rounded = unit * std::round(seconds / unit);
    if (std::abs(seconds - rounded) <= 0.045 * unit && rounded > 0) return rounded;
  }
  return std::max(1e-6, std::round(seconds * 1e6) / 1e6);
}

// Those of the steps between rows that may be the clock's own, the longest first.
std::vector<double> likely_steps(const SortedTimes& rows, bool dated) {
  const auto step_to = [&](Index i) {
    return i > 0 && rows.series[i] == rows.series[i - 1] ? rows.times[i] - rows.times[i - 1] : 0;
  };
  std::vector<double> steps = sampled(rows, step_to);
  steps.erase(std::remove(steps.begin(), steps.end(), 0.0), steps.end());
  if (steps.empty()) return steps;
  std::vector<double> found{median(steps), quantile(steps, 0.1), quantile(steps, 0)};
  Index divisor = 0;
  for (const double step : steps) {
    divisor = step == std::floor(step) && step < 1e15 ? std::gcd(divisor, whole_part(step)) : 1;
  }
  // Any whole numbers have the divisor 1, which is no clock if it leaves most periods empty.
  if (5 * static_cast<double>(divisor) >= found[0] && divisor <= found[2]) {
    found.push_back(static_cast<double>(divisor));
  }
  if (dated) {
    std::transform(found.begin(), found.end(), found.begin(), round_length);
  } else if (found[0] != std::floor(found[0])) {
    // Decimals such as 2001.083 are rounded, and their mean step is not.
    double total = 0, count = 0;
    for (Index i = 0; i < rows.count; ++i) {
      total += step_to(i);
      count += std::round(step_to(i) / found[0]);
    }
    found.insert(found.begin(), total / count);
  }
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

Index rank_among(const Selection& values, Index value) {
  const auto found = std::lower_bound(values.begin(), values.end(), value);
  return found != values.end() && *found == value ? found - values.begin() : -1;
}

Selection marked(const std::vector<char>& marks) {
  Selection places;
  for (std::size_t i = 0; i < marks.size(); ++i) {
    if (marks[i]) places.push_back(static_cast<Index>(i));
  }
  return places;
}

}  // namespace

// Years are counted from March, so that a leap day is the last of its year.
Index Date::first_day(Index month) {
  const Index year = 1970 + floor_quotient(month - 2, 12), within = floor_remainder(month - 2, 12);
  const Index leap_days =
      floor_quotient(year, 4) - floor_quotient(year, 100) + floor_quotient(year, 400);
  return 365 * year + leap_days + (153 * within + 2) / 5 - 719'468;
}

Date Date::of(double seconds) {
  const Index days = whole_part(seconds / kDay);
  Index month = whole_part(static_cast<double>(days + 3) * (12 / kDaysInYear)), first;
  while ((first = first_day(month)) > days) --month;
  return {month, days - first + 1};
}

std::optional<Frequency> Frequency::find(const SortedTimes& rows, Frequency given) {
  if (given.step > 0 || given.months > 0) {
    given.months > 0 ? given.align_months(rows) : given.align_steps(rows);
    return given;
  }
  for (const double step : likely_steps(rows, given.dated)) {
    const double months = step / (kDay * kDaysInYear / 12);
    Frequency trial = given;
    trial.step = step;
    trial.align_steps(rows);
    const bool may_be_months =
        given.dated && months > 0.9 && std::abs(months - std::round(months)) < 0.15;
    // Periods of four or of thirteen weeks are no months.
    const auto error_at = [&](Index i) {
      return std::abs(std::remainder(rows.times[i] - trial.origin, step));
    };
    const bool are_weeks = std::fmod(step, 7 * kDay) == 0 && rows.count > 3 &&
                           quantile(sampled(rows, error_at), 0.9) < kDay / 2;
    if (may_be_months && !are_weeks) {
      Frequency monthly = given;
      monthly.months = std::lround(months);
      monthly.align_months(rows);
      if (monthly.fits(rows)) return monthly;
    }
    if (!trial.fits(rows)) continue;
    trial.find_closures(rows);
    return trial;
  }
  return std::nullopt;
}

// Dated steps count from a Monday's midnight, so that a period's remainder is its place in the day.
void Frequency::align_steps(const SortedTimes& rows) {
  const double start = dated ? kFirstMonday : rows.times[0];
  const double first = std::remainder(rows.times[0] - start, step);
  const double shift = median(
      sampled(rows, [&](Index i) { return std::remainder(rows.times[i] - start - first, step); }));
  origin = start + first + shift;
  if (dated && first + shift < -0.01 * step) origin += step;
}

void Frequency::align_months(const SortedTimes& rows) {
  const auto date_at = [&](Index i) { return Date::of(rows.times[i]); };
  origin = commonest(sampled(
      rows, [&](Index i) { return rows.times[i] - kDay * std::floor(rows.times[i] / kDay); }));
  first_month = whole_part(commonest(sampled(rows, [&](Index i) {
    return static_cast<double>(floor_remainder(date_at(i).month, months));
  })));
  const Index usual = whole_part(
      commonest(sampled(rows, [&](Index i) { return static_cast<double>(date_at(i).day); })));
  const std::vector<double> times = sampled(rows, [&](Index i) { return rows.times[i]; });
  // Of the rules that explain most rows, the first.
  std::pair<Index, bool> best;
  Index most = -1;
  for (const auto& rule :
       {std::pair<Index, bool>{31, false}, {usual, false}, {31, true}, {1, true}}) {
    std::tie(day, weekdays) = rule;
    const Index hits = std::count_if(times.begin(), times.end(), [&](double time) {
      const Index period = period_of(time);
      return period != kOff && std::floor(time_of(period) / kDay) == std::floor(time / kDay);
    });
    if (hits > std::exchange(most, std::max(most, hits))) best = rule;
  }
  std::tie(day, weekdays) = best;
}

// A day or an hour is closed if it never has a row, while the others mostly do.
void Frequency::find_closures(const SortedTimes& rows) {
  if (!dated || step < 60 || std::fmod(kDay, step) != 0) return;
  const Index daily = std::lround(kDay / step);
  std::vector<char> days(7), steps(static_cast<std::size_t>(daily));
  Index first = -kOff, last = kOff;
  for (Index i = 0; i < rows.count; ++i) {
    const Index period = period_of(rows.times[i]);
    if (period == kOff) continue;
    days.data()[floor_remainder(floor_quotient(period, daily), 7)] = true;
    steps.data()[floor_remainder(period, daily)] = true;
    first = std::min(first, period);
    last = std::max(last, period);
  }
  Frequency trial = *this;
  // One weekend shows its closure, but other days must have been closed twice.
  const bool lacks_weekend = marked(days) == Selection{0, 1, 2, 3, 4};
  if (last - first < (lacks_weekend ? 7 : 14) * daily) days.assign(7, true);
  if (last - first < 2 * daily) steps.assign(steps.size(), true);
  trial.open_days = marked(days);
  trial.open_steps = marked(steps);
  if (length_of(trial.open_days) * length_of(trial.open_steps) == 7 * daily) return;
  const auto open = [&](Index period) { return trial.period_of(time_of(period)); };
  if (10 * rows.count >= 7 * (open(last) - open(first) + 1)) *this = trial;
}

// A few strays are the caller's to refuse. They must not make the clock finer for all the rest.
bool Frequency::fits(const SortedTimes& rows) const {
  const auto strays_at = [&](Index i) -> double {
    const Index period = period_of(rows.times[i]);
    return period == kOff ||
           (i > 0 && rows.series[i] == rows.series[i - 1] && rows.times[i] != rows.times[i - 1] &&
            period == period_of(rows.times[i - 1]));
  };
  const std::vector<double> strays = sampled(rows, strays_at);
  const auto count = static_cast<double>(strays.size());
  return std::accumulate(strays.begin(), strays.end(), 0.0) <= 0.02 * count + 2 * (count >= 20);
}

double months_after(double seconds, Index months) {
  if (months == 0 || !(std::abs(seconds) < 1e13)) return seconds;
  const Date from = Date::of(seconds), to{from.month + months, 1};
  const Index last = to.days_in_month();
  const Index day = from.day == from.days_in_month() ? last : std::min(from.day, last);
  const Index days = Date::first_day(to.month) + day - Date::first_day(from.month) - from.day;
  return seconds + kDay * static_cast<double>(days);
}

Index Frequency::period_of(double time) const {
  if (months > 0) {
    const Index month = Date::of(time).month - first_month;
    return floor_remainder(month, months) == 0 ? floor_quotient(month, months) : kOff;
  }
  const double steps = (time - origin) / step;
  if (!(std::abs(steps) < 1e15)) return kOff;
  const auto period = static_cast<Index>(steps + std::copysign(0.5, steps));
  if (std::abs(steps - static_cast<double>(period)) > 0.25) return kOff;
  if (open_days.empty()) return period;
  const Index daily = std::lround(kDay / step), days = floor_quotient(period, daily);
  const Index own_day = rank_among(open_days, floor_remainder(days, 7));
  const Index own_step = rank_among(open_steps, floor_remainder(period, daily));
  if (own_day < 0 || own_step < 0) return kOff;
  return (floor_quotient(days, 7) * length_of(open_days) + own_day) * length_of(open_steps) +
         own_step;
}

double Frequency::time_of(Index period) const {
  if (months > 0) {
    const Index month = first_month + period * months, first = Date::first_day(month);
    Index days = std::min(first + day, Date::first_day(month + 1)) - 1;
    while (weekdays && floor_remainder(days + 3, 7) > 4) days += day < 15 ? 1 : -1;
    return origin + kDay * static_cast<double>(days);
  }
  if (open_days.empty()) return origin + step * static_cast<double>(period);
  const Index open = floor_quotient(period, length_of(open_steps));
  const Index days = 7 * floor_quotient(open, length_of(open_days)) +
                     open_days.data()[floor_remainder(open, length_of(open_days))];
  const Index steps = open_steps.data()[floor_remainder(period, length_of(open_steps))];
  return origin + kDay * static_cast<double>(days) + step * static_cast<double>(steps);
}

double Frequency::offset_at(double time) const {
  if (offsets.rows() == 0) return 0;
  Index low = 0;
  for (Index high = offsets.rows(); high - low > 1;) {
    const Index middle = (low + high) / 2;
    (offsets(middle, 0) <= time ? low : high) = middle;
  }
  return offsets(low, 1);
}

std::vector<double> Frequency::seasons() const {
  constexpr double kLongest = 2016;  // A week of five minutes.
  std::vector<double> lengths;
  if (!dated) return lengths;
  const double daily = open_days.empty() ? kDay / step : static_cast<double>(open_steps.size());
  const double days = open_days.empty() ? 7 : static_cast<double>(open_days.size());
  const auto add = [&](double length, bool may_be_fraction) {
    const bool is_whole = std::abs(length - std::round(length)) < 1e-9;
    if (length < 2 || length > kLongest || !(is_whole || may_be_fraction)) return;
    lengths.push_back(is_whole ? std::round(length) : length);
  };
  if (months > 0) {
    add(12 / static_cast<double>(months), false);
    return lengths;
  }
  if (daily > kLongest) add(3600 / step, false);
  add(daily, false);
  add(daily * days, false);
  if (daily <= 1) add(daily * days * kDaysInYear / 7, true);
  return lengths;
}

void Frequency::archive(Archive archive) {
  archive.flag("dated", dated);
  archive.number("step", step);
  archive.count("months", months);
  archive.number("origin", origin);
  archive.count("first_month", first_month);
  archive.count("day", day);
  archive.flag("weekdays", weekdays);
  RecordArchive::list(archive, "open_days", open_days);
  RecordArchive::list(archive, "open_steps", open_steps);
  archive.require(is_valid(), "step");
}

bool Frequency::is_valid() const {
  const auto are_places = [](const Selection& values, double count) {
    return !values.empty() && values.front() >= 0 && static_cast<double>(values.back()) < count &&
           std::is_sorted(values.begin(), values.end());
  };
  if (!(std::abs(origin) <= kLargestValue) || offsets.cols() != 2) return false;
  for (Index i = 0; i < offsets.rows(); ++i) {
    if (!(std::abs(offsets(i, 1)) <= kDay && dated && step >= 1e-6)) return false;
  }
  if (months != 0) {
    return dated && months > 0 && months <= 120'000 && first_month >= 0 && first_month < months &&
           day >= 1 && day <= 31 && std::abs(origin) <= kDay;
  }
  return step > 0 && step <= kLargestValue && (!dated || std::abs(origin) < 1e13) &&
         (open_days.empty() || (dated && step >= 1 && step <= kDay && are_places(open_days, 7) &&
                                are_places(open_steps, kDay / step)));
}

}  // namespace kforward::series
