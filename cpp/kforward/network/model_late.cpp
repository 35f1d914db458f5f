// How a model learns a label that comes late: as any other, except that the hedges judge the
// forecast that was made at the time, and not the one that could be made now.
#include "kforward/network/model.hpp"

namespace kforward {

Index Model::record_size() const {
  return ForecastRecord<double>::size(head_count(), heads_.front().states(), targets_);
}

void Model::learn_late(const Stream& row, const double* record, const Call& call) {
  require(row.rows.rows() == 1, "Late labels come one at a time.");
  const Index before = rows_seen_;
  const auto finish = [&] {
    for (Head& head : heads_) head.hold_hedge(false);
    const Index states = heads_.front().states();
    // A head that has since been widened may have dropped some states.
    if (rows_seen_ == before || !record || *record != static_cast<double>(states)) return;
    const Team::Hold hold(call.team);
    const Batch lesson = read_block(row, 0, 1, 1);
    MatrixMap shifted = shifted_scratch_.matrix(prior_.size() > 0 ? 1 : 0, targets_);
    const MatrixIn target = without_prior(lesson, shifted, call.team);
    for (Index head = 0; head < head_count(); ++head) {
      heads_[static_cast<std::size_t>(head)].judge({record, head, head_count(), states},
                                                   target.data(), *lesson.weights);
    }
  };
  for (Head& head : heads_) head.hold_hedge(true);
  try {
    learn(row, {}, call);
  } catch (...) {
    finish();
    throw;
  }
  finish();
}

void Model::restart() {
  readout_.value.expire();
  warmup_.restart();
  for (Head& head : heads_) head.restart();
  head_weights_.level();
  class_counts_.setZero();
  rows_seen_ = 0;
}

}  // namespace kforward
