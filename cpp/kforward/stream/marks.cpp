#include "kforward/stream/marks.hpp"

namespace kforward::stream {

namespace {

// 1 for a month's first day from Monday to Friday, 2 for its last, and else 0. Thursday is 0.
double working_end(const series::Date& date, double weekday) {
  const Index left = date.days_in_month() - date.day;
  if (weekday == 2 || weekday == 3) return 0;
  return date.day <= (weekday == 4 ? 3 : 1) ? 1 : left <= (weekday == 1 ? 2 : 0) ? 2 : 0;
}

}  // namespace

Marks::Marks(Row row, const Settings& settings, const Inputs& inputs) {
  using series::kDay;
  const auto add = [&](Index mark, double value) {
    std::uint32_t& own = hashes_.data()[mark];
    own = static_cast<std::uint32_t>(nested_key(own, value));
    present_ |= Set{1} << mark;
  };
  if (const double time = row[settings.wall_clock_column()]; std::abs(time) < 1e13) {
    const series::Date date = series::Date::of(time);
    const auto phase = [&](double unit, Index period) {
      return series::Cycle{unit, 0, period}.phase(time);
    };
    const double hour = phase(3600, 24), weekday = phase(kDay, 7),
                 day = series::Cycle::day_of_month().phase(time);
    const auto month = static_cast<double>(series::floor_remainder(date.month, 12));
    const auto week = static_cast<double>((date.day - 1) / 7);
    const double places[kCalendar] = {phase(60, 60),
                                      phase(60, 1440),
                                      hour,
                                      weekday,
                                      24 * weekday + hour,
                                      day,
                                      7 * week + weekday,
                                      32 * std::fmod(month, 3) + day,
                                      month,
                                      32 * month + day,
                                      working_end(date, weekday)};
    for (Index mark = 0; mark < kCalendar; ++mark) add(mark, places[mark]);
  }
  // The cells of a wide table share their marks.
  for (Index j = 0; j < settings.codes; ++j) {
    if (j != settings.time_code)
      add(kCalendar + j % (kCount - kCalendar), row[settings.first_code() + j]);
  }
  for (Index n = 0; n < std::min(kNumbers, length(settings.numbers)); ++n) {
    const Index column = settings.numbers.data()[n];
    const double mean = inputs.recent_mean(column);
    numbers_.data()[n] = {mean + std::clamp(inputs.from_recent_mean(row, column), -1e9, 1e9), mean};
  }
}

Marks::Set Marks::shared_with(const Marks& other) const {
  Set shared = 0;
  for (std::size_t mark = 0; mark < hashes_.size(); ++mark)
    shared |= Set{hashes_[mark] == other.hashes_[mark]} << mark;
  return shared & present_ & other.present_;
}

void Marks::archive(RecordArchive& record) {
  record(present_);
  for (std::uint32_t& own : hashes_) record.within(own, 0, UINT32_MAX);
  for (Number& own : numbers_) record(own.value, own.mean);
}

}  // namespace kforward::stream
