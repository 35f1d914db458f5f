// How a network learns while its input scale and relevant nodes may still change. See warmup.hpp.
#include "kforward/network/model.hpp"
#include "kforward/stats/outliers.hpp"

namespace kforward {

namespace {

Index weighted_rows(const Stream& stream, Index first, Index last) {
  if (!stream.weights) return last - first;
  return std::count_if(stream.weights + first, stream.weights + last,
                       [](double w) { return w > 0; });
}

}  // namespace

Index Model::warm_up(const Stream& stream, Span span, const Outputs& outputs, const Call& call) {
  const Index total = span.last;
  const auto batch_end = [&](Index first) { return std::min(total, first + span.batch_size); };
  // Under forgetting, rows of weight 0 age those before them, so a replay needs them too.
  constexpr Index kMostLengths = 16;
  const auto must_hold = [&](Index before) {
    return settings_.head.forgetting != 1 && before > 0 && before / kMostLengths < warmup_.length();
  };
  for (; warmup_.active() && span.first < total; span.first = span.last) {
    if (span.first > 0) call.team.poll();
    // Unless predictions are wanted, only the last scale of this call matters.
    const Index held = warmup_.weighted();
    Index wanted = (outputs.any() ? warmup_.next_point(held) : warmup_.length()) - held;
    for (span.last = span.first; wanted > 0 && span.last < total;
         span.last = batch_end(span.last)) {
      const Index found = weighted_rows(stream, span.last, batch_end(span.last));
      if (found == 0 && !must_hold(warmup_.size() + span.last - span.first)) break;
      wanted -= found;
    }
    if (span.last > span.first) {
      learn_and_hold(stream, span, outputs, call);
      continue;
    }
    span.last = batch_end(span.first);
    pass_by(read_block(stream, span.first, span.last - span.first, span.batch_size),
            advanced(outputs, span.first), call);
  }
  return span.first;
}

void Model::pass_by(const Batch& batch, const Outputs& outputs, const Call& call) {
  if (outputs.any()) {
    const Matrix values = batch.rows;
    const Rows rows(values.rows(), features_, values.data());
    predict(rows, {batch.size() == 1, &rows}, outputs, call);
  }
  for (Index i = 0; outputs.ks && i < batch.size() * head_count(); ++i) {
    outputs.ks[i] = heads_[static_cast<std::size_t>(i % head_count())].k();
  }
  warmup_.pass(batch.size());
  rows_seen_ += batch.size();
}

void Model::learn_and_hold(const Stream& stream, const Span& span, const Outputs& outputs,
                           const Call& call) {
  const Index count = span.last - span.first, held = warmup_.weighted();
  const bool rescales =
      held + weighted_rows(stream, span.first, span.last) >= warmup_.next_point(held);
  const bool chooses =
      span.follow_schedule && next_review(rows_counted()) <= rows_counted() + count;
  // The heads and the held rows must agree, so this work is either short or undoable.
  std::optional<Model> before;
  if (can_fail() || rescales || chooses || flops(count, span.batch_size) > Team::kLongestHold) {
    before = *this;
  }
  const Team::Hold hold(call.team, !before);
  try {
    if (outputs.any() || !rescales) learn_span(stream, span, outputs, call);
    const Batch block = read_block(stream, span.first, count, span.batch_size);
    warmup_.hold(block.rows, block.targets, block.weights, span.batch_size);
    if (rescales) replay_warmup(span.follow_schedule, call);
  } catch (...) {
    if (before) *this = std::move(*before);
    throw;
  }
}

RelevantLayers::Shape Model::relevant_shape() const {
  return {heads_.size(), heads_.front().width() - features_, features_};
}

void Model::draw_relevant_layers(const MatrixIn& rows, const MatrixIn& targets,
                                 const Vector& weights, Team& team) {
  relevant_.reset();
  const bool last = rows.rows() == warmup_.length();
  if (const auto sample = TeachingSample::of(rows, targets, weights, settings_.classifier, last)) {
    relevant_.emplace(relevant_shape(), *sample, static_cast<std::uint64_t>(seed_), team);
  }
  configure_heads(team);
}

void Model::replay_warmup(bool follow_schedule, const Call& call) {
  const Matrix rows = warmup_.rows();
  const Matrix targets = warmup_.targets();
  const Vector weights = warmup_.weights();
  const Vector sizes = warmup_.batch_sizes();
  if (const Index held = warmup_.weighted(); held > 0) {
    std::vector<Index> sample;
    for (Index i = 0; static_cast<Index>(sample.size()) < warmup_.last_point(held); ++i) {
      if (weights[i] > 0) sample.push_back(i);
    }
    const Matrix columns = without_outliers(rows(sample, Eigen::seqN(0, features_)));
    const Vector shares = weights(sample);
    if (!scale_is_given_) scale_ = Scaling::estimate(columns, shares.data());
    if (is_relevant()) {
      draw_relevant_layers(columns, targets(sample, Eigen::seqN(0, targets_)), shares, call.team);
    }
  }
  for (Head& head : heads_) head.restart();
  head_weights_.level();
  class_counts_.setZero();
  rows_seen_ = warmup_.passed();
  // Each run of equal batches is one span.
  for (Index first = 0, last = 0; first < rows.rows(); first = last) {
    const auto batch_size = static_cast<Index>(sizes[first]);
    while (last < rows.rows() && sizes[last] == sizes[first]) last += batch_size;
    const Index count = last - first;
    learn_span({Rows(count, features_, rows.row(first).data()),
                Rows(count, targets_, targets.row(first).data()), weights.data() + first},
               {0, count, batch_size, follow_schedule}, {}, call);
  }
  if (warmup_.weighted() < warmup_.length()) return;
  warmup_.finish();
  configure_heads(call.team);
}

}  // namespace kforward
