// One basis, and the targets that share it. Rows wait until they fill a step, and count in
// predictions at once; or, if steps are taken in the background, once their step is done.
#pragma once

#include "kforward/gp/background.hpp"

namespace kforward::gp {

constexpr Index kRowsPerPrediction = 512;

class Expert {
 public:
  struct Prediction {
    Matrix means;
    Matrix deviations;  // Empty unless asked for.
  };

  // It is the one at `place` among `count`, which take turns at their steps in the background.
  Expert(Settings settings, Index place, Index count);

  // Call this on a new object.
  void fit(const Stream& stream, const Watcher& watch, const Call& call);

  // A row [x, y, weight] is learned in two moves, so that several experts learn it all or none. The
  // first does the work and may throw. The second returns whether any prediction has changed.
  void prepare(const RowVector& row, const Call& call);
  bool commit();
  void skip_row() { ++rows_seen_; }
  // Ends a call: starts a step that is due in the background, or waits a little for it.
  void keep_pace();

  // In the units of the data.
  Prediction predict(const MatrixIn& inputs, bool deviations, bool noisy, const Call& call) const;
  double bound(const Stream& stream, const Call& call) const;
  // Empty while there is no basis.
  Description describe(const std::string& name, const Call& call) const;

  void configure(const Options& options);
  void add_features(Index count, Team& team);
  void archive(Archive archive);

  Index targets() const { return settings_.targets; }
  Index rows_seen() const { return rows_seen_; }
  bool learns_row_quickly() const { return !settings_.background && !steps_next() && !restarts(); }
  bool predicts_row_quickly() const;

 private:
  // The process and the posterior with the waiting rows counted. Each depends on the state alone,
  // and not on when it was last brought up to date, so predicting changes no later result.
  struct Cache {
    std::optional<Learner> provisional;
    Index provisional_rows = 0;
    std::optional<Process> process;
    Index process_rows = 0;
    std::optional<Posterior> posterior;
    Index posterior_rows = 0;
    std::shared_ptr<const Posterior> from_background;  // In place of all of these.
  };

  // The waiting rows that count in predictions.
  Index counted() const { return settings_.background ? 0 : waiting_; }
  // Those learned, discounted by forgetting, and those that wait.
  double rows_held() const {
    return (learner_ ? learner_->rows() : 0) + static_cast<double>(waiting_);
  }
  bool has_basis() const { return learner_ || counted() > 0; }
  // Whether the next row drops a basis that was fitted to a handful of rows.
  bool restarts() const { return learner_ && learner_->blank() && settings_.learn_basis; }
  Index step_rows() const;
  // The rows within which a step in the background is done.
  Index turn_rows() const { return std::max<Index>(1, settings_.step_rows() / count_); }
  // Whether the next row brings a new learner.
  bool steps_next() const;
  // Nothing if the next step is the warm-up.
  std::shared_ptr<const Learner> predecessor() const { return stands_in_ ? nullptr : learner_; }
  // Writes a row after those that wait, without counting it.
  void stage(const RowVector& row, Index room);

  // What predictions come from. During the warm-up it is provisional.
  const Learner& learner(const Call& call) const;
  // Its basis, with any points that the waiting rows have added.
  const Basis& basis(const Call& call) const { return process(call).basis; }
  // With all whole chunks of the waiting rows.
  const Process& process(const Call& call) const;
  const Posterior& posterior(const Call& call) const;
  // The targets' units of deviation.
  RowVector spreads(const Call& call) const;
  // The mean and the variance of f, in scaled units.
  std::pair<Matrix, Matrix> moments(const MatrixIn& inputs, bool variances, const Call& call) const;
  Prediction predict_without_basis(Index rows, bool deviations, bool noisy) const;

  Settings settings_;
  Index place_;
  Index count_;
  std::shared_ptr<const Learner> learner_;  // Nothing during the warm-up.
  Matrix table_;                            // Its first `waiting_` rows wait for the next step.
  Index waiting_ = 0;
  Index rows_seen_ = 0;
  DeviationFactors calibration_;

  Index stepping_ = 0;      // Of the waiting rows, those whose step is under way in the background.
  bool in_turn_ = false;    // Once such a step has begun.
  bool stands_in_ = false;  // While a learner from a handful of rows only predicts.
  Background background_;

  std::shared_ptr<const Step> prepared_;
  mutable Cache cache_;
};

}  // namespace kforward::gp
