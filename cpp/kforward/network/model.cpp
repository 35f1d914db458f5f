// How a model learns. Its warm-up, its predictions and the edits of its state have their own files.
#include "kforward/network/model.hpp"

#include <algorithm>

#include "kforward/linalg/linalg.hpp"

namespace kforward {

namespace {

// Relevance takes more rows to learn than a scale, and bumps need rows to sit on.
constexpr Index kRelevantWarmups = 4;

Index warmup_length(const FeatureSettings& settings) {
  if (settings.nodes == FeatureSettings::Nodes::kRelevant) {
    return std::min(kRelevantWarmups * settings.warmup, Archive::kLargestCount);
  }
  return settings.estimates_scale ? settings.warmup : 0;
}

}  // namespace

Model::Model(const ModelSettings& settings, ModelArrays arrays)
    : settings_(settings),
      features_(settings.inputs),
      targets_(settings.targets),
      prior_(std::move(arrays.prior)),
      seed_(settings.features.seed),
      scale_is_given_(!settings.features.estimates_scale),
      warmup_(warmup_length(settings.features), features_, targets_) {
  require(prior_.size() == 0 || (prior_.rows() == features_ && prior_.cols() == targets_),
          "The prior has the wrong shape.");
  if (settings.features.nodes != FeatureSettings::Nodes::kNone) {
    scale_ = {arrays.features.centre, arrays.features.scale};
    if (scale_.scale.size() == 0) scale_ = {RowVector::Zero(features_), RowVector::Ones(features_)};
    require(scale_.centre.size() == features_ && scale_.scale.size() == features_,
            "The input scale has the wrong shape.");
    layers_.emplace(std::move(arrays.features.layers), LayerSettings(settings.features), features_);
  }
  require(features_ > 0 && targets_ > 0, "A model needs columns.");
  for (std::size_t head = 0; head < (layers_ ? layers_->count() : 1); ++head) {
    heads_.emplace_back(head_settings(head), layers_ ? layers_->width(head) : features_, targets_);
  }
  head_weights_ = HeadWeights(head_count(), settings_.classifier);
  class_counts_.setZero(targets_);
  block_rows_ = fitting_block_rows();
}

// Narrow blocks stay in the L1 cache. Wide ones must be tall enough to fill a matrix product, and
// yet short enough to hold off an interruption.
Index Model::fitting_block_rows() const {
  const auto width = static_cast<double>(heads_.front().width());
  const double row_flops = 2 * width * width * static_cast<double>(2 * head_count() - 1);
  Index rows = layers_ ? 256 : features_ > 4096 ? 64 : 128;
  while (rows > 16 && static_cast<double>(rows) * row_flops > Team::kLongestHold) rows /= 2;
  return rows;
}

double Model::flops(Index rows, Index batch_size) const {
  return static_cast<double>(head_count()) * heads_.front().flops(rows, batch_size);
}

Batch Model::read_block(const Stream& stream, Index first, Index count, Index batch_size) {
  const double* weights =
      stream.weights ? stream.weights + first : weights_scratch_.vector(count).setOnes().data();
  return {stream.rows.view(first, count, rows_scratch_),
          stream.targets.view(first, count, targets_scratch_), weights, batch_size};
}

MatrixIn Model::features_of(std::size_t head, const MatrixIn& rows, Team& team) const {
  if (!layers_) return rows;
  if (relevant_ && has_bytes()) return rounded_relevant_features(head, rows, team);
  if (relevant_) return relevant_->features(head, rows, scale_, team);
  return layers_->features(head, rows, scale_, team);
}

Outputs Model::advanced(const Outputs& outputs, Index rows) const {
  const auto skip = [rows](auto* data, Index width) { return data ? data + rows * width : data; };
  return {skip(outputs.values, targets_), skip(outputs.labels, 1),
          skip(outputs.deviations, targets_), skip(outputs.ks, head_count())};
}

void Model::choose_alpha(Team& team) {
  readout_.value.expire();
  // A head changes λ on a copy, so an interruption leaves the rest with the λ that they had. A
  // search costs about as much as 3d rows.
  const Team::Hold hold(team, flops(3 * heads_.front().width(), 1) < Team::kLongestHold);
  for (Head& head : heads_) head.choose_alpha(team);
  if (relevant_) head_weights_.judge(heads_, team);
}

// Under forgetting the best head may change at any time, so the gaps stop growing.
Index Model::longest_review_gap() const {
  const bool drifts = relevant_ && head_weights_.judges() && settings_.head.forgetting != 1;
  return drifts ? std::max<Index>(256, 4 * heads_.front().width()) : Archive::kLargestCount;
}

Index Model::last_review(Index rows) const {
  return std::max(heads_.front().choice_points().last(rows), rows - rows % longest_review_gap());
}

Index Model::next_review(Index rows) const {
  return std::min(heads_.front().choice_points().next(rows),
                  round_up(rows + 1, longest_review_gap()));
}

void Model::fit(const Stream& stream, const Call& call) {
  // With λ given, a fit must be the same as a stream, and so must weigh its heads at the same rows.
  const bool chooses = chooses_alpha();
  learn_stream(stream, {}, is_relevant() && !chooses, call);
  if (chooses) choose_alpha(call.team);
}

void Model::learn(const Stream& stream, const Outputs& outputs, const Call& call) {
  require(!outputs.deviations, "This model gives no deviations while it learns.");
  learn_stream(stream, outputs, chooses_alpha() || is_relevant(), call);
}

void Model::learn_stream(const Stream& stream, const Outputs& outputs, bool follow_schedule,
                         const Call& call) {
  const Index total = stream.rows.rows();
  Span span{0, total, batch_rows(total), follow_schedule};
  if (warmup_.active()) span.first = warm_up(stream, span, outputs, call);
  learn_span(stream, span, outputs, call);
}

void Model::learn_span(const Stream& stream, const Span& span, const Outputs& outputs,
                       const Call& call) {
  if (settings_.head.wide && outputs.any() && can_tally(stream, span.first, span.last)) {
    // By turns, so that the sums stay exact and λ follows them as it does in any other call.
    for (Index first = span.first; first < span.last; first += span.batch_size) {
      if (first > span.first) call.team.poll();
      const Index count = std::min(span.batch_size, span.last - first);
      const Matrix rows = stream.rows.view(first, count, rows_scratch_);
      const Outputs out = advanced(outputs, first);
      double k = 0;  // Asking for it spares a lone row the solving for θ.
      predict(Rows(count, features_, rows.data()), {},
              {out.values, out.labels, nullptr, count == 1 ? &k : nullptr}, call);
      if (out.ks) std::fill_n(out.ks, count, 0.0);
      learn_span(stream, {first, first + count, span.batch_size, span.follow_schedule}, {}, call);
    }
    return;
  }
  const bool predicts = outputs.any() || heads_.front().learns_from_predictions();
  const Index batch_size = predicts ? span.batch_size : 1;
  // λ is chosen at the end of the batch that reaches a choice point. A choice that no prediction
  // uses, and that this span will replace, is left out.
  const auto next_choice = [&](Index first) {
    if (!span.follow_schedule) return span.last + 1;
    const Index counted = rows_counted();
    const Index last_point = last_review(counted + span.last - first);
    if (last_point <= counted) return span.last + 1;
    const Index point = predicts ? next_review(counted) : last_point;
    return std::min(span.last, round_up(first + point - counted, span.batch_size));
  };

  Index choice = next_choice(span.first);
  const bool tallies = !predicts && has_bytes() && can_tally(stream, span.first, span.last);
  // A decoder is made anew for each batch.
  const Index block =
      settings_.link.cosine && outputs.any() ? batch_size : round_up(block_rows(), batch_size);
  bool may_sum = !predicts;
  for (Index first = span.first; first < span.last;) {
    if (first > span.first) call.team.poll();
    Index last = std::min(span.last, choice);
    if (tallies) {
      last = std::min(last, first + kByteBlockRows);
      tally_block(read_block(stream, first, last - first, 1), 1, call.team);
    } else if (may_sum && prefers_sums(last - first)) {
      may_sum = learn_by_summing(stream, first, last, call);
      if (!may_sum) continue;
    } else {
      last = std::min(last, first + block);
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

bool Model::prefers_sums(Index rows) const {
  return std::all_of(heads_.begin(), heads_.end(),
                     [rows](const Head& head) { return head.prefers_sums(rows); });
}

// Returns false, with the model as it was, if the rows are too ill-conditioned for this.
bool Model::learn_by_summing(const Stream& stream, Index first, Index last, const Call& call) {
  constexpr Index kRowsAtOnce = 512;
  for (Head& head : heads_) head.end_tally(call.team);
  Model before = *this;
  std::exception_ptr interruption;
  bool accurate = true;
  // What has been summed can be kept only once it is certified, which may take a factorisation.
  const bool keeps_a_part = flops(heads_.front().width() / 4, 1) < Team::kLongestHold;
  try {
    for (Index at = first; at < last && !interruption; at += kRowsAtOnce) {
      {
        const Team::Hold hold(call.team, keeps_a_part);
        sum_block(read_block(stream, at, std::min(kRowsAtOnce, last - at), 1), call.team);
      }
      try {
        call.team.poll();
      } catch (...) {
        if (!keeps_a_part) throw;
        interruption = std::current_exception();
      }
    }
    const Team::Hold hold(call.team, keeps_a_part);
    for (Head& head : heads_) accurate = accurate && head.certify(call.team);
  } catch (...) {
    *this = std::move(before);
    throw;
  }
  if (!accurate) *this = std::move(before);
  if (interruption) std::rethrow_exception(interruption);
  return accurate;
}

void Model::sum_block(const Batch& block, Team& team) {
  readout_.value.expire();
  MatrixMap shifted = shifted_scratch_.matrix(prior_.size() > 0 ? block.size() : 0, targets_);
  const MatrixIn targets = without_prior(block, shifted, team);
  for (std::size_t head = 0; head < heads_.size(); ++head) {
    heads_[head].sum({features_of(head, block.rows, team), targets, block.weights, 1}, team);
  }
  count_rows(block, 1);
}

void Model::learn_block(const Batch& block, const Outputs& outputs, Team& team) {
  for (Head& head : heads_) head.prepare(team);
  std::optional<CosineDecoder> before;
  if (settings_.link.cosine && outputs.any()) before = *decoder(team);
  const CosineDecoder* const decoding = before ? &*before : nullptr;
  readout_.value.expire();
  if (!can_fail() && flops(block.size(), block.batch_size) < 1.5 * Team::kLongestHold) {
    const Team::Hold hold(team);
    return learn_heads(block, outputs, decoding, team);
  }
  backup_.heads = heads_;
  try {
    learn_heads(block, outputs, decoding, team);
  } catch (...) {
    heads_.swap(backup_.heads);
    throw;
  }
  if (!can_fail()) backup_.heads.clear();  // Such blocks are too rare to keep the memory for.
}

void Model::learn_heads(const Batch& block, const Outputs& outputs, const CosineDecoder* decoder,
                        Team& team) {
  const Index count = block.rows.rows();
  MatrixMap shifted = shifted_scratch_.matrix(prior_.size() > 0 ? count : 0, targets_);
  const MatrixIn targets = without_prior(block, shifted, team);
  MatrixMap sum = sum_scratch_.matrix(count, targets_);
  double* ks = ks_scratch_.vector(count).data();
  const bool answers = outputs.values || outputs.labels;
  if (settings_.classifier) arrivals_.find(class_counts_, block);

  for (Index head = 0; head < head_count(); ++head) {
    const auto at = static_cast<std::size_t>(head);
    MatrixMap own = head == 0 ? sum : own_scratch_.matrix(count, targets_);
    heads_[at].learn({features_of(at, block.rows, team), targets, block.weights, block.batch_size},
                     own, ks, team);
    if (answers) add_head_output(sum, own, at);
    if (!outputs.ks) continue;
    for (Index i = 0; i < count; ++i) outputs.ks[i * head_count() + head] = ks[i];
  }
  if (answers) finish_outputs(block.rows, sum, decoder, outputs.labels, team);
  if (outputs.values) std::copy_n(sum.data(), sum.size(), outputs.values);
  count_rows(block, 1);
}

// (33) is the same recursion on θ − θ₀, with the targets Y − Xθ₀.
MatrixIn Model::without_prior(const Batch& block, MatrixMap scratch, Team& team) const {
  if (prior_.size() == 0) return block.targets;
  scratch = block.targets;
  add_product(scratch, block.rows, prior_, Form::kPlain, -1.0, team);
  return scratch;
}

void Model::count_rows(const Batch& block, Index sign) {
  if (settings_.classifier) count_classes(class_counts_, block, static_cast<double>(sign));
  rows_seen_ += sign * block.size();
}

}  // namespace kforward
