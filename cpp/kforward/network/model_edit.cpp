// Changes to a model other than learning: settings, classes, merging, unlearning, loading.
#include <algorithm>
#include <utility>

#include "kforward/network/model.hpp"

namespace kforward {

void Model::configure(const ModelSettings& settings, const Call& call) {
  const AlphaSettings old = std::exchange(settings_, settings).head.alpha;
  readout_.value.expire();
  configure_heads(call.team);
  const AlphaSettings& now = settings_.head.alpha;
  if (relevant_ && (now.value != old.value || now.rule != old.rule)) {
    head_weights_.judge(heads_, call.team);
  }
}

HeadPlan Model::head_settings(std::size_t head) const {
  const HeadSettings& given = settings_.head;
  const bool single = settings_.features.arithmetic == FeatureSettings::Arithmetic::kSingle;
  HeadPlan settings{
      std::max(kSmallestAlpha, given.alpha.value.value_or(1)), chooses_alpha(), !given.alpha.value,
      // With fewer rows than features, duplicate rows would draw the evidence to λ = 0. Only a
      // regressor's targets can be smooth enough to want a very small one.
      (settings_.classifier ? 0.03 : 1e-5) * given.alpha.value.value_or(0),
      // Averaging heads removes variance, so each needs less of a penalty than it would alone.
      1 / std::min(layers_ ? static_cast<double>(layers_->count()) : 1.0, 4.0),
      layers_ ? layers_->nodes(head) : 0, make_k_rule(given.k), given.forgetting.value_or(0),
      given.intercept, given.solver, single ? Precision::kSingle : Precision::kDouble,
      settings_.classifier, given.wide, nullptr, std::nullopt};
  // Bumps overlap, so the evidence's λ would smooth away the detail that they are there for.
  if (relevant_ && relevant_->has_only_bumps(head)) {
    settings.alpha_share /= settings_.classifier ? 9 : 3;
  }
  settings.bytes = byte_scale(head);
  if (!layers_ || settings.forgetting != 1 || !is_plain(settings.rule)) return settings;
  // Only while the model holds rows anyway, and where that saves time.
  const Index width = layers_->width(head);
  if (settings.embeddings) {
    settings.most_held = width / 4;
  } else if (width >= 256 || settings.bytes) {
    settings.most_held = warmup_.active() ? width / 2 : 0;
  }
  return settings;
}

void Model::configure_heads(Team& team) {
  for (std::size_t head = 0; head < heads_.size(); ++head) {
    heads_[head].configure(head_settings(head), team);
  }
}

void Model::share_layers(const Model& other, Team& team) {
  require(rows_seen_ == 0 && layers_ && other.features_ == features_ &&
              other.head_count() == head_count() &&
              other.heads_.front().width() == heads_.front().width(),
          "Only a new network of the same shape can share layers.");
  if (!scale_is_given_) scale_ = other.scale_;
  relevant_ = other.relevant_;
  warmup_.finish();
  configure_heads(team);
}

void Model::add_features(Index count, Team& team) {
  if (count < 0 || layers_ || prior_.size() > 0) {
    throw std::invalid_argument("Only a linear model without prior_coef can take new features.");
  }
  readout_.value.expire();
  heads_.front().add_features(count, team);
  features_ += count;
  warmup_ = Warmup(0, features_, targets_);
  block_rows_ = fitting_block_rows();
}

void Model::select_targets(const Selection& selection) {
  if (selection.empty() || *std::max_element(selection.begin(), selection.end()) >= targets_ ||
      prior_.size() > 0) {
    throw std::invalid_argument("These targets cannot be selected.");
  }
  readout_.value.expire();
  for (Head& head : heads_) head.select_targets(selection);
  warmup_.select_targets(selection);
  class_counts_ = select_columns(class_counts_, selection);
  targets_ = static_cast<Index>(selection.size());
}

void Model::merge(const Model& other, Team& team) {
  if (other.heads_.size() != heads_.size() || other.targets_ != targets_ || warming_up() ||
      other.warming_up()) {
    throw std::invalid_argument("These models cannot be merged.");
  }
  for (std::size_t head = 0; head < heads_.size(); ++head) {
    if (other.heads_[head].width() != heads_[head].width()) {
      throw std::invalid_argument("These models differ in width.");
    }
    heads_[head].merge(other.heads_[head], team);
  }
  class_counts_ += other.class_counts_;
  rows_seen_ += other.rows_seen_;
  choose_alpha(team);
}

void Model::unlearn_block(const Batch& block, Team& team) {
  if (warmup_.active()) {
    for (Index i = 0; i < block.rows.rows(); ++i) {
      if (warmup_.drop(block.rows.row(i), block.targets.row(i), block.weights[i])) continue;
      if (block.weights[i] > 0 || warmup_.passed() == 0) {
        throw std::invalid_argument(
            "Cannot unlearn these rows: one of them was not learned with these values and weight.");
      }
      warmup_.pass(-1);
    }
    return;
  }
  warmup_.pass(-std::count(block.weights, block.weights + block.size(), 0.0));
  if (heads_.front().is_all_tallied() && are_whole_rows(block.weights, block.size())) {
    return tally_block(block, -1, team);
  }
  for (Head& head : heads_) head.end_tally(team);
  MatrixMap shifted = shifted_scratch_.matrix(block.rows.rows(), targets_);
  const MatrixIn targets = without_prior(block, shifted, team);
  for (std::size_t head = 0; head < heads_.size(); ++head) {
    heads_[head].only_ridge().unlearn(features_of(head, block.rows, team), targets, block.weights,
                                      team);
  }
  count_rows(block, -1);
}

Selection Model::unlearn(const Stream& stream, const Call& call) {
  const Index total = stream.rows.rows();
  if (total >= rows_seen_) {
    throw std::invalid_argument(
        "Cannot unlearn " + std::to_string(total) + " rows from a model that has learned " +
        std::to_string(rows_seen_) + ". To forget everything, start a new model.");
  }
  const Index held_before = warmup_.weighted();
  const RowVector counts_before = class_counts_;
  for (Index first = 0; first < total; first += block_rows()) {
    call.team.poll();
    unlearn_block(read_block(stream, first, std::min(block_rows(), total - first), 1), call.team);
  }
  if (held_before > 0 && warmup_.weighted() == 0) throw_no_weight_left();
  if (warmup_.active()) replay_warmup(false, call);
  if ((class_counts_.array() < 0).any()) {
    throw std::invalid_argument(
        "Cannot unlearn these rows: they hold more rows of a class than the model has learned.");
  }
  Selection kept;
  for (Index c = 0; c < targets_; ++c) {
    if (class_counts_[c] > 0 || counts_before[c] == 0) kept.push_back(c);
  }
  if (static_cast<Index>(kept.size()) < targets_) select_targets(kept);
  for (const Head& head : heads_) head.check_after_unlearning(call.team);
  choose_alpha(call.team);
  return kept;
}

void Model::archive(Archive archive) {
  archive.count("rows_seen", rows_seen_);
  archive.field("class_counts", class_counts_);
  if (layers_) {
    archive.field("input_centre", scale_.centre);
    archive.field("input_scale", scale_.scale);
    archive.require((scale_.scale.array() > 0).all(), "input_scale", "is not positive");
    warmup_.archive(archive.section("warmup"));
    archive.require(!warmup_.active() || warmup_.size() + warmup_.passed() == rows_seen_,
                    "rows_seen", "differs from the rows held");
  }
  if (is_relevant()) {
    Index drawn = relevant_.has_value();
    archive.count("relevant.seed", seed_);
    archive.count("relevant.drawn", drawn, 1);
    if (archive.loading() && drawn) relevant_.emplace(relevant_shape());
    if (drawn) {
      relevant_->archive(archive.section("relevant"));
      head_weights_.archive(archive);
    }
  }
  if (Team alone; archive.loading()) configure_heads(alone);
  for (std::size_t head = 0; head < heads_.size(); ++head) {
    heads_[head].archive(archive.section("head" + std::to_string(head)));
  }
}

}  // namespace kforward
