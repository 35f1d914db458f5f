#include "kforward/stream/rollout.hpp"

namespace kforward::stream {

Rollout::Rollout(const StreamModel& model)
    : model_(model), ensemble_(model.ensemble_), last_(model.last_) {
  start_again();
}

void Rollout::start_again() {
  history_.emplace(History::over(ensemble_.history()));
  next_ = ensemble_.pending().begin();
  released_ = 0;
  paths_ = {};
}

Index Rollout::due_for(Row row, bool is_next) const {
  const Pending<Forecast>& pending = ensemble_.pending();
  if (pending.empty()) return 0;
  const History& history = ensemble_.history();
  const Index later =
      history.design().timing.clocked && !is_next ? history.rows_before(row) : steps_;
  return pending.count_due(rule_for(row, later));
}

void Rollout::release(Index count) {
  for (; released_ < count; ++released_, ++next_) {
    if (ensemble_.record(*next_, *history_).for_path) paths_.add(next_->row, next_->label);
  }
}

void Rollout::predict(const Rows& rows, const Outputs& outputs, const Call& call,
                      const BandOutput& band) {
  const Design& design = ensemble_.history().design();
  Matrix values(1, rows.cols());
  const Row row = values.data();
  const auto read = [&](Index i) {
    if (i % 64 == 63) call.team.poll();
    rows.read(i, values);
  };
  if (!design.timing.clocked && design.serial) {
    for (Index i = 0; i < rows.rows(); ++i, ++steps_) {
      read(i);
      release(due_for(row, true));
      const Due is_due = rule_for(row, 0);
      last_ = is_due.now;
      for (; const Forecast* due = unknown_.due(is_due); unknown_.pop())
        ensemble_.record(*due, *history_);
      Forecast made = ensemble_.forecast(row, *history_, paths_, call.team);
      made.moment = last_;
      model_.write(made, i, outputs, band);
      history_->pass(row);
      history_->enter(row, made.row);
      unknown_.push(std::move(made));
    }
    return;
  }
  // Labels are released for good, so the rows that get the fewest go first.
  std::vector<std::pair<Index, Index>> order;
  for (Index i = 0; i < rows.rows(); ++i) {
    read(i);
    order.emplace_back(due_for(row, band.is_next), i);
  }
  std::sort(order.begin(), order.end());
  for (const auto& [count, i] : order) {
    if (count < released_) start_again();
    release(count);
    read(i);
    model_.write(ensemble_.forecast(row, *history_, paths_, call.team), i, outputs, band);
  }
}

}  // namespace kforward::stream
