// The learner behind StreamRegressor and StreamClassifier. For each row it forecasts, notes the
// row, and learns the label that has become due. It applies its own delay and its own rule for
// outliers, because its lags depend on both, so `Online` passes its calls straight on.
//
// It holds its first rows. At row counts that grow geometrically it makes a new design from those
// whose labels are due. Unless the old design still serves, a new ensemble goes through all of
// them, at the same delay. After the last such count the rows are dropped.
#pragma once

#include "kforward/online/learner.hpp"
#include "kforward/stream/ensemble.hpp"

namespace kforward::stream {

constexpr Index kMostRowsInPlace = 2048;

// What is asked of a regressor's error bars.
struct BandOutput {
  double level = 0.9;
  double* bounds = nullptr;  // n × 2, or nowhere.
  bool noisy = true;         // For the deviations; see Query.
};

class StreamModel final : public Copyable<StreamModel> {
 public:
  StreamModel(const Settings& settings, Index targets, Index delay);

  // A classifier's values are probabilities, all 0 until a label is due. A row of weight 0 has no
  // label. Beyond kMostRowsInPlace it can be interrupted, which spoils the model: use a copy.
  void learn(const Stream& stream, const Outputs& outputs, const Call& call,
             const BandOutput& band);
  void learn(const Stream& stream, const Outputs& outputs, const Call& call) override {
    learn(stream, outputs, call, {});
  }
  // The rows continue the stream. See rollout.hpp for their lags.
  void predict(const Rows& rows, const Outputs& outputs, const Call& call,
               const BandOutput& band) const;
  void predict(const Rows& rows, const Query& query, const Outputs& outputs,
               const Call& call) const override {
    BandOutput band;
    band.noisy = query.noisy;
    predict(rows, outputs, call, band);
  }
  void restart() override { *this = StreamModel(settings_, targets_, delay_); }

  // It applies to the labels that are pending already, from the next row on.
  void set_delay(Index delay);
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
  Index delay() const { return delay_; }
  bool learns_row_quickly() const override {
    return predicts_row_quickly() && !(holds_rows() && labels_held_ + 1 >= next_design_);
  }
  bool predicts_row_quickly() const override {
    return ensemble_.history().design().inputs.width() <= 512 && !metrics_.has_due(delay_);
  }

 private:
  friend class Rollout;

  // How one forecast fared, or the sum of many. An error is absolute, or 1 for a wrong class.
  struct Metrics {
    Index rows = 0;
    double error = 0;
    double baseline_error = 0;  // Of repeating the last label.
    Index bands = 0;            // That were finite ...
    Index covered = 0;          // ... and held the label.
    std::array<double, kRoles> member_errors{};

    void add(const Metrics& other);
    void archive(RecordArchive& record);
  };

  bool holds_rows() const { return next_design_ > 0; }
  Eigen::Map<const Matrix> held() const;
  void write(const Forecast& forecast, double widening, Index row, const Outputs& outputs,
             const BandOutput& band) const;
  Metrics measure(const Forecast& forecast, double label) const;
  void learn_due(Index delay, Team& team);
  void count_due_row();
  void redesign(Team& team);
  void replay(Design design, const Sample& sample, Team& team);

  Settings settings_;
  Index targets_;
  Index delay_ = 0;
  Index rows_seen_ = 0;
  Index labels_held_ = 0;     // That are due.
  Index next_design_ = 1;     // The number of them at which it is made; 0 after the last.
  std::vector<double> held_;  // Rows of [row, label, weight].
  Ensemble ensemble_;
  // Of the forecasts as they were issued, which a new ensemble does not change. Each joins the
  // totals once its label is due.
  Pending<Metrics> metrics_;
  Metrics totals_;
};

}  // namespace kforward::stream
