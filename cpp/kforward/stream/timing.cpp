#include "kforward/stream/timing.hpp"

#include "kforward/series/seasons.hpp"

namespace kforward::stream {

using series::Frequency;

Index Timing::periods_between(double from, double to) const {
  constexpr double kFarthest = 1e9;
  if (!clocked || from == kNoTime || to == kNoTime) return 1;
  const Index first = period_of(from), last = period_of(to);
  const bool on_clock = first != Frequency::kOff && last != Frequency::kOff;
  const double steps = on_clock ? static_cast<double>(last - first) : (to - from) / interval;
  const Index periods = std::llround(std::clamp(steps, -kFarthest, kFarthest));
  if (on_clock || to == from) return periods;
  return to > from ? std::max<Index>(1, periods) : std::min<Index>(-1, periods);
}

Index Timing::season() const {
  constexpr double kLongest = 400;  // Each series keeps as many labels.
  return seasons.empty() || seasons.front() > kLongest ? 0 : std::lround(seasons.front());
}

bool Timing::serves_for(const Timing& later) const {
  const Frequency &own = frequency, &other = later.frequency;
  const auto is_close = [](auto a, auto b) { return 2 * a <= 3 * b && 2 * b <= 3 * a; };
  return clocked == later.clocked && regular == later.regular && by_wall == later.by_wall &&
         has_ties == later.has_ties && is_close(interval, later.interval) &&
         own.step == other.step && own.months == other.months && own.open_days == other.open_days &&
         own.open_steps == other.open_steps && seasons == later.seasons &&
         is_close(crowd, later.crowd) && is_close(reach, later.reach) &&
         is_close(slack, later.slack);
}

void Timing::archive(Archive archive) {
  archive.number("interval", interval, 0.0);
  archive.flag("clocked", clocked);
  archive.flag("regular", regular);
  archive.flag("has_ties", has_ties);
  archive.flag("by_wall", by_wall);
  archive.require(clocked ? interval > 0 : !regular, "clocked", "does not fit the rest");
  if (regular) frequency.archive(archive.section("frequency"));
  RecordArchive::list(archive, "seasons", seasons);
  archive.require(series::are_seasons(seasons), "seasons");
  archive.count("slack", slack);
  archive.count("lead", lead);
  archive.count("reach", reach);
  archive.number("crowd", crowd, 1, 1e9);
}

Place Course::place(const Timing& timing, double time) const {
  // A run of early rows shows that the clock was set back, or had leapt by mistake. On a clock of
  // the rows' own, it must be longer than late labels would make it.
  const Index needed =
      timing.clocked && !has_leapt ? 96 + std::min<Index>(holes + periods / 2, 1000) : 1;
  const Index after = timing.periods_between(clock.latest(), time);
  const bool is_behind = timing.interval > 0 && clock.is_behind(time);
  Place row;
  row.time = time;
  row.out_of_order = is_behind && !(strays >= needed && clock.continues_strays(time));
  row.gap = after;
  const Index steps = stride > 1 ? (after + stride / 2) / stride : after;
  if (steps > timing.slack) row.skipped = steps - 1;
  row.position = row.out_of_order ? std::max<Index>(0, periods - 1 + std::min<Index>(0, after))
                                  : periods + row.skipped;
  row.period = timing.period_of(time);
  if (row.period != Frequency::kOff) return row;
  const Index last = timing.period_of(clock.latest());
  row.period = last == Frequency::kOff ? row.position : last + after;
  return row;
}

void Course::enter(const Place& row) {
  strays = !row.out_of_order ? 0 : clock.continues_strays(row.time) ? strays + 1 : 1;
  clock.enter(row.time, row.out_of_order);
  if (row.out_of_order) return;
  periods = row.position + 1;
  has_leapt = row.is_leap();
  holes += row.skipped;
  const Index gap = std::max<Index>(0, row.gap);
  like_gaps = 8 * std::abs(gap - last_gap) <= gap ? like_gaps + 1 : 0;
  last_gap = gap;
  if (like_gaps >= 3 || 2 * gap <= stride) stride = gap;
}

}  // namespace kforward::stream
