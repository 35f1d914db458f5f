// What an expert predicts and describes, with its waiting rows counted.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kforward/gp/expert.hpp"
#include "kforward/linalg/linalg.hpp"

namespace kforward::gp {
namespace {

constexpr Index kMostQuickPoints = 1024;

}  // namespace

const Learner& Expert::learner(const Call& call) const {
  if (learner_) return *learner_;
  if (waiting_ == 0) throw std::invalid_argument("Every row so far has had a weight of zero.");
  require(!settings_.background,
          "There is no basis until the first step in the background is done.");
  const Index rows = settings_.schedule.provisional_rows(waiting_);
  if (cache_.provisional_rows != rows) {
    cache_ = {};
    const Table first = table_.topRows(rows);
    cache_.provisional = Learner::start(settings_, first, unit_weight_of(first), call);
    cache_.provisional_rows = rows;
  }
  return *cache_.provisional;
}

const Process& Expert::process(const Call& call) const {
  const Learner& source = learner(call);
  if (counted() < settings_.schedule.chunk) return source.process();
  Cache& now = cache_;
  if (!now.process) now.process = source.process();
  while (now.process_rows + settings_.schedule.chunk <= waiting_) {
    call.team.poll();
    Process next = *now.process;
    source.add_evidence(settings_, table_.middleRows(now.process_rows, settings_.schedule.chunk),
                        true, next, call.team);
    now.process = std::move(next);
    now.process_rows += settings_.schedule.chunk;
    now.posterior.reset();
  }
  return *now.process;
}

const Posterior& Expert::posterior(const Call& call) const {
  const Process& chunks = process(call);
  const Learner& source = learner(call);
  Cache& now = cache_;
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

// A target that has no scale takes that of its largest departure among the waiting rows.
RowVector Expert::spreads(const Call& call) const {
  const Learner& source = learner(call);
  RowVector units = source.scaling().scale.tail(targets());
  for (Index j = 0, column = settings_.inputs; j < targets(); ++j, ++column) {
    if (units[j] > 0) continue;
    const double centre = source.scaling().centre[column];
    for (Index i = 0; i < waiting_; ++i) {
      if (differ_by_rounding(table_(i, column), centre)) continue;
      units[j] = std::max(units[j], std::abs(table_(i, column) - centre));
    }
    if (units[j] > 0) continue;
    units[j] = deviation_of_constant(centre, rows_held()) / std::sqrt(settings_.noise);
  }
  return units;
}

std::pair<Matrix, Matrix> Expert::moments(const MatrixIn& inputs, bool variances,
                                          const Call& call) const {
  const Posterior& belief = posterior(call);
  const Basis& functions = basis(call);
  const Matrix covariances = functions.covariances(learner(call).scaled_inputs(inputs), call.team);
  return {product(covariances, belief.coefficients(), Form::kPlain, call.team),
          variances ? belief.variances(functions, covariances, call.team) : Matrix()};
}

// Only updates of rank one may be due, and the basis must be small.
bool Expert::predicts_row_quickly() const {
  if (settings_.capacity * count_ > kMostQuickPoints) return false;
  if (settings_.background) return !learner_ || cache_.from_background;
  return cache_.posterior && waiting_ < cache_.process_rows + settings_.schedule.chunk &&
         (learner_ || cache_.provisional_rows == settings_.schedule.provisional_rows(waiting_)) &&
         (settings_.forgetting == 1 || cache_.posterior_rows == waiting_);
}

// The prior, or the moments of the targets that wait for a first step in the background. If they
// are to be scaled and have no scale yet, nothing bounds the error.
Expert::Prediction Expert::predict_without_basis(Index rows, bool deviations, bool noisy) const {
  const ColumnMoments seen = waiting_ > 0
                                 ? weighted_moments(table_.topRows(waiting_), settings_.inputs)
                                 : ColumnMoments(targets());
  const double prior = std::sqrt(settings_.signal + (noisy ? settings_.noise : 0.0));
  RowVector spread = RowVector::Constant(targets(), settings_.normalize ? HUGE_VAL : prior);
  for (Index j = 0; waiting_ > 0 && j < targets(); ++j) {
    spread[j] = seen.variance[j] > 0 ? std::sqrt(seen.variance[j])
                                     : deviation_of_constant(seen.mean[j], rows_held());
    spread[j] *= few_rows_factor(rows_held());
  }
  return {seen.mean.replicate(rows, 1), spread.replicate(deviations ? rows : 0, 1)};
}

Expert::Prediction Expert::predict(const MatrixIn& inputs, bool deviations, bool noisy,
                                   const Call& call) const {
  if (!has_basis()) return predict_without_basis(inputs.rows(), deviations, noisy);
  auto [means, variances] = moments(inputs, deviations, call);
  const Learner& source = learner(call);
  Prediction out{source.scaling().undo(std::move(means), settings_.inputs), std::move(variances)};
  if (!deviations) return out;
  RowVector units = spreads(call);
  if (settings_.calibrates && !calibration_.has_scores_enough())
    units *= few_rows_factor(rows_held());
  for (Index j = 0; j < targets(); ++j) {
    const double noise = noisy ? std::exp(source.process().basis.parameters().log_noises[j]) : 0.0;
    const double unit = units[j] * calibration_.factor(j);
    for (Index i = 0; i < inputs.rows(); ++i) {
      out.deviations(i, j) = std::sqrt(out.deviations(i, j) + noise) * unit;
    }
  }
  return out;
}

double Expert::bound(const Stream& stream, const Call& call) const {
  constexpr double kLogTwoPi = 1.8378770664093453;
  double total = -posterior(call).divergence();
  const Learner& source = learner(call);
  for (Index start = 0; start < stream.rows.rows(); start += kRowsPerPrediction) {
    const Index size = std::min(kRowsPerPrediction, stream.rows.rows() - start);
    call.team.poll();
    Matrix inputs(size, settings_.inputs), labels(size, targets());
    stream.rows.read(start, inputs);
    stream.targets.read(start, labels);
    labels = source.scaling().apply(labels, settings_.inputs);
    const auto [means, variances] = moments(inputs, true, call);
    for (Index j = 0; j < targets(); ++j) {
      const double log_noise = source.process().basis.parameters().log_noises[j];
      const double precision = std::exp(-log_noise);
      const double constant =
          log_noise + 2 * std::log(source.scaling().unit(settings_.inputs + j)) + kLogTwoPi;
      for (Index i = 0; i < size; ++i) {
        const double misfit = std::pow(labels(i, j) - means(i, j), 2) + variances(i, j);
        total -= weight_of(stream, start + i) / source.unit_weight() *
                 (constant + misfit * precision) / 2;
      }
    }
  }
  return total;
}

Description Expert::describe(const std::string& name, const Call& call) const {
  if (!has_basis()) return {};
  const Learner& source = learner(call);
  const Parameters& parameters = basis(call).parameters();
  if (name == "points") return {source.scaling().undo(parameters.points)};
  if (name == "dropped_moves") {
    return {Matrix::Constant(1, 1, static_cast<double>(source.dropped_moves()))};
  }
  if (name == "signals" || name == "noises") {
    const RowVector units = spreads(call);
    Matrix variances(1, targets());
    for (Index j = 0; j < targets(); ++j) {
      const double scaled =
          std::exp(name == "noises" ? parameters.log_noises[j] : parameters.log_signal);
      variances(0, j) = scaled * (units[j] * units[j]);
    }
    return {variances};
  }
  const bool by_point = name == "widths";
  require(by_point || name == "lengths", "The process has no such description.");
  Matrix lengths(by_point ? parameters.points.rows() : 1, settings_.inputs);
  for (Index i = 0; i < lengths.rows(); ++i) {
    for (Index d = 0; d < lengths.cols(); ++d) {
      lengths(i, d) = std::exp(parameters.log_lengths[d]) * source.scaling().unit(d);
      if (by_point && parameters.multiscale())
        lengths(i, d) *= std::exp(parameters.log_widths(i, d));
    }
  }
  return {lengths};
}

}  // namespace kforward::gp
