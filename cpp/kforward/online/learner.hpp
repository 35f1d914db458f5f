// What a model must do to be used on a stream. `Online` adds late labels and the robust loss to any
// such model, and is what the bindings call.
#pragma once

#include <memory>

#include "kforward/base/archive.hpp"
#include "kforward/online/call.hpp"

namespace kforward {

class OnlineLearner {
 public:
  virtual ~OnlineLearner() = default;
  // Derive from Copyable, which supplies these two.
  virtual std::unique_ptr<OnlineLearner> clone() const = 0;
  virtual void assign(const OnlineLearner& other) = 0;

  // For a new model, which may use all the rows for its choices.
  virtual void fit(const Stream& stream, const Call& call) { learn(stream, {}, call); }
  // Predicts each batch, and then learns it. If it throws, a prefix of the rows has been learned.
  virtual void learn(const Stream& stream, const Outputs& outputs, const Call& call) = 0;
  virtual void predict(const Rows& rows, const Query& query, const Outputs& outputs,
                       const Call& call) const = 0;
  // Forgets every row.
  virtual void restart() = 0;
  // Appends inputs that have been 0 in every row so far.
  virtual void add_features(Index, Team&) { require(false, "The features cannot change."); }

  // A model that judges its candidates by their forecasts notes those in a record of this many
  // doubles, unless `record` is null, and gets the record back with the row's late label.
  virtual Index record_size() const { return 0; }
  virtual void forecast(const Rows& row, const Query& query, const Outputs& outputs,
                        double* /*record*/, const Call& call) const {
    predict(row, query, outputs, call);
  }
  virtual void learn_late(const Stream& row, const double* /*record*/, const Call& call) {
    learn(row, {}, call);
  }

  virtual Description describe(const std::string& name, const Call& call) const = 0;
  virtual void archive(Archive archive) = 0;

  virtual Index features() const = 0;
  virtual Index targets() const = 0;
  virtual Index rows_seen() const = 0;
  virtual Index head_count() const { return 0; }
  // The rows that it predicts together, in a call of this many.
  virtual Index batch_rows(Index /*call*/) const { return 1; }
  // Whether learn() on many rows beats predicting and learning them by turns.
  virtual bool is_faster_in_blocks() const { return false; }
  // Whether a row costs only the square of its width, and nothing like a warm-up.
  virtual bool is_linear() const { return false; }
  // Whether one row is so little work that the caller may keep the GIL.
  virtual bool learns_row_quickly() const = 0;
  virtual bool predicts_row_quickly() const = 0;
  virtual bool answers_row_quickly() const { return predicts_row_quickly(); }  // With no details.

  // A classifier has a target for each class.
  virtual bool classifies() const { return false; }
  virtual bool has_learned_class(Index) const { return true; }
  virtual void select_targets(const Selection&) { require(false, "The targets cannot change."); }
};

template <class Derived>
class Copyable : public OnlineLearner {
 public:
  std::unique_ptr<OnlineLearner> clone() const final {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
  void assign(const OnlineLearner& other) final {
    static_cast<Derived&>(*this) = static_cast<const Derived&>(other);
  }
};

}  // namespace kforward
