#include "kforward/stream/history.hpp"

namespace kforward::stream {
namespace {

constexpr Index kMostFilled = 32;

constexpr Index kForecastsPerProfile = 7;
constexpr double kLargestRelative = 20;

// Like asinh, at a fraction of its cost: linear near 0, and a square root far out.
double squash(double value) { return value / std::sqrt(1 + 0.5 * std::abs(value)); }

// An expected value, corrected by the residual that it had at a label. Counts and sales miss by a
// factor. Where the values are not all positive, this adds nothing.
double rescaled(const Features& row, Index e, double label, double residual) {
  const double expected = label - residual, floor = 0.2 * row.unit;
  if (label < 0 || expected < 0 || row.expected[e] < 0) return row.expected[e] + residual;
  return row.expected[e] * std::min(4.0, (label + floor) / (expected + floor));
}

}  // namespace

History::History(const Settings& settings, Design design)
    : settings_(std::make_shared<Settings>(settings)),
      classifier_(settings.classifier),
      design_(std::move(design)),
      profiles_(design_.profiles.size(),
                series::Store<Profile>(Profile{1, Smoother(design_.slots)})) {
  Series blank;
  Index kept = std::max<Index>(1, design_.latest);
  for (const Index distance : design_.lags) kept = std::max(kept, distance);
  blank.season.setConstant(design_.timing.season(), kNoTime);
  blank.last_inputs.setZero(design_.serial && design_.timing.lead > 0
                                ? kLastInput * std::min(kMostFilled, length(settings.numbers))
                                : 0);
  blank.labels = Smoother(design_.slots);
  blank.recent.setZero(kept);
  blank.residuals.setZero(classifier_ ? 0 : kResidual * (2 * profile_count() + 1));
  blank.inputs.setZero(kInputMemory * length(design_.changing));
  series_ = series::Store<Series>(std::move(blank));
}

History::History(const History& base, Over)
    : settings_(base.settings_),
      classifier_(base.classifier_),
      design_(base.design_),
      series_(series::Store<Series>::over(base.series_)),
      peaks_(series::Store<Peaks>::over(base.peaks_)),
      entered_(base.entered_),
      runs_(base.runs_),
      lasting_runs_(base.lasting_runs_) {
  for (const auto& own : base.profiles_) profiles_.push_back(series::Store<Profile>::over(own));
}

History History::over(const History& base) { return {base, Over()}; }

const History::Profile& History::profile(const Features& row, Index p) const {
  return profiles_[static_cast<std::size_t>(p)].find(row.keys[static_cast<std::size_t>(p)]);
}

History::Profile& History::use_profile(const Features& row, Index p) {
  return profiles_[static_cast<std::size_t>(p)].use(row.keys[static_cast<std::size_t>(p)]);
}

Index History::label_width() const {
  const Index lags = design_.latest + length(design_.lags);
  if (classifier_) return (lags + 1 + 2 * profile_count()) * (design_.slots - 1);
  return lags + 6 + kForecastsPerProfile * profile_count();
}

Index History::memory_width() const {
  return label_width() + change_count() + (design_.timing.interval > 0);
}

Features History::blank_features() const {
  Features row;
  const Index inputs = design_.inputs.width();
  row.keys.resize(profiles_.size());
  row.expected.setZero(classifier_ ? 0 : 2 * profile_count() + 1);
  row.changing.setZero(length(design_.changing));
  row.plain.setZero(inputs + (classifier_ ? profile_count() * (design_.slots - 1) + change_count()
                                          : profile_count()));
  row.lagged.setZero(design_.serial ? memory_width() + inputs : 0);
  row.relative.setZero(classifier_ ? 0 : row.lagged.size());
  return row;
}

Index History::rows_before(Row values) const {
  const Series& own = series_.find(key_of(values, design_.by));
  if (own.stride == 0) return 0;
  const Index periods = design_.timing.periods_between(own.course.clock.latest(),
                                                       design_.timing.time_of(values, *settings_));
  const double rows = static_cast<double>(periods) * static_cast<double>(own.stride);
  return static_cast<Index>(
      std::clamp(rows + static_cast<double>(own.last_row - entered_), 0.0, 1e15));
}

Row History::filled(Row values, const Series& own, std::vector<double>& copy, Features& row) const {
  constexpr double kMeanDistance = 0.8;  // Of a normal value, in deviations.
  for (Index n = 0; n < length(settings_->numbers); ++n) {
    const Index code = settings_->number_codes.data()[n], column = settings_->numbers.data()[n];
    if (values[code] != kNoTime || design_.inputs.place(column) < 0) continue;
    double distance = kMeanDistance;
    const double* kept =
        n * kLastInput < own.last_inputs.size() ? own.last_inputs.data() + n * kLastInput : nullptr;
    if (kept && kept[kValues] >= 2) {
      const double from_last =
          kept[kFromLast] * std::sqrt(1 + kept[kGaps] + static_cast<double>(row.skipped));
      distance = std::min(kept[kFromMean], from_last);
      if (kept[kFromLast] < kept[kFromMean] && !row.out_of_order) {
        if (copy.empty()) copy.assign(values, values + settings_->width());
        copy.data()[code] = copy.data()[column] = kept[kValue];
        distance = from_last;
      }
    }
    if (!classifier_)
      row.guesses.push_back({design_.inputs.place(column), design_.inputs.recent_mean(column),
                             std::min(distance, 4.0), false});
  }
  return copy.empty() ? values : copy.data();
}

Features History::features(Row given, const Features* placed) const {
  const Timing& timing = design_.timing;
  Features row = blank_features();
  row.series = key_of(given, design_.by);
  const Series& own = series_.find(row.series);
  static_cast<Place&>(row) =
      placed ? Place(*placed) : own.course.place(timing, timing.time_of(given, *settings_));
  if (placed) row.skipped = std::max<Index>(0, row.position - own.course.periods);
  row.distance = own.unlabelled + own.pending() + row.skipped + 1;
  const Index usual = usual_distance(own);
  row.overdue = static_cast<double>(row.distance) / static_cast<double>(std::max<Index>(1, usual));
  row.has_lags = own.due > 0 && own.labels.count > 0 && !own.lapsed && !row.out_of_order;
  row.after_jump = row.distance == 1 && own.fence.in_run() && own.given == own.recent[0];
  row.is_first = own.labels.count == 0 && !design_.by.empty();
  row.far = design_.serial && !classifier_ && row.has_lags &&
            row.distance > std::max(timing.reach, usual);
  std::vector<double> copy;
  const Row values = filled(given, own, copy, row);

  row.base = own.labels.count > 0 ? own.recent[0] : design_.centre;
  row.given = own.labels.count > 0 ? own.given : row.base;
  row.seasonal = own.season.size() > 0
                     ? own.season[series::floor_remainder(row.period, own.season.size())]
                     : kNoTime;
  if (row.seasonal == kNoTime) row.seasonal = row.given;
  row.unit = own.moves > 0 ? std::max(kSmallestWeight, own.change + 0.05 * own.typical_move())
                           : design_.step;
  row.move = own.moves > 0 ? own.typical_move() : design_.step;
  // One series may grow that far, and is then all that its members have to learn.
  row.off_scale =
      !classifier_ && design_.is_off_scale(row.base) &&
      (own.labels.count < kYoungRows || (!design_.by.empty() && row.unit > 30 * design_.step));
  for (Index c = 0; c < row.changing.size(); ++c) {
    row.changing[c] = design_.inputs.scaled(values, design_.changing[static_cast<std::size_t>(c)]);
  }
  for (std::size_t p = 0; p < profiles_.size(); ++p) {
    row.keys[p] = design_.profiles[p].key(values, row.series, row.period);
  }

  row.clipped = design_.inputs.write(values, row.plain.data());
  for (Index n = 0; row.clipped > 0 && !classifier_ && n < length(settings_->numbers); ++n) {
    const Inputs& inputs = design_.inputs;
    const Index column = settings_->numbers.data()[n];
    if (const double moved = inputs.moved(values, column);
        moved != 0 && inputs.place(column) >= 0) {
      row.guesses.push_back({inputs.place(column), inputs.recent_mean(column), moved, true});
    }
  }
  double* out = row.plain.data() + design_.inputs.width();
  for (Index p = 0; p < profile_count(); ++p) {
    const Smoother& labels = profile(row, p).labels;
    if (classifier_) {
      // Shrunk, since one row says little of a class's share.
      const auto count = static_cast<double>(labels.count);
      const double shrinkage = count / (count + 1), even = 1 / static_cast<double>(design_.slots);
      for (Index s = 1; s < design_.slots; ++s) *out++ = 2 * shrinkage * (labels.slow[s] - even);
      continue;
    }
    const double otherwise = design_.serial ? row.base : design_.centre;
    row.expected[2 * p] = labels.count > 0 ? labels.last : otherwise;
    row.expected[2 * p + 1] = labels.count > 0 ? labels.slow[0] : otherwise;
    *out++ = std::clamp((row.expected[2 * p + 1] - design_.centre) / design_.spread, -1e12, 1e12);
  }
  if (classifier_) write_changes(own, row, true, out);
  return row;
}

// A label that is not due yet gives way to the latest that is.
double History::lag(const Series& own, const Features& row, Index distance) const {
  const Index unknown = std::max<Index>(0, own.pending()) + row.skipped;
  return own.recent[std::clamp<Index>(distance - 1 - unknown, 0, own.recent.size() - 1)];
}

// The periods from a series' last known label to a row that comes on time.
Index History::usual_distance(const Series& own) const {
  return std::max(design_.timing.lead, own.pending() - own.pending_skips + 1);
}

// From the last known label to this row, in usual intervals.
double History::elapsed(const Series& own, const Features& row) const {
  if (design_.timing.interval == 0 || row.time == kNoTime || own.label_time == kNoTime) return 1;
  const auto rows = static_cast<double>(std::max<Index>(1, usual_distance(own)));
  return std::clamp((row.time - own.label_time) / (design_.timing.interval * rows), -2.0, 20.0);
}

// A local change is measured by the recent ones, this one included, which bounds it.
void History::write_changes(const Series& own, const Features& row, bool local, double* out) const {
  for (Index c = 0; c < row.changing.size(); ++c) {
    const double* memory = own.inputs.data() + kInputMemory * c;
    for (Index k = 0; k < 2 + design_.late; ++k) {
      // Under a delay, the row before may be unknown when a row is asked about.
      const bool is_known =
          own.course.periods > 0 && !(k == kPrevious && design_.late && row.skipped > 0);
      const double change = is_known ? row.changing[c] - memory[k] : 0.0;
      double size = memory[kSizes + k];
      update_mean(size, std::abs(change), own.course.periods + 1, 2.5 * design_.rates.scale);
      *out++ = !local ? change : size > 1e-9 ? squash(0.8 * change / size) : 0.0;
    }
  }
}

void History::write_classes(const Series& own, const Features& row, double* out) const {
  const Index slots = design_.slots;
  const auto write = [&](const auto& part) {
    for (Index s = 1; s < slots; ++s) *out++ = 2 * (part(s) - 1 / static_cast<double>(slots));
  };
  const auto write_label = [&](double label) {
    write([&](Index s) { return label_part(label, s, slots); });
  };
  for (Index k = 0; k < design_.latest; ++k) write_label(own.recent[k]);
  for (const Index distance : design_.lags) write_label(lag(own, row, distance));
  write(own.labels.fast);
  for (Index p = 0; p < profile_count(); ++p) {
    const Smoother& keyed = profile(row, p).labels;
    const Smoother& labels = keyed.count > 0 ? keyed : own.labels;
    write(labels.fast);
    write(labels.slow);
  }
}

void History::write_naive_forecasts(const Series& own, const Features& row, double* out) const {
  for (Index k = 0; k < design_.latest; ++k) *out++ = own.recent[k];
  for (const Index distance : design_.lags) *out++ = lag(own, row, distance);
  *out++ = own.labels.fast[0];
  *out++ = own.labels.slow[0];
  const auto corrected = [&](Index e, Residual by) {
    return row.expected[e] + own.residuals[kResidual * e + by];
  };
  for (Index p = 0; p < profile_count(); ++p) {
    const Smoother& labels = profile(row, p).labels;
    const Index last = 2 * p, slow = last + 1;
    const double* kept = own.residuals.data() + kResidual * slow;
    *out++ = row.expected[last];
    *out++ = labels.count > 0 ? labels.fast[0] : row.base;
    *out++ = row.expected[slow];
    *out++ = corrected(last, kLastResidual);
    *out++ = corrected(slow, kLastResidual);
    *out++ = rescaled(row, slow, row.base, kept[kLastResidual]);
    *out++ = rescaled(row, slow, kept[kRecentValue] + kept[kRecentResidual], kept[kRecentResidual]);
  }
  const Index plain = 2 * profile_count();
  *out++ = row.expected[plain];
  *out++ = corrected(plain, kLastResidual);
  *out++ = corrected(plain, kRecentResidual);
  *out++ = design_.centre;
}

void History::add_lags(Features& row, double plain_forecast) const {
  const Series& own = series_.find(row.series);
  if (!classifier_)
    row.expected[2 * profile_count()] = row.off_scale ? own.labels.slow[0] : plain_forecast;
  if (!design_.serial || !row.has_lags || (row.far && !design_.recurs())) return;
  const Index labels = label_width();
  std::copy_n(row.plain.data(), design_.inputs.width(), row.lagged.data() + memory_width());
  if (design_.timing.interval > 0) row.lagged[memory_width() - 1] = elapsed(own, row) - 1;
  write_changes(own, row, classifier_, row.lagged.data() + labels);
  if (classifier_) return write_classes(own, row, row.lagged.data());

  write_naive_forecasts(own, row, row.lagged.data());
  row.relative = row.lagged;
  write_changes(own, row, true, row.relative.data() + labels);
  for (Index j = 0; j < labels; ++j) {
    const double difference = row.lagged[j] - row.base;
    row.lagged[j] = std::clamp(difference / design_.step, -1e12, 1e12);
    row.relative[j] = std::clamp(difference / row.unit, -kLargestRelative, kLargestRelative);
  }
  for (Index j = memory_width(); j < row.relative.size(); ++j) {
    row.relative[j] = std::clamp(row.relative[j], -kLargestRelative, kLargestRelative);
  }
  row.relative[labels - 1] = 0;  // The centre of all series means nothing to one of them.
}

double History::usual_error(const Series& own) const {
  if (own.errors == 0) {
    return own.moves > 0 ? std::max(kSmallestWeight, own.typical_move()) : design_.spread;
  }
  const double move = own.moves > 0 ? own.typical_move() : 1e-6 * design_.step;
  const double margin = 0.01 + 1 / static_cast<double>(own.errors + 1);
  return std::max(kSmallestWeight,
                  own.slow_error + margin * std::min(move, 10 * own.slow_error + 0.1 * move));
}

History::Level History::level(const Features& row) const {
  const Series& own = series_.find(row.series);
  const double* kept = own.residuals.data() + kResidual * 2 * profile_count();
  const double plain = row.expected[2 * profile_count()];
  const auto scaled = [&](double label, double residual) {
    return rescaled(row, 2 * profile_count(), label, residual) - plain;
  };
  Level level{
      own.labels.last,
      own.labels.slow[0],
      plain,
      {kept[kLastResidual], kept[kRecentResidual], scaled(own.labels.last, kept[kLastResidual]),
       scaled(kept[kRecentValue] + kept[kRecentResidual], kept[kRecentResidual])},
      {},
      3 * own.moves < 2 * own.errors};
  for (Index p = 0; p < std::min<Index>(3, profile_count()); ++p) {
    const Smoother& labels = profile(row, p).labels;
    if (labels.count > 0) level.profiles.data()[p] = {labels.last, labels.fast[0], labels.slow[0]};
  }
  return level;
}

std::optional<Peaks::Expected> History::expected_peak(const Features& row, const Marks& marks,
                                                      double usual) const {
  if (!peaks_.has(row.series)) return std::nullopt;
  return peaks_.find(row.series).expect({marks, row.position, usual});
}

double History::describe_errors(const Features& row, double forecast, double* out) const {
  const Series& own = series_.find(row.series);
  const double usual = usual_error(own);
  if (own.errors == 0) return usual;
  const double level = own.labels.slow[0], floor = 0.1 * row.unit;
  *out++ = std::log(0.1 + own.fast_error / usual);
  *out++ = std::log((std::abs(forecast) + floor) / (std::abs(level) + floor));
  *out++ = squash(std::clamp((forecast - level) / row.unit, -1e3, 1e3));
  *out++ = design_.serial
               ? std::log(0.3 + (row.far ? 0.7 : std::abs(forecast - row.base) / row.unit))
               : 0.0;
  *out++ = design_.serial ? std::log(0.2 + (row.far ? 1 : std::abs(elapsed(own, row)))) : 0.0;
  for (Index p = 0; p < profile_count(); ++p) *out++ = std::log(0.01 + profile(row, p).error);
  return usual;
}

bool History::is_young(const Features& row) const {
  const Series& own = series_.find(row.series);
  return own.due < kYoungRows + own.pending();
}

}  // namespace kforward::stream
