// How a history takes rows and labels, and is saved.
#include "kforward/stream/history.hpp"

namespace kforward::stream {

void History::pass(Row values) {
  design_.inputs.update(values);
  ++entered_;
}

void History::remember_inputs(Row values, Series& own) const {
  for (Index n = 0; n * kLastInput < own.last_inputs.size(); ++n) {
    const Index column = settings_->numbers.data()[n];
    double* kept = own.last_inputs.data() + n * kLastInput;
    const bool is_gap = values[settings_->number_codes.data()[n]] == kNoTime;
    kept[kGaps] = is_gap ? kept[kGaps] + 1 : 0;
    if (is_gap) continue;
    if (const auto count = static_cast<Index>(kept[kValues]++); count > 0) {
      const double step = std::abs(values[column] - kept[kValue]) / design_.inputs.scale(column);
      update_mean(kept[kFromLast], std::min(step, 4.0), count, design_.rates.scale);
      update_mean(kept[kFromMean],
                  std::min(std::abs(design_.inputs.from_recent_mean(values, column)), 4.0), count,
                  design_.rates.scale);
    }
    if (design_.inputs.moved(values, column) == 0) kept[kValue] = values[column];
  }
}

void History::enter(Row values, const Features& row) {
  Series& own = series_.use(row.series);
  const bool is_first = own.course.periods == 0;
  own.course.enter(row);
  if (row.out_of_order) return;
  const Index stride = entered_ - 1 - std::exchange(own.last_row, std::max<Index>(0, entered_ - 1));
  own.stride = is_first ? 1 : std::max<Index>(1, stride / (1 + row.skipped));
  own.pending_skips += row.skipped;
  remember_inputs(values, own);
  for (Index c = 0; c < row.changing.size(); ++c) {
    double* memory = own.inputs.data() + kInputMemory * c;
    const double value = row.changing[c];
    if (own.course.periods == 1) std::fill_n(memory, kSizes, value);
    for (Index k = 0; k < kSizes; ++k) {
      update_mean(memory[kSizes + k], std::abs(value - memory[k]), own.course.periods,
                  design_.rates.scale);
    }
    memory[kPrevious] = value;
    update_mean(memory[kMean], value, own.course.periods, design_.rates.slow);
  }
}

// The fence is wide beside both the expected error and the series' ordinary moves, so the rare
// sales of a slow product are inside it. A shift to a level that the series has had need not wait
// for it to widen, and is accepted at its second row.
History::Trust History::weigh(const Features& row, const Marks& marks, double label,
                              double forecast, double error_size, bool certain) {
  constexpr double kErrors = 10, kMoves = 5;
  constexpr Index kFewestMoves = 5;
  Series& own = series_.use(row.series);
  const double limit = std::max(kErrors * error_size, kMoves * own.typical_move());
  const double miss = std::min(std::abs(label - forecast), std::abs(label - own.recent[0]));
  const bool was_in_run = own.fence.in_run(), plausible = is_plausible(own, label);
  Trust trust;
  if (certain) {
    trust = {0, 0};
  } else if (own.moves >= kFewestMoves && !row.out_of_order) {
    const bool returns = was_in_run && label >= own.lowest - limit && label <= own.highest + limit;
    trust.weight = trust.share = returns ? 1 : robust_factor(miss, own.fence.widened(limit));
    own.fence.note(miss > limit);
    // Where sudden moves have mostly lasted, the lags follow the next one at once.
    const double jump = std::abs(own.given - own.before_given);
    if (own.has_jumped)
      lasting_runs_ += std::abs(label - own.given) < std::abs(label - own.before_given) && jump > 0;
    runs_ += own.has_jumped;
    own.has_jumped = plausible && miss > limit && !was_in_run;
    if (plausible && (was_in_run || 2 * lasting_runs_ > runs_)) trust.share = 1;
  } else if (own.moves >= kFewestMoves) {  // A late row, which may be far from the last label.
    trust.weight = trust.share = plausible ? 1 : 0;
  }
  // In a run, each label is near the last.
  const bool is_odd = trust.weight < 0.5 || (was_in_run && std::abs(label - forecast) > limit);
  // Nothing is learned of a value that no measurement would give.
  if (is_odd && own.highest > own.lowest && !is_plausible(own, label, 1e6)) return trust;
  trust.is_odd = is_odd;
  trust.is_plausible = is_plausible(own, label, 100);
  if (is_odd) {
    peaks_.use(row.series).note_outlier({marks, row.position, forecast}, label, trust.is_plausible);
  } else if (peaks_.has(row.series)) {
    peaks_.use(row.series).note_ordinary({marks, row.position, forecast});
  }
  return trust;
}

void History::note_peak(const Features& row, const Marks& marks, double label, double forecast) {
  peaks_.use(row.series).note_outlier({marks, row.position, forecast}, label, true);
}

bool History::is_plausible(const Series& own, double label, double times) const {
  const double reach = times * std::max(std::abs(own.lowest), std::abs(own.highest));
  return own.labels.count > 0 && label >= own.lowest - reach && label <= own.highest + reach;
}

void History::note_given(Series& own, const Features& row, double given) const {
  if (!row.out_of_order) own.before_given = std::exchange(own.given, given);
  const Index season = own.season.size();
  if (season > 0 && own.due - row.position <= season)
    own.season[series::floor_remainder(row.period, season)] = given;
}

// The periods that have no row lie on a line between the labels around them, or repeat a class.
void History::skip(Series& own, const Features& row, double label) const {
  if (row.skipped == 0) return;
  double* const recent = own.recent.data();
  const Index size = own.recent.size(), by = std::min(row.skipped, size);
  const double last = *recent,
               slope = classifier_ ? 0 : (label - last) / static_cast<double>(row.skipped + 1);
  std::copy_backward(recent, recent + size - by, recent + size);
  for (Index k = 0; k < by; ++k) recent[k] = last + slope * static_cast<double>(row.skipped - k);
  own.due += row.skipped;
  own.unlabelled += row.skipped;
  own.pending_skips = std::max<Index>(0, own.pending_skips - row.skipped);
}

void History::advance(Series& own, const Features& row, double label, bool observed) {
  const series::Rates& rates = design_.rates;
  // A guess from afar fills its place among the lags, and no more.
  const bool counts = observed || !row.far || design_.recurs();
  for (Index p = 0; p < profile_count() && counts; ++p) {
    Smoother& labels = use_profile(row, p).labels;
    const double last = labels.count > 0 && row.out_of_order ? labels.last : label;
    labels.update(label, observed, rates);
    if (labels.count > 0) labels.last = last;
  }
  if (row.out_of_order) {  // It still takes its place among the lags.
    const Index back = own.due - 1 - row.position;
    if (design_.timing.clocked && back >= 0 && back < own.recent.size()) own.recent[back] = label;
    return;
  }
  double* const recent = own.recent.data();
  std::copy_backward(recent, recent + own.recent.size() - 1, recent + own.recent.size());
  std::fill_n(recent, own.labels.count == 0 ? own.recent.size() : 1, label);
  own.label_time = row.time;
  if (!counts) return;
  own.labels.update(label, observed, rates);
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
  note_given(own, row, given);
  own.lowest = std::min(own.lowest, label);
  own.highest = std::max(own.highest, label);
  const series::Rates& rates = design_.rates;
  if (!classifier_ && row.has_lags && !row.far) {
    // A small series' first forecasts are swayed by large ones. Those errors say nothing of its
    // later ones, and would stay in its mean for hundreds of rows.
    const double change = std::max(own.change, std::abs(label - row.base));
    const bool is_new = !design_.by.empty() && own.errors < 32 && change > 0;
    const double error = std::min(std::abs(label - forecast), is_new ? 10 * change : HUGE_VAL);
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
  skip(own, row, label);
  advance(own, row, label, true);
  if (row.out_of_order) return;
  ++own.due;
  own.lapsed = false;
  own.unlabelled = 0;
}

void History::record_missing(const Features& row, double forecast, std::optional<double> given) {
  Series& own = series_.use(row.series);
  if (given) note_given(own, row, *given);
  if (row.out_of_order) return;
  const double span = own.highest - own.lowest;
  // Forecasts that feed on each other must not run away.
  const double label = classifier_ || !(span > 0)
                           ? own.recent[0]
                           : std::clamp(forecast, own.lowest - span, own.highest + span);
  skip(own, row, label);
  ++own.due;
  own.unlabelled = given ? 0 : own.unlabelled + 1;
  if (!design_.serial || own.labels.count == 0) return;
  own.lapsed |= classifier_;
  advance(own, row, label, false);
}

void Features::archive(RecordArchive& record) {
  record(series);
  for (Key& key : keys) record(key);
  record(time, out_of_order, has_lags, off_scale, base, given, unit, expected, changing, plain,
         lagged, relative);
  record(position, skipped, distance, far, seasonal, move);
  record.within(period, series::Frequency::kOff, Archive::kLargestCount / 4);
  record.require(unit > 0);
}

void History::Series::archive(RecordArchive& record) {
  record(course.periods, due, lapsed, course.clock, label_time, change, moves, log_move, errors,
         fast_error, slow_error, fence, given, lowest, highest, recent, residuals, inputs, labels);
  record(unlabelled, pending_skips, last_row, stride, course.strays, course.has_leapt, course.holes,
         course.last_gap, course.like_gaps, course.stride, before_given, has_jumped, last_inputs,
         season);
}

void History::archive(Archive archive, bool own) {
  if (own) design_.inputs.archive(archive.section("inputs"), settings_->width());
  archive.count("entered", entered_);
  archive.number("runs", runs_, 0.0);
  archive.number("lasting_runs", lasting_runs_, 0.0);
  bool has_peaks = peaks_.size() > 0;
  archive.flag("has_peaks", has_peaks);
  if (has_peaks) peaks_.archive(archive, "peaks");
  series_.archive(archive, "series");
  for (std::size_t p = 0; p < profiles_.size(); ++p) {
    profiles_[p].archive(archive, "profile" + std::to_string(p));
  }
}

}  // namespace kforward::stream
