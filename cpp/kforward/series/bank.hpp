// A bank of small Kalman smoothers, of which every series has its own states.
//
// Each member is a structural model (Harvey 1989) with fixed ratios of noise: a level that wanders,
// a constant slope, a drift that dies out, and a season. Its gains depend only on how many values a
// series has had, so they are tabulated once for all series, and nothing is optimised. The scale of
// the noise is integrated out, which leaves a member the likelihood
//
//     −½·n·log(Σ e²/F) − ½·Σ log F
//
// for its errors e and their relative variances F. Both sums fade. The members are mixed by a power
// of that likelihood below 1, since none of them is the truth.
#pragma once

#include "kforward/base/records.hpp"
#include "kforward/kernels/smoothers.hpp"

namespace kforward::series {

class Bank {
 public:
  // A state grows with the season, so a longer one is left to effects.hpp.
  static constexpr Index kLongestSeason = 53;
  static constexpr Index kLongestSlowSeason = 12;

  // Of one series, on one scale.
  struct State {
    Vector values;  // See kernels/smoothers.hpp.
    Vector log_variances;
    Index age = 0;     // The values so far.
    Index gap = 0;     // The periods since the last of them.
    double count = 0;  // Of the errors, as they fade.
    Index best = 0;    // The member whose errors have been smallest.

    void archive(RecordArchive& record) { record(values, log_variances, age, gap, count, best); }
  };
  struct Expectation {
    double value;
    double deviation;
  };

  // The members' variances, a row for each. It is saved, since the states mean nothing without it.
  static Matrix usual_members(Index season);
  static bool are_members(const Matrix& members);

  Bank(Matrix members, Index season);

  const Matrix& members() const { return members_; }
  Index size() const { return shape_.count; }
  Index season() const { return shape_.season; }
  // Whether periods are so short, as hours are, that errors come in runs.
  bool is_quick() const { return season() > kLongestSlowSeason; }
  double memory() const { return shape_.memory; }
  State blank() const { return {Vector::Zero(shape_.size()), Vector::Zero(size())}; }

  // Of the next value, by the best member alone. It costs nothing, and serves to judge outliers.
  Expectation expect(const State& state, Index phase) const;
  void learn(State& state, Index phase, double value) const;
  void shift(State& state, double by) const { state.values.head(size()).array() += by; }
  // Fades the likelihoods, and leaves the forecasts.
  void forget(State& state, double kept) const;
  // For periods that have no value.
  void skip(State& state, Index periods) const;

  // Writes each member's noise variance, at least `least`, and the logarithm of its weight. For
  // `counts` that are mostly noise, trends and strong seasons need more evidence.
  void weigh(const State& state, double least, bool counts, double* variances, double* logs) const;
  // The power of the likelihood.
  double temper(const State& state) const;
  // The mixture's forecasts and their variances for the periods from the next on, at these phases.
  // The weights add up to 1.
  void forecast(const State& state, const double* weights, const double* variances,
                const Index* phases, Index steps, double* means, double* spreads) const;

 private:
  // A forecast's variance is a sum of such terms, each times a function of the step.
  enum Term { kFirst, kLinear, kDamped, kSquare, kCross, kDampedSquare, kDriftNoise, kTerms };

  void tabulate(Index member);
  Index row_for(const State& state) const { return std::min(state.age, gains_.rows() - 1); }

  Matrix members_;
  kernels::Smoothers shape_;
  Index line_ = -1;  // The member that is a straight line.
  // These have a row for each age. The last serves for all later ones.
  Matrix gains_, log_variances_, terms_;
  Vector priors_[2];  // The logarithms of the members' weights, for other series and for counts.
};

}  // namespace kforward::series
