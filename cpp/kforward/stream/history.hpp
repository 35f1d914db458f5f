// What is remembered of each series and profile, and the features that a row gets from it.
//
// A row passes three times: `features` describes it and changes nothing, `enter` notes its inputs,
// and `record` takes its label, once that is due. Only `record` sees a label.
//
// A regressor's lagged features are all naive forecasts of the target: the latest labels, their
// means, each profile's, and each of those corrected by its residual at the last label. They are
// given as differences from the last label, in two units: the whole stream's mean change, in which
// linear relations stay exact, and the series' own recent one, in which growing series and series
// of different sizes look alike.
#pragma once

#include "kforward/stream/design.hpp"

namespace kforward::stream {

// A row as the members see it.
struct Features {
  Key series = 0;
  std::vector<Key> keys;  // One for each profile.
  double time = kNoTime;
  bool out_of_order = false;
  bool has_lags = false;
  bool off_scale = false;  // A new series on a level of its own, where only its own units hold.
  double base = 0;         // The series' last known label.
  double given = 0;        // The same as it was given, even if it is an outlier.
  double unit = 1;         // Its recent mean change.
  double clipped = 0;      // How far its inputs were moved. It serves only the row's own forecast.
  Vector expected;  // The last label and the slow mean of each profile, then the plain forecast.
  Vector changing;  // The scaled values of those inputs.
  Vector plain;     // [inputs, profiles' means] and, for a classifier, changes
  Vector lagged;    // [naive forecasts or earlier classes, changes, elapsed time, inputs]
  Vector relative;  // The same in the series' own units. Regressors only.

  void archive(RecordArchive& record);
};

class History {
 public:
  History(const Settings& settings, Design design);

  const Design& design() const { return design_; }
  Index series_count() const { return series_.size(); }
  Features blank_features() const;
  // How many of the lagged features come before the inputs.
  Index memory_width() const;
  Index error_feature_count() const { return 5 + profile_count(); }

  // Everything but the lagged features, which may use the forecast of a member that has none.
  Features features(Row row) const;
  void add_lags(Features& row, double plain_forecast) const;
  // Returns the size of the series' recent errors, and writes features that tell how this row's
  // may differ. Those stay as they are until it has an error.
  double describe_errors(const Features& row, double forecast, double* out) const;
  // Whether the series has too few errors to tell an outlier by.
  bool is_young(const Features& row) const;

  void enter(Row values, const Features& row);
  // The robust factor of a label: the share of its error that is accepted, which is 1 unless it is
  // an outlier. Call it once for each label.
  double weigh(const Features& row, double label, double forecast, double error_size);
  // `label` is what is accepted of the given one.
  void record(const Features& row, double given, double label, double forecast);
  // For a row that has no label: its forecast is imputed, and a classifier's lags lapse.
  void record_missing(const Features& row, double forecast);

  void archive(Archive archive);

 private:
  // The labels of the rows that share a key.
  struct Profile {
    double error = 1;  // The recent size of its rows' errors, relative to their series'.
    Smoother labels;

    void archive(RecordArchive& record) { record(error, labels); }
  };

  struct Series {
    Index rows = 0;  // Entered in order ...
    Index due = 0;   // ... and recorded.
    bool lapsed = false;
    series::Clock clock;
    double label_time = kNoTime;
    double change = 0;
    Index moves = 0;      // The changes that are not zero ...
    double log_move = 0;  // ... and the mean logarithm of their sizes.
    Index errors = 0;
    double fast_error = 0, slow_error = 0;
    WideningFence<4> fence;
    double given = 0;                                         // The last label.
    double lowest = kLargestValue, highest = -kLargestValue;  // Of those that were accepted.
    Vector recent;                                            // The latest labels, newest first.
    Vector residuals;  // For each expected value: see Residual.
    Vector inputs;     // For each changing input: see InputMemory.
    Smoother labels;

    double typical_move() const { return moves > 0 ? std::exp(log_move) : 0; }
    Index pending() const { return rows - due; }
    void archive(RecordArchive& record);
  };

  Index profile_count() const { return length(profiles_); }
  Index change_count() const { return length(design_.changing) * (2 + design_.late); }
  Index label_width() const;
  const Profile& profile(const Features& row, Index p) const;
  Profile& use_profile(const Features& row, Index p);
  double lag(const Series& own, Index distance) const;
  double elapsed(const Series& own, const Features& row) const;
  double usual_error(const Series& own) const;
  void write_changes(const Series& own, const Features& row, bool local, double* out) const;
  void write_naive_forecasts(const Series& own, const Features& row, double* out) const;
  void write_classes(const Series& own, const Features& row, double* out) const;
  void advance(Series& own, const Features& row, double label, bool observed);

  bool classifier_;
  Index time_column_;
  Design design_;
  series::Store<Series> series_;
  std::vector<series::Store<Profile>> profiles_;
};

}  // namespace kforward::stream
