// What an expert predicts and describes, with its waiting rows counted.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kforward/gp/expert.hpp"
#include "kforward/linalg/linalg.hpp"

namespace kforward::gp {
namespace {

// Fewer equal targets at the start of a stream may be chance.
constexpr Index kFewestConstantRows = 8;
constexpr Index kMostQuickPoints = 1024;

}  // namespace

const Learner& Expert::learner(const Call& call) const {
  if (learner_) return *learner_;
  if (waiting_ == 0) throw std::invalid_argument("Every row so far has had a weight of zero.");
  require(!settings_.background,
          "There is no basis until the first step in the background is done.");
  const Index rows = settings_.grid.provisional_rows(waiting_);
  if (outlook_.provisional_rows != rows) {
    outlook_ = {};
    outlook_.provisional = Learner::start(settings_, table_.topRows(rows), call);
    outlook_.provisional_rows = rows;
  }
  return *outlook_.provisional;
}

const Process& Expert::process(const Call& call) const {
  const Learner& source = learner(call);
  if (counted() < settings_.grid.chunk) return source.process();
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

const Posterior& Expert::posterior(const Call& call) const {
  const Process& chunks = process(call);
  const Learner& source = learner(call);
  Outlook& now = outlook_;
  if (settings_.background) {
    if (!now.from_background) {
      now.from_background =
          std::make_shared<const Posterior>(chunks.basis, chunks.evidence, 1.0, call.team);
    }
    return *now.from_background;
  }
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
RowVector Expert::spreads(const Call& call) const {
  const Scaling& scaling = learner(call).scaling();
  RowVector units = scaling.units().tail(targets());
  if (learner_ ? rows_seen_ < 2 : waiting_ < kFewestConstantRows) return units;
  for (Index j = 0, column = settings_.inputs; j < targets(); ++j, ++column) {
    if (scaling.scale[column] == 0 &&
        scaling.apply(table_.block(0, column, waiting_, 1), column).isZero(0)) {
      units[j] = std::numeric_limits<float>::epsilon() * std::abs(scaling.centre[column]);
    }
  }
  return units;
}

std::pair<Matrix, Matrix> Expert::moments(const MatrixIn& inputs, bool variances,
                                          const Call& call) const {
  const Posterior& belief = posterior(call);
  const Basis& functions = basis(call);
  const Matrix covariances =
      functions.covariances(learner(call).scaling().apply(inputs), call.team);
  return {product(covariances, belief.coefficients(), Form::kPlain, call.team),
          variances ? belief.variances(functions, covariances, call.team) : Matrix()};
}

// Only updates of rank one may be due, and the basis must be small.
bool Expert::predicts_row_quickly() const {
  if (settings_.capacity * count_ > kMostQuickPoints) return false;
  if (settings_.background) return !learner_ || outlook_.from_background;
  return outlook_.posterior && waiting_ < outlook_.process_rows + settings_.grid.chunk &&
         (learner_ || outlook_.provisional_rows == settings_.grid.provisional_rows(waiting_)) &&
         (settings_.forgetting == 1 || outlook_.posterior_rows == waiting_);
}

// The prior, or the moments of the targets that wait for a first step in the background. If they
// are to be scaled and have no scale yet, nothing bounds the error.
Expert::Prediction Expert::predict_without_basis(Index rows, bool deviations, bool noisy) const {
  const double prior = std::sqrt(settings_.signal + (noisy ? settings_.noise : 0.0));
  RowVector mean = RowVector::Zero(targets());
  RowVector deviation = RowVector::Constant(targets(), settings_.normalize ? HUGE_VAL : prior);
  if (waiting_ > 0) {
    const ColumnMoments seen(table_.block(0, settings_.inputs, waiting_, targets()),
                             table_.col(table_.cols() - 1).head(waiting_));
    mean = seen.mean;
    if (waiting_ >= kFewestConstantRows) deviation = seen.variance.cwiseSqrt();
  }
  return {mean.replicate(rows, 1), deviation.replicate(deviations ? rows : 0, 1)};
}

Expert::Prediction Expert::predict(const MatrixIn& inputs, bool deviations, bool noisy,
                                   const Call& call) const {
  if (!has_basis()) return predict_without_basis(inputs.rows(), deviations, noisy);
  auto [means, variances] = moments(inputs, deviations, call);
  const Learner& source = learner(call);
  Prediction out{source.scaling().undo(means, settings_.inputs), Matrix()};
  if (!deviations) return out;
  const RowVector noises = source.process().basis.parameters().log_noises.array().exp();
  if (noisy) variances.rowwise() += noises;
  const RowVector units = spreads(call).cwiseProduct(calibration_.factors());
  out.deviations = variances.cwiseSqrt() * units.asDiagonal();
  return out;
}

double Expert::bound(const Stream& stream, const Call& call) const {
  constexpr double kLogTwoPi = 1.8378770664093453;
  double total = -posterior(call).divergence();
  const Learner& source = learner(call);
  const RowVector& log_noises = source.process().basis.parameters().log_noises;
  const RowVector precisions = (-log_noises).array().exp();
  const RowVector log_units = source.scaling().units().tail(settings_.targets).array().log();
  const double constant = ((log_noises + 2 * log_units).array() + kLogTwoPi).sum();
  for (Index start = 0; start < stream.rows.rows(); start += kRowsPerPrediction) {
    const Index size = std::min(kRowsPerPrediction, stream.rows.rows() - start);
    call.team.poll();
    Matrix inputs(size, settings_.inputs), targets(size, settings_.targets);
    stream.rows.read(start, inputs);
    stream.targets.read(start, targets);
    const auto [means, variances] = moments(inputs, true, call);
    const Matrix misfits =
        (source.scaling().apply(targets, settings_.inputs) - means).cwiseAbs2() + variances;
    for (Index i = 0; i < size; ++i) {
      total -= weight_of(stream, start + i) * (constant + misfits.row(i).dot(precisions)) / 2;
    }
  }
  return total;
}

Description Expert::describe(const std::string& name, const Call& call) const {
  if (!has_basis()) return {};
  const Learner& source = learner(call);
  const Parameters& parameters = basis(call).parameters();
  const RowVector units = source.scaling().units();
  const RowVector lengths = parameters.log_lengths.array().exp();
  const RowVector noises = parameters.log_noises.array().exp();
  const RowVector squares = spreads(call).cwiseAbs2();
  const RowVector own_lengths = lengths.cwiseProduct(units.head(settings_.inputs));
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

}  // namespace kforward::gp
