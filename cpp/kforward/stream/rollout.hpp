// Forecasts of rows that have not come. Nothing here changes the model.
//
// Each row gets the lags that it would have had in the stream, so pending labels count as far as
// they would be due. A clocked row is placed by its own time, and no other row affects it. Other
// rows are the stream's next ones, in their order.
#pragma once

#include "kforward/stream/model.hpp"

namespace kforward::stream {

// Each call goes on where the last one stopped. The model must outlive it, and stay as it is.
class Rollout {
 public:
  explicit Rollout(const StreamModel& model);

  void predict(const Rows& rows, const Outputs& outputs, const Call& call, const BandOutput& band);

 private:
  void start_again();
  // The pending labels that are due for a row.
  Index due_for(Row row, bool is_next) const;
  Due rule_for(Row row, Index later) const {
    return {model_.delay(), last_.next(row, model_.settings_), later};
  }
  void release(Index count);

  const StreamModel& model_;
  const Ensemble& ensemble_;
  std::optional<History> history_;  // It lies over the model's, and runs ahead of it.
  Pending<Forecast>::Iterator next_;
  Index released_ = 0;
  Index steps_ = 0;            // The rows that are not clocked, so far ...
  Pending<Forecast> unknown_;  // ... and those of them whose forecasts are no lags yet.
  Ahead::Paths paths_;
  Moment last_;
};

}  // namespace kforward::stream
