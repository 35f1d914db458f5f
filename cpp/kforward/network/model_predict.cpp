// What a model says. Nothing here changes its state.
#include <algorithm>

#include "kforward/forward/calibration.hpp"
#include "kforward/linalg/linalg.hpp"
#include "kforward/network/model.hpp"

namespace kforward {

void Model::forecast(const Rows& rows, const Query& query, const Outputs& outputs, double* record,
                     const Call& call) const {
  Team& team = call.team;
  const Index states = heads_.front().states();
  if (record) {
    require(rows.rows() == 1 && query.own_lookahead, "A record is for one row alone.");
    *record = heads_.front().is_informed() ? static_cast<double>(states) : 0.0;
  }
  for (const Head& head : heads_) head.catch_up(team);
  // Solving for θ costs as much as substituting one row for each target. The factor of embeddings
  // is so large that a model which serves single rows must not read it for each.
  const bool by_theta = rows.rows() > targets_ || (settings_.head.wide && !record && !outputs.ks);
  const bool linear = !query.own_lookahead || (heads_.front().is_ridge() && by_theta);
  std::vector<Head::Weights> weights;
  for (std::size_t head = 0; linear && head < heads_.size(); ++head) {
    const bool looks_ahead = query.batch && !heads_[head].is_ridge();
    const Matrix batch = looks_ahead ? all_features(head, *query.batch, team) : Matrix();
    weights.push_back(heads_[head].weights(looks_ahead ? &batch : nullptr, team));
  }
  if (settings_.classifier) arrivals_.expect_none(class_counts_);
  const bool calibrates = query.probabilities && !settings_.link.softmax;
  const CosineDecoder* const decoding = decoder(team);
  double sharpness = 1;
  if (calibrates) {
    sharpness = relevant_ && !decoding
                    ? head_weights_.sharpness(heads_)
                    : readout_.value.sharpness(heads_, head_weights_.factors(), decoding, team);
  }
  sharpness = std::min(sharpness, settings_.link.sharpest);

  const Index step = has_bytes() && linear ? kByteBlockRows : block_rows();
  for (Index first = 0; first < rows.rows(); first += step) {
    if (first > 0) team.poll();
    const Index count = std::min(step, rows.rows() - first);
    const MatrixIn block = rows.view(first, count, rows_scratch_);
    const Outputs out = advanced(outputs, first);
    // Not in the caller's arrays: Eigen's rounding depends on alignment, and theirs varies.
    MatrixMap sum = sum_scratch_.matrix(count, targets_);
    MatrixMap deviations = deviations_scratch_.matrix(out.deviations ? count : 0, targets_);
    deviations.setZero();
    Matrix bias = deviations;  // Summed over the heads: what the forward term takes off ridge.
    for (std::size_t head = 0; head < heads_.size(); ++head) {
      const MatrixIn features = features_of(head, block, team);
      MatrixMap own = head == 0 ? sum : own_scratch_.matrix(count, targets_);
      if (linear) {
        heads_[head].predict_linear(weights[head], features, own, team);
      } else {
        const auto at = static_cast<Index>(head);
        std::optional<ForecastRecord<double>> note;
        if (record) note.emplace(record, at, head_count(), states);
        const double k = heads_[head].predict_rows(features, own, team, note);
        if (out.ks) out.ks[at] = k;
      }
      const double factor = head_weights_.factor(head);
      if (out.deviations) deviations += factor * heads_[head].variance(features, team);
      if (out.deviations && !heads_[head].is_ridge()) {
        Matrix ridge(count, targets_);
        heads_[head].predict_linear(heads_[head].weights(nullptr, team), features,
                                    {ridge.data(), count, targets_}, team);
        bias += factor * (ridge - own);
      }
      add_head_output(sum, own, head);
    }
    finish_outputs(block, sum, decoding, out.labels, team);
    for (Index i = 0; calibrates && i < count; ++i) apply_link(&sum(i, 0), targets_, sharpness);
    if (out.values) std::copy_n(sum.data(), sum.size(), out.values);
    for (Index i = 0; i < deviations.size(); ++i) {
      const auto heads = static_cast<double>(heads_.size());
      const double spread = std::sqrt(deviations.data()[i] / heads);
      // A bias that two deviations do not cover takes their place.
      out.deviations[i] = std::max(spread, std::abs(bias.data()[i]) / heads - spread);
    }
  }
}

void Model::add_head_output(MatrixMap sum, MatrixMap own, std::size_t head) const {
  if (settings_.classifier) arrivals_.hide_absent(own);
  if (settings_.link.softmax) {
    for (Index i = 0; i < own.rows(); ++i) softmax(&own(i, 0), targets_);
  }
  if (relevant_) own *= head_weights_.factor(head);
  if (head > 0) sum += own;
}

const CosineDecoder* Model::decoder(Team& team) const {
  if (!settings_.link.cosine) return nullptr;
  return &readout_.value.decoder(heads_, head_weights_.factors(), team);
}

void Model::finish_outputs(const MatrixIn& rows, MatrixMap sum, const CosineDecoder* decoder,
                           std::int64_t* labels, Team& team) const {
  if (heads_.size() > 1) sum /= static_cast<double>(heads_.size());
  if (prior_.size() > 0) add_product(sum, rows, prior_, Form::kPlain, 1.0, team);
  if (decoder) decoder->decode(sum, team);
  if (labels) arrivals_.label(sum, labels);
}

Matrix Model::all_features(std::size_t head, const Rows& rows, Team& team) const {
  Matrix features(rows.rows(), heads_[head].width());
  for (Index first = 0; first < rows.rows(); first += block_rows()) {
    const Index count = std::min(block_rows(), rows.rows() - first);
    const MatrixIn block = rows.view(first, count, rows_scratch_);
    for (std::size_t below = 0; below < head; ++below) features_of(below, block, team);
    features.middleRows(first, count) = features_of(head, block, team);
  }
  return features;
}

namespace {

// For each target, s² of a typical row and, below that, of a row of weight 1.
Matrix noise_variances(const Ridge& ridge, Team& team) {
  const double no_leverage = 0;
  Matrix typical = ridge.variance(&no_leverage, 1, team);
  if (ridge.settings().intercept && ridge.weight() > 0) typical /= 1 + 1 / ridge.observations();
  Matrix both(2, typical.cols());
  both << typical, ridge.unit_weight() * typical;
  return both;
}

}  // namespace

Description Model::describe(const std::string& name, const Call& call) const {
  if (name == "layers") return layers_ ? layers_->weights() : Description();
  if (name == "relevant_layers") {  // Their seed, and then their parts once they are drawn.
    Description parts = relevant_ ? relevant_->parts() : Description();
    if (is_relevant()) parts.insert(parts.begin(), Vector::Constant(1, static_cast<double>(seed_)));
    return parts;
  }
  if (name == "head_weights") return {head_weights_.factors() / static_cast<double>(head_count())};
  if (name == "input_scale") return {scale_.centre, scale_.scale};
  const auto of_head = [&](const Head& head) -> Matrix {
    const auto cell = [](double value) { return Matrix::Constant(1, 1, value); };
    // A warning is not worth a factorisation.
    if (name == "prior_decides" && !head.is_caught_up()) return cell(0);
    head.catch_up(call.team);
    if (name == "alpha") return cell(head.leader().alpha());
    if (name == "forgetting_factor") return cell(head.leader().forgetting_factor());
    if (name == "prior_decides") return cell(prior_decides(head.leader(), call.team));
    if (name == "noise") return noise_variances(head.leader(), call.team);
    if (name == "k") return cell(head.k());
    if (name == "recomputed_k") return cell(head.recomputed_k());
    if (name == "intercepts") return head.coefficients(call.team).second;
    require(name == "coefficients", "The model has no such description.");
    Matrix theta = head.coefficients(call.team).first;
    if (prior_.size() > 0) theta += prior_;
    return theta;
  };
  Description parts;
  for (const Head& head : heads_) parts.push_back(of_head(head));
  return parts;
}

Matrix Model::learning_rate(std::size_t head, const Rows* batch, Team& team) const {
  const Head& own = heads_.at(head);
  own.catch_up(team);
  if (!batch) return own.learning_rate(nullptr, team);
  const Matrix features = all_features(head, *batch, team);
  return own.learning_rate(&features, team);
}

}  // namespace kforward
