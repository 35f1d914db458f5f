// Ridge regression on a stream: a state, with an intercept and forgetting around it.
#pragma once

#include <cmath>
#include <optional>
#include <utility>

#include "kforward/base/uncopied.hpp"
#include "kforward/kernels/narrow.hpp"
#include "kforward/ridge/centring.hpp"
#include "kforward/ridge/digest.hpp"
#include "kforward/ridge/forgetting.hpp"
#include "kforward/ridge/state.hpp"

namespace kforward {

// For each row of a block, ridge predicts baseline + signal, and the forward term shrinks the
// signal by 1 / (1 + k·leverage).
struct Forecast {
  MatrixMap baseline;  // n × m: the running mean of the targets, or zero with no intercept
  MatrixMap signal;    // n × m
  double* leverage;    // n
};

class Ridge {
 public:
  struct Settings {
    Index features;
    Index targets;
    double alpha;
    bool intercept;
    SolverKind solver;
    Precision precision;
    std::optional<Index> most_held = std::nullopt;  // Rows, without forgetting. See RidgeState.
  };

  Ridge(const Settings& settings, const Forgetting& forgetting);
  // Of `rows` rows of weight 1, with these means of [x, y].
  Ridge(const Settings& settings, SqrtSolver factor, const RowVector& means, double rows);

  // Learns the rows in order. The forecast, valid until the next call, holds what each row would
  // have been told just before it was learned. `known` may hold project(centred(rows)).
  // `as_learned` receives the rows as they reach the solver, times √weight.
  Forecast learn(const MatrixIn& rows, const MatrixIn& targets, const double* weights, Team& team,
                 const Projection* known = nullptr, Matrix* as_learned = nullptr) {
    if (rows.rows() == 1 && !as_learned && is_narrow(kernels::kMostLoneFeatures)) {
      return learn_lone(rows.data(), targets.data(), *weights, team);
    }
    return learn_rows(rows, targets, weights, team, known, as_learned);
  }
  Forecast forecast(const MatrixIn& rows, Team& team) const {
    const bool lone = rows.rows() == 1 && is_narrow(kernels::kMostLoneFeatures);
    return lone ? forecast_lone(rows.data(), team) : forecast_rows(rows, team);
  }

  // Learns rows at half the flops, with no forecast. Ask prefers_sums() first, and certify() after
  // the last block: if that is false the sums have cost digits, and the ridge is spoiled.
  void sum(const MatrixIn& rows, const MatrixIn& targets, const double* weights, Team& team);
  bool prefers_sums(Index rows) const {
    return forgetting_.factor() == 1 && state_.prefers_sums(rows);
  }
  [[nodiscard]] bool certify(Team& team) { return state_.certify(team); }

  // Rows relative to the running mean, or to their own first row while there is none.
  Matrix centred(const MatrixIn& rows) const;
  RowVector baseline() const;
  RowVector intercept(const Matrix& theta) const;
  const Matrix& coefficients(Team& team) const;
  const Digest& digest(Team& team) const;

  // Between restorations of the prior, the solver holds A times this factor.
  double inflation() const { return forgetting_.inflation(); }
  double forgetting_factor() const { return forgetting_.factor(); }

  // (A + k·UᵀU)⁻¹ for the centred batch U: the paper's η, or η† if k is 0.
  Matrix learning_rate(const MatrixIn& batch, double k, Team& team) const;

  // Predictive variances (n × m) of rows with these leverages: s²·(1 + h + 1/W).
  Matrix variance(const double* leverage, Index count, Team& team) const;

  // The rest need the square-root solver and, but for the first, no forgetting. Those that throw
  // leave the state spoiled, so call them on a copy.
  void set_alpha(double alpha, Team& team);
  void merge(const Ridge& other, Team& team);
  void unlearn(const MatrixIn& rows, const MatrixIn& targets, const double* weights, Team& team);
  void check_after_unlearning(Team& team) const;

  // Replaces λ exactly. Only for a state in which every centred row has been zero.
  void restart_alpha(double alpha, Team& team);

  void hold_at_most(Index rows, Team& team) { state_.hold_at_most(rows, team); }

