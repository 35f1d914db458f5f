// How a model learns. Predictions are in model_predict.cpp, edits of the state in model_edit.cpp.
#include "kforward/network/model.hpp"

#include <algorithm>

#include "kforward/base/linalg.hpp"
#include "kforward/ridge/evidence.hpp"

namespace kforward {

Model::Model(Options options)
    : settings_(options),
      features_(options.whole("n_features")),
      targets_(options.whole("n_outputs")),
      prior_(options.take<Matrix>("prior")),
      warmup_(options.is("input_scale", "auto") ? options.whole("n_warmup") : 0, features_,
              targets_) {
  require(prior_.size() == 0 || (prior_.rows() == features_ && prior_.cols() == targets_),
          "The prior has the wrong shape.");
  if (options.holds<std::vector<Matrix>>("layers")) {
    scale_ = {options.get<Matrix>("centre").reshaped().transpose(),
              options.get<Matrix>("scale").reshaped().transpose()};
    require(scale_.centre.size() == features_ && scale_.scale.size() == features_,
            "The input scale has the wrong shape.");
    layers_.emplace(options.take<std::vector<Matrix>>("layers"),
                    activation_named(options.get<std::string>("activation")), features_,
                    settings_.head.precision);
  }
  reset_heads();
}

void Model::reset_heads() {
  require(features_ > 0 && targets_ > 0, "A model needs columns.");
  heads_.clear();
  for (std::size_t head = 0; head < (layers_ ? layers_->count() : 1); ++head) {
    heads_.emplace_back(settings_.head, layers_ ? layers_->width(head) : features_, targets_);
  }
  class_counts_.setZero(targets_);
  rows_seen_ = 0;
}

// Narrow blocks stay in the L1 cache; wide ones must be tall enough to fill a matrix product.
Index Model::block_rows() const {
  if (layers_) return 256;
  return features_ > 4096 ? 64 : 128;
}

Model::Block Model::read_block(const Stream& stream, Index first, Index count, Index batch_size) {
  const double* weights =
      stream.weights ? stream.weights + first : weights_scratch_.vector(count).setOnes().data();
  return {stream.rows.view(first, count, rows_scratch_),
          stream.targets.view(first, count, targets_scratch_), weights, batch_size};
}

MatrixIn Model::features_of(std::size_t head, const MatrixIn& rows, Team& team) const {
  if (!layers_) return rows;
  return layers_->features(head, rows, scale_, team);
}

Outputs Model::advanced(const Outputs& outputs, Index rows) const {
  const auto skip = [rows](auto* data, Index width) { return data ? data + rows * width : data; };
  return {skip(outputs.values, targets_), skip(outputs.labels, 1),
          skip(outputs.deviations, targets_), skip(outputs.ks, head_count())};
}

void Model::choose_alpha(Team& team) {
  sharpness_.reset();
  for (Head& head : heads_) head.choose_alpha(team);
}

void Model::fit(const Stream& stream, const Call& call) {
  learn_stream(stream, {}, false, call);
  choose_alpha(call.team);
}

void Model::learn(const Stream& stream, const Outputs& outputs, const Call& call) {
  require(!outputs.deviations, "This model gives no deviations while it learns.");
  learn_stream(stream, outputs, settings_.head.choose_alpha, call);
}

void Model::learn_stream(const Stream& stream, const Outputs& outputs, bool follow_schedule,
                         const Call& call) {
  const Index total = stream.rows.rows();
  Span span{0, total, settings_.batch_size > 0 ? std::min(settings_.batch_size, total) : total,
            follow_schedule};
  while (warmup_.active() && span.first < total) {
    if (span.first > 0 && call.poll) call.poll();
    // Unless predictions are wanted, only the last scale of this call matters.
    const Index stop = outputs.any() ? warmup_.next_point(rows_seen_) : warmup_.length();
    Span part = span;
    part.last = std::min(total, span.first + round_up(stop - rows_seen_, span.batch_size));
    warm_up(stream, part, outputs, call);
    span.first = part.last;
  }
  learn_span(stream, span, outputs, call);
}

void Model::learn_span(const Stream& stream, const Span& span, const Outputs& outputs,
                       const Call& call) {
  const bool predicts = outputs.any() || heads_.front().learns_from_predictions();
  const Index batch_size = predicts ? span.batch_size : 1;
  const Index width = heads_.front().width();
  // λ is chosen at the end of the batch that reaches a choice point. A choice that no prediction
  // uses, and that this span will replace, is left out.
  const auto next_choice = [&](Index first) {
    if (!span.follow_schedule) return span.last + 1;
    const Index last_point = last_choice_point(rows_seen_ + span.last - first, width);
    if (last_point <= rows_seen_) return span.last + 1;
    const Index point = predicts ? next_choice_point(rows_seen_, width) : last_point;
    return std::min(span.last, round_up(first + point - rows_seen_, span.batch_size));
  };

  Index choice = next_choice(span.first);
  bool may_sum = !predicts;
  for (Index first = span.first; first < span.last;) {
    if (first > span.first && call.poll) call.poll();
    Index last = std::min(span.last, choice);
    if (may_sum && suits_summing(last - first)) {
      may_sum = learn_by_summing(stream, first, last, call);
      if (!may_sum) continue;
    } else {
      last = std::min(last, first + round_up(block_rows(), batch_size));
      learn_block(read_block(stream, first, last - first, batch_size), advanced(outputs, first),
                  call.team);
    }
    first = last;
    if (first == choice) {
      choose_alpha(call.team);
      choice = next_choice(first);
    }
  }
}

// Going to the Gram matrix and back costs as much as about d rows do, and three times the memory.
bool Model::suits_summing(Index rows) const {
  const Index width = heads_.front().width();
  return width >= 96 && width <= 10000 && targets_ <= width / 2 && rows >= 3 * width &&
         !settings_.head.woodbury && settings_.head.forgetting == 1 &&
         std::all_of(heads_.begin(), heads_.end(), std::mem_fn(&Head::is_seeded));
}

// Returns false, with the model as it was, if the rows are too ill-conditioned for this.
bool Model::learn_by_summing(const Stream& stream, Index first, Index last, const Call& call) {
  constexpr Index kRowsAtOnce = 512;
  Model before = *this;
  std::exception_ptr interruption;
  bool accurate = true;
  try {
    for (Head& head : heads_) head.only_ridge().begin_summing(call.team);
    for (Index at = first; at < last && !interruption; at += kRowsAtOnce) {
      learn_block(read_block(stream, at, std::min(kRowsAtOnce, last - at), 1), {}, call.team);
      try {
        if (call.poll) call.poll();
      } catch (...) {
        interruption = std::current_exception();  // Keep what has been summed.
      }
    }
    for (Head& head : heads_) accurate = accurate && head.only_ridge().end_summing(call.team);
  } catch (...) {
    *this = std::move(before);
    throw;
  }
  if (!accurate) *this = std::move(before);
  if (interruption) std::rethrow_exception(interruption);
  return accurate;
}

void Model::learn_block(const Block& block, const Outputs& outputs, Team& team) {
  sharpness_.reset();
  if (!can_fail()) return learn_heads(block, outputs, team);
  backup_.heads = heads_;
  try {
    learn_heads(block, outputs, team);
  } catch (...) {
    heads_.swap(backup_.heads);
    throw;
  }
}

void Model::learn_heads(const Block& block, const Outputs& outputs, Team& team) {
  const Index count = block.rows.rows();
  MatrixMap shifted = shifted_scratch_.matrix(prior_.size() > 0 ? count : 0, targets_);
  const MatrixIn targets = without_prior(block, shifted, team);
  MatrixMap sum = sum_scratch_.matrix(count, targets_);
  double* ks = ks_scratch_.vector(count).data();
  const bool answers = outputs.values || outputs.labels;
  if (settings_.classifier) find_arrivals(block);

  for (Index head = 0; head < head_count(); ++head) {
    const auto at = static_cast<std::size_t>(head);
    MatrixMap own = head == 0 ? sum : own_scratch_.matrix(count, targets_);
    heads_[at].learn(features_of(at, block.rows, team), targets, block.weights, block.batch_size,
                     own, ks, team);
    if (answers) add_head_output(sum, own, arrivals_, at);
    if (!outputs.ks) continue;
    for (Index i = 0; i < count; ++i) outputs.ks[i * head_count() + head] = ks[i];
  }
  if (answers) finish_outputs(block.rows, sum, outputs.labels, team);
  if (outputs.values) std::copy_n(sum.data(), sum.size(), outputs.values);
  if (settings_.classifier) count_classes(block, 1.0);
  rows_seen_ += count;
}

// (33) is the same recursion on θ − θ₀, with the targets Y − Xθ₀.
MatrixIn Model::without_prior(const Block& block, MatrixMap scratch, Team& team) const {
  if (prior_.size() == 0) return block.targets;
  scratch = block.targets;
  add_product(scratch, block.rows, prior_, Form::kPlain, -1.0, team);
  return scratch;
}

// A class can be predicted from the batch after its first row on.
void Model::find_arrivals(const Block& block) {
  const Index count = block.rows.rows();
  arrivals_.assign(static_cast<std::size_t>(targets_), 0);
  for (Index c = 0; c < targets_; ++c) {
    if (class_counts_[c] > 0) continue;
    Index row = 0;
    while (row < count && !(block.targets(row, c) > 0 && block.weights[row] > 0)) ++row;
    arrivals_[static_cast<std::size_t>(c)] = round_up(row + 1, block.batch_size);
  }
}

void Model::count_classes(const Block& block, double sign) {
  for (Index i = 0; i < block.rows.rows(); ++i) {
    if (block.weights[i] > 0) class_counts_ += sign * block.targets.row(i);
  }
}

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
    const Block block = read_block(stream, span.first, count, span.batch_size);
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
  reset_heads();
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
