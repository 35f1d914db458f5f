#include "kforward/series/clock.hpp"

namespace kforward::series {

std::vector<Cycle> calendar_cycles(double interval) {
  constexpr double kHour = 3600, kYear = kDaysInYear * kDay;
  if (interval == 0) interval = kHour;
  std::vector<Cycle> cycles;
  if (interval < kHour && interval >= 60) {
    cycles.push_back({interval, 0, std::lround(kDay / interval)});
  }
  if (interval < kDay) cycles.push_back({kHour, 0, 24});
  if (interval < 7 * kDay) cycles.push_back({kDay, 0, 7});
  if (interval < 2 * kDay) cycles.push_back(Cycle::day_of_month());
  // Months of equal length, whose edges the first and the last day of a real one stay clear of.
  if (interval >= kDay) cycles.push_back({kYear / 12, -kYear / 24, 12});
  return cycles;
}

}  // namespace kforward::series
