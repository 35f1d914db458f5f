// The members of one design, mixed by their recent errors, and the labels that they wait for.
//
// A member's weight is (least loss / own loss)^12, or ^16 in a classifier, for losses that fade:
// squared errors in units of the series' usual one, or a classifier's log loss. A regressor's
// weights also have the sixth power of that ratio for absolute errors over a longer past. Every
// loss is that of a forecast as it was issued, so members, intervals and probabilities are all
// judged at the delay in force.
#pragma once

#include "kforward/online/pending.hpp"
#include "kforward/series/bands.hpp"
#include "kforward/stats/probabilities.hpp"
#include "kforward/stream/buffered_model.hpp"

namespace kforward::stream {

// One row's forecast, with all that is needed to judge it when its label is due.
struct Forecast {
  Features row;
  bool informed = false;   // Whether any label had been learned.
  Vector scores;           // Each member's forecast, or its score for each class.
  Vector mixed;            // The forecast, or each class's probability.
  double usual_error = 1;  // Of its series.
  double error_size = 1;   // What is expected of this row's ...
  Vector error_features;   // ... and from what.
  double label = 0;
  double weight = 0;  // 0 for no label.

  void archive(RecordArchive& record);
};

class Ensemble {
 public:
  Ensemble(const Settings& settings, Design design);

  // Changes nothing. `history` is this ensemble's own, or a copy that has run ahead.
  Forecast forecast(Row row, const History& history, Team& team) const;
  // Makes a forecast pending. If a whole sample shows its label to be a `suspect` outlier, that is
  // dropped unless its series is old enough to judge for itself.
  void issue(Row row, Forecast forecast, double label, double weight, bool suspect = false);
  // Makes the label, or else the forecast, a lag of that history. Returns the robust factor.
  double record(const Forecast& forecast, History& history) const;
  void learn_due(Index delay, Team& team);

  const History& history() const { return history_; }
  const Pending<Forecast>& pending() const { return pending_; }
  const series::Bands& bands() const { return bands_; }
  Index outputs() const { return std::max<Index>(1, classes_); }
  Index member_count() const { return length(members_); }
  Role role(Index m) const { return member(m).recipe.role; }
  bool takes_part(Index m, const Features& row) const {
    return !needs_lags(role(m)) || row.has_lags;
  }
  Vector weights(const Features& row) const;
  // The size of error that is expected of a row, with what its clipped inputs may hide.
  double error_size(const Forecast& forecast) const;
  // The share of that which is due to the model, and not to the noise.
  double uncertain_share(const Forecast& forecast) const;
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
  void mix(Forecast& forecast, const Vector& shares) const;
  void size_error(Forecast& forecast, const Vector& shares, const History& history,
                  Team& team) const;
  void add_classes(Index classes);
  void judge_class(const Forecast& forecast);
  void judge_target(const Forecast& forecast, double factor, Team& team);
  void learn(const Forecast& forecast, double weight, Team& team);

  Settings settings_;
  History history_;
  Index classes_;  // Among the labels learned, but at least 1. A regressor has 0.
  std::vector<Member> members_;
  std::vector<BufferedModel> models_;  // Of all members but the last label, which needs none.
  std::optional<BufferedModel> error_model_;
  series::Bands bands_;
  Pending<Forecast> pending_;
  Index learned_ = 0;
  Index outliers_ = 0;
};

}  // namespace kforward::stream
