#include "kforward/gp/regressor.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace kforward::gp {
namespace {

constexpr Index kRowsPerPoll = 1024;

}  // namespace

Regressor::Regressor(const Options& options) : settings_(options) { restart(); }

void Regressor::restart() {
  const Index count = settings_.shares_basis ? 1 : targets();
  Settings own = settings_;
  own.targets /= count;
  experts_.clear();
  for (Index place = 0; place < count; ++place) experts_.emplace_back(own, place, count);
  if (settings_.recent_rows > 0) recent_.emplace(settings_);
  forget_recent_errors();
}

template <class Experts, class Work>
void Regressor::for_experts(Experts& experts, const Stream& stream, const Work& work) {
  if (experts.size() == 1) return work(experts.front(), 0, stream);
  Matrix all(stream.targets.rows(), stream.targets.cols());
  stream.targets.read(0, all);
  Index place = 0;
  for (auto& expert : experts) {
    const Vector own = all.col(place);
    work(expert, place++, {stream.rows, Rows(own.size(), 1, own.data()), stream.weights});
  }
}

void Regressor::fit(const Stream& stream, const Call& call) {
  const auto count = static_cast<Index>(experts_.size());
  for_experts(experts_, stream, [&](Expert& expert, Index place, const Stream& own) {
    const Watcher watch = [&](Index done, Index total) {
      call.watch(place * total + done, count * total);
    };
    expert.fit(own, call.watch ? watch : nullptr, call);
  });
  if (recent_) recent_->fit(stream, call);
}

void Regressor::learn(const Stream& stream, const Outputs& outputs, const Call& call) {
  const Index rows = stream.rows.rows();
  const Index batch = outputs.values ? batch_rows(rows) : rows;
  for (Index first = 0; first < rows; first += batch) {
    const Index count = std::min(batch, rows - first);
    if (outputs.values) predict_range(stream.rows, first, count, outputs, true, call);
    learn_range(stream, first, count, nullptr, call);
  }
  keep_pace();
}

void Regressor::forecast(const Rows& row, const Query& query, const Outputs& outputs,
                         double* record, const Call& call) const {
  predict(row, query, outputs, call);
  if (!recent_ || !record) return;
  Matrix inputs(1, features());
  row.read(0, inputs);
  recent_->record(inputs, recent_errors(call), sparse_means(inputs, call), record, call.team);
}

void Regressor::learn_late(const Stream& row, const double* record, const Call& call) {
  learn_range(row, 0, row.rows.rows(), row.rows.rows() == 1 ? record : nullptr, call);
  keep_pace();
}

void Regressor::keep_pace() {
  for (Expert& expert : experts_) expert.keep_pace();
}

void Regressor::learn_range(const Stream& stream, Index first, Index count, const double* record,
                            const Call& call) {
  RowVector values(features() + targets() + 1);
  for (Index row = first; row < first + count; ++row) {
    if ((row + 1) % kRowsPerPoll == 0) call.team.poll();
    if ((values[values.size() - 1] = weight_of(stream, row)) > 0) {
      read_row(stream, row, values.data());
      learn_row(values, record, call);
    } else {
      for (Expert& expert : experts_) expert.skip_row();
    }
  }
}

void Regressor::learn_row(const RowVector& row, const double* record, const Call& call) {
  RowVector errors, fresh_record;
  if (recent_) {
    call.team.poll();
    const RowVector inputs = row.head(features());
    const Matrix predicted = sparse_means(inputs, call);
    errors = row.segment(features(), targets()) - predicted;
    if (!record) {
      fresh_record.resize(record_size());
      recent_->record(inputs, recent_errors(call), predicted, fresh_record.data(), call.team);
      record = fresh_record.data();
    }
  }
  if (experts_.size() == 1) {
    experts_.front().prepare(row, call);
  } else {
    RowVector own = row.head(features() + 2);
    own[features() + 1] = row[row.size() - 1];
    Index column = features();
    for (Expert& expert : experts_) {
      own[features()] = row[column++];
      expert.prepare(own, call);
    }
  }

  // Nothing from here on can be interrupted.
  if (recent_) {
    recent_->learn(row, record);
    append_latest(recent_errors_.values, errors, settings_.recent_rows);
  }
  for (std::size_t place = 0; place < experts_.size(); ++place) {
    if (experts_[place].commit()) recent_errors_.current[place] = false;
  }
}

