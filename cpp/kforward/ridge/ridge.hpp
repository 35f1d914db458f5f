// Ridge regression on a stream: a solver, with an intercept and forgetting around it.
#pragma once

#include <optional>
#include <variant>

#include "kforward/ridge/centring.hpp"
#include "kforward/ridge/sqrt_solver.hpp"
#include "kforward/ridge/woodbury_solver.hpp"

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
    double forgetting;
    bool intercept;
    bool woodbury;
    Precision precision;
  };

  explicit Ridge(const Settings& settings);

  // Learns the rows in order. The forecast, valid until the next call, holds what each row would
  // have been told just before it was learned. `known` may hold project(rows) if the rows reach
  // the solver unchanged. `as_learned` receives them as they do reach it, times √weight.
  Forecast learn(const MatrixIn& rows, const MatrixIn& targets, const double* weights, Team& team,
                 const Projection* known = nullptr, Matrix* as_learned = nullptr);
  Forecast forecast(const MatrixIn& rows, Team& team) const;

  // Rows relative to the running mean, or to their own first row while there is none.
  Matrix centred(const MatrixIn& rows) const;
  RowVector baseline() const;
  RowVector intercept(const Matrix& theta) const;
  const Matrix& coefficients(Team& team) const;

  // Between restorations of the prior, the solver holds A times this factor.
  double inflation() const { return inflation_; }

  // (A + k·UᵀU)⁻¹ for the centred batch U: the paper's η, or η† if k is 0.
  Matrix learning_rate(const MatrixIn& batch, double k, Team& team) const;

  // Predictive variances (n × m) of rows with these leverages: s²·(1 + h + 1/W).
  Matrix variance(const double* leverage, Index count) const;

  // The rest need the square-root solver and no forgetting. Those that throw leave the state
  // spoiled, so call them on a copy.
  void set_alpha(double alpha, Team& team);
  void merge(const Ridge& other, Team& team);
  void unlearn(const MatrixIn& rows, const MatrixIn& targets, const double* weights, Team& team);
  void check_after_unlearning(Team& team) const;

  // Between these two calls, learn() only adds rows to a Gram matrix, at half the flops and with
  // no forecast. If that turns out to have cost digits, the second returns false, and the state is
  // spoiled.
  void begin_summing(Team& team) { sums_ = factor().moments(team); }
  [[nodiscard]] bool end_summing(Team& team);
  bool is_summing() const { return sums_.size() > 0; }

  // Replaces λ exactly. Only for a state in which every centred row has been zero.
  void restart_alpha(double alpha);

  // Appends features that have been 0 in every row so far.
  void add_features(Index count);
  void select_targets(const Selection& selection);
  void archive(Archive archive);

  const Solver& solver() const;
  const SqrtSolver& factor() const { return std::get<SqrtSolver>(solver_); }
  const Settings& settings() const { return settings_; }
  double alpha() const { return settings_.alpha; }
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

 private:
  Solver& solver();
  SqrtSolver& factor() { return std::get<SqrtSolver>(solver_); }
  Forecast reserve_forecast(Index count) const;
  void learn_part(const MatrixIn& rows, const MatrixIn& targets, const double* weights, Index first,
                  Index count, Forecast& forecast, Team& team, const Projection* known,
                  Matrix* as_learned);
  void restore_prior(Team& team);
  RowVector target_squares(Team& team) const;

  Settings settings_;
  Index period_;  // Rows between restorations of the prior; 0 without forgetting.
  std::variant<SqrtSolver, WoodburySolver> solver_;
  RunningMean feature_mean_;
  RunningMean target_mean_;
  double weight_ = 0;
  double rows_ = 0;  // Of positive weight, faded like the weight.
  Index age_ = 0;    // Rows since the prior was restored.
  double inflation_ = 1;

  // Subtraction leaves rounding errors of the size of the largest values that the state has held.
  double largest_alpha_;
  Vector peak_pivots_;
  RowVector peak_squares_;

  Matrix sums_;
  Scratch summands_;
  mutable std::optional<Matrix> theta_;
  mutable Scratch baseline_, signal_, leverage_, centred_rows_, centred_targets_, row_weights_;
};

}  // namespace kforward
