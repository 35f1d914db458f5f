// Ridge regression on a stream: the normal equations, with an intercept and forgetting around them.
#pragma once

#include "kforward/base/uncopied.hpp"
#include "kforward/kernels/forecast.hpp"
#include "kforward/kernels/narrow.hpp"
#include "kforward/ridge/centring.hpp"
#include "kforward/ridge/equations.hpp"
#include "kforward/ridge/forgetting.hpp"
#include "kforward/ridge/running_solution.hpp"

namespace kforward {

class Ridge {
 public:
  struct Settings {
    Index features;
    Index targets;
    double alpha;
    bool intercept;
    SolverKind solver;
    Precision precision;
    std::optional<Index> most_held = std::nullopt;  // Rows, without forgetting. See equations.hpp.
    // Whether look-aheads and error bars are those of a λ that is chosen from the rows.
    bool automatic = false;
  };

  Ridge(const Settings& settings, const Forgetting& forgetting);
  // Of `rows` rows of weight 1, with these means of [x, y].
  Ridge(const Settings& settings, NormalEquations equations, const double* means, double rows);

  // Learns the rows in order. The forecast, valid until the next call, holds what each row would
  // have been told just before it was learned. `known` may hold project(centred(rows)).
  // `as_learned` receives the rows as they reach the solver, times √weight.
  Forecast learn(const Batch& batch, Team& team, const Projection* known = nullptr,
                 Matrix* as_learned = nullptr) {
    const bool lone = batch.size() == 1 && !as_learned && is_narrow(kernels::kMostLoneFeatures);
    return lone ? learn_lone(batch, team) : learn_rows(batch, team, known, as_learned);
  }
  Forecast forecast(const MatrixIn& rows, Team& team) const;

  // learn() for ridges that are alike but for λ and forgetting. Narrow ones share a kernel.
  static void learn_all(std::vector<Ridge>& ridges, const Batch& batch, Forecast* forecasts,
                        Team& team);

  // Learns rows at half the flops, with no forecast. Ask prefers_sums() first, and certify() after
  // the last block: if that is false the sums have cost digits, and the ridge is spoiled.
  // These are in ridge_sums.cpp. A column of sparse rows is `nonzero` in so much of their weight.
  void sum(const Batch& batch, Team& team);
  void sum(const SparseBatch& batch, const RowVector& nonzero, Team& team);
  // Learns all the rows of a fit, on their own side. set_alpha() must follow.
  void hold(const Batch& batch, const Selection& dormant);
  void prepare_sums(Team& team) { equations_.change().as_sums(team); }
  bool prefers_sums(Index rows) const {
    // Sums are always double, and so gain little on a factor in single precision.
    const bool is_single = settings_.precision == Precision::kSingle;
    return forgetting_.factor() == 1 && equations_->prefers_sums(is_single ? rows / 3 : rows);
  }
  [[nodiscard]] bool certify(Team& team) {
    return equations_.change_keeping_cache().certify(settings_.automatic, team);
  }

  // Rows relative to the running mean, or to their own first row while there is none.
  Matrix centred(const MatrixIn& rows) const;
  double feature_mean(Index j) const { return feature_mean_.value(j); }
  // Each of these four is one row.
  Matrix feature_mean() const { return feature_mean_.value(); }
  Matrix target_mean() const { return target_mean_.value(); }
  Matrix baseline() const;
  Matrix intercept(Team& team) const;
  const Matrix& coefficients(Team& team) const;
  const RunningSolution& running_solution(Team& team) const;

  // Between restorations of the prior, the solver holds A times this factor.
  double inflation() const { return forgetting_.inflation(); }
  // With which a look-ahead row counts in the solver. A λ that follows the scale of the weights
  // needs a look-ahead that does too.
  double lookahead_weight() const { return inflation() * relative_weight(); }
  double forgetting_factor() const { return forgetting_.factor(); }

  // (A + k·UᵀU)⁻¹ for the centred batch U: the paper's η, or η† if k is 0.
  Matrix learning_rate(const MatrixIn& batch, double k, Team& team) const;

  // The variances (n × m) of predictions with these leverages: s²·(h + 1/W), plus s² if `noisy`.
  Matrix variance(const double* leverage, Index count, bool noisy, Team& team) const;
  RowVector noise_variance(Team& team) const;  // s²

  // λ times each of the `sizes`, but never so far below an earlier penalty that the difference
  // would be rounding. A feature of size 0 keeps its penalty. With no sizes, they are all λ.
  Vector penalties_for(double alpha, const Vector& sizes) const;

  // The rest need the square-root solver and, but for the first, no forgetting. Those that throw
  // leave the state spoiled, so call them on a copy.
  // The `dormant` features, whose centred rows have all been 0, get the penalty λ.
  void set_alpha(double alpha, const Vector& sizes, const Selection& dormant, Team& team);
  void merge(const Ridge& other, Team& team);
  void unlearn(const Batch& batch, Team& team);
  void check_after_unlearning(Team& team) const;

