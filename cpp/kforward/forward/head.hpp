// One linear learner: ridge states, and the rule that turns them into forward predictions.
#pragma once

#include <vector>

#include "kforward/forward/bayes_rule.hpp"
#include "kforward/forward/hedge.hpp"
#include "kforward/forward/settings.hpp"

namespace kforward {

// The (forgetting factor, multiple of λ) of each state that a head of this width runs.
std::vector<std::pair<double, double>> ridge_variants(double forgetting, Index features);

class Head {
 public:
  // A linear predictor: for each ridge state, its θ times its share of the mixture.
  using Weights = std::vector<Matrix>;

  Head(const HeadSettings& settings, Index features, Index targets);

  // Predicts each batch of rows into `predictions` (n × m) and `ks` (n), then learns it.
  void learn(const MatrixIn& rows, const MatrixIn& targets, const double* weights, Index batch_size,
             MatrixMap predictions, double* ks, Team& team);

  // Whether the state depends on its own predictions. If not, batches matter only to outputs.
  bool learns_from_predictions() const { return bayes_ || mixes(); }

  bool is_seeded() const { return unseeded_ == 0; }

  // Each row is its own look-ahead.
  void predict_rows(const MatrixIn& rows, MatrixMap out, Team& team) const;

  // The forward weights for a look-ahead batch, or plain ridge's for none.
  Weights weights(const Matrix* batch, Team& team) const;
  // Whether predict_linear(weights(nullptr)) gives the same as predict_rows.
  bool is_ridge() const { return settings_.rule == KRule::kFixed && settings_.k == 0; }
  void predict_linear(const Weights& weights, const MatrixIn& rows, MatrixMap out,
                      Team& team) const;
  std::pair<Matrix, RowVector> coefficients(Team& team) const;

  Matrix variance(const MatrixIn& rows, Team& team) const;
  Matrix learning_rate(const Matrix* batch, Team& team) const;

  void choose_alpha(Team& team);
  // Takes the settings that may change mid-stream.
  void configure(const HeadSettings& settings, Team& team);
  void merge(const Head& other, Team& team);
  void add_features(Index count);
  void select_targets(const Selection& selection);
  void archive(Archive archive);

  // The state with the most weight in the mixture.
  const Ridge& leader() const;
  Ridge& only_ridge() { return ridges_.front(); }
  Index width() const { return ridges_.front().settings().features; }
  double k() const;
  double recomputed_k() const { return bayes_ ? bayes_->recomputed_k() : k(); }

 private:
  bool mixes() const { return settings_.rule == KRule::kAuto || ridges_.size() > 1; }
  double share(std::size_t state) const;
  void seed_alpha(const MatrixIn& rows, const double* weights);
  void learn_rows(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                  MatrixMap predictions, double* ks, Team& team);
  double learn_batch(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                     MatrixOut predictions, Team& team);
  // Each candidate's factor on the signal, at this leverage.
  Hedge::PerK shrinkage(double leverage) const { return (1 + leverage * ks_).inverse(); }

  HeadSettings settings_;
  Hedge::PerK ks_;
  std::vector<Ridge> ridges_;
  Hedge hedge_;
  std::optional<BayesRule> bayes_;
  Index unseeded_;  // 1 while alpha is a placeholder.
  Scratch losses_;
};

}  // namespace kforward
