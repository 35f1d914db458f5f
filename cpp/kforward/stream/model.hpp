// The learner behind StreamRegressor and StreamClassifier. For each row it forecasts, notes the
// row, and learns the label that has become due. It applies its own delay and its own rule for
// outliers, because its lags depend on both, so `Online` passes its calls straight on.
//
// It holds its first rows. At row counts that grow geometrically it makes a new design from those
// whose labels are due. Unless the old design still serves, a new ensemble goes through all of
// them, at the same delay. After the last such count the rows are dropped.
#pragma once

#include "kforward/online/learner.hpp"
#include "kforward/stream/metrics.hpp"
#include "kforward/stream/repeats.hpp"

namespace kforward::stream {

// Of a call that is too short to be worth interrupting.
Index most_rows_in_place(Index width);

// What is asked beyond the outputs that every learner has.
struct BandOutput {
  double level = 0.9;
  double* bounds = nullptr;  // n × 2, or nowhere.
  bool noisy = true;         // For the deviations; see Query.
  // n × 2, or nowhere: the last label of each row's series and that of a season ago. NaN for none.
  double* baselines = nullptr;
  bool is_next = false;  // Whether a lone row is the stream's next, however many periods it skips.
};

class StreamModel final : public Copyable<StreamModel> {
 public:
  StreamModel(const Settings& settings, Index targets, Delay delay);

  // A classifier's values are probabilities, all 0 until a label is due. A row of weight 0 has no
  // label. Beyond most_rows_in_place it can be interrupted, which spoils the model: use a copy.
  void learn(const Stream& stream, const Outputs& outputs, const Call& call,
             const BandOutput& band);
  void learn(const Stream& stream, const Outputs& outputs, const Call& call) override {
    learn(stream, outputs, call, {});
  }
  // The same for a new model, of which nothing is asked until `later` more rows have come through
  // this call. That spares it the ensembles that would be replaced on the way. It ends as learn()
  // does, but for its metrics, which are the last ensemble's.
  void fit_block(const Stream& stream, Index later, const Call& call);
  // See rollout.hpp for the rows' lags.
  void predict(const Rows& rows, const Outputs& outputs, const Call& call,
               const BandOutput& band) const;
  void predict(const Rows& rows, const Query& query, const Outputs& outputs,
               const Call& call) const override {
    BandOutput band;
    band.noisy = query.noisy;
    band.is_next = query.own_lookahead && rows.rows() == 1;
    predict(rows, outputs, call, band);
  }
  void restart() override { *this = StreamModel(settings_, targets_, delay_); }

  // It applies to the labels that are pending already, from the next row on.
  void set_delay(Delay delay);
  void learn_pending(const Call& call);
  // Classes can only be appended, which changes nothing until their labels are due.
  void set_targets(Index count);
  void archive(Archive archive) override;
  Description describe(const std::string& name, const Call& call) const override;

  Index features() const override { return settings_.width(); }
  Index targets() const override { return targets_; }
  bool classifies() const override { return settings_.classifier; }
  Index rows_seen() const override { return rows_seen_; }
  Index pending() const;
  const Delay& delay() const { return delay_; }
  bool learns_row_quickly() const override {
    return predicts_row_quickly() && !(holds_rows() && labels_held_ + 1 >= next_design_);
  }
  bool predicts_row_quickly() const override {
    return design().inputs.width() <= 512 && !delay_.is_timed() && !metrics_.has_due(delay_.rows);
  }

 private:
  friend class Rollout;

  bool holds_rows() const { return next_design_ > 0; }
  Index rows_per_poll() const { return 1 + most_rows_in_place(settings_.inputs) / 32; }
  Eigen::Map<const Matrix> held() const;
  const Design& design() const { return ensemble_.history().design(); }
  void write(const Forecast& forecast, Index row, const Outputs& outputs,
             const BandOutput& band) const;
  void tally(const Due& due);
  void settle(const Due& due, Team& team);

  // In model_designs.cpp. A replay that `measures` also makes the metrics anew.
  void review(const Due& due, Team& team);
  bool holds_back(const Due& due) const;
  Sample sample(const Due& due) const;
  void redesign(const Due& due, Team& team);
  void replay(Design design, Team& team, bool measures = false);
  void stop_skimming(Team& team);

  Settings settings_;
  Index targets_;
  Delay delay_;
  Moment last_;  // Of the last row.
  Repeats repeats_;
  Index rows_seen_ = 0;
  Index labels_held_ = 0;     // That are due.
  Index next_design_ = 1;     // The number of them at which it is made; 0 after the last.
  std::vector<double> held_;  // Rows of [row, label, weight].
  Ensemble ensemble_;
  // Of the forecasts as they were issued, which a new ensemble does not change. Each joins the
  // totals once its label is due.
  Pending<Metrics> metrics_;
  Metrics totals_;

  // These last for a call, or for a fit.
  std::vector<bool> suspects_;     // For each row that the design was made from.
  std::optional<Design> skimmed_;  // The ensemble's design as it was made, while that only skims.
};

}  // namespace kforward::stream
