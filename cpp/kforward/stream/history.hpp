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
#include "kforward/stream/peaks.hpp"

namespace kforward::stream {

// A row as the members see it.
struct Features : Place {
  // An input that is missing or was clipped.
  struct Guess {
    Index place;
    double mean;      // Its recent one.
    double distance;  // From what stands in for it: a likely size, or the true one if ...
    bool is_known;    // ... it was only clipped.
  };

  Key series = 0;
  std::vector<Key> keys;  // One for each profile.
  Index distance = 1;     // From its series' last known label.
  bool far = false;       // Whether that is beyond what the lags have been learned on.
  bool has_lags = false;
  bool off_scale = false;  // A series on a level of its own, where only its own units hold.
  double base = 0;         // The series' last known label.
  double given = 0;        // The same as it was given, even if it is an outlier.
  double seasonal = 0;     // Its last label in the same period of the season.
  double move = 1;         // The typical size of its changes that are not 0.
  double unit = 1;         // Its recent mean change.
  // These serve only the row's own forecast, and are not saved.
  bool after_jump = false;  // Whether the row before was an outlier, which the lags have followed.
  bool is_first = false;    // Whether it is of a panel's series that has no label yet.
  double overdue = 1;       // The distance, beside the usual one.
  double clipped = 0;       // How far its inputs were moved.
  std::vector<Guess> guesses;
  Vector expected;  // The last label and the slow mean of each profile, then the plain forecast.
  Vector changing;  // The scaled values of those inputs.
  Vector plain;     // [inputs, profiles' means] and, for a classifier, changes
  Vector lagged;    // [naive forecasts or earlier classes, changes, elapsed time, inputs]
  Vector relative;  // The same in the series' own units. Regressors only.

  void archive(RecordArchive& record);
};

class History {
 public:
  // What a series' labels say of its next ones.
  struct Level {
    double last, slow;
    double plain;  // The forecast of the member without lags ...
    // ... and what its last residual and its recent ones would add, as sums and then as factors.
    std::array<double, 4> residuals;
    // The last label, and the fast and slow means, of each profile.
    std::array<std::optional<std::array<double, 3>>, 3> profiles;
    bool is_sparse;  // Whether it often stands still, as slow sales do.
  };
  // What is made of a label. Both are 1 unless it is an outlier.
  struct Trust {
    double weight = 1;
    double share = 1;                          // Of its error, which the lags take.
    bool is_odd = false, is_plausible = true;  // For Peaks.
  };

  History(const Settings& settings, Design design);
  // One that runs ahead of `base`, which must outlive it and stay as it is.
  static History over(const History& base);
  History blank() const { return {*settings_, design_}; }

  const Design& design() const { return design_; }
  Index series_count() const { return series_.size(); }
  Features blank_features() const;
  // How many of the lagged features come before the inputs.
  Index memory_width() const;
  Index error_feature_count() const { return 5 + profile_count(); }

  // Everything but the lagged features, which may use the forecast of a member that has none.
  // A later history may have `placed` the row.
  Features features(Row row, const Features* placed = nullptr) const;
  // The rows of all series that would come between the last and this one.
  Index rows_before(Row row) const;
  bool has_leapt(const Features& row) const { return series_.find(row.series).course.has_leapt; }
  Level level(const Features& row) const;
  double usual_error(const Features& row) const { return usual_error(series_.find(row.series)); }
  std::optional<Peaks::Expected> expected_peak(const Features& row, const Marks& marks,
                                               double usual) const;
  void add_lags(Features& row, double plain_forecast) const;
  // Returns the size of the series' recent errors, and writes features that tell how this row's
  // may differ. Those stay as they are until it has an error.
  double describe_errors(const Features& row, double forecast, double* out) const;
  // Whether the series has too few errors to tell an outlier by.
  bool is_young(const Features& row) const;

