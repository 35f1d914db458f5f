// A series' own forecast, as its filter leaves it at an origin.
#pragma once

#include "kforward/series/filter_design.hpp"
#include "kforward/series/timeline.hpp"

namespace kforward::series {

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
  void resolve(const FilterDesign& design, const Timeline& known, double* values,
               double* deviations) const;
  void archive(RecordArchive& record);

  Index origin = 0;
  Index age = 0;
  Index pause = 0;        // From the last value to the origin.
  Index level_since = 0;  // The values before this period were on another level.
  bool whole = false;     // Whether all values have been whole numbers.
  bool counts = false;    // Whether they are counts, or demand, that is mostly noise.
  bool has_varied = false;
  double least = 0, most = 0;  // No forecast is beyond these.
  double log_share = 0;        // The weight of the logarithmic scale.
  double highest = 0, mean = 0, last_value = 0;
  double unit = 1;                          // Of counts: 1, unless they are large.
  double lump = 1;                          // The usual size of a demand.
  double last_error = 0, recent_error = 1;  // In deviations. The second is a size.
  Vector paths;                             // The means and the deviations, on each scale.
  Vector unrest;   // The usual errors at each step's place in the season, relative to the series'.
  Vector effects;  // The coefficients of the given regressors, on each scale.
  InputLevels inputs;
};

}  // namespace kforward::series
