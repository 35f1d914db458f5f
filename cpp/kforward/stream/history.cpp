#include "kforward/stream/history.hpp"

#include "kforward/stats/robust.hpp"

namespace kforward::stream {
namespace {

// What a series keeps of one input: three values to compare it with, and the usual size of each
// difference.
enum InputMemory { kPrevious, kMean, kAtLastLabel, kSizes, kInputMemory = 2 * kSizes };
// What it keeps of one expected value.
enum Surprise { kLastMiss, kRecentMiss, kRecentValue, kSurprise };

constexpr Index kGuessesPerProfile = 7;
constexpr double kYoungRows = 16;
constexpr double kLargestRelative = 20;

// Like asinh, at a fraction of its cost: linear near 0, and a square root far out.
double squash(double value) { return value / std::sqrt(1 + 0.5 * std::abs(value)); }

}  // namespace

History::History(const Settings& settings, Design design)
    : classifier_(settings.classifier),
      time_column_(settings.time_column()),
      design_(std::move(design)),
      profiles_(design_.profiles.size(), Keyed<Profile>(Profile(design_.slots))) {
  Series blank;
  Index kept = std::max<Index>(1, design_.latest);
  for (const Index distance : design_.lags) kept = std::max(kept, distance);
  blank.labels = Profile(design_.slots);
  blank.recent.setZero(kept);
  blank.surprises.setZero(classifier_ ? 0 : kSurprise * (2 * profile_count() + 1));
  blank.inputs.setZero(kInputMemory * length(design_.changing));
  series_ = Keyed<Series>(std::move(blank));
}

Index History::label_width() const {
  const Index lags = design_.latest + length(design_.lags);
  if (classifier_) return (lags + 1 + 2 * profile_count()) * (design_.slots - 1);
  return lags + 6 + kGuessesPerProfile * profile_count();
}

Index History::memory_width() const {
  return label_width() + change_count() + (design_.interval > 0);
}

View History::blank_view() const {
  View view;
  const Index inputs = design_.inputs.width();
  view.keys.setZero(profile_count());
  view.expected.setZero(classifier_ ? 0 : 2 * profile_count() + 1);
  view.changing.setZero(length(design_.changing));
  view.plain.setZero(inputs + (classifier_ ? profile_count() * (design_.slots - 1) + change_count()
                                           : profile_count()));
  view.lagged.setZero(design_.serial ? memory_width() + inputs : 0);
  view.relative.setZero(classifier_ ? 0 : view.lagged.size());
  return view;
}

View History::look(const Row& row) const {
  View view = blank_view();
  view.series = design_.series_of(row);
  const Series& series = series_.find(view.series);
  if (design_.interval > 0) view.time = row[time_column_];
  // Two early rows in their own order are no strays: the clock was reset, or had jumped ahead.
  view.out_of_order = view.time != kNoTime && view.time < series.latest_time &&
                      !(series.stray_time != kNoTime && view.time >= series.stray_time);
  view.has_lags = series.due > 0 && series.labels.count > 0 && series.lapsed == 0;
  view.base = series.labels.count > 0 ? series.recent[0] : design_.centre;
  view.given = series.labels.count > 0 ? series.given : view.base;
  view.foreign = !classifier_ && design_.serial && series.labels.count < kYoungRows &&
                 std::abs(view.base - design_.centre) > 8 * design_.spread;
  view.unit = series.moves > 0
                  ? std::max(kSmallestWeight, series.change + 0.05 * series.typical_move())
                  : design_.step;
  for (Index c = 0; c < view.changing.size(); ++c) {
    view.changing[c] = design_.inputs.scaled(row, design_.changing[static_cast<std::size_t>(c)]);
  }

  design_.inputs.write(row, view.plain.data());
  double* out = view.plain.data() + design_.inputs.width();
  for (Index p = 0; p < profile_count(); ++p) {
    view.keys[p] = design_.profiles[static_cast<std::size_t>(p)].of(row, view.series, series.rows);
    const Profile& own = profile(view, p);
    if (classifier_) {
      // Shrunk, since one row says little of a class's share.
      const double belief = own.count / (own.count + 1),
                   even = 1 / static_cast<double>(design_.slots);
      for (Index s = 1; s < design_.slots; ++s) *out++ = 2 * belief * (own.slow[s] - even);
      continue;
    }
    const double otherwise = design_.serial ? view.base : design_.centre;
    view.expected[2 * p] = own.count > 0 ? own.last : otherwise;
    view.expected[2 * p + 1] = own.count > 0 ? own.slow[0] : otherwise;
    *out++ = std::clamp((view.expected[2 * p + 1] - design_.centre) / design_.spread, -1e12, 1e12);
  }
  if (classifier_) write_changes(series, view, true, out);
  return view;
}

// A label that is not due yet gives way to the latest that is.
double History::lag(const Series& series, Index distance) const {
  const double place = static_cast<double>(distance - 1) - std::max(0.0, series.rows - series.due);
  return series.recent[static_cast<Index>(std::max(0.0, place))];
}

// From the last known label to this row, in usual intervals.
double History::elapsed(const Series& series, const View& view) const {
  const double rows = std::max(1.0, series.rows - series.due + 1);
  if (view.time == kNoTime || series.label_time == kNoTime) return 1;
  return std::clamp((view.time - series.label_time) / (design_.interval * rows), -2.0, 20.0);
}

// A local change is measured by the recent ones, this one included, which bounds it.
void History::write_changes(const Series& series, const View& view, bool local, double* out) const {
  const double share = newest_share(series.rows + 1, 2.5 * design_.rates.scale);
  for (Index c = 0; c < view.changing.size(); ++c) {
    const double* memory = series.inputs.data() + kInputMemory * c;
    for (Index k = 0; k < 2 + design_.late; ++k) {
      const double change = series.rows > 0 ? view.changing[c] - memory[k] : 0.0;
      const double size = memory[kSizes + k] + share * (std::abs(change) - memory[kSizes + k]);
      *out++ = !local ? change : size > 1e-9 ? squash(0.8 * change / size) : 0.0;
    }
  }
}

void History::write_classes(const Series& series, const View& view, double* out) const {
  const Index slots = design_.slots;
  const auto write = [&](const auto& part) {
    for (Index s = 1; s < slots; ++s) *out++ = 2 * (part(s) - 1 / static_cast<double>(slots));
  };
  const auto write_label = [&](double label) {
    write([&](Index s) { return label_part(label, s, slots); });
  };
  for (Index k = 0; k < design_.latest; ++k) write_label(series.recent[k]);
  for (const Index distance : design_.lags) write_label(lag(series, distance));
  write(series.labels.fast);
  for (Index p = 0; p < profile_count(); ++p) {
    const Profile& own = profile(view, p).count > 0 ? profile(view, p) : series.labels;
    write(own.fast);
    write(own.slow);
  }
}

void History::write_guesses(const Series& series, const View& view, double* out) const {
  for (Index k = 0; k < design_.latest; ++k) *out++ = series.recent[k];
  for (const Index distance : design_.lags) *out++ = lag(series, distance);
  *out++ = series.labels.fast[0];
  *out++ = series.labels.slow[0];
  const auto corrected = [&](Index e, Surprise by) {
    return view.expected[e] + series.surprises[kSurprise * e + by];
  };
  // Counts and sales miss by a factor. Where the values are not all positive, this adds nothing.
  const auto rescaled = [&](Index e, double label, double miss) {
    const double expected = label - miss, floor = 0.2 * view.unit;
    if (label < 0 || expected < 0 || view.expected[e] < 0) return view.expected[e] + miss;
    return view.expected[e] * std::min(4.0, (label + floor) / (expected + floor));
  };
  for (Index p = 0; p < profile_count(); ++p) {
    const Profile& own = profile(view, p);
    const Index last = 2 * p, slow = last + 1;
    const double* surprise = series.surprises.data() + kSurprise * slow;
    *out++ = view.expected[last];
    *out++ = own.count > 0 ? own.fast[0] : view.base;
    *out++ = view.expected[slow];
    *out++ = corrected(last, kLastMiss);
    *out++ = corrected(slow, kLastMiss);
    *out++ = rescaled(slow, view.base, surprise[kLastMiss]);
    *out++ = rescaled(slow, surprise[kRecentValue] + surprise[kRecentMiss], surprise[kRecentMiss]);
  }
  const Index plain = 2 * profile_count();
  *out++ = view.expected[plain];
  *out++ = corrected(plain, kLastMiss);
  *out++ = corrected(plain, kRecentMiss);
  *out++ = design_.centre;
}

void History::add_lags(View& view, double plain_forecast) const {
  if (!classifier_) view.expected[2 * profile_count()] = plain_forecast;
  if (!design_.serial || !view.has_lags) return;
  const Series& series = series_.find(view.series);
  const Index labels = label_width(), inputs = design_.inputs.width();
  view.lagged.tail(inputs) = view.plain.head(inputs);
  if (design_.interval > 0) view.lagged[memory_width() - 1] = elapsed(series, view) - 1;
  write_changes(series, view, classifier_, view.lagged.data() + labels);
  if (classifier_) return write_classes(series, view, view.lagged.data());

  write_guesses(series, view, view.lagged.data());
  view.relative = view.lagged;
  write_changes(series, view, true, view.relative.data() + labels);
  for (Index j = 0; j < labels; ++j) {
    const double difference = view.lagged[j] - view.base;
    view.lagged[j] = std::clamp(difference / design_.step, -1e12, 1e12);
    view.relative[j] = std::clamp(difference / view.unit, -kLargestRelative, kLargestRelative);
  }
  view.relative[labels - 1] = 0;  // The centre of all series means nothing to one of them.
}

double History::usual_error(const Series& series) const {
  if (series.judged == 0)
    return series.moves > 0 ? std::max(kSmallestWeight, series.typical_move()) : design_.spread;
  const double move = series.moves > 0 ? series.typical_move() : 1e-6 * design_.step;
  return std::max(kSmallestWeight,
                  series.slow_error + (0.01 + 1 / (series.judged + 1)) *
                                          std::min(move, 10 * series.slow_error + 0.1 * move));
}

Errors History::errors(const View& view, double forecast) const {
  const Series& series = series_.find(view.series);
  Errors errors{usual_error(series), Vector::Zero(hint_count())};
  if (series.judged == 0) return errors;
  const double level = series.labels.slow[0], floor = 0.1 * view.unit;
  double* out = errors.hints.data();
  *out++ = std::log(0.1 + series.fast_error / errors.usual);
  *out++ = std::log((std::abs(forecast) + floor) / (std::abs(level) + floor));
  *out++ = squash(std::clamp((forecast - level) / view.unit, -1e3, 1e3));
  *out++ = design_.serial ? std::log(0.3 + std::abs(forecast - view.base) / view.unit) : 0.0;
  *out++ = design_.serial ? std::log(0.2 + std::abs(elapsed(series, view))) : 0.0;
  for (Index p = 0; p < profile_count(); ++p) *out++ = std::log(0.01 + profile(view, p).error);
  return errors;
}

bool History::is_young(const View& view) const {
  const Series& series = series_.find(view.series);
  return series.due < kYoungRows + (series.rows - series.due);
}

void History::enter(const Row& row, const View& view) {
  design_.inputs.absorb(row);
  Series& series = series_.use(view.series);
  series.stray_time = view.out_of_order ? view.time : kNoTime;
  if (view.out_of_order) return;
  if (view.time != kNoTime) series.latest_time = view.time;
  const double share = newest_share(++series.rows, design_.rates.scale);
  for (Index c = 0; c < view.changing.size(); ++c) {
    double* memory = series.inputs.data() + kInputMemory * c;
    const double value = view.changing[c];
    if (series.rows == 1) std::fill_n(memory, kSizes, value);
    for (Index k = 0; k < kSizes; ++k) {
      memory[kSizes + k] += share * (std::abs(value - memory[k]) - memory[kSizes + k]);
    }
    memory[kPrevious] = value;
    memory[kMean] += newest_share(series.rows, design_.rates.slow) * (value - memory[kMean]);
  }
}

// The fence is wide beside both the expected error and the series' ordinary moves, so the rare
// sales of a slow product are inside it. It grows fourfold with each wild label in a row, so a
// lasting shift of any size is soon believed; and a shift to a level that the series has had, at
// its second row.
double History::trust(const View& view, double label, double forecast, double deviation) {
  constexpr double kDeviations = 10, kMoves = 5, kFewestMoves = 5;
  Series& series = series_.use(view.series);
  if (series.moves < kFewestMoves) return 1;
  const double fence = std::max(kDeviations * deviation, kMoves * series.typical_move());
  const double miss = std::min(std::abs(label - forecast), std::abs(label - series.recent[0]));
  const bool returns =
      series.wild_run > 0 && label >= series.lowest - fence && label <= series.highest + fence;
  const double factor =
      miss > fence && !returns ? robust_factor(miss, fence * std::exp2(2 * series.wild_run)) : 1;
  series.wild_run = miss > fence ? series.wild_run + 1 : 0;
  return factor;
}

void History::advance(Series& series, const View& view, double label, bool real) {
  for (Index p = 0; p < profile_count(); ++p) {
    profiles_[static_cast<std::size_t>(p)].use(view.keys[p]).absorb(label, real, design_.rates);
  }
  if (view.out_of_order) return;
  const bool first = series.labels.count == 0;
  Vector& recent = series.recent;
  std::copy_backward(recent.data(), recent.data() + recent.size() - 1,
                     recent.data() + recent.size());
  recent.head(first ? recent.size() : 1).setConstant(label);
  series.labels.absorb(label, real, design_.rates);
  series.label_time = view.time;
  for (Index e = 0; e < view.expected.size() && view.has_lags; ++e) {
    double* surprise = series.surprises.data() + kSurprise * e;
    const double share = newest_share(std::max(1.0, series.judged), design_.rates.fast);
    surprise[kLastMiss] = label - view.expected[e];
    surprise[kRecentMiss] += share * (surprise[kLastMiss] - surprise[kRecentMiss]);
    surprise[kRecentValue] += share * (view.expected[e] - surprise[kRecentValue]);
  }
  for (Index c = 0; c < view.changing.size(); ++c) {
    series.inputs[kInputMemory * c + kAtLastLabel] = view.changing[c];
  }
}

void History::record(const View& view, double given, double label, double forecast) {
  Series& series = series_.use(view.series);
  if (!view.out_of_order) series.given = given;
  series.lowest = std::min(series.lowest, label);
  series.highest = std::max(series.highest, label);
  const Rates& rates = design_.rates;
  if (!classifier_ && view.has_lags && !view.out_of_order) {
    const double error = std::abs(label - forecast);
    const double relative = std::min(10.0, error / usual_error(series));
    for (Index p = 0; p < profile_count() && series.judged > 0; ++p) {
      Profile& own = profiles_[static_cast<std::size_t>(p)].use(view.keys[p]);
      own.error += newest_share(own.count + 3, rates.slow) * (relative - own.error);
    }
    const double share = newest_share(++series.judged, rates.scale);
    series.fast_error += std::max(share, rates.fast) * (error - series.fast_error);
    series.slow_error += share * (error - series.slow_error);
    series.change += share * (std::abs(label - view.base) - series.change);
    if (const double move = std::abs(label - series.recent[0]); move > 1e-12 * std::abs(label)) {
      series.log_move +=
          newest_share(++series.moves, rates.scale) * (std::log(move) - series.log_move);
    }
  }
  advance(series, view, label, true);
  if (view.out_of_order) return;
  ++series.due;
  series.lapsed = 0;
}

void History::record_guess(const View& view, double forecast) {
  if (view.out_of_order) return;
  Series& series = series_.use(view.series);
  ++series.due;
  if (!design_.serial || series.labels.count == 0) return;
  if (classifier_) series.lapsed = 1;
  advance(series, view, classifier_ ? series.recent[0] : forecast, false);
}

void History::archive(Archive archive) {
  series_.archive(archive, "series");
  for (std::size_t p = 0; p < profiles_.size(); ++p) {
    profiles_[p].archive(archive, "profile" + std::to_string(p));
  }
}

}  // namespace kforward::stream
