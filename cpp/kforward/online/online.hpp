// What every learner does on a stream beyond predicting a batch and then learning it: labels that
// come late or never, deviations and probabilities on the way, and the robust loss.
//
// With a delay of D, the label of row t is learned just after row t + D is predicted. Labels are
// learned in order, and a call's delay holds for all that are pending, so a call with no delay
// learns those first. A call that needs none of this goes straight to the learner.
#pragma once

#include <optional>

#include "kforward/online/pending.hpp"
#include "kforward/online/robust_loss.hpp"

namespace kforward {

// Where a call's rows stand among those that the caller gave. Skipped rows leave gaps.
struct Timing {
  Index delay = 0;
  Index length = 0;                      // With the gaps.
  const std::int64_t* places = nullptr;  // Of the labelled rows, rising. Null if there is no gap.
  const Rows* unlabelled = nullptr;      // Their outputs follow those of the labelled rows.
  const std::int64_t* unlabelled_places = nullptr;

  Index place(Index row) const { return places ? places[row] : row; }
  Index unlabelled_rows() const { return unlabelled ? unlabelled->rows() : 0; }
  // Beyond every other if there is no such row.
  Index unlabelled_place(Index row) const {
    return row < unlabelled_rows() ? unlabelled_places[row] : length;
  }
};

class Online {
 public:
  Online(std::unique_ptr<OnlineLearner> learner, bool robust);
  Online(const Online& other);
  Online(Online&&) = default;

  OnlineLearner& learner() { return *learner_; }

  // Under the robust loss, one pass as a stream finds the weights that the fit then uses.
  void fit(const Stream& stream, const Call& call);
  void learn(const Stream& stream, const Outputs& outputs, const Call& call);
  // If it throws, a prefix of the rows has been learned or is pending.
  void prequential(const Stream& stream, const Timing& timing, const Query& query,
                   const Outputs& outputs, const Call& call);
  void learn_pending(const Call& call);
  Index pending() const { return pending_.size(); }
  bool learns_row_quickly() const;

  void select_targets(const Selection& selection);
  void add_features(Index count, Team& team);
  void archive(Archive archive);

  // These are the learner's own.
  void predict(const Rows& rows, const Query& query, const Outputs& outputs,
               const Call& call) const {
    learner_->predict(rows, query, outputs, call);
  }
  Description describe(const std::string& name, const Call& call) const {
    return learner_->describe(name, call);
  }
  Index features() const { return features_; }
  Index targets() const { return learner_->targets(); }
  Index rows_seen() const { return learner_->rows_seen(); }
  Index head_count() const { return learner_->head_count(); }
  bool classifies() const { return classifies_; }
  bool predicts_row_quickly() const { return learner_->predicts_row_quickly(); }
  bool answers_row_quickly() const { return learner_->answers_row_quickly(); }

 private:
  class Pass;

  struct Forecast {
    double weight;
    Vector row;
    Vector target;
    Vector record;  // What the learner noted of its forecast.

    void archive(RecordArchive& table);
  };

  // For classes that are appended, or dropped from the end.
  void resize_pending();

  std::unique_ptr<OnlineLearner> learner_;
  Index features_;  // Kept here, like the next, because a single row asks for them several times.
  bool classifies_;
  Pending<Forecast> pending_;
  std::optional<RobustLoss> robust_;
  Scratch rows_, targets_, learned_targets_, ones_;
};

}  // namespace kforward