  // Appends features that have been 0 in every row so far.
  void add_features(Index count, Team& team);
  void select_targets(const Selection& selection);
  void archive(Archive archive);

  const Solver& solver(Team& team) const { return state_.solver(team); }
  const SqrtSolver& factor(Team& team) const { return state_.factor(team); }
  Vector diagonal(Team& team) const { return state_.diagonal(team); }
  const DualSolver* dual() const { return state_.dual(); }
  bool can_fail() const { return state_.can_fail(); }
  const Settings& settings() const { return settings_; }
  double alpha() const { return settings_.alpha; }
  // What the solver holds in place of this λ.
  double prior(double alpha) const { return forgetting_.prior(alpha); }
  double largest_alpha() const { return largest_alpha_; }
  // Lowering λ subtracts, and below this the difference would be rounding.
  double lowest_alpha() const {
    return (settings_.precision == Precision::kSingle ? 1e-4 : 1e-10) * largest_alpha_;
  }
  double weight() const { return weight_; }
  RowVector target_mean() const { return target_mean_.value(); }
  // Weights count as repeats of a row. Where they average below 1 they can only be relative, and
  // the mean weight counts as one observation.
  double unit_weight() const { return rows_ > weight_ && weight_ > 0 ? weight_ / rows_ : 1.0; }
  double observations() const { return weight_ / unit_weight(); }
  double degrees_of_freedom() const { return observations() - (settings_.intercept ? 1 : 0); }

  // About the cost of learning this many rows, with any restoration of the prior that they reach.
  double flops(Index rows) const;

 private:
  friend class RidgeLanes;

  // Moves the totals past a row. Returns its share of the weight, and the weight that it is learned
  // with.
  std::pair<double, double> count_row(double& total, double& positive, double w) const {
    const double f = forgetting_.factor();
    // Long runs of weightless rows must not fade the total into subnormal numbers.
    const double earlier = total > 1e-200 ? f * total : total;
    total = earlier + w;
    positive = f * positive + (w != 0 ? std::copysign(1.0, w) : 0.0);
    const double share = w != 0 ? w / total : 0.0;
    return {share, settings_.intercept ? earlier * share : w};
  }
  // Whether it has a mean, and suits the kernels of kernels/narrow.hpp.
  bool is_narrow(Index most_features) const {
    return settings_.features <= most_features &&
           settings_.targets <= kernels::kMostNarrowTargets && weight_ > 0 &&
           settings_.solver == SolverKind::kSquareRoot && !dual();
  }
  Forecast learn_lone(const double* row, const double* target, double weight, Team& team);
  Forecast forecast_lone(const double* row, Team& team) const;
  Forecast lone_forecast() const;

  Forecast learn_rows(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                      Team& team, const Projection* known, Matrix* as_learned);
  Forecast forecast_rows(const MatrixIn& rows, Team& team) const;
  void forget_solutions();
  Forecast reserve_forecast(Index count) const;
  void start_means(const double* row, const double* target);
  template <class Take>
  void centre_and_count(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                        double* baseline, const Take& take);
  void restore_prior(Team& team);
  RowVector target_squares(Team& team) const;

  Settings settings_;
  Forgetting forgetting_;
  RidgeState state_;
  RunningMean feature_mean_;
  RunningMean target_mean_;
  double weight_ = 0;
  double rows_ = 0;  // Of positive weight, faded like the weight.

  // Subtraction leaves rounding errors of the size of the largest values that the state has held.
  double largest_alpha_;
  Vector peak_pivots_;
  RowVector peak_squares_;

  mutable std::optional<Matrix> theta_;
  mutable struct {
    double baseline[kernels::kMostNarrowTargets], signal[kernels::kMostNarrowTargets], leverage;
  } lone_ = {};
  mutable Uncopied<Digest> digest_;
  mutable Scratch baseline_, signal_, leverage_, centred_rows_, centred_targets_, row_weights_,
      inflations_;
};

// Why rows cannot be unlearned.
[[noreturn]] void throw_no_weight_left();
[[noreturn]] void throw_not_learned();
[[noreturn]] void throw_rows_dwarf_the_rest();

}  // namespace kforward
