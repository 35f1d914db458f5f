// How a model fits its feature map: to the first rows of a stream, again and again (warmup.hpp).
#include <algorithm>

#include "kforward/linalg/matrices.hpp"
#include "kforward/network/model.hpp"

namespace kforward {

// The model that learned nodes from the first held rows will give, made in short steps. It is a
// function of those rows alone, so a stream takes a step with each of the rows before it is due,
// and whatever steps are left then.
class Model::Refit {
 public:
  Refit(const Model& model, Index count, FeatureMap::Sample::Kind kind)
      : next_(model),
        held_(model.held_rows()),
        count_(count),
        end_(model.warmup_.end_of_batch_with(count)),
        kind_(kind) {}

  Index count() const { return count_; }
  Index end() const { return end_; }  // Of the held rows that it learns.
  Pipeline& pipeline() { return next_.pipeline_; }

  // Returns false if there was none left. The nodes predict their own rows too well, so those are
  // learned as a fit's are.
  bool step(const Call& call) {
    if (!map_) {
      map_ = next_.begin_map({Rows(held_.rows), Rows(held_.targets), held_.weights.data()}, count_,
                             kind_);
    } else if (map_->fitting) {
      if (auto made = map_->fitting(call.team)) {
        map_->fitting = nullptr;
        pipeline().pause_hedges(false);
        pipeline().set_map(std::move(made));
        next_.rows_seen_ = next_.warmup_.skipped();
        next_.begin_fit();
      }
    } else if (learned_ < end_) {
      const Index last = next_.warmup_.end_of_batch_with(std::min(count_, taken_ += kRowsInStep));
      next_.replay(held_, std::exchange(learned_, last), last, true, call);
    } else if (solved_ < pipeline().size()) {
      pipeline().head(solved_++).state().solve(call.team);
    } else if (!is_done_) {
      next_.end_fit(false, call.team);
      pipeline().audit(map_->unseen.batch(), call.team);
      is_done_ = true;
    } else {
      return false;
    }
    return true;
  }

 private:
  static constexpr Index kRowsInStep = 1024;

