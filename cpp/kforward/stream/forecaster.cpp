#include "kforward/stream/forecaster.hpp"

#include "kforward/stats/robust.hpp"

namespace kforward::stream {
namespace {

constexpr double kReportedLevel = 0.9;
constexpr Index kMostRowsHeld = 32768;
constexpr Index kFewestLabelsToKeep = 128;  // A design from fewer is always replaced.

Design blank_design(const Settings& settings) {
  Team team;
  const Matrix none(0, settings.width());
  return Design(settings, {none, {}, {}, 0}, team);
}

// Many series need more rows before each shows its seasons. Wide rows are held for less long.
Index design_after(Index rows, Index series, Index width, bool classifier) {
  constexpr Index kMostHeldValues = Index{1} << 22;
  if (rows < 512)
    return std::min<Index>(512, std::max(rows + 1, classifier ? 2 * rows : rows + 1 + rows / 2));
  const Index last = series > 16 ? kMostRowsHeld : 8192;
  const Index next = std::min(last, 4 * rows);
  return next > rows && next * width <= kMostHeldValues ? next : 0;
}

// Takes the weight from the targets that are far from the bulk of their series'.
void screen(Sample& sample, const Selection& by) {
  std::unordered_map<double, Selection> series;
  for (Index i = 0; i < sample.rows.rows(); ++i) {
    series[key_of(Row(sample.rows.row(i).data(), sample.rows.cols()), by)].push_back(i);
  }
  for (const auto& own : series) {
    const Matrix targets = sample.labels(own.second);
    const Vector weights = sample.weights(own.second);
    const Vector factors = screen_targets(targets, weights.data());
    sample.weights(own.second) = (factors.array() < 0.5).select(0.0, weights);
  }
}

Matrix listed(const Selection& values) {
  Matrix row(1, length(values));
  std::copy(values.begin(), values.end(), row.data());
  return row;
}

}  // namespace

Forecaster::Forecaster(const Options& options)
    : settings_(options),
      targets_(std::max<Index>(1, options.whole("n_outputs"))),
      committee_(settings_, blank_design(settings_)) {
  require(settings_.classifier || targets_ == 1, "A stream has one target.");
  set_delay(options.whole("delay"));
}

void Forecaster::set_delay(Index delay) {
  require(delay >= 0, "A delay cannot be negative.");
  delay_ = delay;
}

void Forecaster::set_targets(Index count) {
  require(settings_.classifier && count >= targets_, "Classes can only be added.");
  targets_ = count;
}

Index Forecaster::pending() const {
  const std::deque<Ticket>& waiting = committee_.waiting();
  return std::count_if(waiting.begin(), waiting.end(),
                       [](const Ticket& own) { return own.weight > 0; });
}

Eigen::Map<const Matrix> Forecaster::held() const {
  const Index width = features() + 2;
  return {held_.data(), static_cast<Index>(held_.size()) / width, width};
}

void Forecaster::learn(const Stream& stream, const Outputs& outputs, const Call& call,
                       const Band& band) {
  require(!outputs.ks, "A stream has no k.");
  Team& team = call.team;
  const Team::Hold hold_team(team, stream.rows.rows() <= kMostRowsInPlace);
  Matrix values(1, features()), target(1, targets_);
  release(delay_, team);
  for (Index i = 0; i < stream.rows.rows(); ++i) {
    if (i % 64 == 63) team.poll();
    stream.rows.read(i, values);
    const Row row(values.data(), features());
    Ticket ticket = committee_.forecast(row, committee_.history(), team);
    write(ticket, 1, i, outputs, band);

    stream.targets.read(i, target);
    Index column = 0;
    const double value = target.row(0).maxCoeff(&column);
    const double weight = stream.weights ? stream.weights[i] : 1;
    const double label = weight == 0 ? 0 : classifies() ? static_cast<double>(column) : value;
    marks_.push_back(weight > 0 ? mark(ticket, label) : Marks());
    if (holds_rows()) hold(row, label, weight);
    committee_.issue(row, std::move(ticket), label, weight);
    ++rows_seen_;
    release(delay_, team);
  }
}

void Forecaster::learn_pending(const Call& call) {
  const Team::Hold hold_team(call.team);
  release(0, call.team);
}

void Forecaster::release(Index waiting, Team& team) {
  while (static_cast<Index>(marks_.size()) > waiting) {
    const double weight = committee_.waiting().front().weight;
    totals_.values += marks_.front().values;
    marks_.pop_front();
    committee_.release(static_cast<Index>(marks_.size()), team);
    count_due_row(weight);
  }
  if (holds_rows() && labels_held_ >= next_design_) redesign(team);
}

void Forecaster::redesign(Team& team) {
  const Eigen::Map<const Matrix> rows = held();
  const Index width = features(), waiting = static_cast<Index>(marks_.size());
  const Index known = rows.rows() - waiting;
  Sample sample{rows.topLeftCorner(known, width), rows.col(width).head(known),
                rows.col(width + 1).head(known), delay_};
  if (settings_.robust) screen(sample, settings_.by);
  Design design(settings_, sample, team);
  const Design& old = committee_.history().design();
  if (old.labels < kFewestLabelsToKeep || !old.serves_for(design))
    replay(std::move(design), sample, team);
  next_design_ =
      design_after(labels_held_, committee_.history().series_count(), width, classifies());
  if (!holds_rows()) held_ = std::vector<double>();
}

void Forecaster::replay(Design design, const Sample& sample, Team& team) {
  const Eigen::Map<const Matrix> rows = held();
  const Index width = features(), known = sample.rows.rows();
  Committee fresh(settings_, std::move(design));
  for (Index i = 0; i < rows.rows(); ++i) {
    if (i % 64 == 63) team.poll();
    const Row row(rows.row(i).data(), width);
    Ticket ticket = fresh.forecast(row, fresh.history(), team);
    const bool suspect = i < known && sample.weights[i] != rows(i, width + 1);
    const auto issue = suspect ? &Committee::issue_suspect : &Committee::issue;
    (fresh.*issue)(row, std::move(ticket), rows(i, width), rows(i, width + 1));
    fresh.release(std::max(delay_, i + 1 - known), team);
  }
  fresh.release(rows.rows() - known, team);
  committee_ = std::move(fresh);
}

// The design waits for labels, however many rows come without. Beyond a limit those are not held.
void Forecaster::hold(const Row& row, double label, double weight) {
  held_.insert(held_.end(), row.data(), row.data() + row.size());
  held_.insert(held_.end(), {label, weight});
}

void Forecaster::count_due_row(double weight) {
  if (!holds_rows()) return;
  labels_held_ += weight > 0;
  const Index known = held().rows() - static_cast<Index>(marks_.size());
  if (weight > 0 || known < kMostRowsHeld) return;
  held_.erase(held_.begin() + (known - 1) * held().cols(), held_.begin() + known * held().cols());
}

std::pair<double, double> Forecaster::bounds(const Ticket& ticket, double level,
                                             double widening) const {
  const auto [low, high] = committee_.limits(level);
  const double size = widening * ticket.error_size;
  return {std::max(committee_.floor(), ticket.mixed[0] + size * low),
          ticket.mixed[0] + size * high};
}

void Forecaster::write(const Ticket& ticket, double widening, Index row, const Outputs& outputs,
                       const Band& band) const {
  const double* mixed = ticket.mixed.data();
  const Index known = ticket.mixed.size();
  if (outputs.values) {
    double* out = outputs.values + row * targets_;
    std::fill(std::copy_n(mixed, known, out), out + targets_, 0.0);
  }
  if (outputs.labels) {
    outputs.labels[row] = ticket.informed ? std::max_element(mixed, mixed + known) - mixed : -1;
  }
  if (classifies()) return;
  if (outputs.deviations)
    outputs.deviations[row] = widening * ticket.error_size * committee_.deviation();
  if (band.bounds)
    std::tie(band.bounds[2 * row], band.bounds[2 * row + 1]) = bounds(ticket, band.level, widening);
}

// A role that the design leaves empty is marked with the mixture's forecast.
Forecaster::Marks Forecaster::mark(const Ticket& ticket, double label) const {
  Marks marks;
  if (!ticket.informed) return marks;
  const Index outputs = committee_.outputs();
  const auto error_of = [&](const double* scores) -> double {
    if (!classifies()) return std::abs(label - *scores);
    return static_cast<double>(std::max_element(scores, scores + outputs) - scores) != label;
  };
  Vector& values = marks.values;
  values[Marks::kRows] = 1;
  values[Marks::kError] = error_of(ticket.mixed.data());
  values[Marks::kBaseline] =
      classifies() ? ticket.view.given != label : std::abs(label - ticket.view.given);
  values.tail(kRoles).setConstant(values[Marks::kError]);
  for (Index m = 0; m < committee_.member_count(); ++m) {
    if (!committee_.takes_part(m, ticket.view)) continue;
    values[Marks::kFirstRole + committee_.role(m)] = error_of(ticket.scores.data() + m * outputs);
  }
  if (classifies()) return marks;
  const auto [lower, upper] = bounds(ticket, kReportedLevel, 1);
  values[Marks::kBands] = std::isfinite(upper);
  values[Marks::kCovered] = std::isfinite(upper) && lower <= label && label <= upper;
  return marks;
}

Description Forecaster::describe(const std::string& name, const Call&) const {
  const Design& design = committee_.history().design();
  if (name == "marks") return {totals_.values.transpose()};
  if (name == "weights") {
    Matrix shares = Matrix::Constant(1, kRoles, -1);
    View usual;
    usual.has_lags = 1;
    const Vector weights = committee_.weights(usual);
    for (Index m = 0; m < weights.size(); ++m) shares(0, committee_.role(m)) = weights[m];
    return {shares};
  }
  if (name == "counts") {
    return {listed({design.latest, committee_.history().series_count(), committee_.wild_labels(),
                    held().rows()})};
  }
  if (name == "columns")
    return {listed(design.series), listed(design.lags), listed(design.changing)};
  require(name == "profiles", "The model has no such description.");
  Description profiles;
  for (const Key& key : design.profiles) {
    profiles.emplace_back(2, 3) << key.first.column, key.first.unit, key.first.period,
        key.second.column, key.second.unit, key.second.period;
  }
  return profiles;
}

void Forecaster::archive(Archive archive) {
  archive.count("delay", delay_);
  archive.count("rows_seen", rows_seen_);
  archive.count("next_design", next_design_);
  archive.count("labels_held", labels_held_);
  Matrix rows = held();
  archive.rows("held", rows);
  archive.field("totals", totals_.values);
  archive_records(archive, "marks", marks_, {});
  Design design = committee_.history().design();
  design.archive(archive.section("design"), settings_);
  if (archive.loading()) {
    held_.assign(rows.data(), rows.data() + rows.size());
    committee_ = Committee(settings_, std::move(design));
  }
  committee_.archive(archive.section("committee"), targets_);
  const auto is_label = [&](double label) {
    return !classifies() || Archive::is_count(label, targets_ - 1);
  };
  bool fits = marks_.size() == committee_.waiting().size() && rows.rows() <= rows_seen_ &&
              (holds_rows() ? rows.rows() >= static_cast<Index>(marks_.size()) : rows.rows() == 0);
  for (Index i = 0; i < rows.rows(); ++i) {
    fits = fits && is_label(rows(i, features())) && rows(i, features() + 1) >= 0;
  }
  for (const Ticket& ticket : committee_.waiting()) fits = fits && is_label(ticket.label);
  archive.require(fits, "held", "does not fit the rest");
}

}  // namespace kforward::stream
