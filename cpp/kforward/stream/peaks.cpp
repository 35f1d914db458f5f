#include "kforward/stream/peaks.hpp"

namespace kforward::stream {

// A number that is far out is marked by its side, since it will hardly have the same value again.
Marks::Marks(Row row, const Settings& settings, const Inputs& inputs)
    : time_(row[settings.wall_clock_column()]) {
  constexpr double kFarOut = 2.5;
  const Index count = std::min(settings.codes, length(cells_));
  std::copy_n(row + settings.first_code(), count, cells_.data());
  for (Index n = 0; n < length(settings.numbers); ++n) {
    const Index cell = settings.number_codes.data()[n] - settings.first_code();
    if (cell < 0 || cell >= count) continue;
    const double distance = inputs.from_recent_mean(row, settings.numbers.data()[n]);
    if (std::abs(distance) > kFarOut)
      cells_.data()[cell] = std::copysign(2 * kLargestValue, distance);
  }
}

Marks::Set Marks::shared_with(const Marks& other) const {
  using series::kDay;
  Set shared = 0;
  if (time_ != kNoTime && other.time_ != kNoTime) {
    const auto shares = [&](const series::Cycle& cycle) -> Set {
      return cycle.phase(time_) == cycle.phase(other.time_);
    };
    const Set hour = shares({3600, 0, 24}), minute = shares({60, -30, 1440}),
              weekday = shares({kDay, 0, 7});
    const Set day = shares(series::Cycle::day_of_month());
    shared = hour | minute << 1 | weekday << 2 | day << 3 | (hour & weekday) << 4;
  }
  for (std::size_t j = 0; j < cells_.size(); ++j)
    shared |= Set{cells_[j] == other.cells_[j]} << (kCalendar + j);
  return shared;
}

void Marks::archive(RecordArchive& record) {
  record(time_);
  for (double& cell : cells_) record(cell);
}

bool Peaks::Suspicion::holds_for(const Marks& row, Index at) const {
  return open != 0 ? (marks.shared_with(row) & open) == open : at == position + spacing;
}

double Peaks::Suspicion::guess(Way way, double usual) const {
  return way == kLevel ? sizes[way] : way == kSum ? usual + sizes[way] : usual * sizes[way];
}

Peaks::Way Peaks::Suspicion::best_way() const {
  return static_cast<Way>(std::min_element(errors.begin(), errors.end()) - errors.begin());
}

void Peaks::Suspicion::learn(double usual, double label) {
  const double ratio = std::abs(label) < 1e6 * std::abs(usual) ? label / usual : 0;
  const double seen[kWays] = {label, label - usual, ratio};
  ++count;
  for (const Way way : {kLevel, kSum, kProduct}) {
    if (count > 1) update_mean(errors[way], std::abs(label - guess(way, usual)), count - 1, 0.1);
    update_mean(sizes[way], seen[way], count, 0.2);
  }
}

std::optional<Peaks::Expected> Peaks::expect(const Marks& marks, Index position,
                                             double usual) const {
  for (const Suspicion& own : suspicions_) {
    if (!own.is_open() || own.count < own.needed || !own.holds_for(marks, position)) continue;
    const Way way = own.best_way();
    // The least of three small samples is too small.
    const double error = own.errors[way] * (1 + 4 / static_cast<double>(own.count));
    return Expected{std::clamp(own.guess(way, usual), -kLargestValue, kLargestValue), error};
  }
  return std::nullopt;
}

void Peaks::note_ordinary(const Marks& marks, Index position) {
  for (Suspicion& own : suspicions_) {
    if (own.count == 0) continue;
    own.has_pause = true;
    if (own.open == 0 && position == own.position + own.spacing) own.count = 0;
    if (own.open == 0) continue;
    own.open &= ~own.marks.shared_with(marks);
    if (own.open == 0) own.count = own.count == 1;  // It may yet recur at equal spaces.
  }
}

void Peaks::note_outlier(const Marks& marks, Index position, double usual, double label,
                         bool plausible) {
  Suspicion* spaced = nullptr;
  for (Suspicion& own : suspicions_) {
    const double guess = own.guess(own.best_way(), usual);
    if (own.count == 0 || std::abs(label - guess) > 0.6 * std::abs(guess - usual)) continue;
    const Marks::Set shared = own.open & own.marks.shared_with(marks);
    // A run of outliers is one event, until it is believed.
    if (!own.has_pause && own.count < own.needed) {
      own.position = position;
      return;
    }
    if (shared != 0 || (own.open == 0 && position == own.position + own.spacing)) {
      own.open = shared;
      own.position = position;
      own.has_pause = false;
      return own.learn(usual, label);
    }
    if (own.open == 0 && own.count < own.needed + 1 && position > own.position) spaced = &own;
  }
  if (spaced) {  // Any two are equally spaced, so that takes one time more.
    spaced->spacing = position - std::exchange(spaced->position, position);
    spaced->count = 1;
    spaced->needed = plausible ? 3 : 4;
    spaced->has_pause = false;
    spaced->learn(usual, label);
  }
  // It takes the place of the weakest, and of those the oldest.
  const auto strength = [](const Suspicion& own) {
    return std::pair{own.is_open() ? own.count : 0, own.count > 0 ? own.position : -1};
  };
  Suspicion& place =
      *std::min_element(suspicions_.begin(), suspicions_.end(),
                        [&](const auto& a, const auto& b) { return strength(a) < strength(b); });
  place = {marks, (Marks::Set{1} << Marks::kCount) - 1, position, 0, 0, plausible ? 2 : 3};
  place.learn(usual, label);
}

void Peaks::Suspicion::archive(RecordArchive& record) {
  record(marks, open, position, spacing, count, needed, has_pause);
  for (std::size_t way = 0; way < kWays; ++way) record(sizes[way], errors[way]);
}

void Peaks::archive(RecordArchive& record) {
  for (Suspicion& own : suspicions_) record(own);
}

}  // namespace kforward::stream