  Model next_;
  Copied held_;
  Index count_, end_;
  FeatureMap::Sample::Kind kind_;
  std::optional<MapFit> map_;
  Index taken_ = 0, learned_ = 0, solved_ = 0;
  bool is_done_ = false;
};

// To this many rows of positive weight: the first, or a draw from the whole stream.
Model::MapFit Model::begin_map(const Stream& stream, Index count, FeatureMap::Sample::Kind kind) {
  const bool whole = kind == FeatureMap::Sample::kWhole;
  const Index total = whole ? stream.weighted(0, stream.rows.rows()) : count;
  Matrix x(count, features()), y(count, targets()), weights(count, 1);
  Index row = 0, passed = 0, at = 0;
  for (const Index place : sample_places(total, count)) {
    for (; passed <= place; ++row) passed += stream.weighted(row, row + 1);
    const Batch own = read(stream, row - 1, 1);
    std::copy_n(own.rows.data(), x.cols(), &x(at, 0));
    std::copy_n(own.targets.data(), y.cols(), &y(at, 0));
    weights(at++, 0) = *own.weights;
  }
  const Selection unseen = pipeline_.map().unseen_rows(count);
  return {pipeline_.map().fitting({{x, y, weights.data()}, kind}),
          {select_rows(x, unseen), select_rows(y, unseen), select_rows(weights, unseen)}};
}

// All its steps at once. The heads forget their rows. Returns those that the map has not seen.
Model::Copied Model::fit_map(const Stream& stream, Index count, FeatureMap::Sample::Kind kind,
                             Team& team) {
  if (count == 0) {
    pipeline_.restart();
    return {};
  }
  MapFit own = begin_map(stream, count, kind);
  std::shared_ptr<const FeatureMap> made;
  while (!(made = own.fitting(team))) team.poll();
  pipeline_.set_map(std::move(made));
  return std::move(own.unseen);
}

// Returns the first row after it.
Index Model::warm_up(Span span, const Outputs& outputs, const Call& call) {
  const Index total = span.last;
  const auto batch_end = [&](Index first) { return std::min(total, first + span.batch_size); };
  // Under forgetting, rows of weight 0 age those before them, so a replay needs them too.
  constexpr Index kMostLengths = 16;
  const auto must_hold = [&](Index before) {
    return settings().head.forgetting != 1 && before > 0 &&
           before / kMostLengths < warmup_.length();
  };
  for (; warmup_.active() && span.first < total; span.first = span.last) {
    if (span.first > 0) call.team.poll();
    // Unless predictions are wanted, only the last map of this call matters.
    Index wanted = (outputs.any() ? warmup_.next_point() : warmup_.length()) - warmup_.weighted();
    for (span.last = span.first; wanted > 0 && span.last < total;
         span.last = batch_end(span.last)) {
      const Index found = span.stream.weighted(span.last, batch_end(span.last));
      if (found == 0 && !must_hold(warmup_.size() + span.size())) break;
      wanted -= found;
    }
    if (span.size() > 0) {
      learn_and_hold(span, outputs, call);
    } else {
      span.last = batch_end(span.first);
      skip(span, outputs.from(span.first, targets(), head_count()), call);
    }
  }
  return span.first;
}

void Model::skip(const Span& span, const Outputs& outputs, const Call& call) {
  if (outputs.any()) {
    const Rows rows(span.size(), features(),
                    span.stream.rows.view(span.first, span.size(), rows_).data());
    predict(rows, {span.size() == 1, &rows}, outputs, call);
  }
  for (Index i = 0; outputs.ks && i < span.size() * head_count(); ++i)
    outputs.ks[i] = pipeline_.head(i % head_count()).k();
  warmup_.skip(span.size());
  rows_seen_ += span.size();
}

void Model::learn_and_hold(const Span& span, const Outputs& outputs, const Call& call) {
  // A fit's map waits for its last row of positive weight.
  const Index weighted = warmup_.weighted() + span.stream.weighted(span.first, span.last);
  const bool refits = span.chooses_at_end
                          ? span.stream.weighted(span.last, span.stream.rows.rows()) == 0
                          : weighted >= warmup_.next_point();
  if (!refits && !span.chooses_at_end) prepare_refit(call);
  // The heads and the held rows must agree, so this work is either short or undoable.
  std::optional<Model> before;
  if (pipeline_.can_fail() || refits || next_review(span, true) <= span.last ||
      pipeline_.flops(span.size(), span.batch_size) > Team::kLongestHold) {
    before = *this;
  }
  const Team::Hold hold(call.team, !before);
  try {
    if (outputs.any() || !refits) learn_span(span, outputs, call);
    warmup_.hold(read(span.stream, span.first, span.size()), span.batch_size);
    if (refits) replay_warmup(span.chooses_at_end, call);
  } catch (...) {
    if (before) *this = *before;
    throw;
  }
}

Model::Copied Model::held_rows() const {
  return {warmup_.rows(), warmup_.targets(), warmup_.weights()};
}

// Learned nodes take long enough to stall a stream, so they are fitted to all but the last few rows
// of a point, which leaves time for the steps.
Index Model::rows_fitted_at(Index point) const {
  constexpr Index kLag = 20;
  return learns_nodes() && !settings().features.hurried && point >= 20 * kLag ? point - kLag
                                                                              : point;
}

FeatureMap::Sample::Kind Model::kind_at(Index point) const {
  return point < warmup_.length() ? FeatureMap::Sample::kEarly : FeatureMap::Sample::kLast;
}

void Model::prepare_refit(const Call& call) {
  const Index point = warmup_.next_point(), count = rows_fitted_at(point);
  if (warmup_.weighted() < count) return;
  std::shared_ptr<Refit> own = std::move(refit_.value);  // An interrupted one is dropped.
  if (own) own->step(call);
  refit_.value = own ? own : std::make_shared<Refit>(*this, count, kind_at(point));
}

void Model::replay_warmup(bool chooses_at_end, const Call& call) {
  const Copied held = held_rows();
  warmup_.set_whole(chooses_at_end);
  const Index point = warmup_.last_point();
  const Index count = chooses_at_end ? warmup_.weighted() : rows_fitted_at(point);
  const auto kind = chooses_at_end ? FeatureMap::Sample::kWhole : kind_at(point);
  std::shared_ptr<Refit> own = std::move(refit_.value);
  Index learned = 0;
  if (learns_nodes() && count > 0) {
    if (!own || own->count() != count) own = std::make_shared<Refit>(*this, count, kind);
    while (own->step(call)) call.team.poll();
    own->pipeline().note_lone_row(pipeline_.learned_lone_row());
    pipeline_ = std::move(own->pipeline());
    learned = own->end();
  } else {
    fit_map({Rows(held.rows), Rows(held.targets), held.weights.data()}, count, kind, call.team);
  }
  rows_seen_ = warmup_.skipped() + learned;
  replay(held, learned, warmup_.size(), chooses_at_end, call);
  if (warmup_.weighted() >= warmup_.length()) end_warmup(call.team);
}

// Each run of equal batches is one span.
void Model::replay(const Copied& held, Index first, Index end, bool chooses_at_end,
                   const Call& call) {
  for (Index last = first; first < end; first = last) {
    const Index batch_size = warmup_.batch_size(first);
    while (last < end && warmup_.batch_size(last) == batch_size) last += batch_size;
    const Batch own = held.batch().part(first, last - first);
    learn_span({{Rows(own.rows), Rows(own.targets), own.weights},
                0,
                own.size(),
                batch_size,
                chooses_at_end},
               {}, call);
  }
}

void Model::end_warmup(Team& team) {
  refit_.value.reset();
  warmup_.finish();
  pipeline_.allow_held_rows(false, team);
}

}  // namespace kforward
