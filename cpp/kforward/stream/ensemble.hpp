// The members of one design, mixed by their recent errors, and the labels that they wait for.
//
// A member's weight is (least loss / own loss)^12, or ^16 in a classifier, for losses that fade:
// squared errors in units of the series' usual one, or a classifier's log loss. A regressor's
// weights also have the sixth power of that ratio for absolute errors over a longer past. Every
// loss is that of a forecast as it was issued, so members, intervals and probabilities are all
// judged at the delay in force.
//
// A label that is due is *recorded* at once, as a lag of its own series. It is then *shared*: the
// members and the bands, which serve all series, learn it. In a panel that waits for a row of
// a later time, so that no series hears of the others' present.
#pragma once

#include "kforward/stats/probabilities.hpp"
#include "kforward/stream/ahead.hpp"

namespace kforward::stream {

// One row's forecast, with all that is needed to judge it when its label is due.
struct Forecast {
  // Whether it has a baseline to be compared with.
  bool is_judged() const { return informed && !row.is_first; }

  Features row;
  bool informed = false;   // Whether any label had been learned.
  Vector scores;           // Each member's forecast, or its score for each class.
  Vector mixed;            // The forecast, or each class's probability.
  double usual_error = 1;  // Of its series.
  double error_size = 1;   // What is expected of this row's ...
  Vector error_features;   // ... and from what.
  double label = 0;
  double weight = 0;  // 0 for no label.
  Moment moment;
  // The rest is a regressor's.
  double usual = 0;         // The forecast, were the row no peak.
  bool is_peak = false;     // See peaks.hpp.
  bool is_suspect = false;  // Whether a whole sample has shown its label to be an outlier.
  double doubt = 0;         // The part of `error_size` that is due to gaps, in inputs or in time.
  double near_size = 0;     // A floor under a far row's or a peak's. It is not saved.
  double unclipped = 0;     // What its clipped inputs would add along a line, if that is much.
  // These two are large, and a forecast is moved several times.
  std::shared_ptr<const Marks> marks;  // If the model is robust.
  std::shared_ptr<const Trial> trial;  // Its own if it is far, and otherwise the vantage's.

  void archive(RecordArchive& record);
};

class Ensemble {
 public:
  // What a history has made of a label.
  struct Verdict {
    double factor = 0;  // The robust one, on its weight.
    bool is_peak = false;
    bool is_odd = false, is_plausible = true;  // See History::Trust.
    bool for_path = false;                     // Whether the smoothers take it.

    void archive(RecordArchive& record) { record(factor, is_peak, is_odd, is_plausible); }
  };

  Ensemble(const Settings& settings, Design design);

  // These change nothing. `history` is this ensemble's own, or one that has run ahead.
  Forecast forecast(Row row, const History& history, Ahead::Paths& paths, Team& team) const;
  Forecast forecast(Row row, Team& team) const { return forecast(row, history_, paths_, team); }
  Interval band(const Forecast& forecast, double level) const;
  double deviation(const Forecast& forecast) const;
  // The share of that which is due to the model, and not to the noise.
  double uncertain_share(const Forecast& forecast) const;

  // A row goes through these in turn: release(), forecast(), issue() and take_in().
  void release(const Due& due);
  // If a whole sample shows the label to be a `suspect` outlier, it is set aside unless its series
  // is old enough to judge for itself.
  void issue(Row row, Forecast forecast, const Due& due, bool suspect, Team& team);
  void take_in(const Due& due, Team& team);
  // In place of all of them, for an ensemble that will be replaced before it is asked anything.
  void skim(Row row) { history_.pass(row); }
  // Makes the label, or else the forecast, a lag of that history.
  Verdict record(const Forecast& forecast, History& history) const;

  // A clocked row with no label leaves its period open for one that has it.
  bool waits_for(double weight) const { return weight > 0 || !history_.design().timing.clocked; }
  const History& history() const { return history_; }
  const Pending<Forecast>& pending() const { return pending_; }
  Index outputs() const { return std::max<Index>(1, classes_); }
  Index member_count() const { return length(members_); }
  Role role(Index m) const { return member(m).recipe.role; }
  bool takes_part(Index m, const Features& row) const {
    return !needs_lags(role(m)) ||
           (row.has_lags && (!row.far || history_.design().recurs() || role(m) == kLastLabel));
  }
  Vector weights(const Features& row) const;
  Index outliers() const { return outliers_; }

  void archive(Archive archive, Index most_classes);

 private:
  struct Member {
    Recipe recipe;
    double loss = 0;
    double long_loss = 0;
    OnlineSharpness sharpness = {};

    void archive(RecordArchive& record);
  };
  struct Recorded {
    Forecast forecast;
    Verdict verdict;

    void archive(RecordArchive& record) { record(forecast, verdict); }
  };
  // What a member regresses on. Its target is (label − origin)/unit.
  struct Regression {
    const Vector& features;
    double origin;
    double unit;
  };

  const Member& member(Index m) const { return members_[static_cast<std::size_t>(m)]; }
  Regression regression(Role role, const Features& row) const;
  Forecast blank_forecast(Features row) const;
  void make_models();
  bool is_mixed(Index m, const Features& row) const;
  // Gives it each member's scores and their mixture. Returns the members' shares.
  Vector score(Forecast& made, const History& history, const BufferedModel& plain,
               Team& team) const;
  void mix(Forecast& forecast, const Vector& shares) const;
  void size_error(Forecast& forecast, const Vector& shares, const History& history,
                  Team& team) const;
  void add_doubt(Forecast& forecast, Team& team) const;
  double widening(const Forecast& forecast) const;

  // In ensemble_learning.cpp.
  // All labels that have been recorded, but in a panel none that has the time `now`.
  void share(double now, Team& team);
  void add_classes(Index classes);
  void judge_class(const Forecast& forecast);
  void judge_target(const Forecast& forecast, double factor, Team& team);
  void share_peaks(const Forecast& forecast, const Verdict& verdict);
  void judge_members(const Forecast& forecast, double label);
  void learn(const Forecast& forecast, double weight, Team& team);

  Settings settings_;
  History history_;
  Index classes_;  // Among the labels learned, but at least 1. A regressor has 0.
  std::vector<Member> members_;
  std::vector<BufferedModel> models_;  // Of all members but the last label, which needs none.
  std::optional<BufferedModel> error_model_;
  series::Bands bands_;
  std::optional<Ahead> ahead_;  // For a regressor whose rows are in an order that matters.
  std::vector<Peaks> peaks_;    // Those that a panel's series share, from its first outlier on.
  double explained_ = 0;        // What the last row's clipped inputs added, if it was on that line.
  double persistence_ = 0;      // How often a class has been its series' last.
  mutable Ahead::Paths paths_;
  Pending<Forecast> pending_;
  std::deque<Recorded> recorded_;  // That are yet to be shared.
  double shared_at_ = kNoTime;
  Index learned_ = 0;
  Index outliers_ = 0;
};

}  // namespace kforward::stream
