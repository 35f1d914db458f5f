// How an ensemble learns its labels, and is saved.
#include "kforward/stream/ensemble.hpp"

namespace kforward::stream {
namespace {

constexpr double kTargetLossMemory = 0.99;
constexpr double kLongLossMemory = 0.999;
constexpr double kClassLossMemory = 0.995;

// An outlier is moved toward its forecast.
double accepted_label(const Forecast& forecast, double factor) {
  const double value = forecast.usual;
  return factor == 1 ? forecast.label : value + factor * (forecast.label - value);
}

// By its robust factor.
bool is_outlier(double factor) { return factor < 0.5; }

// So that no single row decides.
double huber_loss(double size) {
  constexpr double kKnee = 2;
  return size < kKnee ? size * size : kKnee * (2 * std::min(size, 100.0) - kKnee);
}

template <class Part>
void archive_part(RecordArchive& record, std::shared_ptr<const Part>& part) {
  if (!part) return;
  Part own = *part;
  record(own);
  part = std::make_shared<Part>(own);
}

}  // namespace

void Ensemble::issue(Row row, Forecast forecast, const Due& due, bool suspect, Team& team) {
  history_.pass(row);
  if (!waits_for(forecast.weight)) return pending_.skip(1);
  forecast.moment = due.now;
  forecast.is_suspect = suspect && history_.is_young(forecast.row);
  if (ahead_ && !forecast.row.far) {
    const auto near = [&](const History& history, const BufferedModel& plain, Features& features) {
      Forecast made = blank_forecast(std::move(features));
      score(made, history, plain, team);
      features = std::move(made.row);
      return made.mixed[0];
    };
    forecast.trial = std::make_shared<Trial>(ahead_->try_out(row, forecast.row, near, team));
  }
  history_.enter(row, forecast.row);
  due.enqueue(pending_, std::move(forecast));
}

Ensemble::Verdict Ensemble::record(const Forecast& forecast, History& history) const {
  const Features& row = forecast.row;
  const double label = forecast.label, usual = forecast.informed ? forecast.usual : row.base;
  if (forecast.weight == 0) {
    history.record_missing(row, usual);
    return {};
  }
  const double peak = forecast.mixed[0];
  if (forecast.is_peak && forecast.marks &&
      std::abs(label - peak) <= 0.6 * std::abs(peak - usual)) {
    history.note_peak(row, *forecast.marks, label, usual);
    history.record_missing(row, usual, label);
    return {0, true, true};
  }
  History::Trust trust;
  if (settings_.robust && (row.has_lags || row.out_of_order || forecast.is_suspect)) {
    trust =
        history.weigh(row, *forecast.marks, label, usual, forecast.error_size, forecast.is_suspect);
  }
  if (forecast.is_suspect) {
    history.record_missing(row, usual, label);
  } else {
    history.record(row, label, accepted_label(forecast, trust.share), forecast.usual);
  }
  return {trust.weight, false, trust.is_odd, trust.is_plausible,
          ahead_ && !is_outlier(trust.share) && !row.is_leap()};
}

void Ensemble::release(const Due& due) {
  constexpr Index kMostWaiting = 32'768;  // The others of so wide a panel have little to add.
  for (; Forecast* next = pending_.due(due); pending_.pop()) {
    const Verdict verdict = record(*next, history_);
    if (verdict.for_path) {
      ahead_->add(next->row, next->label);
      paths_.forget(next->row.series);
    }
    if (next->weight > 0 && length(recorded_) < kMostWaiting)
      recorded_.push_back({std::move(*next), verdict});
  }
}

// A panel's period is over when the first row of the next has come, and before that row's label.
void Ensemble::take_in(const Due& due, Team& team) {
  if (!recorded_.empty()) share(due.now.time, team);
  release(due);
  if (!recorded_.empty()) share(due.now.time, team);
}

void Ensemble::share(double now, Team& team) {
  const Design& design = history_.design();
  // A time that stands still for so long is no clock.
  const bool is_panel =
      !design.by.empty() && now != kNoTime &&
      length(recorded_) < std::min<Index>(32'768, 128 * history_.series_count() + 1024);
  for (; !recorded_.empty(); recorded_.pop_front()) {
    const auto& [forecast, verdict] = recorded_.front();
    // A late row does not end the period. Many early ones are a series that is stacked below.
    const bool may_be_late =
        forecast.moment.time > now && length(recorded_) <= 2 * history_.series_count() + 16;
    if (is_panel && (forecast.moment.time == now || may_be_late)) return;
    if (!design.by.empty()) share_peaks(forecast, verdict);
    if (const double more = forecast.unclipped; more != 0) {
      const bool is_right = std::abs(forecast.label - forecast.usual - more) < 0.3 * std::abs(more);
      explained_ = is_right ? std::abs(more) : 0;
      if (is_right) continue;  // The members were not shown the cause.
    }
    if (verdict.is_peak) continue;
    settings_.classifier ? judge_class(forecast) : judge_target(forecast, verdict.factor, team);
    // Noisy rows count less, but not by their variance: a large error may be a change to learn.
    const double weight = std::min(forecast.weight / design.unit_weight, kLargestOrdinary);
    learn(forecast, weight * verdict.factor * std::sqrt(forecast.usual_error / forecast.error_size),
          team);
    learned_ += !forecast.is_suspect;
  }
  if (is_panel && now == std::exchange(shared_at_, now)) return;
  bands_.end_period();
  if (ahead_ && ahead_->catch_up(history_, models_.front(), team)) paths_ = {};
}

void Ensemble::share_peaks(const Forecast& forecast, const Verdict& verdict) {
  if (!forecast.marks || !forecast.row.has_lags || (peaks_.empty() && !verdict.is_odd)) return;
  peaks_.resize(1);
  // The rows of all series are at no spaces from each other.
  const Peaks::Sighting row{*forecast.marks, 0, forecast.usual};
  verdict.is_odd ? peaks_.front().note_outlier(row, forecast.label, verdict.is_plausible)
                 : peaks_.front().note_ordinary(row);
}

void Ensemble::add_classes(Index classes) {
  for (BufferedModel& model : models_) model.add_classes(classes);
  // A row of scores for each member, or one of probabilities.
  const auto widen = [&](Vector& values) {
    Vector wider = Vector::Zero(values.size() / classes_ * classes);
    for (Index i = 0; i < values.size(); ++i)
      wider[i / classes_ * classes + i % classes_] = values[i];
    values = std::move(wider);
  };
  for (Forecast& forecast : pending_) {
    widen(forecast.scores);
    widen(forecast.mixed);
  }
  for (Recorded& own : recorded_) {
    widen(own.forecast.scores);
    widen(own.forecast.mixed);
  }
  classes_ = classes;
}

void Ensemble::judge_class(const Forecast& forecast) {
  const auto label = static_cast<Index>(forecast.label);
  if (label >= classes_) add_classes(label + 1);
  if (forecast.row.has_lags)
    update_mean(persistence_, forecast.row.base == forecast.label, learned_ + 1, 0.002);
  for (Index m = 0; m < member_count() && forecast.mixed[label] > 0 && classes_ > 1; ++m) {
    if (!is_mixed(m, forecast.row)) continue;
    Member& own = members_[static_cast<std::size_t>(m)];
    const double probability =
        own.sharpness.learn(forecast.scores.data() + m * classes_, classes_, label);
    if (!forecast.row.has_lags && history_.design().serial) continue;
    own.loss = slowed(kClassLossMemory, history_.design().timing) * own.loss -
               std::log(1e-3 + 0.999 * probability);
  }
}

void Ensemble::judge_target(const Forecast& forecast, double factor, Team& team) {
  const Features& row = forecast.row;
  const Timing& timing = history_.design().timing;
  outliers_ += is_outlier(factor);
  if (!is_outlier(factor)) {
    bands_.add_label(forecast.label);
    if (ahead_ && forecast.trial->step > 0)
      ahead_->learn(*forecast.trial, forecast.label, timing.crowd, team);
  }
  // The bands are for rows that come when they are expected.
  const bool is_late = row.out_of_order && history_.design().serial;
  if (!forecast.informed || forecast.is_suspect || forecast.is_peak || row.far || is_late) return;

  const double value = forecast.usual, label = accepted_label(forecast, factor);
  const double size = std::min(20.0, std::abs(in_units(label - value, forecast.error_size)));
  bands_.add_size(size);
  // The working response of a gamma regression with a logarithmic link.
  const double own = std::max(1e-12, 1 - std::pow(forecast.doubt / forecast.error_size, 2));
  const double response = std::log(std::sqrt(own) * forecast.error_size / forecast.usual_error) +
                          std::min(size, 6.0) - 1;
  error_model_->learn(forecast.error_features, response, own * factor, team);
  if (is_outlier(factor)) return;

  // The window of errors must span several periods, so a wide panel gives a sample of each.
  const Key draw = nested_key(row.series, static_cast<double>(row.period));
  if (static_cast<double>(draw % 1024) * timing.crowd < 1024 * 32)
    bands_.add_error(in_units(forecast.label - value, forecast.error_size));
  judge_members(forecast, label);
}

void Ensemble::judge_members(const Forecast& forecast, double label) {
  const Features& row = forecast.row;
  const Design& design = history_.design();
  // A slow seller's errors are small while it sells nothing, which must not make 0 the best guess.
  const double unit =
      design.by.empty() ? forecast.usual_error : std::max(forecast.usual_error, 0.5 * row.move);
  const double long_unit = design.by.empty() ? design.step : unit;
  const double memory = slowed(kTargetLossMemory, design.timing),
               long_memory = slowed(kLongLossMemory, design.timing);
  for (Index m = 0; m < member_count(); ++m) {
    if ((!row.has_lags || row.off_scale) && (design.serial || !takes_part(m, row))) continue;
    Member& own = members_[static_cast<std::size_t>(m)];
    const double miss = std::abs(label - forecast.scores[m]);
    own.loss = memory * own.loss + huber_loss(in_units(miss, unit));
    own.long_loss = long_memory * own.long_loss + in_units(miss, long_unit);
  }
}

void Ensemble::learn(const Forecast& forecast, double weight, Team& team) {
  const Features& row = forecast.row;
  const Design& design = history_.design();
  // A series on a level of its own would drown the others, in any units but its own.
  const bool off_scale =
      !design.by.empty() &&
      (row.has_lags ? row.off_scale : !settings_.classifier && design.is_off_scale(forecast.label));
  for (Index m = 0; m < length(models_); ++m) {
    if (needs_lags(role(m)) && !(row.has_lags && !row.far && forecast.informed)) continue;
    if (off_scale && !is_relative(role(m))) continue;
    const Regression own = regression(role(m), forecast.row);
    // A young or a quiet series may have far too small a unit.
    const double most = is_relative(role(m)) ? 20 : 1e12;
    const double target = settings_.classifier
                              ? forecast.label
                              : std::clamp((forecast.label - own.origin) / own.unit, -most, most);
    models_[static_cast<std::size_t>(m)].learn(own.features, target, weight, team);
  }
}

void Forecast::archive(RecordArchive& record) {
  record(informed, scores, mixed, usual_error, error_size, error_features, label, weight, row);
  record(moment, usual, is_peak, is_suspect, doubt, unclipped);
  archive_part(record, marks);
  archive_part(record, trial);
  record.require(weight >= 0 && error_size > 0 && usual_error > 0);
}

void Ensemble::Member::archive(RecordArchive& record) {
  record(recipe, loss, long_loss, sharpness);
  record.require(loss >= 0 && long_loss >= 0);
}

void Ensemble::archive(Archive archive, Index most_classes) {
  archive.count("classes", classes_, most_classes);
  archive.require((classes_ > 0) == settings_.classifier, "classes");
  archive.count("learned", learned_);
  archive.count("outliers", outliers_);
  RecordArchive::list(archive, "members", members_);
  const Features blank = history_.blank_features();
  bool fits = member_count() > 0 && member_count() <= kRoles && !needs_lags(role(0));
  for (Index m = 0; fits && m < member_count(); ++m) {
    fits = settings_.uses_lags() && m + 1 == member_count()
               ? role(m) == kLastLabel
               : role(m) != kLastLabel &&
                     member(m).recipe.width <= regression(role(m), blank).features.size();
  }
  archive.require(fits, "members", "does not fit the rest");
  if (archive.loading()) make_models();
  for (std::size_t m = 0; m < models_.size(); ++m) {
    models_[m].archive(archive.section("member" + std::to_string(m)));
  }
  if (error_model_) error_model_->archive(archive.section("error_model"));
  bands_.archive(archive.section("bands"));
  history_.archive(archive.section("history"));
  Forecast forecast = blank_forecast(blank);
  if (settings_.robust) forecast.marks = std::make_shared<Marks>();
  if (ahead_) forecast.trial = std::make_shared<Trial>();
  pending_.archive(archive.section("pending"), forecast);
  bool any = !recorded_.empty();
  archive.flag("any_recorded", any);
  if (any) RecordArchive::list(archive, "recorded", recorded_, {forecast, {}});
  any = !peaks_.empty();
  archive.flag("any_peaks", any);
  if (any) RecordArchive::list(archive, "peaks", peaks_);
  archive.number("explained", explained_, 0.0);
  archive.number("persistence", persistence_, 0, 1);
  archive.number("shared_at", shared_at_);
  if (ahead_) ahead_->archive(archive.section("ahead"), history_, models_.front());

  const auto is_sound = [&](const Forecast& own) {
    return !settings_.classifier || Archive::is_count(own.label, most_classes - 1);
  };
  fits = std::all_of(pending_.begin(), pending_.end(), is_sound);
  for (const Recorded& own : recorded_)
    fits = fits && is_sound(own.forecast) && own.verdict.factor >= 0;
  archive.require(fits, "pending", "does not fit the rest");
}

}  // namespace kforward::stream
