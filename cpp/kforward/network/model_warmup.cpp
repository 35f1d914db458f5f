// How a network learns while its input scale may still change. See warmup.hpp.
#include "kforward/network/model.hpp"

namespace kforward {

void Model::warm_up(const Stream& stream, const Span& span, const Outputs& outputs,
                    const Call& call) {
  const Index count = span.last - span.first;
  const bool rescales = rows_seen_ + count >= warmup_.next_point(rows_seen_);
  // A replay cannot stop halfway, so one that may fail, or that is long enough to need
  // interrupting, must be undoable.
  std::optional<Model> before;
  if (can_fail() || rows_seen_ + count > 4 * block_rows()) before = *this;
  const Call inner{call.team, before ? call.poll : nullptr};
  try {
    if (outputs.any() || !rescales) learn_span(stream, span, outputs, inner);
    const Lesson block = read_block(stream, span.first, count, span.batch_size);
    warmup_.hold(block.rows, block.targets, block.weights, span.batch_size);
    if (rescales) replay_warmup(span.follow_schedule, inner);
  } catch (...) {
    if (before) *this = *before;
    throw;
  }
}

void Model::replay_warmup(bool follow_schedule, const Call& call) {
  const Matrix rows = warmup_.rows();
  const Matrix targets = warmup_.targets();
  const Vector weights = warmup_.weights();
  const Vector sizes = warmup_.batch_sizes();
  scale_ = InputScale::estimate(rows.topRows(warmup_.last_point(rows.rows())), weights.data());
  for (Head& head : heads_) head.restart();
  class_counts_.setZero();
  rows_seen_ = 0;
  // Each run of equal batches is one span.
  for (Index first = 0, last = 0; first < rows.rows(); first = last) {
    const auto batch_size = static_cast<Index>(sizes[first]);
    while (last < rows.rows() && sizes[last] == sizes[first]) last += batch_size;
    const Index count = last - first;
    learn_span({Rows(count, features_, rows.row(first).data()),
                Rows(count, targets_, targets.row(first).data()), weights.data() + first},
               {0, count, batch_size, follow_schedule}, {}, call);
  }
  if (rows.rows() >= warmup_.length()) warmup_.finish();
}

}  // namespace kforward
