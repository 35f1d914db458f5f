#include "kforward/series/filter_design.hpp"

#include <algorithm>

namespace kforward::series {
namespace {

constexpr Index kYearWaves = 4;

constexpr Index kMostCurves = 8;

}  // namespace

Index FilterDesign::bank_season(const std::vector<double>& seasons) {
  const Index first = seasons.empty() ? 1 : std::lround(seasons.front());
  return first <= Bank::kLongestSeason ? first : 1;
}

FilterDesign::FilterDesign(Frequency clock, std::vector<double> lengths, Index input_count,
                           Selection with_units, Matrix members)
    : frequency(std::move(clock)),
      seasons(std::move(lengths)),
      inputs(input_count),
      numbers(std::move(with_units)),
      curves(std::min(kMostCurves, static_cast<Index>(numbers.size()))),
      bank(std::move(members), bank_season(seasons)),
      long_seasons(seasons.begin() + (bank.season() > 1), seasons.end()) {
  for (const double length : long_seasons) {
    if (length != std::floor(length) || length == 365) year = length;
  }

  calendar = (year > 0 ? 2 * kYearWaves : 0) + (frequency.is_daily() ? kMonthDays : 0);
}

Index FilterDesign::month_day(Index period) const {
  const auto date = [&](Index own) { return Date::of(frequency.time_of(own)); };
  const Date today = date(period);
  if (today.day <= 7 && today.month != date(period - 1).month) return 0;
  if (today.day >= 22 && today.month != date(period + 1).month) return 2;
  return today.day == 15 ? 1 : -1;
}

std::pair<Index, Index> FilterDesign::idle_waves(Index lasted) const {
  const Index end = given() + calendar;
  return {static_cast<double>(lasted) < 0.75 * year ? end - 2 * kYearWaves : end, end};
}

void FilterDesign::write_calendar(Index period, double* out) const {
  std::fill_n(out, calendar, 0.0);
  if (frequency.is_daily()) {
    if (const Index day = month_day(period); day >= 0) out[day] = 1;
    out += kMonthDays;
  }
  if (year == 0) return;
  const double angle =
      2 * static_cast<double>(EIGEN_PI) * std::fmod(static_cast<double>(period), year) / year;
  const double cosine = std::cos(angle), sine = std::sin(angle);
  for (Index wave = 0; wave < kYearWaves; ++wave, out += 2) {
    out[0] = wave == 0 ? cosine : out[-2] * cosine - out[-1] * sine;
    out[1] = wave == 0 ? sine : out[-1] * cosine + out[-2] * sine;
  }
}

}  // namespace kforward::series
