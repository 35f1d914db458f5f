// What is remembered of each series and profile, and the features that a row gets from it.
//
// A row passes three times: `look` describes it and changes nothing, `enter` notes its inputs, and
// `record` takes its label, once that is due. Only `record` sees a label.
//
// A regressor's lagged features are all guesses at the target: the latest labels, their means, each
// profile's, and each of those corrected by how far it missed the last label. They are given as
// differences from the last label, in two units: the whole stream's mean change, in which linear
// relations stay exact, and the series' own recent one, in which growing series and series of
// different sizes look alike.
#pragma once

#include "kforward/stream/design.hpp"

namespace kforward::stream {

// A row as the members see it.
struct View {
  double series = 0;
  Vector keys;  // One for each profile.
  double time = kNoTime;
  double out_of_order = 0;
  double has_lags = 0;
  double foreign = 0;  // 1 for a new series on a level of its own, where only its own units hold.
  double base = 0;     // The series' last known label.
  double given = 0;    // The same as it was given, even if wild.
  double unit = 1;     // Its recent mean change.
  Vector expected;     // The last label and the slow mean of each profile, then the plain forecast.
  Vector changing;     // The scaled values of those inputs.
  Vector plain;        // [inputs, profiles' means] and, for a classifier, changes
  Vector lagged;       // [guesses or earlier classes, changes, elapsed time, inputs]
  Vector relative;     // The same in the series' own units. Regressors only.

  template <class Visit>
  void each(const Visit& visit) {
    visit(series, keys, time, out_of_order, has_lags, foreign, base, given, unit, expected,
          changing, plain, lagged, relative);
  }
};

// The sizes of a series' recent errors.
struct Errors {
  double usual;
  Vector hints;  // Features that tell how this row's may differ.
};

class History {
 public:
  History(const Settings& settings, Design design);

  const Design& design() const { return design_; }
  Index series_count() const { return series_.size(); }
  View blank_view() const;
  // How many of the lagged features come before the inputs.
  Index memory_width() const;
  Index hint_count() const { return 5 + static_cast<Index>(profiles_.size()); }

  // Everything but the lagged features, which may use the forecast of a member that has none.
  View look(const Row& row) const;
  void add_lags(View& view, double plain_forecast) const;
  Errors errors(const View& view, double forecast) const;
  // Whether the series has too few errors to tell a wild label by.
  bool is_young(const View& view) const;

  void enter(const Row& row, const View& view);
  // The share of this label's error that is to be believed: 1 unless it is wild.
  double trust(const View& view, double label, double forecast, double deviation);
  // `label` is what is believed of the given one.
  void record(const View& view, double given, double label, double forecast);
  // For a row that has no label: its forecast stands in, and a classifier's lags lapse.
  void record_guess(const View& view, double forecast);

  void archive(Archive archive);

 private:
  struct Series {
    double rows = 0;  // Entered in order ...
    double due = 0;   // ... and recorded.
    double lapsed = 0;
    double latest_time = kNoTime, stray_time = kNoTime, label_time = kNoTime;
    double change = 0;
    double moves = 0, log_move = 0;  // Of the changes that are not zero.
    double judged = 0, fast_error = 0, slow_error = 0;
    double wild_run = 0;
    double given = 0;                                         // The last label.
    double lowest = kLargestValue, highest = -kLargestValue;  // Of those that were believed.
    Profile labels;
    Vector recent;     // The latest labels, newest first.
    Vector surprises;  // For each expected value: how far it missed the last label, and lately.
    Vector inputs;     // For each changing input: see InputMemory.

    double typical_move() const { return moves > 0 ? std::exp(log_move) : 0; }

    template <class Visit>
    void each(const Visit& visit) {
      labels.each([&](auto&... own) {
        visit(rows, due, lapsed, latest_time, stray_time, label_time, change, moves, log_move,
              judged, fast_error, slow_error, wild_run, given, lowest, highest, recent, surprises,
              inputs, own...);
      });
    }
  };

  Index profile_count() const { return static_cast<Index>(profiles_.size()); }
  Index change_count() const { return length(design_.changing) * (2 + design_.late); }
  Index label_width() const;
  const Profile& profile(const View& view, Index p) const {
    return profiles_[static_cast<std::size_t>(p)].find(view.keys[p]);
  }
  double lag(const Series& series, Index distance) const;
  double elapsed(const Series& series, const View& view) const;
  double usual_error(const Series& series) const;
  void write_changes(const Series& series, const View& view, bool local, double* out) const;
  void write_guesses(const Series& series, const View& view, double* out) const;
  void write_classes(const Series& series, const View& view, double* out) const;
  void advance(Series& series, const View& view, double label, bool real);

  bool classifier_;
  Index time_column_;
  Design design_;
  Keyed<Series> series_;
  std::vector<Keyed<Profile>> profiles_;
};

}  // namespace kforward::stream
