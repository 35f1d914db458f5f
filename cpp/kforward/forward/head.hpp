// One linear learner: a ridge state, a rule for k that turns it into forward predictions, and a
// hedge that weighs the candidates. For each batch:
//
//   predict    every candidate predicts it, and the hedge mixes their predictions;
//   reweight   the hedge charges the candidates for their errors;
//   learn      every variant of the ridge state learns it.
//
// A label that comes late reweights apart from this, by the record of its forecast.
#pragma once

#include <variant>

#include "kforward/forward/bayes_k.hpp"
#include "kforward/forward/forecast_record.hpp"
#include "kforward/forward/linear_predictor.hpp"
#include "kforward/ridge/state.hpp"

namespace kforward {

class Head {
 public:
  Head(const RidgeState::Settings& ridge, const KSettings& k, Index features, Index targets);
  // Forgets every row, but a hedge that is paused stays as it is.
  void restart(const RidgeState::Settings& ridge, Index features);

  // Takes the rows `batch_size` at a time: predicts them into `predictions` (n × m) and `ks` (n),
  // and then learns them. Call state().prepare() first.
  void learn(const Batch& rows, Index batch_size, MatrixMap predictions, double* ks, Team& team);
  double flops(Index rows, Index batch_size) const;  // About the cost of that.
  // Whether it may throw, and spoil the head.
  bool can_fail() const { return !is_plain() || state_.can_fail(); }
  // Whether the head depends on its own predictions. If not, batches matter only to outputs, and
  // rows may go straight to the state.
  bool learns_from_predictions() const {
    return !is_plain() || (!hedge_paused_ && hedge_.has_choice(rule().last()));
  }

  // While the hedge is paused, learn() leaves it alone.
  void pause_hedge(bool paused) { hedge_paused_ = paused; }
  // `elsewhere` are rows that it has not learned, but that its nodes have.
  void prefer_ridge(Index elsewhere) {
    hedge_.prefer_ridge(elsewhere + std::llround(state_.rows()));
  }
  // Reweights the candidates by what they forecast for a row, however long ago.
  void reweight(const ForecastRecord<const double>& record, const Batch& row);

  // Each row is its own look-ahead. The k that it returns, and any record, are the last row's.
  double predict(const MatrixIn& rows, MatrixMap out, const ForecastRecord<double>& record,
                 Team& team) const;
  // With the forward coefficients for a look-ahead batch, or plain ridge's for none.
  LinearPredictor linear_predictor(const Matrix* lookahead, Team& team) const;
  LinearPredictor blank_predictor() const;  // To load into.
  // Whether k is 0, so that both ways predict the same.
  bool is_ridge() const { return is_plain() && k() == 0.0; }

  Matrix variance(const MatrixIn& rows, bool noisy, Team& team) const;
  Matrix learning_rate(const Matrix* lookahead, Team& team) const;  // η, or η† for none.

  // Takes the settings that may change mid-stream.
  void configure(const RidgeState::Settings& ridge, const KSettings& k, Team& team);
  void merge(const Head& other, Team& team);
  void select_features(const Selection& places, Team& team);
  void archive(Archive archive);

  RidgeState& state() { return state_; }
  const RidgeState& state() const { return state_; }
  const Hedge& hedge() const { return hedge_; }
  // The variant with the most weight in the mixture.
  const Ridge& leader() const { return state_[hedge_.leader()]; }
  double k() const { return hedge_.mean(rule().last()); }
  double recomputed_k() const { return hedge_.mean(rule().recomputed()); }

 private:
  using AnyKRule = std::variant<KRule, BayesK>;
  static AnyKRule make_rule(const KSettings& k, Index features);

  bool is_plain() const { return std::holds_alternative<KRule>(rule_); }
  const KRule& rule() const {
    return std::visit([](const KRule& own) -> const KRule& { return own; }, rule_);
  }
  KRule& rule() { return const_cast<KRule&>(std::as_const(*this).rule()); }

  void allow_rest();
  void learn_one_by_one(const Batch& rows, MatrixMap predictions, double* ks, Team& team);
  double learn_together(const Batch& batch, MatrixMap predictions, Team& team);

  RidgeState state_;
  AnyKRule rule_;
  Hedge hedge_;
  bool hedge_paused_ = false;
  Scratch late_;
  std::vector<Forecast> late_forecasts_;
};

}  // namespace kforward
