#include "kforward/forward/head.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

Vector squared_errors(Matrix predictions, const MatrixIn& targets) {
  add_scaled(predictions, targets, -1);
  return row_squares(predictions);
}

}  // namespace

Head::Head(const RidgeState::Settings& ridge, const KSettings& k, Index features, Index targets)
    : state_(ridge, features, targets), rule_(make_rule(k, features)), hedge_(state_.size()) {
  require(is_plain() || state_.size() == 1, "This rule for k needs one forgetting factor.");
  allow_rest();
}

// Under a λ that is given, the forward term gains most where the rows are about as many as the
// features, however little it gained before. A memory that fades never leaves its first rows
// behind.
void Head::allow_rest() {
  const RidgeState::Settings& own = state_.settings();
  std::optional<Index> rows;
  if (own.rests && own.forgetting == 1)
    rows = std::max<Index>(256, own.alpha->chooses() ? 0 : 4 * state_.features());
  hedge_.rest_from(rows);
}

Head::AnyKRule Head::make_rule(const KSettings& k, Index features) {
  if (k.is_bayes()) return BayesK(k, features);
  return KRule(k);
}

void Head::restart(const RidgeState::Settings& ridge, Index features) {
  state_.restart(ridge, features);
  allow_rest();
  rule_ = make_rule(rule().settings(), state_.features());
  if (!hedge_paused_) hedge_.restart();
}

void Head::learn(const Batch& given, Index batch_size, MatrixMap predictions, double* ks,
                 Team& team) {
  const Batch rows = state_.admit(given, team);
  if (batch_size == 1 && is_plain()) return learn_one_by_one(rows, predictions, ks, team);
  for (Index first = 0; first < rows.size(); first += batch_size) {
    const Index count = std::min(batch_size, rows.size() - first);
    const MatrixMap out(&predictions(first, 0), count, predictions.cols());
    std::fill_n(ks + first, count, learn_together(rows.part(first, count), out, team));
  }
}

// What a ridge learns under a plain rule depends on nothing here, so it takes all the rows first,
// and tells what it would have forecast.
void Head::learn_one_by_one(const Batch& rows, MatrixMap predictions, double* ks, Team& team) {
  // Until there is a mean, all candidates predict alike, and their error is only the targets'
  // level.
  Index unscored = 0;
  for (bool has_mean = state_.has_rows(); !has_mean && unscored < rows.size();) {
    has_mean = rows.weights[unscored++] > 0;
  }
  const Forecast* forecasts = state_.learn(rows, team);
  const Offer k = rule().last();
  if (!hedge_paused_ && hedge_.has_choice(k)) {
    hedge_.mix_and_learn(k, forecasts,
                         {kernels::block_of(rows.targets), rows.weights, unscored, nullptr},
                         predictions.data(), ks);
  } else {
    hedge_.mix(k, forecasts, predictions);
    std::fill_n(ks, rows.size(), hedge_.mean(k));
  }
}

// Returns the k that the batch was predicted with.
double Head::learn_together(const Batch& batch, MatrixMap predictions, Team& team) {
  const bool scores = !hedge_paused_ && hedge_.has_choice(rule().last()) && state_.has_rows();
  Matrix losses = Matrix::Zero(scores ? batch.size() : 0, hedge_.loss_count());
  predictions.setZero();
  std::vector<Prediction> made;
  made.reserve(static_cast<std::size_t>(state_.size()));
  for (Index s = 0; s < state_.size(); ++s) {
    Prediction& own = made.emplace_back(state_[s], batch.rows, team);
    const Offer offer = rule().for_batch(state_[s], own.lookahead, team);
    const Matrix baseline = state_[s].baseline();
    own.k = hedge_.mean(offer);
    for (const Hedge::Candidate& candidate : hedge_.candidates(s, offer)) {
      Matrix values = own.signal = own.lookahead.predictions(candidate.k);
      add_to_rows(values, baseline.data());
      add_scaled(predictions, values, candidate.weight);
      if (!scores) continue;
      const Vector errors = squared_errors(std::move(values), batch.targets);
      for (Index i = 0; i < batch.size(); ++i)
        std::fill_n(&losses(i, candidate.first), candidate.count, errors[i]);
    }
    own.lookahead.end_predictions();
  }
  if (scores) hedge_.learn(batch, squared_errors(predictions, batch.targets), std::move(losses));
  for (Index s = 0; s < state_.size(); ++s)
    rule().learn(state_.ridge(s), made.data()[s], batch, team);
  return made.front().k;
}

double Head::flops(Index rows, Index batch_size) const {
  if (batch_size == 1) return state_.flops(rows);
  // Each k factors a matrix as wide as the batch or the model.
  const auto side = static_cast<double>(std::min({batch_size, rows, state_.features()}));
  return 3 * state_.flops(rows) + static_cast<double>(hedge_.loss_count()) * side * side * side / 3;
}

