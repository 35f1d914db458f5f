#include "kforward/stream/model.hpp"

#include "kforward/stream/rollout.hpp"

namespace kforward::stream {
namespace {

constexpr double kReportedLevel = 0.9;
constexpr Index kMostRowsHeld = 32768;
constexpr Index kFewestLabelsToKeep = 128;  // A design from fewer is always replaced.

Design blank_design(const Settings& settings) {
  require(settings.is_valid(), "The stream's columns or lags are out of range.");
  Team team;
  const Matrix none(0, settings.width());
  return Design(settings, {none, {}, {}, 0}, team);
}

// Many series need more rows before each shows its seasons. Wide rows are held for less long.
Index design_after(Index rows, Index series_count, Index width, bool classifier) {
  constexpr Index kMostHeldValues = Index{1} << 22;
  if (rows < 512) {
    return std::min<Index>(512, std::max(rows + 1, classifier ? 2 * rows : rows + 1 + rows / 2));
  }
  const Index last = series_count > 16 ? kMostRowsHeld : 8192;
  const Index next = std::min(last, 4 * rows);
  return next > rows && next * width <= kMostHeldValues ? next : 0;
}

// Takes the weight from the targets that are far from the bulk of their series'.
void drop_outliers(Sample& sample, const Selection& by) {
  std::unordered_map<Key, Selection> labelled;
  for (Index i = 0; i < sample.rows.rows(); ++i) {
    if (sample.weights[i] > 0) labelled[key_of(sample.row(i), by)].push_back(i);
  }
  for (const auto& own : labelled) {
    std::vector<double> targets;
    for (const Index i : own.second) targets.push_back(sample.labels[i]);
    const MedianFence fence(std::move(targets));
    for (const Index i : own.second) {
      if (fence.factor(sample.labels[i]) < 0.5) sample.weights[i] = 0;
    }
  }
}

template <class List>
Matrix as_row(const List& values) {
  Matrix row(1, length(values));
  for (Index j = 0; j < row.size(); ++j) row(0, j) = static_cast<double>(values.data()[j]);
  return row;
}

}  // namespace

StreamModel::StreamModel(const Settings& settings, Index targets, Index delay)
    : settings_(settings),
      targets_(std::max<Index>(1, targets)),
      ensemble_(settings, blank_design(settings)) {
  require(settings.classifier || targets_ == 1, "A stream has one target.");
  set_delay(delay);
}

void StreamModel::set_delay(Index delay) {
  require(delay >= 0, "A delay cannot be negative.");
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
  const Team::Hold hold(team, stream.rows.rows() <= kMostRowsInPlace);
  Matrix values(1, features()), target(1, targets_);
  const Row row = values.data();
  learn_due(delay_, team);
  for (Index i = 0; i < stream.rows.rows(); ++i) {
    if (i % 64 == 63) team.poll();
    stream.rows.read(i, values);
    Forecast made = ensemble_.forecast(row, ensemble_.history(), team);
    write(made, 1, i, outputs, band);

    stream.targets.read(i, target);
    const double* const top = std::max_element(target.data(), target.data() + targets_);
    const double given = classifies() ? static_cast<double>(top - target.data()) : *top;
    const double weight = stream.weights ? stream.weights[i] : 1, label = weight > 0 ? given : 0;
    metrics_.push(weight > 0 ? measure(made, label) : Metrics());
    if (holds_rows()) {
      held_.insert(held_.end(), row, row + features());
      held_.insert(held_.end(), {label, weight});
    }
    ensemble_.issue(row, std::move(made), label, weight);
    ++rows_seen_;
    learn_due(delay_, team);
  }
}

void StreamModel::predict(const Rows& rows, const Outputs& outputs, const Call& call,
                          const BandOutput& band) const {
  if (rows.rows() != 1 || metrics_.has_due(delay_)) {
    return Rollout(*this, outputs.deviations || band.bounds).predict(rows, outputs, call, band);
  }
  // The next row needs no copy of the history.
  Matrix values(1, features());
  rows.read(0, values);
  write(ensemble_.forecast(values.data(), ensemble_.history(), call.team), 1, 0, outputs, band);
}

void StreamModel::learn_pending(const Call& call) {
  const Team::Hold hold(call.team);
  learn_due(0, call.team);
}

void StreamModel::learn_due(Index delay, Team& team) {
  ensemble_.learn_due(delay, team);
  while (const Metrics* due = metrics_.due(delay)) {
    totals_.add(*due);
    metrics_.pop();
    if (holds_rows()) count_due_row();
  }
  if (holds_rows() && labels_held_ >= next_design_) redesign(team);
}

// The design waits for labels, however many rows come without. Beyond a limit those are not held.
void StreamModel::count_due_row() {
  const Index known = held().rows() - metrics_.size(), width = held().cols();
  if (held()(known - 1, width - 1) > 0) {
    ++labels_held_;
  } else if (known >= kMostRowsHeld) {
    held_.erase(held_.begin() + (known - 1) * width, held_.begin() + known * width);
  }
}

void StreamModel::redesign(Team& team) {
  const Eigen::Map<const Matrix> rows = held();
  const Index width = features(), known = rows.rows() - metrics_.size();
  Sample sample{rows.topLeftCorner(known, width), Vector(known), Vector(known), delay_};
  for (Index i = 0; i < known; ++i) {
    sample.labels[i] = rows(i, width);
    sample.weights[i] = rows(i, width + 1);
  }
  if (settings_.robust) drop_outliers(sample, settings_.by);
  Design design(settings_, sample, team);
  const Design& old = ensemble_.history().design();
  if (old.labels < kFewestLabelsToKeep || !old.serves_for(design)) {
    replay(std::move(design), sample, team);
  }
  next_design_ =
      design_after(labels_held_, ensemble_.history().series_count(), width, classifies());
  if (!holds_rows()) held_ = std::vector<double>();
}

void StreamModel::replay(Design design, const Sample& sample, Team& team) {
  const Index width = features(), count = held().rows(), known = sample.rows.rows();
  Ensemble fresh(settings_, std::move(design));
  for (Index i = 0; i < count; ++i) {
    if (i % 64 == 63) team.poll();
    const Row row = held_.data() + i * (width + 2);
    const double label = row[width], weight = row[width + 1];
    fresh.issue(row, fresh.forecast(row, fresh.history(), team), label, weight,
                i < known && sample.weights[i] != weight);
    fresh.learn_due(std::max(delay_, i + 1 - known), team);
  }
  fresh.learn_due(count - known, team);
  ensemble_ = std::move(fresh);
}

void StreamModel::write(const Forecast& forecast, double widening, Index row,
                        const Outputs& outputs, const BandOutput& band) const {
  const double* mixed = forecast.mixed.data();
  const Index known = forecast.mixed.size();
  if (outputs.values) {
    double* out = outputs.values + row * targets_;
    std::fill(std::copy_n(mixed, known, out), out + targets_, 0.0);
  }
  if (outputs.labels) {
    outputs.labels[row] = forecast.informed ? std::max_element(mixed, mixed + known) - mixed : -1;
  }
  if (classifies()) return;
  const double size = widening * ensemble_.error_size(forecast);
  if (outputs.deviations) {
    outputs.deviations[row] = ensemble_.bands().deviation(*mixed, size) *
                              (band.noisy ? 1 : ensemble_.uncertain_share(forecast));
  }
  if (!band.bounds) return;
  const Interval bounds = ensemble_.bands().around(*mixed, size, band.level);
  band.bounds[2 * row] = bounds.low;
  band.bounds[2 * row + 1] = bounds.high;
}

// A role that the design leaves empty has the mixture's error.
StreamModel::Metrics StreamModel::measure(const Forecast& forecast, double label) const {
  Metrics own;
  if (!forecast.informed) return own;
  const Index outputs = ensemble_.outputs();
  const auto error_of = [&](const double* scores) -> double {
    if (!classifies()) return std::abs(label - *scores);
    return static_cast<double>(std::max_element(scores, scores + outputs) - scores) != label;
  };
  const double last = forecast.row.given;
  own.rows = 1;
  own.error = error_of(forecast.mixed.data());
  own.baseline_error = classifies() ? last != label : std::abs(label - last);
  own.member_errors.fill(own.error);
  for (Index m = 0; m < ensemble_.member_count(); ++m) {
    if (!ensemble_.takes_part(m, forecast.row)) continue;
    own.member_errors[ensemble_.role(m)] = error_of(forecast.scores.data() + m * outputs);
  }
  if (classifies()) return own;
  const auto [low, high] =
      ensemble_.bands().around(forecast.mixed[0], ensemble_.error_size(forecast), kReportedLevel);
  own.bands = std::isfinite(high);
  own.covered = std::isfinite(high) && low <= label && label <= high;
  return own;
}

void StreamModel::Metrics::add(const Metrics& other) {
  rows += other.rows;
  error += other.error;
  baseline_error += other.baseline_error;
  bands += other.bands;
  covered += other.covered;
  for (std::size_t role = 0; role < kRoles; ++role)
    member_errors[role] += other.member_errors[role];
}

Description StreamModel::describe(const std::string& name, const Call&) const {
  const Design& design = ensemble_.history().design();
  if (name == "errors") {
    return {as_row(std::array{totals_.error, totals_.baseline_error}),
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
    return {
        as_row(Selection{totals_.rows, totals_.bands, totals_.covered, design.latest,
                         ensemble_.history().series_count(), ensemble_.outliers(), held().rows()})};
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

void StreamModel::Metrics::archive(RecordArchive& record) {
  record(rows, error, baseline_error, bands, covered);
  for (double& own : member_errors) record(own);
}

void StreamModel::archive(Archive archive) {
  archive.count("delay", delay_);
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
  bool fits = metrics_.size() == ensemble_.pending().size() && rows.rows() <= rows_seen_ &&
              (holds_rows() ? rows.rows() >= metrics_.size() : rows.rows() == 0);
  for (Index i = 0; i < rows.rows(); ++i) {
    fits = fits && is_label(rows(i, features())) && rows(i, features() + 1) >= 0;
  }
  for (const Forecast& own : ensemble_.pending()) fits = fits && is_label(own.label);
  archive.require(fits, "held", "does not fit the rest");
}

}  // namespace kforward::stream
