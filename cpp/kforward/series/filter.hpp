// All that a series remembers of its past by recursion, and the forecast that this gives alone.
//
// The bank runs on the values and, while all of them have been positive, on their logarithms. On
// each scale it gets the series less its effects. The likelihood mixes the two scales as well.
#pragma once

#include "kforward/series/bank.hpp"
#include "kforward/series/effects.hpp"
#include "kforward/series/frequency.hpp"
#include "kforward/series/timeline.hpp"

namespace kforward::series {

constexpr Index kLongestHorizon = 1024, kLongestSeason = 10'080, kMostSeasons = 4;

// What the filters of all series share.
struct FilterDesign {
  // The first season is the bank's, unless it is too long.
  FilterDesign(Frequency clock, std::vector<double> lengths, Index input_count, Selection with_units,
               Matrix members);
  static Index bank_season(const std::vector<double>& seasons);

  // Regressors are [inputs, squares of the first numbers, calendar, long seasons' profiles].
  Index given() const { return inputs + curves; }
  Index regressors() const { return given() + calendar + static_cast<Index>(long_seasons.size()); }
  // The periods in which a series' smoothers may start again; see Filter::restart.
  Index youth() const { return std::max<Index>(48, 6 * bank.season()); }
  void write_calendar(Index period, double* out) const;

  Frequency frequency;
  std::vector<double> seasons;
  Index inputs;
  Selection numbers;  // The inputs that have units. The others are indicators.
  Index curves;
  Bank bank;
  std::vector<double> long_seasons;
  double year = 0;  // In periods, if it is a long season.
  Index calendar = 0;
};

// What one series has shown of its inputs.
struct InputLevels {
  explicit InputLevels(Index count);

  void learn(const double* row);
  // The regressors that a row gives. It may be null, and a gap takes the last value.
  void write(const FilterDesign& design, const double* row, double* out) const;
  double deviation(Index j) const { return std::sqrt(variances[j]); }
  void archive(RecordArchive& record) { record(first, last, means, variances, counts); }

  Vector first, last, means, variances, counts;
};

// A forecast from one origin, which still lacks the effects of the inputs. In a live stream those
// are known for certain only when their periods have come.
struct Outlook {
  Outlook(const FilterDesign& design, Index steps);

  Index steps() const { return unrest.size(); }
  // What a unit of an input adds to a forecast of this value.
  double input_effect(Index j, double value) const {
    return (1 - log_share) * effects[j] + log_share * value * effects[effects.size() / 2 + j];
  }
  void resolve(const FilterDesign& design, const Timeline& known, double* values, double* deviations) const;
  void archive(RecordArchive& record);

  Index origin = 0;
  Index age = 0;
  bool whole = false;      // Whether all values have been whole numbers.
  bool counts = false;     // Whether they are counts, or demand, that is mostly noise.
  bool has_varied = false;
  double least = 0, most = 0;  // No forecast is beyond these.
  double log_share = 0;        // The weight of the logarithmic scale.
  double mean = 0, last_value = 0;
  double unit = 1;  // Of counts: 1, unless they are large.
  double lump = 1;  // The usual size of a demand.
  double last_error = 0, recent_error = 1;  // In deviations. The second is a size.
  Vector paths;                             // The means and the deviations, on each scale.
  Vector unrest;  // The usual errors at each step's place in the season, relative to the series'.
  Vector effects;  // The coefficients of the given regressors, on each scale.
  InputLevels inputs;
};

class Filter {
 public:
  explicit Filter(const FilterDesign& design);

  Index age() const { return scales_[0].bank.age; }
  Index last_period() const { return period_; }
  // For a period that has a value. It reads none of a later period.
  void learn(const FilterDesign& design, Index period, const Timeline& values, const Timeline& inputs);
  // For the periods after `origin`, which is no earlier than the last value.
  Outlook outlook(const FilterDesign& design, Index origin, Index steps) const;

  void archive(RecordArchive& record);

 private:
  struct Scale {
    Bank::State bank;
    Effects effects;
    Vector profiles;  // For each long season: a slow level, and each phase's distance from it.

    void archive(RecordArchive& record) { record(bank, effects, profiles); }
  };

  void write_profiles(const FilterDesign& design, const Scale& scale, Index place, double* out) const;
  void learn_profiles(const FilterDesign& design, Scale& scale, Index place, double value) const;
  void restart(const FilterDesign& design, const Timeline& values, const Timeline& inputs);
  void describe(double value);
  bool are_counts(const FilterDesign& design) const;

  Scale scales_[2];
  Index first_period_ = 0, period_ = 0;
  bool positive_ = true, negative_ = false, whole_ = true;
  double last_value_ = 0, lowest_ = 0, highest_ = 0;
  double mean_ = 0, mean_square_ = 0, zeros_ = 0;  // These fade.
  double log_jacobian_ = 0;
  double last_error_ = 0, recent_error_ = 1, slow_error_ = 1;
  Vector phase_errors_;  // The squared errors at each phase, relative to the series'.
  InputLevels inputs_;
};

}  // namespace kforward::series
