// The first scale, basis and kernel of a learner.
#include <algorithm>
#include <utility>

#include "kforward/gp/learner.hpp"

namespace kforward::gp {
namespace {

// The kernel is fitted to a stream's first rows in this many steps, from this rate down.
constexpr Index kSettlingSteps = 25;
constexpr double kSettlingRate = 0.3;
// On so few rows a relevant input can look irrelevant, and a long ℓ has almost no gradient to bring
// it back (one pass over kin40k, M = 128: nMSE 0.17 without this limit on log ℓ, 0.13 with it).
constexpr double kSettlingGrowth = 0.25;
// The first ℓ of an input that has yet to vary. It must not depend on when that input is added.
constexpr double kLengthOfConstant = 2;

// One outlier among a stream's first targets would set a scale that takes hundreds of steps to
// undo. The fence counts more of them than the robust loss's, which would clip a trajectory that
// starts to move in the last quarter of these rows.
Matrix with_clipped_targets(Matrix table, Index inputs) {
  for (Index j = inputs; j + 1 < table.cols(); ++j) {
    const MedianFence fence(column_values(table, j), /*share=*/0.9, /*times=*/10);
    for (Index i = 0; i < table.rows(); ++i) table(i, j) = fence.clipped(table(i, j));
  }
  return table;
}

}  // namespace

Parameters Learner::first_kernel(const Settings& settings, const Scaling& scaling) {
  double varying = 0;
  for (Index d = 0; d < settings.inputs; ++d) varying += scaling.scale[d] > 0;
  Parameters kernel{Matrix(0, settings.inputs), Matrix(), RowVector(settings.inputs),
                    std::log(settings.signal),
                    RowVector::Constant(settings.targets, std::log(settings.noise))};
  for (Index d = 0; d < settings.inputs; ++d) {
    const double length = scaling.scale[d] > 0 ? std::sqrt(varying) : kLengthOfConstant;
    kernel.log_lengths[d] = std::log(settings.first_length(d, length));
  }
  return kernel;
}

Learner Learner::from_sample(const Settings& settings, const Sample& sample, const Call& call) {
  const Index inputs = settings.inputs;
  const Index width = inputs + settings.targets;
  Scaling scaling = settings.normalize ? Scaling(sample.moments(call)) : Scaling(width);

  Random draws(settings.seed);
  Matrix points = scaling.apply(settings.points.size() > 0
                                    ? settings.points
                                    : sample.draw_inputs(settings.capacity, inputs, draws));
  // Given points may vary where the rows do not, which settles that column's unit.
  for (Index d = 0; d < inputs; ++d) {
    if (scaling.scale[d] > 0) continue;
    scaling.scale[d] = points.col(d).cwiseAbs().maxCoeff();
    if (scaling.scale[d] > 0) points.col(d) /= scaling.scale[d];
  }
  Parameters parameters = first_kernel(settings, scaling);
  parameters.log_widths = Matrix::Zero(points.rows(), settings.multiscale ? inputs : 0);
  parameters.points = std::move(points);
  std::optional<Basis> basis = Basis::make(std::move(parameters), settings.jitter, call.team);
  if (!basis) {
    throw NumericalError("The inducing points' kernel matrix cannot be factored. Raise jitter.");
  }
  return Learner(std::move(scaling), Process(std::move(*basis)),
                 settings.normalize ? sample.unit_weight() : 1);
}

void Learner::add_features(const Settings& settings, Team& team) {
  const Index inputs = seen_.mean.size(), count = settings.inputs - inputs;
  const auto widen = [&](RowVector& values) {
    Matrix row = values;
    insert_zero_columns(row, inputs, count);
    values = row;
  };
  for (RowVector* values : {&scaling_.centre, &scaling_.scale, &seen_.mean, &seen_.variance}) {
    widen(*values);
  }
  adam_.add_features(count);
  Parameters wider = process_.basis.parameters();
  wider.add_features(count);
  wider.log_lengths.tail(count) = first_kernel(settings, scaling_).log_lengths.tail(count);
  process_.basis = Basis::make(std::move(wider), settings.jitter, team).value();  // K is as it was.
}

Learner Learner::start(const Settings& settings, const Table& first_rows, double unit_weight,
                       const Call& call) {
  const Matrix clipped = with_clipped_targets(first_rows, settings.inputs);
  const Table source = clipped;
  Sample sample(source, unit_weight);
  // A step in the background has no longer for the warm-up than for any other. So the kernel
  // settles on a quarter as many rows as there are points, and the first step recruits the others.
  if (settings.background && settings.learn_basis) {
    sample.thin(std::max<Index>(32, settings.capacity / 4));
  }
  sample.remove_outliers(settings, call);
  Learner learner = from_sample(settings, sample, call);
  if (!settings.learn_basis) return learner;

  // Moving the points would overfit so few rows, and so would many steps on a handful.
  const Matrix table = sample.table(0, sample.size());
  const Index steps = std::min(kSettlingSteps, table.rows() / 2);
  const ScaledRows batch = learner.scaled(table);
  learner.weight_ = batch.weights.sum();
  const Parameters first = learner.process_.basis.parameters();
  // A short stretch of a trajectory can be interpolated, which says little about the noise.
  const bool keeps_noise = batch.serial_correlation() > 0.5;
  for (Index step = 0; step < steps; ++step) {
    call.team.poll();
    const Features features(learner.process_.basis, batch, call.team);
    learner.process_.evidence = features.evidence;
    const Rates rates{kSettlingRate * settings.rate * (1 - ratio(step, steps)), 0.0};
    std::optional<Parameters> to =
        learner.ascend(settings, batch, features, 1.0, learner.weight_, rates, call.team);
    if (!to) break;
    for (Index d = 0; d < settings.inputs; ++d) {
      to->log_lengths[d] = std::min(to->log_lengths[d], first.log_lengths[d] + kSettlingGrowth);
    }
    to->log_signal = std::max(to->log_signal, first.log_signal);
    if (keeps_noise) to->log_noises = to->log_noises.cwiseMax(first.log_noises);
    learner.move(std::move(to), false, call.team);
  }
  return learner.blank_copy();
}

// An outlier would take an inducing point for itself, and hide the drift of all later rows.
Learner Learner::warm_up(const Settings& settings, const Table& first_rows, double unit_weight,
                         const Call& call) {
  Learner learner = start(settings, first_rows, unit_weight, call);
  Sample sample(first_rows);
  const Sample outliers = sample.remove_outliers(settings, call);
  learner.step(settings, sample.table(0, sample.size()), call.team);
  if (outliers.size() == 0) return learner;
  ScaledRows batch = learner.scaled(outliers.table(0, outliers.size()));
  for (Index i = 0; i < outliers.size(); ++i) {
    batch.weights[i] *= discount(settings.forgetting, first_rows.rows() - 1 - outliers.origin(i));
  }
  Process& process = learner.process_;
  process.evidence.blend(1, 1, Features(process.basis, batch, call.team).evidence);
  return learner;
}

}  // namespace kforward::gp
