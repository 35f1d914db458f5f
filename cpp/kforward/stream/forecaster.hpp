// The learner behind StreamRegressor and StreamClassifier. For each row it forecasts, notes the
// row, and learns the label that has become due.
//
// It holds its first rows. At row counts that grow geometrically it makes a new design from those
// whose labels are due. Unless the old design still serves, a new committee goes through all of
// them, at the same delay. After the last such count the rows are dropped.
#pragma once

#include "kforward/stream/committee.hpp"

namespace kforward::stream {

constexpr Index kMostRowsInPlace = 2048;

// Where a regressor's intervals go: n × 2, or nowhere.
struct Band {
  double level = 0.9;
  double* bounds = nullptr;
};

class Forecaster {
 public:
  explicit Forecaster(const Options& options);

  void fit(const Stream& stream, const Call& call) { learn(stream, {}, call); }
  // A classifier's values are probabilities, all 0 until a label is due. A row of weight 0 has no
  // label. Beyond kMostRowsInPlace it can be interrupted, which spoils the model: use a copy.
  void learn(const Stream& stream, const Outputs& outputs, const Call& call, const Band& band = {});
  // The rows continue the stream. See outlook.hpp for their lags.
  void predict(const Rows& rows, const Query& query, const Outputs& outputs, const Call& call,
               const Band& band = {}) const;

  // It applies to the labels that wait already, from the next row on.
  void set_delay(Index delay);
  void learn_pending(const Call& call);
  void configure(const Options& options, const Call&) { set_delay(options.whole("delay")); }
  // Classes can only be appended, which changes nothing until their labels are due.
  void set_targets(Index count);
  void archive(Archive archive);
  Description describe(const std::string& name, const Call& call) const;

  Index features() const { return settings_.width(); }
  Index targets() const { return targets_; }
  Index head_count() const { return 0; }
  bool classifies() const { return settings_.classifier; }
  Index rows_seen() const { return rows_seen_; }
  Index pending() const;
  Index delay() const { return delay_; }
  bool learns_row_quickly() const {
    return predicts_row_quickly() && !(holds_rows() && labels_held_ + 1 >= next_design_);
  }
  bool predicts_row_quickly() const {
    return committee_.history().design().inputs.width() <= 512 &&
           static_cast<Index>(marks_.size()) <= delay_;
  }

 private:
  friend class Outlook;

  // How a forecast fared. It counts once its label is due.
  struct Marks {
    enum { kRows, kError, kBaseline, kBands, kCovered, kFirstRole, kSize = kFirstRole + kRoles };
    Vector values = Vector::Zero(kSize);

    template <class Visit>
    void each(const Visit& visit) {
      visit(values);
    }
  };

  bool holds_rows() const { return next_design_ > 0; }
  void hold(const Row& row, double label, double weight);
  void count_due_row(double weight);
  Eigen::Map<const Matrix> held() const;
  std::pair<double, double> bounds(const Ticket& ticket, double level, double widening) const;
  void write(const Ticket& ticket, double widening, Index row, const Outputs& outputs,
             const Band& band) const;
  Marks mark(const Ticket& ticket, double label) const;
  void release(Index waiting, Team& team);
  void redesign(Team& team);
  void replay(Design design, const Sample& sample, Team& team);

  Settings settings_;
  Index targets_;
  Index delay_ = 0;
  Index rows_seen_ = 0;
  Index labels_held_ = 0;     // That are due.
  Index next_design_ = 1;     // The number of them at which it is made; 0 after the last.
  std::vector<double> held_;  // Rows of [row, label, weight].
  Committee committee_;
  std::deque<Marks> marks_;  // One for each row that waits.
  Marks totals_;
};

}  // namespace kforward::stream