  // Every row passes. One that is to be recorded must then enter.
  void pass(Row values);
  void enter(Row values, const Features& row);
  // Call one of these once for each label: the second for one that is the peak that was expected.
  // An outlier is `certain` if a whole sample has shown it to be one.
  Trust weigh(const Features& row, const Marks& marks, double label, double forecast,
              double error_size, bool certain);
  void note_peak(const Features& row, const Marks& marks, double label, double forecast);
  // `label` is what is accepted of the given one.
  void record(const Features& row, double given, double label, double forecast);
  // For a row that has no label, or one that is `given` and set aside: its forecast is imputed.
  void record_missing(const Features& row, double forecast, std::optional<double> given = {});

  // The inputs' scales are the design's to save, unless this is a copy that has its `own`.
  void archive(Archive archive, bool own = false);

 private:
  static constexpr Index kYoungRows = 16;
  // What a series keeps of one input: three values to compare it with, and the usual size of each
  // difference.
  enum InputMemory { kPrevious, kMean, kAtLastLabel, kSizes, kInputMemory = 2 * kSizes };
  // What it keeps of one expected value: its residual at the last label, and the recent means of
  // the residual and of the value.
  enum Residual { kLastResidual, kRecentResidual, kRecentValue, kResidual };

  // What it keeps of one number, to fill a gap with: its last value, how many it has had, the gaps
  // since, and the recent distances of a value from the last and from the mean.
  enum LastInput { kValue, kValues, kGaps, kFromLast, kFromMean, kLastInput };

  // The labels of the rows that share a key.
  struct Profile {
    double error = 1;  // The recent size of its rows' errors, relative to their series'.
    Smoother labels;

    void archive(RecordArchive& record) { record(error, labels); }
  };

  struct Series {
    Course course;        // The periods that have been entered ...
    Index due = 0;        // ... and those recorded.
    bool lapsed = false;  // Whether a classifier's last row had no label.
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
    Index unlabelled = 0;            // The recorded periods since its last label.
    Index pending_skips = 0;         // Of the pending periods, those with no row.
    Index last_row = 0, stride = 0;  // Its latest row's number in the stream, and the step to that.
    double before_given = 0;         // The label before the last.
    bool has_jumped = false;  // Whether the last was a plausible outlier, and the first of its run.
    Vector last_inputs;       // For each of the first numbers: see LastInput.
    Vector season;            // The last label that was given for each of its periods, or kNoTime.

    double typical_move() const { return moves > 0 ? std::exp(log_move) : 0; }
    Index pending() const { return course.periods - due; }
    void archive(RecordArchive& record);
  };

  Index profile_count() const { return length(profiles_); }
  Index change_count() const { return length(design_.changing) * (2 + design_.late); }
  Index label_width() const;
  const Profile& profile(const Features& row, Index p) const;
  Profile& use_profile(const Features& row, Index p);
  // The row with each gap in a persistent input filled by its last value, or the row itself.
  Row filled(Row values, const Series& own, std::vector<double>& copy, Features& row) const;
  void remember_inputs(Row values, Series& own) const;
  // Whether a label is of a size that its series could really have.
  bool is_plausible(const Series& own, double label, double times = 1) const;
  void note_given(Series& own, const Features& row, double given) const;
  void skip(Series& own, const Features& row, double label) const;
  double lag(const Series& own, const Features& row, Index distance) const;
  Index usual_distance(const Series& own) const;
  double elapsed(const Series& own, const Features& row) const;
  double usual_error(const Series& own) const;
  void write_changes(const Series& own, const Features& row, bool local, double* out) const;
  void write_naive_forecasts(const Series& own, const Features& row, double* out) const;
  void write_classes(const Series& own, const Features& row, double* out) const;
  void advance(Series& own, const Features& row, double label, bool observed);

  struct Over {};
  History(const History& base, Over);

  std::shared_ptr<const Settings> settings_;
  bool classifier_;
  Design design_;
  series::Store<Series> series_;
  std::vector<series::Store<Profile>> profiles_;
  series::Store<Peaks> peaks_{Peaks(), 8192};  // Of the last series that have had an outlier.
  Index entered_ = 0;
  // Of the runs of plausible outliers: how many have begun, and how many have gone on.
  double runs_ = 0, lasting_runs_ = 0;
};

}  // namespace kforward::stream