void Head::reweight(const ForecastRecord<const double>& record, const Batch& row) {
  const Offer k = rule().last();
  if (!hedge_.has_choice(k)) return;
  // The record lists each target's numbers together, and a forecast each variant's.
  const Index m = state_.targets();
  MatrixMap table = late_.matrix(state_.size() + 1, 2 * m + 1);
  late_forecasts_.clear();
  for (Index s = 0; s < state_.size(); ++s) {
    const Forecast& own =
        late_forecasts_.emplace_back(Forecast{&table(s, 0), &table(s, m), &table(s, 2 * m)});
    *own.leverage = record.leverage(s);
    for (Index j = 0; j < m; ++j) {
      own.baseline[j] = record.baseline(s, j);
      own.signal[j] = record.signal(s, j);
    }
  }
  double *const answers = &table(state_.size(), 0), *const unused = answers + m;
  for (Index j = 0; j < m; ++j) answers[j] = record.answer(j);
  hedge_.mix_and_learn(k, late_forecasts_.data(),
                       {kernels::block_of(row.targets), row.weights, 0, answers}, unused,
                       unused + m);
}

double Head::predict(const MatrixIn& rows, MatrixMap out, const ForecastRecord<double>& record,
                     Team& team) const {
  const Forecast* forecasts = state_.forecast(rows, team);
  const Index last = rows.rows() - 1, m = out.cols();
  Offer k = rule().last();
  if (is_plain()) {
    hedge_.mix(k, forecasts, out);
  } else {
    const auto [baseline, signal, leverage] = *forecasts;
    const Vector ks = rule().for_rows(state_[0], rows, leverage, team);
    for (Index i = 0; i <= last; ++i) {
      const Forecast own{baseline + i * m, signal + i * m, leverage + i};
      hedge_.mix(k = ks[i], &own, {&out(i, 0), 1, m});
    }
  }
  for (Index s = 0; record && s < state_.size(); ++s) {
    record.leverage(s) = forecasts[s].leverage[last];
    for (Index j = 0; j < m; ++j) {
      record.baseline(s, j) = forecasts[s].baseline[last * m + j];
      record.signal(s, j) = forecasts[s].signal[last * m + j];
      record.answer(j) = out(last, j);
    }
  }
  return hedge_.mean(k);
}

// The variants' predictions are mixed on the centre of their leader.
LinearPredictor Head::linear_predictor(const Matrix* lookahead, Team& team) const {
  Matrix mean, centre = leader().feature_mean(), baseline = Matrix::Zero(1, state_.targets());
  for (Index s = 0; s < state_.size(); ++s) {
    Matrix theta = hedge_.share(s) * state_[s].coefficients(team);
    if (lookahead && !is_ridge()) {
      const Lookahead ahead(state_[s], *lookahead, team);
      for (const Hedge::Candidate& own :
           hedge_.candidates(s, rule().for_batch(state_[s], ahead, team))) {
        if (own.k != 0) add_scaled(theta, ahead.correction(own.k), own.weight);
      }
    } else {
      for (const Index j : state_.dormant()) theta.row(j).setZero();
    }
    add_scaled(baseline, state_[s].baseline(), hedge_.share(s));
    add_product(baseline, state_[s].centred(centre), theta, Form::kPlain, 1.0, team);
    if (s > 0) add_scaled(theta, mean, 1);
    mean = std::move(theta);
  }
  return {std::move(mean), std::move(centre), std::move(baseline), state_.sparse_columns(),
          state_.settings().bytes.scale};
}

LinearPredictor Head::blank_predictor() const {
  const Index width = state_.features();
  return {Matrix(), Matrix::Zero(1, width), Matrix::Zero(1, state_.targets()),
          SparseColumns(width, [](Index) { return true; }), state_.settings().bytes.scale};
}

Matrix Head::variance(const MatrixIn& rows, bool noisy, Team& team) const {
  // A few rows of no weight leave a short memory nothing to tell the noise by. Longer ones come
  // first.
  Index variant = hedge_.leader();
  while (variant > 0 && state_[variant].degrees_of_freedom() <= 1e-12) --variant;
  const Ridge& best = state_[variant];
  return best.variance(best.forecast(rows, team).leverage, rows.rows(), noisy, team);
}

Matrix Head::learning_rate(const Matrix* lookahead, Team& team) const {
  const Ridge& best = leader();
  if (!lookahead) return best.learning_rate(Matrix(), 0.0, team);
  const Offer k = rule().for_batch(best, Lookahead(best, *lookahead, team), team);
  return best.learning_rate(*lookahead, hedge_.mean(k), team);
}

void Head::configure(const RidgeState::Settings& ridge, const KSettings& k, Team& team) {
  require(k.is_bayes() != is_plain(), "This rule for k cannot change mid-stream.");
  rule().configure(k);
  state_.configure(ridge, team);
  allow_rest();
}

void Head::merge(const Head& other, Team& team) {
  state_.merge(other.state_, team);
  hedge_.merge(other.hedge_);
}

void Head::select_features(const Selection& places, Team& team) {
  hedge_.select_variants(state_.select_features(places, team));
  rule().select_features(places);
  allow_rest();
}

void Head::archive(Archive archive) {
  state_.archive(archive);
  hedge_.archive(archive, state_.size());
  rule().archive(archive);
}

}  // namespace kforward
