// How a head learns. For each batch:
//
//   forecast   every candidate predicts it, and the hedge mixes their predictions;
//   reweight   the hedge judges the candidates by their errors;
//   learn      the k rule teaches it to every ridge state.
//
// A label that comes late is judged apart from all this, by the record of its forecast.
#include <algorithm>
#include <utility>

#include "kforward/forward/head.hpp"
#include "kforward/ridge/lanes.hpp"

namespace kforward {
namespace {

// One state's squared errors on a row. A candidate's error is ridge's plus (1 − shrink)·signal.
class Errors {
 public:
  void add(double target, double baseline, double signal) {
    const double error = target - baseline - signal;
    errors_ += error * error;
    crossed_ += error * signal;
    signals_ += signal * signal;
  }
  template <class Ks>
  Ks losses(const Ks& shrink, double weight) const {
    const Ks cut = 1 - shrink;
    return weight * (errors_ + cut * (2 * crossed_ + cut * signals_));
  }

 private:
  double errors_ = 0, crossed_ = 0, signals_ = 0;
};

}  // namespace

void Head::learn(const Batch& lesson, MatrixMap predictions, double* ks, Team& team) {
  if (unseeded_) seed_alpha(lesson, team);
  const auto learn_by = [&](auto& rule) {
    if constexpr (std::decay_t<decltype(rule)>::kPlain) {
      if (lesson.batch_size == 1) {
        return step_rows(rule.ks(hedge_.ks()), lesson, predictions, ks, team);
      }
    }
    for (Index first = 0; first < lesson.size(); first += lesson.batch_size) {
      const Index count = std::min(lesson.batch_size, lesson.size() - first);
      const double k =
          step(rule, lesson.part(first, count), predictions.middleRows(first, count), team);
      std::fill_n(ks + first, count, k);
    }
  };
  std::visit(learn_by, rule_);
}

double Head::flops(Index rows, Index batch_size) const {
  double total = 0;
  for (const Ridge& own : ridges_) total += own.flops(rows);
  if (batch_size == 1) return total;
  // Each k factors a matrix as wide as the batch or the model.
  const auto side = static_cast<double>(std::min({batch_size, rows, width()}));
  return 3 * total + static_cast<double>(states() * kMostKs) * side * side * side / 3;
}

bool Head::learns_from_predictions() const {
  return std::visit(
      [&](const auto& rule) {
        return !rule.kPlain || hedge_.has_choice(rule.last_ks(hedge_.ks()));
      },
      rule_);
}

// Returns the k that the batch was predicted with.
template <class Rule>
double Head::step(Rule& rule, const Batch& batch, MatrixOut predictions, Team& team) {
  const bool judges = hedge_.has_choice(rule.last_ks(hedge_.ks())) && is_informed() && !hedge_held_;
  MatrixMap losses = losses_.matrix(judges ? batch.size() : 0, states() * kMostKs);
  losses.setZero();
  predictions.setZero();
  std::vector<Attempt> attempts;
  attempts.reserve(ridges_.size());
  for (Index s = 0; s < states(); ++s) {
    Attempt& attempt = attempts.emplace_back(ridge(s), batch.rows, team);
    const auto offer = rule.batch_ks(hedge_.ks(), ridge(s), attempt.batch, team);
    attempt.k = hedge_.mean(offer);
    hedge_.for_candidates(s, offer, [&](double k, double weight, Index first, Index count) {
      attempt.signal = attempt.batch.predictions(k);
      const Matrix candidate = attempt.signal.rowwise() + ridge(s).baseline();
      predictions += weight * candidate;
      if (!judges) return;
      const Vector errors = (batch.targets - candidate).rowwise().squaredNorm();
      losses.middleCols(s * kMostKs + first, count).colwise() = errors;
    });
    attempt.batch.end_predictions();
  }

  if (judges) reweight(batch, predictions, losses);

  for (std::size_t s = 0; s < ridges_.size(); ++s) rule.teach(ridges_[s], attempts[s], batch, team);
  return attempts.front().k;
}

void Head::reweight(const Batch& batch, const MatrixIn& predictions, const MatrixIn& losses) {
  Index counted = 0;
  for (Index i = 0; i < batch.size(); ++i) {
    const double weight = batch.weights[i];
    if (weight == 0) continue;
    hedge_.open_row(weight * (batch.targets.row(i) - predictions.row(i)).squaredNorm());
    for (Index s = 0; s < states(); ++s) {
      hedge_.charge(s, weight * PerK::Map(losses.row(i).data() + s * kMostKs));
    }
    ++counted;
  }
  hedge_.advance(counted);
}

void Head::judge(const ForecastRecord<const double>& record, const double* target, double weight) {
  const Index targets = ridges_.front().settings().targets;
  const auto judge_by = [&](const auto& rule) {
    const auto offer = rule.last_ks(hedge_.ks());
    if (weight == 0 || !hedge_.has_choice(offer)) return;
    double loss = 0;
    for (Index j = 0; j < targets; ++j) {
      loss += (target[j] - record.answer(j)) * (target[j] - record.answer(j));
    }
    hedge_.open_row(weight * loss);
    for (Index s = 0; s < states(); ++s) {
      Errors errors;
      for (Index j = 0; j < targets; ++j) {
        errors.add(target[j], record.baseline(s, j), record.signal(s, j));
      }
      PerK losses;
      losses = errors.losses(shrinkage(offer, record.leverage(s)), weight);
      hedge_.charge(s, losses);
    }
    hedge_.advance(1);
  };
  std::visit(judge_by, rule_);
}

// The same step for batches of one row under a plain rule. What a ridge learns then depends on
// nothing here, so it takes the whole block first, and tells what it would have forecast.
template <class Ks>
void Head::step_rows(const Ks& offer, const Batch& lesson, MatrixMap predictions, double* ks,
                     Team& team) {
  const Index rows = lesson.size();
  const Index m = lesson.targets.cols();
  const Index count = states();
  const double* const weights = lesson.weights;
  bool informed = is_informed();
  in_hand_.resize(ridges_.size());
  RowsInHand* const hand = in_hand_.data();
  const auto take = [hand](std::size_t s, const Forecast& forecast) {
    hand[s].baseline = forecast.baseline.data();
    hand[s].signal = forecast.signal.data();
    hand[s].leverage = forecast.leverage;
  };
  if (count > 1 && RidgeLanes::suit(ridges_, rows)) {
    const auto forecasts = RidgeLanes::learn(ridges_, lesson.rows, lesson.targets, weights, team);
    for (std::size_t s = 0; s < ridges_.size(); ++s) take(s, forecasts[s]);
  } else {
    for (std::size_t s = 0; s < ridges_.size(); ++s) {
      take(s, ridges_[s].learn(lesson.rows, lesson.targets, weights, team));
    }
  }

  if (!hedge_.has_choice(offer) || hedge_held_) {
    const double k = hedge_.mean(offer);
    const double *baseline = hand->baseline, *signal = hand->signal, *leverage = hand->leverage;
    double* out = predictions.data();
    for (Index i = 0; i < rows; ++i) {
      const double shrink = shrinkage(k, leverage[i]);
      for (Index at = i * m; at < (i + 1) * m; ++at) out[at] = baseline[at] + shrink * signal[at];
      ks[i] = k;
    }
    return;
  }

  for (Index i = 0; i < rows; ++i) {
    const double* y = lesson.targets.row(i).data();
    double* out = predictions.row(i).data();
    const double weight = weights[i];
    for (Index s = 0; s < count; ++s) {
      const double* baseline = hand[s].baseline + i * m;
      const double* signal = hand[s].signal + i * m;
      const Ks shrink = shrinkage(offer, hand[s].leverage[i]);
      const double mean_shrink = hedge_.weighted(s, shrink);
      const double share = hedge_.share(s);
      Errors errors;
      for (Index j = 0; j < m; ++j) {
        const double part = share * baseline[j] + mean_shrink * signal[j];
        out[j] = s == 0 ? part : out[j] + part;
        errors.add(y[j], baseline[j], signal[j]);
      }
      hand[s].losses = errors.losses(shrink, weight);
    }
    ks[i] = hedge_.mean(offer);
    if (weight == 0 || !std::exchange(informed, true)) continue;
    double loss = 0;
    for (Index j = 0; j < m; ++j) loss += (y[j] - out[j]) * (y[j] - out[j]);
    hedge_.open_row(weight * loss);
    for (Index s = 0; s < count; ++s) hedge_.charge(s, hand[s].losses);
    hedge_.advance(1);
  }
}

}  // namespace kforward
