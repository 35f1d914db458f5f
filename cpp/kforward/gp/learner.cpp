// The steps of a learner, and its saved state.
#include "kforward/gp/learner.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kforward/stats/quantiles.hpp"

namespace kforward::gp {
namespace {

// A stream's pace has halved after this many full steps.
constexpr double kHalfPaceSteps = 60;

// The basis learns as if from no more weight than this. With far more, the prior counts for nothing
// and s collapses.
constexpr double kLargestLearningWeight = 1e7;

// A batch whose mean is this many standard errors from the stream's is no random sample of it.
constexpr double kUnrepresentative = 5.5;

// A row replaces an inducing point only if it adds this many times the variance that is lost.
constexpr double kReplacementGain = 100;

// A point is remote if it lies this many deviations from the recent rows.
constexpr double kRemoteDeviations = 5;

// Whether an input rises as time does, and has run on beyond the last point. The recent rows have
// this weight, mean and deviation. A trajectory's swings and a calendar's months mostly fail the
// test: they come back, so their points are worth keeping.
bool rises_beyond(const Vector& values, double weight, double mean, double deviation,
                  double last_point, double length) {
  constexpr Index kFewestRows = 4;
  if (values.size() < kFewestRows || values.minCoeff() <= mean + deviation / 2 ||
      values.maxCoeff() <= last_point + length / 4) {
    return false;
  }
  const auto count = static_cast<double>(values.size());
  const double own_mean = values.sum() / count, order_squares = count * (count * count - 1) / 12;
  double cross = 0, squares = 0;
  for (Index i = 0; i < values.size(); ++i) {
    cross += (static_cast<double>(i) - (count - 1) / 2) * (values[i] - own_mean);
    squares += std::pow(values[i] - own_mean, 2);
  }
  const bool straight = cross > 0.8 * std::sqrt(order_squares) * std::sqrt(squares);
  // At a steady slope, the recent rows' mean lags by at least (count + weight)/2 rows.
  return straight && own_mean - mean > 0.3 * cross / order_squares * (count + weight);
}

// Whether an input ends far from its earlier mean, and varies there as well, unlike a calendar's.
bool has_jumped(const Matrix& rows, Index input, double mean, double variance) {
  constexpr double kDeviations = 15;
  const Index count = std::min<Index>(8, rows.rows());
  const ColumnMoments last(rows.block(rows.rows() - count, input, count, 1), nullptr);
  const double gap = last.mean[0] - mean, spread = last.variance[0];
  return spread > variance / 100 &&
         gap * gap > kDeviations * kDeviations * std::max(variance, spread);
}

}  // namespace

// Irrelevant inputs and noiseless targets would drive ℓ, s and σ² without end.
void Learner::confine(const Settings& settings, Parameters& parameters) {
  const auto within = [](double& log_value, double first, double below, double above) {
    log_value = std::clamp(log_value, std::log(first * below), std::log(first * above));
  };
  for (Index d = 0; d < settings.inputs; ++d) {
    within(parameters.log_lengths[d], settings.first_length(d, 1), 1e-3, 1e6);
  }
  within(parameters.log_signal, settings.signal, 1e-6, 1e8);
  for (Index j = 0; j < settings.targets; ++j) {
    within(parameters.log_noises[j], settings.noise, 1e-5, 1e9);
  }
  double* const widths = parameters.log_widths.data();
  for (Index i = 0; i < parameters.log_widths.size(); ++i)
    widths[i] = std::clamp(widths[i], -5.0, 5.0);
}

Learner::Learner(Scaling scaling, Process process, double unit_weight)
    : scaling_(std::move(scaling)),
      unit_weight_(unit_weight),
      process_(std::move(process)),
      adam_(process_.basis.parameters()),
      seen_(process_.basis.parameters().points.cols()) {}

Learner Learner::blank_copy() const {
  Learner copy(scaling_, Process(process_.basis), unit_weight_);
  copy.dropped_moves_ = dropped_moves_;
  return copy;
}

void Learner::step(const Settings& settings, const Table& table, Team& team) {
  const Index rows = table.rows();
  scaling_.notice(table);
  const ScaledRows batch = scaled(table, settings.forgetting);
  Vector discounts(rows);
  for (Index i = 0; i < rows; ++i) discounts[i] = discount(settings.forgetting, rows - 1 - i);
  const double decay = discount(settings.forgetting, rows);
  const ColumnMoments moments(batch.rows, discounts.data());
  const Drift drifted = drift(settings, batch, process_.basis);
  seen_.weight *= decay;
  const bool ordered = follow_inputs(settings, batch, moments, team);
  weight_ = decay * weight_ + batch.weights.sum();
  if (!ordered && rows >= kSearchRows && wants_search(settings)) {
    search(settings, Sample(table), /*most=*/128, {team});
  }

  Features features(process_.basis, batch, team);
  const bool may_grow = settings.points.size() == 0 && process_.basis.size() < settings.capacity;
  if (settings.learn_basis || may_grow) {
    const double gain = settings.learn_basis ? kReplacementGain : 0.0;
    if (const auto origins =
            process_.recruit(batch, features, settings.capacity, gain, drifted, team)) {
      adam_.follow(*origins);
      features = Features(process_.basis, batch, team);
    }
  }
  if (!settings.learn_basis) return process_.evidence.blend(decay, 1, features.evidence);

  // While every target has been constant there is nothing to learn, and no reason to slow down.
  if (any_target_varies(settings.targets)) experience_ = decay * experience_ + moments.weight;
  const double steps = experience_ / static_cast<double>(std::max(rows, settings.full_step()));
  const double pace = std::max(kSlowestPace, 1 / (1 + steps / kHalfPaceSteps));
  const double length = std::min(1.0, ratio(rows, settings.full_step()));
  // The floor, and the repeats below, let a batch stand for old rows. Only a random sample can.
  const double floor = settings.step_floor >= 0 ? settings.step_floor : ordered ? 0 : kStepFloor;
  const double share = moments.weight / seen_.weight;
  const double gamma = floor * pace * length;
  if (gamma > share) {
    process_.evidence.blend(decay * (1 - gamma) / (1 - share), gamma / share, features.evidence);
  } else {
    process_.evidence.blend(decay, 1, features.evidence);
  }
  const double rate = settings.rate * pace * std::sqrt(length);
  const Rates rates{kKernelRate * rate, rate};
  const double repeats = ordered ? 1 : 1 / share;
  move(ascend(settings, batch, features, repeats, repeats * share * weight_, rates, team), true,
       team);
}

// The first rows of an ordered stream span a sliver of its range, so its scales come out far too
// small for Adam to repair. Instead ℓ grows with the spread of each input that drifts, and s with
// the targets, much as if all rows so far had set the scale. One outlier does neither.
bool Learner::follow_inputs(const Settings& settings, const ScaledRows& batch,
                            const ColumnMoments& moments, Team& team) {
  const ColumnMoments before = seen_;
  seen_.add(moments);
  if (before.weight == 0) return false;
  // Forgetting shrinks the weight of the earlier rows, but not the precision of their mean.
  const double limit = kUnrepresentative * kUnrepresentative *
                       (1 / moments.weight + 1 / std::max(before.weight, moments.weight));
  Parameters to = process_.basis.parameters();
  bool ordered = false;
  for (Index d = 0; d < settings.inputs; ++d) {
    const double gap = moments.mean[d] - before.mean[d];
    if (gap * gap <= limit * std::max(before.variance[d], moments.variance[d])) continue;
    ordered = true;
    // The span of a jump is no range that ℓ must cover, if its far side will be forgotten.
    if (settings.forgetting < 1 && has_jumped(batch.rows, d, before.mean[d], before.variance[d])) {
      continue;
    }
    if (before.variance[d] > 0 && seen_.variance[d] > before.variance[d]) {
      to.log_lengths[d] += std::log(seen_.variance[d] / before.variance[d]) / 2;
    }
  }
  if (!ordered || !settings.learn_basis) return ordered;
  std::vector<double> squares(batch.targets.data(), batch.targets.data() + batch.targets.size());
  for (double& value : squares) value *= value;
  to.log_signal = std::max(to.log_signal, std::log(median(std::move(squares))));
  confine(settings, to);
  const Parameters& from = process_.basis.parameters();
  if (to.log_signal != from.log_signal || to.log_lengths != from.log_lengths) {
    move(std::move(to), true, team);
  }
  return true;
}

Drift Learner::drift(const Settings& settings, const ScaledRows& batch, const Basis& basis) const {
  Drift found;
  if (settings.forgetting == 1 || !settings.learn_basis || blank()) return found;
  found.decay = discount(settings.forgetting, batch.rows.rows());
  const Parameters& parameters = basis.parameters();
  const Scaling recent(seen_);
  for (Index d = 0; d < settings.inputs; ++d) {
    for (const double sign : {1.0, -1.0}) {
      const Vector points = sign * parameters.points.col(d);
      found.advances |=
          rises_beyond(sign * batch.rows.col(d), seen_.weight, sign * recent.centre[d],
                       recent.scale[d], points.maxCoeff(), std::exp(parameters.log_lengths[d]));
    }
  }
  for (Index i = 0; i < basis.size(); ++i) {
    bool remote = false;
    for (Index d = 0; d < settings.inputs; ++d) {
      remote |= std::abs(parameters.points(i, d) - recent.centre[d]) >
                kRemoteDeviations * recent.scale[d];
    }
    if (remote) found.remote.push_back(i);
  }
  return found;
}

std::optional<Parameters> Learner::ascend(const Settings& settings, const ScaledRows& batch,
                                          const Features& features, double repeats, double weight,
                                          Rates rates, Team& team) {
  // A target that has never varied would only drive s and σ² to zero.
  std::vector<bool> varies;
  for (Index j = 0; j < settings.targets; ++j) {
    varies.push_back(scaling_.scale[settings.inputs + j] > 0);
  }
  if (!any_target_varies(settings.targets)) return std::nullopt;
  const double share = std::min(1.0, kLargestLearningWeight / weight_);
  Parameters gradient = process_.gradient(batch, features, repeats, share, varies, team);
  if (!gradient.finite()) {
    ++dropped_moves_;
    return std::nullopt;
  }
  Parameters to = process_.basis.parameters();
  adam_.ascend(to, std::move(gradient), share * weight, rates);
  confine(settings, to);
  return to;
}

// Without `carry` the evidence is dropped, for callers that will gather it afresh.
void Learner::move(std::optional<Parameters> to, bool carry, Team& team) {
  if (!to) return;
  if (carry) {
    dropped_moves_ += !process_.move(std::move(*to), process_.same_points(), team);
  } else if (auto basis = Basis::make(std::move(*to), process_.basis.jitter(), team)) {
    process_ = Process(std::move(*basis));
  } else {
    ++dropped_moves_;
  }
}

Matrix Learner::scaled_inputs(const MatrixIn& inputs) const {
  Matrix rows = scaling_.apply(inputs);
  for (Index d = 0; d < rows.cols(); ++d) {
    if (scaling_.scale[d] == 0) rows.col(d).setZero();
  }
  return rows;
}

ScaledRows Learner::scaled(const Table& table, double forgetting) const {
  const Index inputs = seen_.mean.size();
  const Index width = table.cols() - 1;
  ScaledRows batch{scaled_inputs(table.leftCols(inputs)),
                   scaling_.apply(table.middleCols(inputs, width - inputs), inputs),
                   table.col(width)};
  for (Index i = 0; i < table.rows(); ++i) {
    const double weight = batch.weights[i] * discount(forgetting, table.rows() - 1 - i);
    // These limits keep the weights' roots, products and ratios finite.
    batch.weights[i] = std::clamp(weight / unit_weight_, 1e-100, 1e50);
  }
  return batch;
}

void Learner::add_evidence(const Settings& settings, const Table& table, bool recruits,
                           Process& process, Team& team) const {
  const ScaledRows batch = scaled(table, settings.forgetting);
  Features features(process.basis, batch, team);
  if (recruits && settings.learn_basis &&
      process.recruit(batch, features, settings.capacity, kReplacementGain,
                      drift(settings, batch, process.basis), team)) {
    features = Features(process.basis, batch, team);
  }
  process.evidence.blend(discount(settings.forgetting, table.rows()), 1, features.evidence);
}

void Learner::archive_progress(Archive archive) {
  scaling_.archive(archive.section("scaling"));
  archive.number("unit_weight", unit_weight_, std::numeric_limits<double>::min());
  archive.field("evidence.gram", process_.evidence.gram);
  archive.field("evidence.cross", process_.evidence.cross);
  const Vector diagonal = diagonal_of(process_.evidence.gram);
  archive.require(diagonal.minCoeff() >= -1e-6 * std::abs(diagonal.sum()), "evidence.gram",
                  "is not positive");
  adam_.archive(archive.section("adam"));
  seen_.archive(archive.section("seen"));
  archive.number("weight", weight_, 0.0);
  archive.number("experience", experience_, 0.0);
  archive.count("dropped_moves", dropped_moves_);
}

void Learner::save(Archive archive) {
  Index size = process_.basis.size();
  archive.count("basis.size", size);
  Parameters parameters = process_.basis.parameters();
  archive_parameters(archive.section("basis"), parameters);
  archive_progress(archive);
}

Learner Learner::load(const Settings& settings, Archive archive) {
  Index size = 0;
  archive.count("basis.size", size, settings.capacity);
  archive.require(size > 0, "basis.size");
  Parameters parameters{Matrix(size, settings.inputs),
                        Matrix(size, settings.multiscale ? settings.inputs : 0),
                        RowVector(settings.inputs), 0.0, RowVector(settings.targets)};
  archive_parameters(archive.section("basis"), parameters);
  archive.require(
      is_within(parameters.log_noises, -200, 200) && std::abs(parameters.log_signal) < 200,
      "basis");
  Team team;
  std::optional<Basis> basis = Basis::make(std::move(parameters), settings.jitter, team);
  archive.require(basis.has_value(), "basis", "cannot be factored");
  Learner learner(Scaling(settings.inputs + settings.targets), Process(std::move(*basis)), 1);
  learner.archive_progress(archive);
  return learner;
}

}  // namespace kforward::gp
