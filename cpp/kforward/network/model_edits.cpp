// How a model takes back what it has learned: rows, their labels, and whole classes.
#include <algorithm>

#include "kforward/linalg/matrices.hpp"
#include "kforward/network/model.hpp"

namespace kforward {
namespace {

constexpr Index kMostRowsInPlace = 4096;  // Relabelling more could not be interrupted for too long.

// Whether unlearning took the scaled inputs' variances far from 1. A column that is often 0, such
// as a rare pixel, always owes its scale to a few rows, so it counts only toward the total.
bool has_left_its_scale(const Vector& before, const Vector& after, const Vector& zeros) {
  for (Index j = 0; j < after.size(); ++j) {
    const bool fell = after[j] > 1e-9 && after[j] < std::min(0.04, 0.7 * before[j]);
    if (zeros[j] == 0 && (fell || after[j] > std::max(25.0, 1.5 * before[j]))) return true;
  }
  return after.cwiseMin(1.0).sum() < 0.2 * before.cwiseMin(1.0).sum();
}

[[noreturn]] void throw_rows_set_the_scale() {
  throw std::invalid_argument(
      "Cannot take back these rows: they set the network's input scale, which cannot change under "
      "what it has learned. Fit a new model without them, and give it an input_scale to avoid "
      "this.");
}

}  // namespace

Selection Model::unlearn(const Stream& stream, const Call& call) {
  refit_.value.reset();
  const Index total = stream.rows.rows(), step = pipeline_.block_rows();
  if (total >= rows_seen_) {
    throw std::invalid_argument(
        "Cannot take back " + std::to_string(total) + " rows from a model that has learned " +
        std::to_string(rows_seen_) + ". To forget everything, start a new model.");
  }
  const Index held_before = warmup_.weighted();
  const RowVector counts_before = pipeline_.class_counts();
  const Vector variances_before = input_variances(call.team);
  // With no other rows, the scale's centre less the new mean would give these back.
  if (variances_before.size() > 0 && !pipeline_.map().learns_from_targets() &&
      rows_seen_ - warmup_.skipped() == pipeline_.map().warmup_rows())
    throw_rows_set_the_scale();
  Vector zeros = Vector::Zero(features());
  for (Index first = 0; first < total; first += step) {
    call.team.poll();
    const Batch block = read(stream, first, std::min(step, total - first));
    kernels::count_zeros(kernels::block_of(block.rows), block.weights, 1, 1, zeros.data());
    unlearn_block(block, call.team);
  }
  if (held_before > 0 && warmup_.weighted() == 0) throw_no_weight_left();
  // Held rows are learned again. Otherwise the hedges forget the rows' errors.
  const bool replays = warmup_.active();
  replays ? learn_held_rows_again(call) : pipeline_.prefer_ridge();
  const Selection kept = drop_emptied_classes(counts_before);
  if (replays) return kept;
  for (Index h = 0; h < head_count(); ++h)
    pipeline_.head(h).state().check_after_unlearning(call.team);
  if (has_left_its_scale(variances_before, input_variances(call.team), zeros))
    throw_rows_set_the_scale();
  pipeline_.review(call.team);
  return kept;
}

bool Model::relabels_in_place(const Stream& old) {
  const Index total = old.rows.rows();
  if (!settings().head.wide || total > kMostRowsInPlace) return false;
  const Batch rows = read(old, 0, total);
  return pipeline_.can_relabel(rows) &&
         (column_squares(rows.targets).array() < pipeline_.class_counts().array().max(1.0)).all();
}

Selection Model::relabel(const Stream& old, const Stream& fresh, const Call& call) {
  const RowVector counts_before = pipeline_.class_counts();
  if (change_targets(old, fresh, call)) return drop_emptied_classes(counts_before);
  learn(fresh, {}, call);  // In this order, even all the rows can change.
  return unlearn(old, call);
}

// Only this way reads all the rows at once. Returns false, with nothing changed, where it is
// closed.
bool Model::change_targets(const Stream& old, const Stream& fresh, const Call& call) {
  if (!settings().head.wide && !warmup_.active()) return false;
  const Index total = old.rows.rows();
  const Batch rows = read(old, 0, total);
  Scratch scratch;
  const MatrixIn targets = fresh.targets.view(0, total, scratch);
  const double* const begin = rows.weights;
  const double* const weights = weights_of(fresh, 0, total);
  if (std::equal(begin, begin + total, weights) && pipeline_.can_relabel(rows)) {
    pipeline_.relabel(rows, targets, call.team);
    return true;
  }
  const auto count_alike = [](double a, double b) { return (a > 0) == (b > 0); };
  if (!warmup_.active() || !std::equal(begin, begin + total, weights, count_alike)) return false;
  refit_.value.reset();
  require(warmup_.relabel(rows, targets, weights),
          "Cannot take back these rows: one of them was not learned with these values and weight.");
  learn_held_rows_again(call);
  return true;
}

Selection Model::drop_emptied_classes(const RowVector& counts_before) {
  Selection kept;
  for (Index c = 0; c < targets(); ++c) {
    const double count = pipeline_.class_counts()[c];
    require(
        count >= 0,
        "Cannot take back these rows: they hold more rows of a class than the model has learned.");
    if (count > 0 || counts_before[c] == 0) kept.push_back(c);
  }
  require(!kept.empty(),
          "Cannot take back these rows: no class would have any left. Start a new model instead.");
  if (static_cast<Index>(kept.size()) < targets()) select_targets(kept);
  return kept;
}

// A row belongs to its class, but not to its tags.
void Model::keep_classes(const Selection& kept, const Call& call) {
  if (settings().classifier && warmup_.active()) {
    const Copied held = held_rows();
    const Vector is_kept = row_squares(select_columns(held.targets, kept));
    for (Index i = 0; i < is_kept.size(); ++i) {
      if (is_kept[i] == 0) warmup_.drop(held.batch().part(i, 1));
    }
  } else if (settings().classifier) {
    rows_seen_ -= pipeline_.drop_held_rows(kept, call.team);
  }
  select_targets(kept);
  follow_edit(call);
}

void Model::join_classes(const Selection& into, const Call& call) {
  require(settings().classifier && static_cast<Index>(into.size()) == targets(),
          "These classes cannot be joined.");
  Selection kept;
  for (Index c = 0; c < targets(); ++c) {
    const Index to = into.data()[c];
    require(to >= 0 && to < targets() && into.data()[to] == to, "These classes cannot be joined.");
    if (to == c) {
      kept.push_back(c);
    } else if (warmup_.active()) {
      warmup_.join_classes(c, to);
    } else {
      pipeline_.join_classes(c, to, call.team);
    }
  }
  select_targets(kept);
  follow_edit(call);
}

void Model::follow_edit(const Call& call) {
  warmup_.active() ? learn_held_rows_again(call) : pipeline_.review(call.team);
}

// As they first were.
void Model::learn_held_rows_again(const Call& call) {
  const bool whole = warmup_.is_whole();
  if (whole) begin_fit();
  replay_warmup(whole, call);
  if (whole) end_fit(learns_nodes(), call.team);
}

// Of the scaled inputs, where the scale came from rows that can no longer be learned again.
Vector Model::input_variances(Team& team) const {
  const Index count = warmup_.active() ? 0 : pipeline_.map().estimated_inputs();
  if (count == 0) return {};
  pipeline_.head(0).state().solve(team);
  const Ridge& ridge = pipeline_.head(0).leader();
  return ridge.feature_squares(team).segment(pipeline_.map().shape(0).nodes, count) /
         ridge.weight();
}

// During the warm-up it only drops the held rows, and the caller replays the rest.
void Model::unlearn_block(const Batch& block, Team& team) {
  if (!warmup_.active()) {
    require(!pipeline_.map().keeps_any_of(select_rows(block.rows, block.weighted()), team),
            "Cannot take back these rows: the network's nodes are centred on one of them, or "
            "rank a column by its value, and would keep it. Fit a new model without them.");
    warmup_.skip(-std::count(block.weights, block.weights + block.size(), 0.0));
    pipeline_.unlearn(block, team);
    rows_seen_ -= block.size();
    return;
  }
  for (Index i = 0; i < block.size(); ++i) {
    if (warmup_.drop(block.part(i, 1))) continue;
    require(
        block.weights[i] == 0 && warmup_.skipped() > 0,
        "Cannot take back these rows: one of them was not learned with these values and weight.");
    warmup_.skip(-1);
  }
}

}  // namespace kforward
