// All that a series remembers of its past by recursion, and the forecast that this gives alone.
//
// The bank runs on the values and, while all of them have been positive, on their logarithms. On
// each scale it gets the series less its effects. The likelihood mixes the two scales as well.
#pragma once

#include "kforward/series/outlook.hpp"

namespace kforward::series {

class Filter {
 public:
  explicit Filter(const FilterDesign& design);

  Index age() const { return scales_[0].bank.age; }
  Index last_period() const { return period_; }
  // For a period that has a value. It reads none of a later period.
  void learn(const FilterDesign& design, Index period, const Timeline& values,
             const Timeline& inputs);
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

  void write_profiles(const FilterDesign& design, const Scale& scale, Index place,
                      double* out) const;
  void learn_profiles(const FilterDesign& design, Scale& scale, Index place, double value) const;
  void learn_value(const FilterDesign& design, Index period, const Timeline& values,
                   const Timeline& inputs);
  void restart(const FilterDesign& design, const Timeline& values, const Timeline& inputs);
  double outlier_limit(const FilterDesign& design, double deviation, Index phase) const;
  void note_error(double deviations, Index phase);
  void describe(double value);
  bool are_counts(const FilterDesign& design) const;

  Scale scales_[2];
  Index first_period_ = 0, period_ = 0, level_since_ = 0;
  bool positive_ = true, negative_ = false, whole_ = true;
  double last_value_ = 0, lowest_ = 0, highest_ = 0;
  double mean_ = 0, mean_square_ = 0, zeros_ = 0;  // These fade.
  Index outliers_in_run_ = 0;
  double log_jacobian_ = 0;
  double last_error_ = 0, recent_error_ = 1, slow_error_ = 1;
  Vector phase_errors_;  // The squared errors at each phase, relative to the series'.
  InputLevels inputs_;
};

}  // namespace kforward::series