Matrix Regressor::sparse_means(const RowVector& inputs, const Call& call) const {
  Matrix means(1, targets());
  Index column = 0;
  for (const Expert& expert : experts_) {
    means.middleCols(column, expert.targets()) = expert.predict(inputs, false, false, call).means;
    column += expert.targets();
  }
  return means;
}

// Row by row, as when they arrived: a product of several rows would round differently.
const Matrix& Regressor::recent_errors(const Call& call) const {
  const Matrix& rows = recent_->rows();
  for (std::size_t place = 0; place < experts_.size(); ++place) {
    if (recent_errors_.current[place]) continue;
    const Expert& expert = experts_[place];
    const auto column = static_cast<Index>(place);
    for (Index i = 0; i < rows.rows(); ++i) {
      recent_errors_.values.block(i, column, 1, expert.targets()) =
          rows.block(i, features() + column, 1, expert.targets()) -
          expert.predict(rows.block(i, 0, 1, features()), false, false, call).means;
    }
    recent_errors_.current[place] = true;
  }
  return recent_errors_.values;
}

void Regressor::forget_recent_errors() {
  recent_errors_.values.setZero(recent_ ? recent_->rows().rows() : 0, targets());
  recent_errors_.current.assign(experts_.size(), false);
}

bool Regressor::learns_row_quickly() const {
  return !recent_ && std::all_of(experts_.begin(), experts_.end(),
                                 [](const Expert& expert) { return expert.learns_row_quickly(); });
}

bool Regressor::predicts_row_quickly() const {
  return std::all_of(experts_.begin(), experts_.end(),
                     [](const Expert& expert) { return expert.predicts_row_quickly(); });
}

void Regressor::predict(const Rows& rows, const Query& query, const Outputs& outputs,
                        const Call& call) const {
  predict_range(rows, 0, rows.rows(), outputs, query.noisy, call);
}

void Regressor::predict_range(const Rows& rows, Index first, Index count, const Outputs& outputs,
                              bool noisy, const Call& call) const {
  const bool deviates = outputs.deviations != nullptr;
  for (Index start = first; start < first + count; start += kRowsPerPrediction) {
    call.team.poll();
    const Index size = std::min(kRowsPerPrediction, first + count - start);
    Matrix inputs(size, features());
    rows.read(start, inputs);
    Matrix means(size, targets()), deviations(deviates ? size : 0, targets());
    Index column = 0;
    for (const Expert& expert : experts_) {
      const Expert::Prediction own = expert.predict(inputs, deviates, noisy, call);
      means.middleCols(column, expert.targets()) = own.means;
      if (deviates) deviations.middleCols(column, expert.targets()) = own.deviations;
      column += expert.targets();
    }
    if (recent_) recent_->correct(inputs, recent_errors(call), noisy, means, deviations, call.team);
    std::copy_n(means.data(), means.size(), outputs.values + start * targets());
    if (!deviates) continue;
    std::copy_n(deviations.data(), deviations.size(), outputs.deviations + start * targets());
  }
}

double Regressor::bound(const Stream& stream, const Call& call) const {
  double total = 0;
  for_experts(experts_, stream, [&](const Expert& expert, Index, const Stream& own) {
    total += expert.bound(own, call);
  });
  return total;
}

Description Regressor::describe(const std::string& name, const Call& call) const {
  Description parts;
  for (const Expert& expert : experts_) {
    Description own = expert.describe(name, call);
    if (own.empty()) return {};
    parts.push_back(std::move(own.front()));
  }
  return parts;
}

void Regressor::configure(const Options& options) {
  settings_.adjust(options);
  for (Expert& expert : experts_) expert.configure(options);
  forget_recent_errors();
}

void Regressor::add_features(Index count, Team& team) {
  settings_.add_features(count);
  for (Expert& expert : experts_) expert.add_features(count, team);
  if (recent_) recent_->add_features(count, team);
}

void Regressor::archive(Archive archive) {
  Index place = 0;
  for (Expert& expert : experts_) {
    const Archive own =
        settings_.shares_basis ? archive : archive.section("target" + std::to_string(place++));
    expert.archive(own);
    own.require(expert.rows_seen() == rows_seen(), "rows_seen", "does not fit the rest");
  }
  if (recent_) recent_->archive(archive.section("recent"));
  if (archive.loading()) forget_recent_errors();
}

}  // namespace kforward::gp
