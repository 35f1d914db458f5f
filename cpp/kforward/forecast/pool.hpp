// What origins of one kind have in common: ridges that correct the smoothers, the mixture of those
// members, and the bands around it.
//
// An origin is judged and learned once its whole horizon has passed. Its members forecast with the
// coefficients that were in force at the origin, so no label is judged by a ridge that knew it.
#pragma once

#include "kforward/forecast/features.hpp"
#include "kforward/forecast/pooled_ridge.hpp"
#include "kforward/series/bands.hpp"

namespace kforward::forecast {

// Sums over judged forecasts, with a row for each step.
struct Scores {
  enum Column { kCount, kError, kNaiveError, kSquares, kNaiveSquares, kCovered, kColumns };
  static constexpr double kTail = 0.05;  // On each side of the band that is scored.

  explicit Scores(Index horizon) : sums(Matrix::Zero(horizon, kColumns)) {}
  void add(Index step, double label, double forecast, double naive, Interval band);

  Matrix sums;
};

inline bool is_learnable(const Outlook& outlook) { return outlook.has_varied && outlook.age >= 3; }

class Pool {
 public:
  enum Kind {
    kUsual,   // Its errors are squashed, so it forecasts about the median.
    kTimed,   // The same, for origins at one time of day, where a step is one too.
    kCounts,  // It forecasts the mean, so that forecasts add up.
    kKinds
  };
  static constexpr Index kMostOrigins = 64;  // In one call.

  // Memory that a caller lends, and keeps for the next call.
  struct Workspace {
    Scratch windows, cases;
    FeatureMap::Workspace window_nodes, case_nodes;
  };

  Pool(Kind kind, Features features, Index seed);

  // With the same widths.
  void set_features(const Features& features) { features_ = features; }
  Index judged() const { return judged_; }
  // Writes, for each origin and step, the forecast and then its quantiles at these shares.
  void forecast(const Origin* origins, Index count, const std::vector<double>& shares,
                double* const* out, Workspace& work, Team& team) const;
  // Of origins whose horizon ends at this period. Each is judged at so many of its steps, and adds
  // to the bands if it is among the first `banded` of the period.
  void learn(const Origin* origins, Index count, Index period, Index steps, Index banded,
             Scores& scores, Workspace& work, Team& team);
  // `pace` is the origins that a period usually brings.
  void end_period(Index period, double pace, Index steps, Team& team);

  void archive(Archive archive);

 private:
  struct Trial;

  bool is_timed() const { return kind_ == kTimed; }
  Index members() const { return 2 + PooledRidge::kMembers * (1 + steps_.has_value()); }
  Trial attempt(const Origin* origins, Index count, Index steps, Index period, Workspace& work,
                Team& team) const;
  Index step_group(Index step) const;
  Index band_group(const Path& path, Index step, double forecast) const;
  double band_factor(const Outlook& outlook) const;
  double band_scale(const Path& path, Index step) const;
  double quantile(const Path& path, Index step, double forecast, double share) const;
  void squash(double* errors, Index count) const;
  void weigh();

  Kind kind_;
  Features features_;
  PooledRidge window_;
  std::optional<PooledRidge> steps_;
  Index judged_ = 0;
  // A row for each group of steps. The last column of the losses counts their errors.
  Matrix losses_, weights_;
  double typical_ = 1;       // The best member's mean loss.
  double fresh_errors_ = 0;  // Since the weights were made.
  series::StepBands bands_;
};

}  // namespace kforward::forecast
