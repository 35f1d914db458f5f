#include "kforward/forward/head.hpp"

#include <algorithm>
#include <utility>

#include "kforward/base/linalg.hpp"
#include "kforward/ridge/evidence.hpp"

namespace kforward {
namespace {

using PerK = Hedge::PerK;

constexpr std::size_t kMostStates = 15;

PerK candidate_ks(const HeadSettings& settings) {
  return settings.rule == KRule::kAuto ? Hedge::automatic_ks() : PerK::Constant(settings.k);
}

BayesRule::Settings bayes_settings(const HeadSettings& settings) {
  return {settings.rule == KRule::kBayesShared, settings.bayes_scale, settings.bayes_jitter};
}

std::vector<Ridge> make_ridges(const HeadSettings& s, Index features, Index targets) {
  // These two subtract nearly equal matrices, which needs every digit.
  const Precision precision = s.woodbury || s.is_bayes() ? Precision::kDouble : s.precision;
  std::vector<Ridge> ridges;
  for (const auto& [factor, multiple] : ridge_variants(s.forgetting, features)) {
    ridges.emplace_back(Ridge::Settings{features, targets, s.alpha * multiple, factor, s.intercept,
                                        s.woodbury, precision});
  }
  return ridges;
}

}  // namespace

std::vector<std::pair<double, double>> ridge_variants(double forgetting, Index features) {
  if (forgetting > 0) return {{forgetting, 1.0}};
  // Restoring the prior costs O(d³) every 0.05/(1 − f) rows. Wide models leave out the short
  // memories, which keeps a row at O(d²), and the smaller λs, which keeps their memory in bounds.
  // A wider model's list is always part of a narrower one's, so that a model can grow.
  const auto width = static_cast<double>(features);
  std::vector<std::pair<double, double>> variants;
  for (const double f : {1.0, 0.9999, 0.999, 0.99, 0.95, 0.8, 0.5}) {
    if (features > 32 && width * (1 - f) > 1.6 && f < 0.9999) continue;
    for (const double multiple : {1.0, 1e-2, 1e-4}) {
      // Short memories are the dearest to run, and do as well without the middle value.
      if (multiple == 1e-2 && f < 0.999) continue;
      if (multiple == 1 || (features <= 160 && f != 0.9999)) variants.emplace_back(f, multiple);
    }
  }
  return variants;
}

Head::Head(const HeadSettings& settings, Index features, Index targets)
    : settings_(settings),
      ks_(candidate_ks(settings)),
      ridges_(make_ridges(settings, features, targets)),
      hedge_(static_cast<Index>(ridges_.size())),
      unseeded_(settings.choose_alpha && settings.seed_alpha) {
  if (settings.is_bayes()) bayes_.emplace(bayes_settings(settings), features);
}

void Head::learn(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                 Index batch_size, MatrixMap predictions, double* ks, Team& team) {
  if (unseeded_) seed_alpha(rows, weights);
  if (only_ridge().is_summing()) {
    only_ridge().learn(rows, targets, weights, team);
    return;
  }
  if (batch_size == 1 && !bayes_) return learn_rows(rows, targets, weights, predictions, ks, team);
  for (Index first = 0; first < rows.rows(); first += batch_size) {
    const Index count = std::min(batch_size, rows.rows() - first);
    const MatrixIn x = rows.middleRows(first, count);
    const MatrixIn y = targets.middleRows(first, count);
    auto out = predictions.middleRows(first, count);
    const double k = bayes_ ? bayes_->step(only_ridge(), x, y, weights + first, out, team)
                            : learn_batch(x, y, weights + first, out, team);
    std::fill_n(ks + first, count, k);
  }
}

// λ starts at the size of the first centred row that is not zero, if that is below 1: raising λ
// later is harmless, but lowering it far is not. No earlier prediction depends on λ.
void Head::seed_alpha(const MatrixIn& rows, const double* weights) {
  const double* const end = weights + rows.rows();
  const Index first = std::find_if(weights, end, [](double w) { return w > 0; }) - weights;
  if (first == rows.rows()) return;
  const Matrix centred = only_ridge().centred(rows.bottomRows(rows.rows() - first));
  for (Index i = 0; i < centred.rows(); ++i) {
    const double size = typical_value(weights[first + i] * centred.row(i).cwiseAbs2(), 0.0);
    if (size == 0) continue;
    only_ridge().restart_alpha(std::clamp(size, kSmallestAlpha, 1.0));
    unseeded_ = 0;
    return;
  }
}

void Head::learn_rows(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                      MatrixMap predictions, double* ks, Team& team) {
  const Index m = targets.cols();
  // Until there is a mean, all candidates predict alike, and their error is only the targets'
  // level.
  bool informed = ridges_.front().weight() > 0;
  const std::size_t states = ridges_.size();
  struct Columns {
    const double *baseline, *signal, *leverage;
  } forecasts[kMostStates];
  for (std::size_t s = 0; s < states; ++s) {
    const Forecast forecast = ridges_[s].learn(rows, targets, weights, team);
    forecasts[s] = {forecast.baseline.data(), forecast.signal.data(), forecast.leverage};
  }

  if (!mixes()) {
    const Columns& f = forecasts[0];
    const double k = settings_.k;
    double* out = predictions.data();
    for (Index i = 0; i < rows.rows(); ++i) {
      const double shrink = 1 / (1 + k * f.leverage[i]);
      for (Index at = i * m; at < (i + 1) * m; ++at)
        out[at] = f.baseline[at] + shrink * f.signal[at];
      ks[i] = k;
    }
    return;
  }

  PerK losses[kMostStates];
  for (Index i = 0; i < rows.rows(); ++i) {
    const double* y = targets.row(i).data();
    double* out = predictions.row(i).data();
    for (std::size_t s = 0; s < states; ++s) {
      const double* baseline = forecasts[s].baseline + i * m;
      const double* signal = forecasts[s].signal + i * m;
      const PerK shrink = shrinkage(forecasts[s].leverage[i]);
      const double mean_shrink = (hedge_.weights().row(static_cast<Index>(s)) * shrink).sum();
      const double state_share = share(s);
      // A candidate's error is ridge's error plus (1 − shrink)·signal.
      double errors = 0, crossed = 0, signals = 0;
      for (Index j = 0; j < m; ++j) {
        const double part = state_share * baseline[j] + mean_shrink * signal[j];
        out[j] = s == 0 ? part : out[j] + part;
        const double error = y[j] - baseline[j] - signal[j];
        errors += error * error;
        crossed += error * signal[j];
        signals += signal[j] * signal[j];
      }
      const PerK cut = 1 - shrink;
      losses[s] = weights[i] * (errors + cut * (2 * crossed + cut * signals));
    }
    ks[i] = k();
    if (weights[i] == 0) continue;
    if (std::exchange(informed, true)) {
      double loss = 0;
      for (Index j = 0; j < m; ++j) loss += (y[j] - out[j]) * (y[j] - out[j]);
      hedge_.open_row(weights[i] * loss);
      for (std::size_t s = 0; s < states; ++s) hedge_.charge(static_cast<Index>(s), losses[s]);
      hedge_.advance(1);
    }
  }
}

double Head::learn_batch(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                         MatrixOut predictions, Team& team) {
  const double used_k = k();
  const Index count = rows.rows();
  const auto states = static_cast<Index>(ridges_.size());
  const bool informed = ridges_.front().weight() > 0;
  MatrixMap losses = losses_.matrix(count, states * Hedge::kCandidates);
  predictions.setZero();
  for (Index s = 0; s < states; ++s) {
    Ridge& ridge = ridges_[static_cast<std::size_t>(s)];
    const Lookahead batch(ridge, rows, team);
    Matrix candidate;
    for (Index c = 0; c < (mixes() ? Hedge::kCandidates : 1); ++c) {
      if (c == 0 || ks_[c] != ks_[c - 1]) {
        candidate = batch.predictions(ks_[c]).rowwise() + ridge.baseline();
      }
      predictions += (mixes() ? hedge_.weights()(s, c) : 1.0) * candidate;
      losses.col(s * Hedge::kCandidates + c) = (targets - candidate).rowwise().squaredNorm();
    }
    const bool unchanged = settings_.woodbury && !settings_.intercept && !batch.is_tall();
    ridge.learn(rows, targets, weights, team, unchanged ? &batch.projection() : nullptr);
  }
  if (!mixes() || !informed) return used_k;

  Index counted = 0;
  for (Index i = 0; i < count; ++i) {
    if (weights[i] == 0) continue;
    hedge_.open_row(weights[i] * (targets.row(i) - predictions.row(i)).squaredNorm());
    for (Index s = 0; s < states; ++s) {
      hedge_.charge(s, weights[i] * PerK::Map(&losses(i, s * Hedge::kCandidates)));
    }
    ++counted;
  }
  hedge_.advance(counted);
  return used_k;
}

void Head::predict_rows(const MatrixIn& rows, MatrixMap out, Team& team) const {
  out.setZero();
  for (std::size_t s = 0; s < ridges_.size(); ++s) {
    const Forecast f = ridges_[s].forecast(rows, team);
    const Vector ks = bayes_ ? bayes_->row_ks(ridges_[s], rows, f.leverage, team) : Vector();
    const double state_share = share(s);
    for (Index i = 0; i < rows.rows(); ++i) {
      const double shrink =
          mixes() ? (hedge_.weights().row(static_cast<Index>(s)) * shrinkage(f.leverage[i])).sum()
                  : 1 / (1 + (bayes_ ? ks[i] : settings_.k) * f.leverage[i]);
      for (Index j = 0; j < out.cols(); ++j) {
        out(i, j) += state_share * f.baseline(i, j) + shrink * f.signal(i, j);
      }
    }
  }
}

Head::Weights Head::weights(const Matrix* batch, Team& team) const {
  Weights thetas;
  for (std::size_t s = 0; s < ridges_.size(); ++s) {
    const Ridge& ridge = ridges_[s];
    Matrix& theta = thetas.emplace_back(share(s) * ridge.coefficients(team));
    if (!batch || is_ridge()) continue;
    const Lookahead ahead(ridge, *batch, team);
    if (settings_.rule != KRule::kAuto) {
      theta +=
          share(s) * ahead.correction(bayes_ ? bayes_->batch_k(ridge, ahead, team) : settings_.k);
      continue;
    }
    for (Index c = 1; c < Hedge::kCandidates; ++c) {
      theta += hedge_.weights()(static_cast<Index>(s), c) * ahead.correction(ks_[c]);
    }
  }
  return thetas;
}

void Head::predict_linear(const Weights& weights, const MatrixIn& rows, MatrixMap out,
                          Team& team) const {
  out.setZero();
  for (std::size_t s = 0; s < ridges_.size(); ++s) {
    add_product(out, ridges_[s].centred(rows), weights[s], Form::kPlain, 1.0, team);
    out.rowwise() += share(s) * ridges_[s].baseline();
  }
}

std::pair<Matrix, RowVector> Head::coefficients(Team& team) const {
  const Ridge::Settings& shape = ridges_.front().settings();
  Matrix theta = Matrix::Zero(shape.features, shape.targets);
  RowVector intercept = RowVector::Zero(shape.targets);
  for (std::size_t s = 0; s < ridges_.size(); ++s) {
    const Matrix& own = ridges_[s].coefficients(team);
    theta += share(s) * own;
    intercept += share(s) * ridges_[s].intercept(own);
  }
  return {std::move(theta), std::move(intercept)};
}

Matrix Head::variance(const MatrixIn& rows, Team& team) const {
  const Ridge& ridge = leader();
  return ridge.variance(ridge.forecast(rows, team).leverage, rows.rows());
}

Matrix Head::learning_rate(const Matrix* batch, Team& team) const {
  const Ridge& ridge = leader();
  if (!batch) return ridge.learning_rate(Matrix(), 0.0, team);
  const double used = bayes_ ? bayes_->batch_k(ridge, Lookahead(ridge, *batch, team), team) : k();
  return ridge.learning_rate(*batch, used, team);
}

void Head::choose_alpha(Team& team) {
  if (!settings_.choose_alpha || unseeded_) return;
  const std::optional<double> best = best_alpha(
      only_ridge(), only_ridge().alpha() / settings_.alpha_share, settings_.least_alpha, team);
  if (!best) return;
  Ridge chosen = only_ridge();
  try {
    chosen.set_alpha(*best * settings_.alpha_share, team);
  } catch (const NumericalError&) {
    return;  // The λ in use is still valid, and the next choice may do better.
  }
  only_ridge() = std::move(chosen);
}

void Head::configure(const HeadSettings& settings, Team& team) {
  const HeadSettings old = std::exchange(settings_, settings);
  ks_ = candidate_ks(settings);
  if (bayes_) bayes_->configure(bayes_settings(settings));
  if (settings.choose_alpha) {
    if (!old.choose_alpha) choose_alpha(team);
  } else if (old.choose_alpha || settings.alpha != old.alpha) {
    if (std::exchange(unseeded_, 0)) return only_ridge().restart_alpha(settings.alpha);
    only_ridge().set_alpha(settings.alpha, team);
  }
}

void Head::merge(const Head& other, Team& team) {
  only_ridge().merge(other.ridges_.front(), team);
  hedge_.merge(other.hedge_);
  if (settings_.choose_alpha) unseeded_ = 0;
}

void Head::add_features(Index count) {
  const auto before = ridge_variants(settings_.forgetting, width());
  std::vector<Ridge> ridges;
  Selection kept;
  for (const auto& variant : ridge_variants(settings_.forgetting, width() + count)) {
    kept.push_back(std::find(before.begin(), before.end(), variant) - before.begin());
    ridges.push_back(ridges_[static_cast<std::size_t>(kept.back())]);
    ridges.back().add_features(count);
  }
  if (ridges.size() < ridges_.size()) hedge_.select_states(kept);
  if (bayes_) bayes_->add_features(count);
  ridges_ = std::move(ridges);
}

void Head::select_targets(const Selection& selection) {
  for (Ridge& ridge : ridges_) ridge.select_targets(selection);
}

double Head::share(std::size_t state) const {
  return ridges_.size() == 1 ? 1.0 : hedge_.weights().row(static_cast<Index>(state)).sum();
}

const Ridge& Head::leader() const {
  Index state;
  hedge_.weights().rowwise().sum().maxCoeff(&state);
  return ridges_[static_cast<std::size_t>(state)];
}

double Head::k() const {
  if (bayes_) return bayes_->last_k();
  return settings_.rule == KRule::kAuto ? hedge_.mean_k() : settings_.k;
}

void Head::archive(Archive archive) {
  for (std::size_t s = 0; s < ridges_.size(); ++s) {
    ridges_[s].archive(archive.section("ridge" + std::to_string(s)));
  }
  hedge_.archive(archive.section("hedge"));
  if (bayes_) bayes_->archive(archive.section("bayes"));
  archive.count("unseeded", unseeded_, settings_.choose_alpha ? 1 : 0);
}

}  // namespace kforward