  // For one-hot targets, weights of 1 and no forgetting: `changes` are added to the targets of rows
  // that were learned. The second takes a row for each that is held.
  void change_classes(const MatrixIn& rows, const MatrixIn& changes, Team& team);
  void change_held_targets(Matrix changes, Index centred_together, Team& team);
  // Likewise, at any weights: class `to` gains the rows of `from`, which the caller then drops.
  void join_classes(Index from, Index to, Team& team);

  // These replace penalties exactly, where every centred row has been 0: those of all features by
  // λ, and those of some by λ times their sizes.
  void restart_alpha(double alpha, Team& team);
  void restart_features(const Selection& features, const double* sizes, Team& team);
  void clear_mean(Index feature) { feature_mean_.clear(feature); }

  void set_automatic(bool automatic) { settings_.automatic = automatic; }
  void hold_at_most(Index rows, Team& team) { equations_.change().hold_at_most(rows, team); }

  // A place of −1 is a new feature, which has been 0 in every row so far.
  void select_features(const Selection& places, Team& team);
  void select_targets(const Selection& selection);
  void archive(Archive archive);

  const Solver& solver(Team& team) const { return equations_->solver(team); }
  const SqrtSolver& factor(Team& team) const { return equations_->factor(team); }
  const DualSolver* dual() const { return equations_->dual(); }
  Vector feature_squares(Team& team) const;  // The diagonal of A, less the prior.
  const GramSums* sums() const { return equations_->sums(); }
  bool can_fail() const { return equations_->can_fail(); }
  const Settings& settings() const { return settings_; }
  double alpha() const { return settings_.alpha; }
  const Vector& penalties() const { return penalties_; }
  double prior() const { return forgetting_.prior(); }  // The multiple of those in the solver.
  double largest_penalty() const { return largest_penalties_.maxCoeff(); }
  // Lowering a penalty subtracts, and below this share of it the difference would be rounding.
  double lowest_share() const { return settings_.precision == Precision::kSingle ? 1e-4 : 1e-10; }
  // The largest value that has been subtracted from, in this feature's row of A.
  double peak(Index j) const { return std::max(largest_penalties_[j], peak_pivots_[j]); }
  double weight() const { return forgetting_.weight(); }
  double rows() const { return forgetting_.rows(); }
  double unit_weight() const { return forgetting_.unit_weight(); }
  double observations() const { return weight() / unit_weight(); }
  double degrees_of_freedom() const { return observations() - (settings_.intercept ? 1 : 0); }

  // About the cost of learning this many rows, with any restoration of the prior that they reach.
  double flops(Index rows) const;

 private:
  struct Solutions {
    void reset() {
      theta.reset();
      running.value.reset();
    }

    std::optional<Matrix> theta;
    Uncopied<RunningSolution> running;
  };
  // Rows as the equations must learn them, and the inflation that each of them meets.
  struct Admitted {
    Batch batch;
    const double* inflations;
  };

  // Whether it has a mean, and suits the kernels of kernels/narrow.hpp.
  bool is_narrow(Index most_features) const {
    return settings_.features <= most_features &&
           settings_.targets <= kernels::kMostNarrowTargets && weight() > 0 &&
           settings_.solver == SolverKind::kSquareRoot && !dual();
  }
  double relative_weight() const { return settings_.automatic ? unit_weight() : 1.0; }
  Forgetting::Step count(Forgetting& counter, double weight) const;
  Forecast learn_lone(const Batch& row, Team& team);
  Forecast learn_rows(const Batch& batch, Team& team, const Projection* known, Matrix* as_learned);
  Forecast reserve_forecast(Index count) const;
  void start_means(const double* row, const double* target);
  Admitted admit(const Batch& batch, double* baseline);
  void restore_prior(Team& team);
  kernels::RunWeights count_run(const double* weights, Index count);
  void centre_run(RunningMean& mean, bool moves, const MatrixIn& rows,
                  const kernels::RunWeights& run, MatrixMap out);
  bool merge_sums(const Ridge& other, const Batch& between, Team& team);
  Vector target_squares(Team& team) const;

  Settings settings_;
  Forgetting forgetting_;
  Cached<NormalEquations, Solutions> equations_;
  Vector penalties_;          // The diagonal that is added to Σ w·xxᵀ.
  RunningMean feature_mean_;  // It stays 0 without an intercept.
  RunningMean target_mean_;

  // Subtraction leaves rounding errors of the size of the largest values that the state has held.
  // Unlearning rounds these up to powers of two, since their digits would give the rows back.
  Vector largest_penalties_;
  Vector peak_pivots_;
  RowVector peak_squares_;

  // Past the row and its targets, `x` and `y` stay 0. Clearing them each time would be slow.
  mutable struct {
    double x[kernels::kMostLoneFeatures], y[kernels::kMostNarrowTargets];
    double baseline[kernels::kMostNarrowTargets], signal[kernels::kMostNarrowTargets], leverage;
  } lone_ = {};
  mutable Scratch forecast_, centred_rows_, centred_targets_, row_weights_;
};

double power_of_two_above(double value);  // 0 for 0.

// Why rows cannot be unlearned.
[[noreturn]] void throw_no_weight_left();
[[noreturn]] void throw_not_learned();
[[noreturn]] void throw_rows_dwarf_the_rest();

}  // namespace kforward
