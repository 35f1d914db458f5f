// How a stream model makes new designs from the rows that it holds.
#include "kforward/stream/model.hpp"
#include "kforward/stream/panel.hpp"

namespace kforward::stream {
namespace {

constexpr Index kMostRowsHeld = 32768;

// A design from fewer is always replaced. The members for two classes grow with them.
Index fewest_labels_to_keep(const Design& design) {
  return design.slots != 2 ? 128 : design.serial ? 512 : 2048;
}

// Many series need more rows before each shows its seasons. Wide rows are held for less long.
Index design_after(Index rows, bool is_wide, Index width, Index slots) {
  constexpr Index kMostHeldValues = Index{1} << 22;
  if (rows < 512) {
    const Index next = slots == 1 ? rows + rows / 2 : rows * (slots == 2 && rows >= 8 ? 4 : 2);
    return std::min<Index>(512, std::max(rows + 1, next + (slots == 1)));
  }
  const Index last = is_wide ? kMostRowsHeld : 8192;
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

}  // namespace

void StreamModel::review(const Due& due, Team& team) {
  const Index count = held().rows(), time = settings_.time_column();
  // The design waits for labels, however many rows come without. Beyond a limit those are not held.
  if (count >= 2 * kMostRowsHeld && rows_seen_ % kMostRowsHeld == 0) {
    stop_skimming(team);
    const Index width = held().cols(), known = count - metrics_.greatest_age();
    std::vector<double> kept;
    for (Index i = 0; i < count; ++i) {
      const Row row = held_.data() + i * width;
      if (i >= known || row[width - 1] > 0) kept.insert(kept.end(), row, row + width);
    }
    held_ = std::move(kept);
  }
  if (labels_held_ < next_design_) return;
  const bool begins_period = held().rows() > 1 && held()(held().rows() - 2, time) < due.now.time;
  if (begins_period || !holds_back(due)) redesign(due, team);
}

// A design is shared too, so a panel's waits for its period to end, unless time stands still.
bool StreamModel::holds_back(const Due& due) const {
  return !design().by.empty() && due.now.time != kNoTime &&
         labels_held_ < next_design_ + kMostRowsHeld;
}

Sample StreamModel::sample(const Due& due) const {
  const Eigen::Map<const Matrix> rows = held();
  const Index width = features();
  Vector labels = Vector::Zero(rows.rows()), weights = labels;
  const double present = holds_back(due) ? due.now.time : NAN;
  Index known = 0;
  Moment moment;
  for (Index i = 0; i < rows.rows(); ++i) {
    moment = moment.next(&rows.coeffRef(i, 0), settings_);
    if (!due(moment, rows.rows() - i) || moment.time == present) continue;
    labels[i] = rows(i, width);
    weights[i] = rows(i, width + 1);
    known = i + 1;
  }
  return {rows.topLeftCorner(known, width), labels.head(known), weights.head(known), delay_};
}

void StreamModel::redesign(const Due& due, Team& team) {
  Sample rows = sample(due);
  const Vector weights = rows.weights;
  if (settings_.robust) drop_outliers(rows, settings_.by);
  Design next(settings_, rows, team);
  const auto series = static_cast<Index>(Groups(held().leftCols(features()), next.by).count());
  // Many rows of one time may be series that have not come round yet.
  const auto times = static_cast<Index>(Groups(held(), {settings_.time_column()}).count());
  const bool is_wide = series > 16 || (times < 8 && due.now.time != kNoTime);
  next_design_ = design_after(labels_held_, is_wide, features(), next.slots);
  if (design().labels < fewest_labels_to_keep(design()) || !design().serves_for(next)) {
    suspects_.clear();
    for (Index i = 0; i < weights.size(); ++i) suspects_.push_back(rows.weights[i] != weights[i]);
    // Forecasts that mixed up the series may have known each other's labels, and count no longer.
    const bool measures =
        !skimmed_ && design().by.empty() && !next.by.empty() && next.timing.clocked;
    replay(std::move(next), team, measures);
  }
  if (holds_rows()) return;
  stop_skimming(team);
  held_ = std::vector<double>();
  if (!design().timing.clocked) repeats_ = {};
}

// The metrics say which labels are pending, since the delay may have changed on the way.
void StreamModel::replay(Design design, Team& team, bool measures) {
  if (skimmed_) skimmed_ = design;
  Ensemble fresh(settings_, std::move(design));
  const Index width = features(), poll = rows_per_poll();
  Due due{delay_, {}};
  const Index oldest = metrics_.greatest_age();
  if (measures) {
    metrics_ = {};
    totals_ = {};
  }
  for (Index i = 0; i < held().rows(); ++i) {
    if (i % poll == 0) team.poll();
    const Row row = held_.data() + i * (width + 2);
    if (skimmed_) {
      fresh.skim(row);
      continue;
    }
    due.now = due.now.next(row, settings_);
    fresh.release(due);
    Forecast made = fresh.forecast(row, team);
    made.label = row[width];
    made.weight = row[width + 1];
    if (measures) {
      add_due(metrics_, due, totals_);
      due.enqueue(metrics_, Metrics(fresh, made, due.now, classifies()));
    }
    fresh.issue(row, std::move(made), due,
                i < length(suspects_) && suspects_[static_cast<std::size_t>(i)], team);
    fresh.take_in(due, team);
  }
  const auto is_past = [&](const Metrics& own, Index age) { return age > oldest || due(own, age); };
  add_due(metrics_, is_past, totals_);
  if (!skimmed_ && fresh.pending().has_due(oldest))
    fresh.take_in({{oldest}, oldest > 0 ? due.now : Moment()}, team);
  ensemble_ = std::move(fresh);
}

void StreamModel::stop_skimming(Team& team) {
  if (skimmed_) replay(*std::exchange(skimmed_, std::nullopt), team, true);
}

}  // namespace kforward::stream
