#include "kforward/gp/regressor.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kforward/base/linalg.hpp"

namespace kforward::gp {
namespace {

constexpr Index kRowsPerPrediction = 512;
constexpr Index kRowsPerPoll = 1024;
// Fewer equal targets at the start of a stream may be chance.
constexpr Index kFewestConstantRows = 8;

double weight_of(const Stream& stream, Index row) {
  return stream.weights ? stream.weights[row] : 1.0;
}

}  // namespace

Regressor::Regressor(const Options& options)
    : settings_(options), table_(0, settings_.inputs + settings_.targets + 1) {}

void Regressor::fit(const Stream& stream, const Call& call) {
  require(rows_seen_ == 0, "Only a new model can be fitted.");
  const Watcher report = [&](Index done, Index total) {
    outlook_ = {};
    if (call.watch) call.watch(done, total);
  };
  Learner::fit(settings_, stream, learner_, report, call);
  outlook_ = {};
  rows_seen_ = stream.rows.rows();
  // A kernel fitted to a handful of rows would mislead a stream that follows for a long time. So
  // these rows wait, under the fitted basis, and that stream will warm up from them.
  if (!settings_.learn_basis || 4 * rows_seen_ >= settings_.full_step()) return;
  learner_ = learner_->blank_copy();
  for (Index row = 0; row < rows_seen_; ++row) {
    if (weight_of(stream, row) == 0) continue;
    stage(stream, row, rows_seen_);
    ++waiting_;
  }
}

void Regressor::learn(const Stream& stream, const Outputs& outputs, const Call& call) {
  const Index rows = stream.rows.rows();
  if (!outputs.values) return learn_range(stream, 0, rows, call);
  const Index batch = batch_rows(rows);
  for (Index first = 0; first < rows; first += batch) {
    const Index count = std::min(batch, rows - first);
    predict_range(stream.rows, first, count, outputs, true, call);
    learn_range(stream, first, count, call);
  }
}

void Regressor::restart() {
  learner_.reset();
  waiting_ = rows_seen_ = 0;
  outlook_ = {};
}

void Regressor::stage(const Stream& stream, Index row, Index room) {
  if (waiting_ == table_.rows()) {
    table_.conservativeResize(std::max(waiting_ + 1, std::min(2 * waiting_, room)),
                              Eigen::NoChange);
  }
  stream.rows.read(row, table_.block(waiting_, 0, 1, settings_.inputs));
  stream.targets.read(row, table_.block(waiting_, settings_.inputs, 1, settings_.targets));
  table_(waiting_, table_.cols() - 1) = weight_of(stream, row);
}

void Regressor::learn_range(const Stream& stream, Index first, Index count, const Call& call) {
  for (Index row = first; row < first + count; ++row) {
    if ((row + 1) % kRowsPerPoll == 0) call.team.poll();
    if (weight_of(stream, row) > 0) {
      if (restarts()) {
        learner_.reset();
        outlook_ = {};
      }
      const Index step = step_rows();
      stage(stream, row, step);
      if (waiting_ + 1 < step) {
        ++waiting_;
      } else {
        take_step(waiting_ + 1, call);
      }
    }
    ++rows_seen_;
  }
}

void Regressor::take_step(Index rows, const Call& call) {
  call.team.poll();
  const Table table = table_.topRows(rows);
  Learner next = learner_ ? *learner_ : Learner::warm_up(settings_, table, call);
  if (learner_) next.step(settings_, table, call.team);
  learner_ = std::move(next);
  waiting_ = 0;
  outlook_ = {};
}

const Learner& Regressor::learner(const Call& call) const {
  if (learner_) return *learner_;
  if (waiting_ == 0) throw std::invalid_argument("Every row so far has had a weight of zero.");
  const Index rows = settings_.grid.provisional_rows(waiting_);
  if (outlook_.provisional_rows != rows) {
    outlook_ = {};
    outlook_.provisional = Learner::start(settings_, table_.topRows(rows), call);
    outlook_.provisional_rows = rows;
  }
  return *outlook_.provisional;
}

const Process& Regressor::process(const Call& call) const {
  const Learner& source = learner(call);
  Outlook& now = outlook_;
  if (!now.process) now.process = source.process();
  while (now.process_rows + settings_.grid.chunk <= waiting_) {
    call.team.poll();
    Process next = *now.process;
    source.add_evidence(settings_, table_.middleRows(now.process_rows, settings_.grid.chunk), true,
                        next, call.team);
    now.process = std::move(next);
    now.process_rows += settings_.grid.chunk;
    now.posterior.reset();
  }
  return *now.process;
}

const Posterior& Regressor::posterior(const Call& call) const {
  const Process& chunks = process(call);
  const Learner& source = learner(call);
  Outlook& now = outlook_;
  if (now.posterior && now.posterior_rows == waiting_) return *now.posterior;

  // Taken out while it changes, so that an error leaves nothing half done.
  std::optional<Posterior> updated = std::exchange(now.posterior, std::nullopt);
  if (settings_.forgetting < 1 && now.process_rows < waiting_) {
    // Each row discounts all earlier evidence but not the prior, which is no change of rank one.
    Process all = chunks;
    source.add_evidence(settings_, table_.middleRows(now.process_rows, waiting_ - now.process_rows),
                        false, all, call.team);
    updated.emplace(all.basis, all.evidence, 1.0, call.team);
  } else {
    Index row = updated ? now.posterior_rows : now.process_rows;
    if (!updated) updated.emplace(chunks.basis, chunks.evidence, 1.0, call.team);
    for (; row < waiting_; ++row) {
      updated->observe(chunks.basis, source.scaled(table_.middleRows(row, 1)), call.team);
    }
  }
  now.posterior = std::move(updated);
  now.posterior_rows = waiting_;
  return *now.posterior;
}

// A target that has no scale counts in its own units, unless it has proved constant. It is then
// known as well as single precision would hold it.
RowVector Regressor::spreads(const Call& call) const {
  const Scaling& scaling = learner(call).scaling();
  RowVector units = scaling.units().tail(targets());
  if (learner_ ? rows_seen_ < 2 : waiting_ < kFewestConstantRows) return units;
  for (Index j = 0, column = features(); j < targets(); ++j, ++column) {
    if (scaling.scale[column] == 0 &&
        scaling.apply(table_.block(0, column, waiting_, 1), column).isZero(0)) {
      units[j] = std::numeric_limits<float>::epsilon() * std::abs(scaling.centre[column]);
    }
  }
  return units;
}

Regressor::Moments Regressor::moments(const Rows& rows, Index first, Index count, bool variances,
                                      const Call& call) const {
  call.team.poll();
  const Posterior& belief = posterior(call);
  const Learner& source = learner(call);
  const Basis& functions = basis(call);
  Matrix inputs(count, settings_.inputs);
  rows.read(first, inputs);
  const Matrix covariances = functions.covariances(source.scaling().apply(inputs), call.team);
  return {product(covariances, belief.coefficients(), Form::kPlain, call.team),
          variances ? belief.variances(functions, covariances, call.team) : Matrix()};
}

// Only updates of rank one may be due, and the basis must be small.
bool Regressor::predicts_row_quickly() const {
  return settings_.capacity <= 1024 && outlook_.posterior &&
         waiting_ < outlook_.process_rows + settings_.grid.chunk &&
         (learner_ || outlook_.provisional_rows == settings_.grid.provisional_rows(waiting_)) &&
         (settings_.forgetting == 1 || outlook_.posterior_rows == waiting_);
}

void Regressor::predict(const Rows& rows, const Query& query, const Outputs& outputs,
                        const Call& call) const {
  predict_range(rows, 0, rows.rows(), outputs, query.noisy, call);
}

void Regressor::predict_range(const Rows& rows, Index first, Index count, const Outputs& outputs,
                              bool noisy, const Call& call) const {
  const Index targets = settings_.targets;
  if (!has_evidence()) {
    // If the targets are to be scaled and have no scale yet, nothing bounds the error.
    const double prior = std::sqrt(settings_.signal + (noisy ? settings_.noise : 0.0));
    std::fill_n(outputs.values + first * targets, count * targets, 0.0);
    if (outputs.deviations) {
      std::fill_n(outputs.deviations + first * targets, count * targets,
                  settings_.normalize ? HUGE_VAL : prior);
    }
    return;
  }
  for (Index start = first; start < first + count; start += kRowsPerPrediction) {
    const Index size = std::min(kRowsPerPrediction, first + count - start);
    Moments f = moments(rows, start, size, outputs.deviations != nullptr, call);
    const Learner& source = learner(call);
    MatrixMap(outputs.values + start * targets, size, targets) =
        source.scaling().undo(f.means, settings_.inputs);
    if (!outputs.deviations) continue;
    const RowVector noises = source.process().basis.parameters().log_noises.array().exp();
    if (noisy) f.variances.rowwise() += noises;
    MatrixMap(outputs.deviations + start * targets, size, targets) =
        f.variances.cwiseSqrt() * spreads(call).asDiagonal();
  }
}

double Regressor::bound(const Stream& stream, const Call& call) const {
  constexpr double kLogTwoPi = 1.8378770664093453;
  double total = -posterior(call).divergence();
  const Learner& source = learner(call);
  const RowVector& log_noises = source.process().basis.parameters().log_noises;
  const RowVector precisions = (-log_noises).array().exp();
  const RowVector log_units = source.scaling().units().tail(settings_.targets).array().log();
  const double constant = ((log_noises + 2 * log_units).array() + kLogTwoPi).sum();
  for (Index start = 0; start < stream.rows.rows(); start += kRowsPerPrediction) {
    const Index size = std::min(kRowsPerPrediction, stream.rows.rows() - start);
    const Moments f = moments(stream.rows, start, size, true, call);
    Matrix targets(size, settings_.targets);
    stream.targets.read(start, targets);
    const Matrix misfits =
        (source.scaling().apply(targets, settings_.inputs) - f.means).cwiseAbs2() + f.variances;
    for (Index i = 0; i < size; ++i) {
      total -= weight_of(stream, start + i) * (constant + misfits.row(i).dot(precisions)) / 2;
    }
  }
  return total;
}

Description Regressor::describe(const std::string& name, const Call& call) const {
  if (!has_evidence()) return {};
  const Learner& source = learner(call);
  const Parameters& parameters = basis(call).parameters();
  const RowVector units = source.scaling().units();
  const RowVector lengths = parameters.log_lengths.array().exp();
  const RowVector noises = parameters.log_noises.array().exp();
  const RowVector squares = spreads(call).cwiseAbs2();
  const RowVector own_lengths = lengths.cwiseProduct(units.head(features()));
  if (name == "points") return {source.scaling().undo(parameters.points)};
  if (name == "lengths") return {own_lengths};
  if (name == "signals") return {basis(call).signal() * squares};
  if (name == "noises") return {noises.cwiseProduct(squares)};
  if (name == "dropped_moves") {
    return {Matrix::Constant(1, 1, static_cast<double>(source.dropped_moves()))};
  }
  require(name == "widths", "The process has no such description.");
  Matrix widths = own_lengths.replicate(parameters.points.rows(), 1);
  if (parameters.multiscale()) widths.array() *= parameters.log_widths.array().exp();
  return {widths};
}

void Regressor::configure(const Options& options, const Call&) {
  settings_.adjust(options);
  outlook_ = {};
}

void Regressor::archive(Archive archive) {
  settings_.grid.archive(archive.section("grid"));
  archive.count("rows_seen", rows_seen_);
  Matrix waiting = table_.topRows(waiting_);
  archive.rows("waiting", waiting);
  Index started = learner_.has_value();
  archive.count("started", started, 1);
  if (!archive.loading()) {
    if (learner_) learner_->save(archive);
    return;
  }
  archive.require(waiting.rows() <= rows_seen_ && (waiting.rightCols(1).array() > 0).all() &&
                      (waiting.array().abs() <= kLargestValue).all(),
                  "waiting", "is out of range");
  waiting_ = waiting.rows();
  table_ = std::move(waiting);
  if (started) learner_ = Learner::load(settings_, archive);
}

}  // namespace kforward::gp
