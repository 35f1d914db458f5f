#include "kforward/stream/history.hpp"

namespace kforward::stream {
namespace {

// What a series keeps of one input: three values to compare it with, and the usual size of each
// difference.
enum InputMemory { kPrevious, kMean, kAtLastLabel, kSizes, kInputMemory = 2 * kSizes };
// What it keeps of one expected value: its residual at the last label, and the recent means of the
// residual and of the value.
enum Residual { kLastResidual, kRecentResidual, kRecentValue, kResidual };

constexpr Index kForecastsPerProfile = 7;
constexpr Index kYoungRows = 16;
constexpr double kLargestRelative = 20;

// Like asinh, at a fraction of its cost: linear near 0, and a square root far out.
double squash(double value) { return value / std::sqrt(1 + 0.5 * std::abs(value)); }

}  // namespace

History::History(const Settings& settings, Design design)
    : classifier_(settings.classifier),
      time_column_(settings.time_column()),
      design_(std::move(design)),
      profiles_(design_.profiles.size(),
                series::Store<Profile>(Profile{1, Smoother(design_.slots)})) {
  Series blank;
  Index kept = std::max<Index>(1, design_.latest);
  for (const Index distance : design_.lags) kept = std::max(kept, distance);
  blank.labels = Smoother(design_.slots);
  blank.recent.setZero(kept);
  blank.residuals.setZero(classifier_ ? 0 : kResidual * (2 * profile_count() + 1));
  blank.inputs.setZero(kInputMemory * length(design_.changing));
  series_ = series::Store<Series>(std::move(blank));
}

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
  return label_width() + change_count() + (design_.interval > 0);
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

Features History::features(Row values) const {
  Features row = blank_features();
  row.series = key_of(values, design_.by);
  const Series& own = series_.find(row.series);
  if (design_.interval > 0) row.time = values[time_column_];
  row.out_of_order = own.clock.is_out_of_order(row.time);
  row.has_lags = own.due > 0 && own.labels.count > 0 && !own.lapsed;
  row.base = own.labels.count > 0 ? own.recent[0] : design_.centre;
  row.given = own.labels.count > 0 ? own.given : row.base;
  row.off_scale = !classifier_ && design_.serial && own.labels.count < kYoungRows &&
                  std::abs(row.base - design_.centre) > 8 * design_.spread;
  row.unit = own.moves > 0 ? std::max(kSmallestWeight, own.change + 0.05 * own.typical_move())
                           : design_.step;
  for (Index c = 0; c < row.changing.size(); ++c) {
    row.changing[c] = design_.inputs.scaled(values, design_.changing[static_cast<std::size_t>(c)]);
  }
  for (std::size_t p = 0; p < profiles_.size(); ++p) {
    row.keys[p] = design_.profiles[p].key(values, row.series, own.rows);
  }

  row.clipped = design_.inputs.write(values, row.plain.data());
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
double History::lag(const Series& own, Index distance) const {
  return own.recent[std::max<Index>(0, distance - 1 - std::max<Index>(0, own.pending()))];
}

// From the last known label to this row, in usual intervals.
double History::elapsed(const Series& own, const Features& row) const {
  if (row.time == kNoTime || own.label_time == kNoTime) return 1;
  const auto rows = static_cast<double>(std::max<Index>(1, own.pending() + 1));
  return std::clamp((row.time - own.label_time) / (design_.interval * rows), -2.0, 20.0);
}

// A local change is measured by the recent ones, this one included, which bounds it.
void History::write_changes(const Series& own, const Features& row, bool local, double* out) const {
  for (Index c = 0; c < row.changing.size(); ++c) {
    const double* memory = own.inputs.data() + kInputMemory * c;
    for (Index k = 0; k < 2 + design_.late; ++k) {
      const double change = own.rows > 0 ? row.changing[c] - memory[k] : 0.0;
      double size = memory[kSizes + k];
      update_mean(size, std::abs(change), own.rows + 1, 2.5 * design_.rates.scale);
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
  for (const Index distance : design_.lags) write_label(lag(own, distance));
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
  for (const Index distance : design_.lags) *out++ = lag(own, distance);
  *out++ = own.labels.fast[0];
  *out++ = own.labels.slow[0];
  const auto corrected = [&](Index e, Residual by) {
    return row.expected[e] + own.residuals[kResidual * e + by];
  };
  // Counts and sales miss by a factor. Where the values are not all positive, this adds nothing.
  const auto rescaled = [&](Index e, double label, double residual) {
    const double expected = label - residual, floor = 0.2 * row.unit;
    if (label < 0 || expected < 0 || row.expected[e] < 0) return row.expected[e] + residual;
    return row.expected[e] * std::min(4.0, (label + floor) / (expected + floor));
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
    *out++ = rescaled(slow, row.base, kept[kLastResidual]);
    *out++ = rescaled(slow, kept[kRecentValue] + kept[kRecentResidual], kept[kRecentResidual]);
  }
  const Index plain = 2 * profile_count();
  *out++ = row.expected[plain];
  *out++ = corrected(plain, kLastResidual);
  *out++ = corrected(plain, kRecentResidual);
  *out++ = design_.centre;
}

void History::add_lags(Features& row, double plain_forecast) const {
  if (!classifier_) row.expected[2 * profile_count()] = plain_forecast;
  if (!design_.serial || !row.has_lags) return;
  const Series& own = series_.find(row.series);
  const Index labels = label_width();
  std::copy_n(row.plain.data(), design_.inputs.width(), row.lagged.data() + memory_width());
  if (design_.interval > 0) row.lagged[memory_width() - 1] = elapsed(own, row) - 1;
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

double History::describe_errors(const Features& row, double forecast, double* out) const {
  const Series& own = series_.find(row.series);
  const double usual = usual_error(own);
  if (own.errors == 0) return usual;
  const double level = own.labels.slow[0], floor = 0.1 * row.unit;
  *out++ = std::log(0.1 + own.fast_error / usual);
  *out++ = std::log((std::abs(forecast) + floor) / (std::abs(level) + floor));
  *out++ = squash(std::clamp((forecast - level) / row.unit, -1e3, 1e3));
  *out++ = design_.serial ? std::log(0.3 + std::abs(forecast - row.base) / row.unit) : 0.0;
  *out++ = design_.serial ? std::log(0.2 + std::abs(elapsed(own, row))) : 0.0;
  for (Index p = 0; p < profile_count(); ++p) *out++ = std::log(0.01 + profile(row, p).error);
  return usual;
}

bool History::is_young(const Features& row) const {
  const Series& own = series_.find(row.series);
  return own.due < kYoungRows + own.pending();
}

void History::enter(Row values, const Features& row) {
  design_.inputs.update(values);
  Series& own = series_.use(row.series);
  own.clock.enter(row.time);
  if (row.out_of_order) return;
  ++own.rows;
  for (Index c = 0; c < row.changing.size(); ++c) {
    double* memory = own.inputs.data() + kInputMemory * c;
    const double value = row.changing[c];
    if (own.rows == 1) std::fill_n(memory, kSizes, value);
    for (Index k = 0; k < kSizes; ++k) {
      update_mean(memory[kSizes + k], std::abs(value - memory[k]), own.rows, design_.rates.scale);
    }
    memory[kPrevious] = value;
    update_mean(memory[kMean], value, own.rows, design_.rates.slow);
  }
}

// The fence is wide beside both the expected error and the series' ordinary moves, so the rare
// sales of a slow product are inside it. A shift to a level that the series has had need not wait
// for it to widen, and is accepted at its second row.
double History::weigh(const Features& row, double label, double forecast, double error_size) {
  constexpr double kErrors = 10, kMoves = 5;
  constexpr Index kFewestMoves = 5;
  Series& own = series_.use(row.series);
  if (own.moves < kFewestMoves) return 1;
  const double limit = std::max(kErrors * error_size, kMoves * own.typical_move());
  const double miss = std::min(std::abs(label - forecast), std::abs(label - own.recent[0]));
  const bool returns =
      own.fence.in_run() && label >= own.lowest - limit && label <= own.highest + limit;
  const double factor = returns ? 1 : robust_factor(miss, own.fence.widened(limit));
  own.fence.note(miss > limit);
  return factor;
}

void History::advance(Series& own, const Features& row, double label, bool observed) {
  const series::Rates& rates = design_.rates;
  for (Index p = 0; p < profile_count(); ++p)
    use_profile(row, p).labels.update(label, observed, rates);
  if (row.out_of_order) return;
  double* const recent = own.recent.data();
  std::copy_backward(recent, recent + own.recent.size() - 1, recent + own.recent.size());
  std::fill_n(recent, own.labels.count == 0 ? own.recent.size() : 1, label);
  own.labels.update(label, observed, rates);
  own.label_time = row.time;
  const Index count = std::max<Index>(1, own.errors);
  for (Index e = 0; e < row.expected.size() && row.has_lags; ++e) {
    double* kept = own.residuals.data() + kResidual * e;
    kept[kLastResidual] = label - row.expected[e];
    update_mean(kept[kRecentResidual], kept[kLastResidual], count, rates.fast);
    update_mean(kept[kRecentValue], row.expected[e], count, rates.fast);
  }
  for (Index c = 0; c < row.changing.size(); ++c) {
    own.inputs[kInputMemory * c + kAtLastLabel] = row.changing[c];
  }
}

void History::record(const Features& row, double given, double label, double forecast) {
  Series& own = series_.use(row.series);
  if (!row.out_of_order) own.given = given;
  own.lowest = std::min(own.lowest, label);
  own.highest = std::max(own.highest, label);
  const series::Rates& rates = design_.rates;
  if (!classifier_ && row.has_lags && !row.out_of_order) {
    const double error = std::abs(label - forecast);
    const double relative = std::min(10.0, error / usual_error(own));
    for (Index p = 0; p < profile_count() && own.errors > 0; ++p) {
      Profile& keyed = use_profile(row, p);
      update_mean(keyed.error, relative, keyed.labels.count + 3, rates.slow);
    }
    ++own.errors;
    update_mean(own.fast_error, error, own.errors, std::max(rates.scale, rates.fast));
    update_mean(own.slow_error, error, own.errors, rates.scale);
    update_mean(own.change, std::abs(label - row.base), own.errors, rates.scale);
    if (const double move = std::abs(label - own.recent[0]); move > 1e-12 * std::abs(label)) {
      update_mean(own.log_move, std::log(move), ++own.moves, rates.scale);
    }
  }
  advance(own, row, label, true);
  if (row.out_of_order) return;
  ++own.due;
  own.lapsed = false;
}

void History::record_missing(const Features& row, double forecast) {
  if (row.out_of_order) return;
  Series& own = series_.use(row.series);
  ++own.due;
  if (!design_.serial || own.labels.count == 0) return;
  own.lapsed |= classifier_;
  advance(own, row, classifier_ ? own.recent[0] : forecast, false);
}

void Features::archive(RecordArchive& record) {
  record(series);
  for (Key& key : keys) record(key);
  record(time, out_of_order, has_lags, off_scale, base, given, unit, expected, changing, plain,
         lagged, relative);
  record.require(unit > 0);
}

void History::Series::archive(RecordArchive& record) {
  record(rows, due, lapsed, clock, label_time, change, moves, log_move, errors, fast_error,
         slow_error, fence, given, lowest, highest, recent, residuals, inputs, labels);
}

void History::archive(Archive archive) {
  series_.archive(archive, "series");
  for (std::size_t p = 0; p < profiles_.size(); ++p) {
    profiles_[p].archive(archive, "profile" + std::to_string(p));
  }
}

}  // namespace kforward::stream
