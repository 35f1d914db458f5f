#include "kforward/stream/model.hpp"

#include "kforward/stream/rollout.hpp"

namespace kforward::stream {
namespace {

Design blank_design(const Settings& settings) {
  require(settings.is_valid(), "The stream's columns or lags are out of range.");
  Team team;
  const Matrix none(0, settings.width());
  return Design(settings, {none, {}, {}, {}}, team);
}

template <class List>
Matrix as_row(const List& values) {
  Matrix row(1, length(values));
  for (Index j = 0; j < row.size(); ++j) row(0, j) = static_cast<double>(values.data()[j]);
  return row;
}

}  // namespace

Index most_rows_in_place(Index width) {
  constexpr Index kMostRows = 2048, kFeaturesAdded = 128, kUsualWidth = 384;
  const Index all = width + kFeaturesAdded;
  return std::clamp<Index>(kMostRows * kUsualWidth * kUsualWidth / (all * all), 1, kMostRows);
}

StreamModel::StreamModel(const Settings& settings, Index targets, Delay delay)
    : settings_(settings),
      targets_(std::max<Index>(1, targets)),
      ensemble_(settings, blank_design(settings)) {
  require(settings.classifier || targets_ == 1, "A stream has one target.");
  set_delay(delay);
}

void StreamModel::set_delay(Delay delay) {
  require(delay.is_valid(), "The delay is out of range.");
  delay_ = delay;
}

void StreamModel::set_targets(Index count) {
  require(settings_.classifier && count >= targets_, "Classes can only be added.");
  targets_ = count;
}

Index StreamModel::pending() const {
  Index labels = 0;
  for (const Forecast& own : ensemble_.pending()) labels += own.weight > 0;
  return labels;
}

Eigen::Map<const Matrix> StreamModel::held() const {
  const Index width = features() + 2;
  return {held_.data(), length(held_) / width, width};
}

void StreamModel::learn(const Stream& stream, const Outputs& outputs, const Call& call,
                        const BandOutput& band) {
  require(!outputs.ks, "A stream has no k.");
  Team& team = call.team;
  const Index in_place = most_rows_in_place(settings_.inputs), poll = rows_per_poll();
  const Team::Hold hold(team, rows_seen_ > 0 && stream.rows.rows() <= in_place);
  Matrix values(1, features()), target(1, targets_);
  const Row row = values.data();
  if (!delay_.is_timed() && metrics_.has_due(delay_.rows)) settle({delay_, last_}, team);
  for (Index i = 0; i < stream.rows.rows(); ++i) {
    if (i % poll == 0) team.poll();
    stream.rows.read(i, values);
    stream.targets.read(i, target);
    const double* const top = std::max_element(target.data(), target.data() + targets_);
    const double given = classifies() ? static_cast<double>(top - target.data()) : *top;
    const double weight = stream.weights ? stream.weights[i] : 1, label = weight > 0 ? given : 0;

    const Due due{delay_, last_.next(row, settings_)};
    ensemble_.release(due);
    tally(due);
    Forecast made;
    if (!skimmed_) write(made = ensemble_.forecast(row, team), i, outputs, band);
    const bool is_clocked = design().timing.clocked;
    const bool may_repeat =
        weight > 0 && row[settings_.time_column()] != kNoTime && (is_clocked || holds_rows());
    // Where rows share their times, one like the last may be another event.
    const bool is_tie = design().timing.has_ties && due.now.time == last_.time;
    if (may_repeat && !repeats_.add(row, settings_, label) && is_clocked && !is_tie) continue;

    made.label = label;
    made.weight = weight;
    last_ = due.now;
    due.enqueue(metrics_, Metrics(ensemble_, made, last_, classifies()));
    if (holds_rows()) {
      held_.insert(held_.end(), row, row + features());
      held_.insert(held_.end(), {label, weight});
    }
    skimmed_ ? ensemble_.skim(row) : ensemble_.issue(row, std::move(made), due, false, team);
    ++rows_seen_;
    settle(due, team);
  }
}

void StreamModel::fit_block(const Stream& stream, Index later, const Call& call) {
  constexpr Index kFewestRowsToSkim = 2048;
  if (rows_seen_ == 0 && stream.rows.rows() + later >= kFewestRowsToSkim) skimmed_ = design();
  learn(stream, {}, call);
  if (later == 0) stop_skimming(call.team);
}

void StreamModel::predict(const Rows& rows, const Outputs& outputs, const Call& call,
                          const BandOutput& band) const {
  if (rows.rows() != 1 || !ensemble_.pending().empty())
    return Rollout(*this).predict(rows, outputs, call, band);
  // One row needs no history of its own, if no label could be due for it.
  Matrix values(1, features());
  rows.read(0, values);
  write(ensemble_.forecast(values.data(), call.team), 0, outputs, band);
}

void StreamModel::learn_pending(const Call& call) {
  const Team::Hold hold(call.team);
  settle({}, call.team);
}

void StreamModel::tally(const Due& due) {
  const Index labels = add_due(metrics_, due, totals_);
  if (holds_rows()) labels_held_ += labels;
}

void StreamModel::settle(const Due& due, Team& team) {
  if (!skimmed_) ensemble_.take_in(due, team);
  tally(due);
  if (holds_rows()) review(due, team);
}

void StreamModel::write(const Forecast& forecast, Index row, const Outputs& outputs,
                        const BandOutput& band) const {
  const double* mixed = forecast.mixed.data();
  const Index known = forecast.mixed.size();
  if (outputs.values) {
    double* out = outputs.values + row * targets_;
    std::fill(std::copy_n(mixed, known, out), out + targets_, 0.0);
  }
  if (outputs.labels) {
    outputs.labels[row] = forecast.informed ? std::max_element(mixed, mixed + known) - mixed : -1;
  }
  if (band.baselines) {
    band.baselines[2 * row] = forecast.is_judged() ? forecast.row.given : NAN;
    band.baselines[2 * row + 1] = forecast.is_judged() ? forecast.row.seasonal : NAN;
  }
  if (classifies()) return;
  if (outputs.deviations) {
    outputs.deviations[row] =
        ensemble_.deviation(forecast) * (band.noisy ? 1 : ensemble_.uncertain_share(forecast));
  }
  if (!band.bounds) return;
  const Interval bounds = ensemble_.band(forecast, band.level);
  band.bounds[2 * row] = bounds.low;
  band.bounds[2 * row + 1] = bounds.high;
}

Description StreamModel::describe(const std::string& name, const Call&) const {
  const Design& design = this->design();
  if (name == "errors") {
    return {as_row(std::array{totals_.error, totals_.baseline_error, totals_.seasonal_error}),
            as_row(totals_.member_errors)};
  }
  if (name == "weights") {  // An empty role has −1.
    Matrix shares = Matrix::Constant(1, kRoles, -1);
    Features usual;
    usual.has_lags = true;
    const Vector weights = ensemble_.weights(usual);
    for (Index m = 0; m < weights.size(); ++m) shares(0, ensemble_.role(m)) = weights[m];
    return {shares};
  }
  if (name == "counts") {
    return {as_row(Selection{totals_.rows, totals_.bands, totals_.covered, design.latest,
                             ensemble_.history().series_count(), ensemble_.outliers(),
                             design.timing.season(), design.timing.clocked, held().rows()})};
  }
  if (name == "columns") return {as_row(design.by), as_row(design.lags), as_row(design.changing)};
  require(name == "profiles", "The model has no such description.");
  Description profiles;  // For each of two parts: its column, unit and period.
  for (const Grouping& grouping : design.profiles) {
    double* out = profiles.emplace_back(2, 3).data();
    for (const KeyPart& part : {grouping.first, grouping.second}) {
      *out++ = static_cast<double>(part.column);
      *out++ = part.cycle.unit;
      *out++ = static_cast<double>(part.cycle.period);
    }
  }
  return profiles;
}

void StreamModel::archive(Archive archive) {
  archive.count("delay", delay_.rows);
  archive.count("delay_months", delay_.months, 12'000);
  archive.number("delay_seconds", delay_.seconds, 0.0);
  archive.flag("delay_by_wall", delay_.by_wall);
  archive.number("last_time", last_.time);
  archive.number("last_wall", last_.wall);
  repeats_.archive(archive, "repeats");
  archive.count("rows_seen", rows_seen_);
  archive.count("next_design", next_design_);
  archive.count("labels_held", labels_held_);
  Matrix rows = held();
  archive.rows("held", rows);
  std::vector<Metrics> totals{totals_};
  RecordArchive::list(archive, "totals", totals);
  archive.require(totals.size() == 1, "totals", "has the wrong shape");
  metrics_.archive(archive.section("metrics"), {});
  Design design = ensemble_.history().design();
  design.archive(archive.section("design"), settings_);
  if (archive.loading()) {
    totals_ = totals.front();
    held_.assign(rows.data(), rows.data() + rows.size());
    ensemble_ = Ensemble(settings_, std::move(design));
  }
  ensemble_.archive(archive.section("ensemble"), targets_);
  const auto is_label = [&](double label) {
    return !classifies() || Archive::is_count(label, targets_ - 1);
  };
  bool fits = metrics_.size() >= ensemble_.pending().size() && rows.rows() <= rows_seen_ &&
              (holds_rows() ? rows.rows() >= metrics_.size() : rows.rows() == 0);
  for (Index i = 0; i < rows.rows(); ++i) {
    fits = fits && is_label(rows(i, features())) && rows(i, features() + 1) >= 0;
  }
  archive.require(fits, "held", "does not fit the rest");
}

}  // namespace kforward::stream
