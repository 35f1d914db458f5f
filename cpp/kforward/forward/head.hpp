// One linear learner: ridge states, a rule for k that turns them into forward predictions, and a
// hedge that weighs the candidates. head_step.cpp has the step by which it learns.
#pragma once

#include <vector>

#include "kforward/forward/forecast_record.hpp"
#include "kforward/forward/hedge.hpp"
#include "kforward/forward/k_rule.hpp"
#include "kforward/ridge/evidence.hpp"
#include "kforward/ridge/tally.hpp"

namespace kforward {

// What a model has settled for one of its heads.
struct HeadPlan {
  double alpha;
  bool choose_alpha;
  bool seed_alpha;  // Whether `alpha` is only a placeholder.
  double least_alpha;
  double alpha_share;  // Of the evidence's λ, which is meant for a head that predicts alone.
  Index nodes;
  KRule rule;         // As it is before any features and rows.
  double forgetting;  // 0 runs several factors side by side.
  bool intercept;
  SolverKind solver;
  Precision precision;
  bool one_hot;
  bool embeddings;
  std::shared_ptr<const ByteScale> bytes;  // Of its nodes, if they are bytes.
  std::optional<Index> most_held;          // The rows that a ridge may hold as they are.
};

class Head {
 public:
  // A linear predictor: for each ridge state, its θ times its share of the mixture.
  using Weights = std::vector<Matrix>;

  Head(const HeadPlan& settings, Index features, Index targets);
  // Forgets every row, and keeps the grid, and a hedge that is held.
  void restart();

  // Predicts each batch of rows into `predictions` (n × m) and `ks` (n), then learns it.
  void learn(const Batch& lesson, MatrixMap predictions, double* ks, Team& team);

  // While the hedge is held, learn() leaves it alone, and its predictions mean nothing.
  void hold_hedge(bool held) { hedge_held_ = held; }
  // Reweights the candidates by what they forecast for a row, however long ago.
  void judge(const ForecastRecord<const double>& record, const double* target, double weight);
  // Until there is a mean, all candidates predict alike, and their error is only the targets'
  // level.
  bool is_informed() const { return tally_ || ridges_.front().weight() > 0; }

  // Whether the state depends on its own predictions. If not, batches matter only to outputs.
  bool learns_from_predictions() const;
  // Whether learn() may throw, and spoil the head.
  bool can_fail() const { return !is_plain(rule_) || ridges_.front().can_fail(); }

  // About the cost of learn().
  double flops(Index rows, Index batch_size) const;
  // Does the factoring that learn() would start with, while it can still be interrupted.
  void prepare(Team& team) {
    end_tally(team);
    ridges_.front().solver(team);
  }

  // For a head that does not learn from its predictions, when none are wanted: see Ridge::sum.
  bool prefers_sums(Index rows) const { return !unseeded_ && ridges_.front().prefers_sums(rows); }
  void sum(const Batch& lesson, Team& team) {
    only_ridge().sum(lesson.rows, lesson.targets, lesson.weights, team);
  }
  [[nodiscard]] bool certify(Team& team) { return only_ridge().certify(team); }

  // The same for nodes that are bytes, in rows of weight 1. A sign of −1 unlearns them.
  bool can_tally(Index rows) const;
  void tally(const ByteRows& rows, Index sign, Team& team);
  // Whether everything learned so far was tallied, as unlearning that way needs.
  bool is_all_tallied() const { return settings_.bytes && ridges_.front().weight() == 0; }
  // Solves for what was tallied. Any reader would, but alone and with no way to interrupt it.
  void catch_up(Team& team) const;
  bool is_caught_up() const { return !tally_ || tally_->is_current(); }
  // Call before learning in any other way.
  void end_tally(Team& team);

  // Each row is its own look-ahead. The k that it returns, and the record, are the last row's.
  double predict_rows(const MatrixIn& rows, MatrixMap out, Team& team,
                      const std::optional<ForecastRecord<double>>& record = std::nullopt) const;

  // The forward weights for a look-ahead batch, or plain ridge's for none.
  Weights weights(const Matrix* batch, Team& team) const;
  // Whether predict_linear(weights(nullptr)) gives the same as predict_rows.
  bool is_ridge() const {
    return std::visit([](const auto& rule) { return rule.is_ridge(); }, rule_);
  }
  void predict_linear(const Weights& weights, const MatrixIn& rows, MatrixMap out,
                      Team& team) const;
  std::pair<Matrix, RowVector> coefficients(Team& team) const;

  Matrix variance(const MatrixIn& rows, Team& team) const;
  Matrix learning_rate(const Matrix* batch, Team& team) const;

  ChoicePoints choice_points() const { return {width(), grid_.states.front().factor}; }
  void choose_alpha(Team& team);
  // Takes the settings that may change mid-stream.
  void configure(const HeadPlan& settings, Team& team);
  void merge(const Head& other, Team& team);
  void check_after_unlearning(Team& team) const;
  void add_features(Index count, Team& team);
  void select_targets(const Selection& selection);
  void archive(Archive archive);

  // The state with the most weight in the mixture.
  const Ridge& leader() const { return ridge(hedge_.leader()); }
  Ridge& only_ridge() { return ridges_.front(); }
  Index width() const { return ridges_.front().settings().features; }
  Index states() const { return static_cast<Index>(ridges_.size()); }
  double k() const;
  double recomputed_k() const;

 private:
  // A state's forecast of the rows in hand, and its candidates' losses on one of them.
  struct RowsInHand {
    PerK losses;
    const double *baseline, *signal, *leverage;
  };

  const Ridge& ridge(Index state) const {
    return tally_ ? tallied_ridge() : ridges_[static_cast<std::size_t>(state)];
  }
  Ridge new_ridge(const Grid::State& state, Index features, Index targets) const;
  void start(Index features, Index targets);
  void start_rule(Index features);
  void seed_alpha(const Batch& lesson, Team& team);
  // The head's λ. Each state has its own multiple of it.
  void restart_alpha(double alpha, Team& team);
  void set_alpha(std::vector<Ridge>& ridges, double alpha, Team& team) const;

  std::optional<double> wanted_alpha(const Ridge& ridge, Team& team) const;

  void start_tally();
  Tally::Context context(Team& team) const;
  const Ridge& tallied_ridge() const;
  void choose_alpha_of_tally();
  void archive_tally(Archive archive);

  template <class Rule>
  double step(Rule& rule, const Batch& batch, MatrixOut predictions, Team& team);
  void reweight(const Batch& batch, const MatrixIn& predictions, const MatrixIn& losses);
  template <class Ks>
  void step_rows(const Ks& offer, const Batch& lesson, MatrixMap predictions, double* ks,
                 Team& team);

  HeadPlan settings_;
  Grid grid_;
  std::vector<Ridge> ridges_;  // One for each of the grid's states.
  std::optional<Tally> tally_;
  KRule rule_;
  Hedge hedge_;
  Index unseeded_ = 0;  // 1 while alpha is a placeholder.
  bool hedge_held_ = false;
  std::vector<RowsInHand> in_hand_;
  Scratch losses_;
};

}  // namespace kforward
