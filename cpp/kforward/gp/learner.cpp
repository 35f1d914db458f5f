#include "kforward/gp/learner.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

namespace kforward::gp {
namespace {

// Adam's full rates, and the least γ that goes with them: carried evidence goes stale as the basis
// moves, so the faster it moves, the sooner new rows must take over.
constexpr double kKernelRate = 0.1;
constexpr double kPointRate = 0.02;
constexpr double kWidthRate = 0.03;
constexpr double kStepFloor = 0.3;
constexpr double kSlowestPace = 0.02;

// A stream's pace has halved after this many full steps.
constexpr double kHalfPaceSteps = 60;

// The kernel is fitted to a stream's first rows in this many steps, from this rate down.
constexpr Index kSettlingSteps = 25;
constexpr double kSettlingRate = 0.3;
// On so few rows a relevant input can look irrelevant, and a long ℓ has almost no gradient to bring
// it back (one pass over kin40k, M = 128: nMSE 0.17 without this limit on log ℓ, 0.13 with it).
constexpr double kSettlingGrowth = 0.25;

// A fit that is left to choose makes this many steps, within these numbers of passes.
constexpr Index kFitSteps = 300;
constexpr Index kLeastPasses = 5;
constexpr Index kMostPasses = 150;

// The basis learns as if from no more weight than this. With far more, the prior counts for nothing
// and s collapses.
constexpr double kLargestLearningWeight = 1e7;

// A batch whose mean is this many standard errors from the stream's is no random sample of it.
constexpr double kUnrepresentative = 5.5;

// A row replaces an inducing point only if it adds this many times the variance that is lost.
constexpr double kReplacementGain = 100;

// Rows that forgetting has discounted below this are left out of a fit.
constexpr double kForgotten = 1e-16;

// SplitMix64. The standard library's distributions differ between compilers.
class Draws {
 public:
  explicit Draws(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  double uniform() { return (static_cast<double>(next() >> 12) + 0.5) * 0x1p-52; }

 private:
  std::uint64_t state_;
};

double discount(double forgetting, Index age) {
  return forgetting == 1 ? 1.0 : std::pow(forgetting, static_cast<double>(age));
}

double ratio(Index part, Index whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

// Irrelevant inputs and noiseless targets would drive ℓ, s and σ² without end.
void confine(const Settings& settings, Parameters& parameters) {
  const auto within = [](double& log_value, double first, double below, double above) {
    log_value = std::clamp(log_value, std::log(first * below), std::log(first * above));
  };
  for (Index d = 0; d < settings.inputs; ++d) {
    within(parameters.log_lengths[d], settings.lengths.size() ? settings.lengths[d] : 1, 1e-3, 1e6);
  }
  within(parameters.log_signal, settings.signal, 1e-6, 1e8);
  for (Index j = 0; j < settings.targets; ++j) {
    within(parameters.log_noises[j], settings.noise, 1e-5, 1e9);
  }
  parameters.log_widths = parameters.log_widths.cwiseMax(-5.0).cwiseMin(5.0);
}

// Whether neighbouring rows are much closer than random pairs, whose mean squared gap is twice the
// variance (von Neumann's ratio).
bool is_trajectory(const Batch& batch) {
  const Index gaps = batch.rows.rows() - 1;
  const double roughness = (batch.rows.bottomRows(gaps) - batch.rows.topRows(gaps)).squaredNorm();
  return roughness <
         static_cast<double>(gaps) * ColumnMoments(batch.rows, batch.weights).variance.sum() / 2;
}

double quantile(Matrix values, double share) {
  double* found = values.data() + static_cast<Index>(share * static_cast<double>(values.size()));
  std::nth_element(values.data(), found, values.data() + values.size());
  return *found;
}

// One wild target among a stream's first rows would set a scale that takes hundreds of steps to
// undo. This pulls in targets that lie ten times as far out as nine in ten do.
Matrix with_tame_targets(Matrix table, Index inputs) {
  for (Index j = inputs; j + 1 < table.cols(); ++j) {
    const double median = quantile(table.col(j), 0.5);
    const double reach = 10 * quantile((table.col(j).array() - median).abs(), 0.9);
    if (reach > 0) table.col(j) = table.col(j).cwiseMax(median - reach).cwiseMin(median + reach);
  }
  return table;
}

}  // namespace

// Rows that can be read in any order, with their weights discounted by age.
class Learner::Sample {
 public:
  using Reader = std::function<void(Index row, double* values)>;

  Sample(Index rows, Index width, const std::function<double(Index)>& weight, double forgetting,
         Reader read)
      : width_(width), read_(std::move(read)) {
    Index age = 0;
    for (Index row = rows - 1; row >= 0 && discount(forgetting, age) >= kForgotten; --row) {
      if (weight(row) == 0) continue;
      const double factor = discount(forgetting, age++);
      if (weight(row) * factor > 0) entries_.push_back({row, weight(row) * factor});
      discounted_rows_ += factor;
    }
    std::reverse(entries_.begin(), entries_.end());
  }

  Index size() const { return static_cast<Index>(entries_.size()); }
  double discounted_rows() const { return discounted_rows_; }

  Matrix table(Index first, Index count) const {
    Matrix out(count, width_ + 1);
    for (Index i = 0; i < count; ++i) {
      read_(entry(first + i).row, &out(i, 0));
      out(i, width_) = entry(first + i).weight;
    }
    return out;
  }

  template <class Work>
  void for_tables(Index rows, const Call& call, const Work& work) const {
    for (Index first = 0; first < size(); first += rows) {
      if (call.poll) call.poll();
      work(table(first, std::min(rows, size() - first)));
    }
  }

  void shuffle(Draws& draws) {
    for (std::size_t i = entries_.size(); i > 1; --i) {
      std::swap(entries_[i - 1], entries_[draws.next() % i]);
    }
  }

  // Up to `most` distinct inputs, drawn by weight (Efraimidis and Spirakis 2006).
  Matrix draw_inputs(Index most, Index inputs, Draws& draws) const {
    std::vector<std::pair<double, Index>> keys;
    keys.reserve(entries_.size());
    for (const Entry& candidate : entries_) {
      keys.emplace_back(std::log(draws.uniform()) / candidate.weight, candidate.row);
    }
    std::make_heap(keys.begin(), keys.end());
    std::set<std::vector<double>> drawn;
    std::vector<double> values(static_cast<std::size_t>(width_));
    for (; !keys.empty() && static_cast<Index>(drawn.size()) < most; keys.pop_back()) {
      std::pop_heap(keys.begin(), keys.end());
      read_(keys.back().second, values.data());
      drawn.emplace(values.begin(), values.begin() + inputs);
    }
    Matrix points(static_cast<Index>(drawn.size()), inputs);
    double* next = points.data();
    for (const std::vector<double>& point : drawn)
      next = std::copy(point.begin(), point.end(), next);
    return points;
  }

 private:
  struct Entry {
    Index row;
    double weight;
  };

  const Entry& entry(Index i) const { return entries_[static_cast<std::size_t>(i)]; }

  Index width_;
  Reader read_;
  std::vector<Entry> entries_;
  double discounted_rows_ = 0;
};

Learner::Learner(Scaling scaling, Process process)
    : scaling_(std::move(scaling)),
      process_(std::move(process)),
      adam_(process_.basis.parameters()),
      seen_(process_.basis.parameters().points.cols()) {}

Learner Learner::from_sample(const Settings& settings, const Sample& sample, const Call& call) {
  const Index inputs = settings.inputs;
  const Index width = inputs + settings.targets;
  ColumnMoments moments(width);
  sample.for_tables(1024, call, [&](const Matrix& table) {
    moments.add(ColumnMoments(table.leftCols(width), table.col(width)));
  });
  Scaling scaling = settings.normalize ? Scaling(moments) : Scaling(width);

  Parameters parameters;
  Draws draws(settings.seed);
  parameters.points = scaling.apply(settings.points.size() > 0
                                        ? settings.points
                                        : sample.draw_inputs(settings.capacity, inputs, draws));
  for (Index d = 0; d < inputs; ++d) {
    // Given points may vary where the rows do not, which settles that column's unit.
    if (scaling.scale[d] == 0 && !parameters.points.col(d).isZero(0)) scaling.scale[d] = 1;
  }
  const Index varying = std::max<Index>(1, (scaling.scale.head(inputs).array() > 0).count());
  parameters.log_widths = Matrix::Zero(parameters.points.rows(), settings.multiscale ? inputs : 0);
  parameters.log_lengths = RowVector::Constant(inputs, std::log(static_cast<double>(varying)) / 2);
  for (Index d = 0; d < settings.lengths.size(); ++d) {
    parameters.log_lengths[d] = std::log(settings.lengths[d]);
  }
  parameters.log_signal = std::log(settings.signal);
  parameters.log_noises = RowVector::Constant(settings.targets, std::log(settings.noise));
  std::optional<Basis> basis = Basis::make(std::move(parameters), settings.jitter, call.team);
  if (!basis) {
    throw NumericalError("The inducing points' kernel matrix cannot be factored. Raise jitter.");
  }
  return Learner(std::move(scaling), Process(std::move(*basis)));
}

Learner Learner::start(const Settings& settings, const Table& first_rows, const Call& call) {
  const Matrix table = with_tame_targets(first_rows, settings.inputs);
  const Index width = table.cols() - 1;
  const Sample sample(
      table.rows(), width, [&](Index row) { return table(row, width); }, 1.0,
      [&](Index row, double* values) { std::copy_n(table.row(row).data(), width, values); });
  Learner learner = from_sample(settings, sample, call);
  if (!settings.learn_basis) return learner;

  // Moving the points would overfit so few rows, and so would many steps on a handful.
  const Index steps = std::min(kSettlingSteps, table.rows() / 2);
  const Batch batch = learner.scaled(table);
  learner.weight_ = batch.weights.sum();
  const Parameters first = learner.process_.basis.parameters();
  // A short stretch of a trajectory can be interpolated, which says little about the noise.
  const bool keeps_noise = is_trajectory(batch);
  for (Index step = 0; step < steps; ++step) {
    if (call.poll) call.poll();
    const Features features(learner.process_.basis, batch, call.team);
    learner.process_.evidence = features.evidence;
    const Rates rates{kSettlingRate * settings.rate * (1 - ratio(step, steps)), 0.0};
    std::optional<Parameters> to =
        learner.ascend(settings, batch, features, 1.0, learner.weight_, rates, call.team);
    if (!to) break;
    to->log_lengths = to->log_lengths.array().min(first.log_lengths.array() + kSettlingGrowth);
    to->log_signal = std::max(to->log_signal, first.log_signal);
    if (keeps_noise) to->log_noises = to->log_noises.cwiseMax(first.log_noises);
    learner.move(std::move(to), false, call.team);
  }
  return learner.blank_copy();
}

Learner Learner::blank_copy() const {
  Learner copy(scaling_, Process(process_.basis));
  copy.dropped_moves_ = dropped_moves_;
  return copy;
}

void Learner::fit(const Settings& settings, const Stream& stream, std::optional<Learner>& learner,
                  const Watcher& watch, const Call& call) {
  Sample sample(
      stream.rows.rows(), settings.inputs + settings.targets,
      [&](Index row) { return stream.weights ? stream.weights[row] : 1.0; }, settings.forgetting,
      [&](Index row, double* values) {
        stream.rows.read(row, MatrixMap(values, 1, settings.inputs));
        stream.targets.read(row, MatrixMap(values + settings.inputs, 1, settings.targets));
      });
  const Index rows = sample.size();
  if (rows == 0) throw std::invalid_argument("Every sample_weight is zero.");
  Index passes = settings.passes;
  learner = from_sample(settings, sample, call);
  Learner& self = *learner;
  sample.for_tables(1024, call, [&](const Matrix& table) {
    const Batch batch = self.scaled(table);
    self.seen_.add(ColumnMoments(batch.rows, batch.weights));
  });
  self.weight_ = std::exchange(self.seen_.weight, sample.discounted_rows());

  const Index batches = (rows + settings.step_rows() - 1) / settings.step_rows();
  if (passes == 0)
    passes = std::clamp((kFitSteps + batches - 1) / batches, kLeastPasses, kMostPasses);
  passes = settings.learn_basis ? std::min(passes, (Index{1} << 62) / rows - 1) : 0;
  const Index total = (passes + 1) * rows;
  const double length =
      std::min(1.0, ratio(settings.step_rows(), std::min(settings.full_step(), rows)));
  const double floor = settings.step_floor < 0 ? kStepFloor : settings.step_floor;
  // With a point on every distinct row the process is exact, and no move could improve it.
  const bool exact = settings.points.size() == 0 && self.process_.basis.size() < settings.capacity;
  Draws draws(~settings.seed);
  Index done = 0;
  for (Index pass = 0; pass < passes; ++pass) {
    if (batches > 1) sample.shuffle(draws);
    for (Index i = 0, first = 0; i < batches; ++i) {
      if (call.poll) call.poll();
      const Index count = rows / batches + (i < rows % batches);
      const Batch batch = self.scaled(sample.table(first, count));
      first += count;
      done += count;
      const double pace = std::min(1.0, 2 * (1 - ratio(done, passes * rows)) + kSlowestPace);
      const double gamma = batches == 1 ? 1.0 : std::max(ratio(count, done), floor * pace * length);
      const double repeats = ratio(rows, count);
      const Features features(self.process_.basis, batch, call.team);
      self.process_.evidence.blend(1 - gamma, gamma * repeats, features.evidence);
      const double rate = settings.rate * pace * std::sqrt(length);
      const Rates rates{kKernelRate * rate, exact ? 0.0 : rate};
      self.move(self.ascend(settings, batch, features, repeats, self.weight_, rates, call.team),
                batches > 1, call.team);
      watch(done, total);
    }
  }
  self.experience_ = static_cast<double>(passes) * sample.discounted_rows();

  self.process_ = Process(self.process_.basis);
  sample.for_tables(std::max<Index>(settings.full_step(), 512), call, [&](const Matrix& table) {
    const Features features(self.process_.basis, self.scaled(table), call.team);
    self.process_.evidence.blend(1, 1, features.evidence);
    watch(done += table.rows(), total);
  });
}

void Learner::step(const Settings& settings, const Table& table, Team& team) {
  const Index rows = table.rows();
  scaling_.notice(table);
  const Batch batch = scaled(table, settings.forgetting);
  Vector discounts(rows);
  for (Index i = 0; i < rows; ++i) discounts[i] = discount(settings.forgetting, rows - 1 - i);
  const double decay = discount(settings.forgetting, rows);
  const ColumnMoments moments(batch.rows, discounts);
  seen_.weight *= decay;
  const bool ordered = follow_inputs(settings, batch, moments, team);
  weight_ = decay * weight_ + batch.weights.sum();

  Features features(process_.basis, batch, team);
  const bool may_grow = settings.points.size() == 0 && process_.basis.size() < settings.capacity;
  if (settings.learn_basis || may_grow) {
    const double gain = settings.learn_basis ? kReplacementGain : 0.0;
    if (const auto origins = process_.recruit(batch, features, settings.capacity, gain, team)) {
      adam_.follow(*origins);
      features = Features(process_.basis, batch, team);
    }
  }
  if (!settings.learn_basis) return process_.evidence.blend(decay, 1, features.evidence);

  // While every target has been constant there is nothing to learn, and no reason to slow down.
  if (!scaling_.scale.tail(settings.targets).isZero(0)) {
    experience_ = decay * experience_ + moments.weight;
  }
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
// the targets, much as if all rows so far had set the scale. One wild row does neither.
bool Learner::follow_inputs(const Settings& settings, const Batch& batch,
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
    if (before.variance[d] > 0 && seen_.variance[d] > before.variance[d]) {
      to.log_lengths[d] += std::log(seen_.variance[d] / before.variance[d]) / 2;
    }
  }
  if (!ordered || !settings.learn_basis) return ordered;
  to.log_signal = std::max(to.log_signal, std::log(quantile(batch.targets.cwiseAbs2(), 0.5)));
  confine(settings, to);
  const Parameters& from = process_.basis.parameters();
  if (to.log_signal != from.log_signal || to.log_lengths != from.log_lengths) {
    move(std::move(to), true, team);
  }
  return true;
}

std::optional<Parameters> Learner::ascend(const Settings& settings, const Batch& batch,
                                          const Features& features, double repeats, double weight,
                                          Rates rates, Team& team) {
  // A target that has never varied would only drive s and σ² to zero.
  std::vector<bool> varies;
  for (Index j = 0; j < settings.targets; ++j) {
    varies.push_back(scaling_.scale[settings.inputs + j] > 0);
  }
  if (std::find(varies.begin(), varies.end(), true) == varies.end()) return std::nullopt;
  const double share = std::min(1.0, kLargestLearningWeight / weight_);
  Parameters gradient = process_.gradient(batch, features, repeats, share, varies, team);
  if (!gradient.finite()) {
    ++dropped_moves_;
    return std::nullopt;
  }
  const Parameters up = adam_.direction(std::move(gradient), share * weight);
  Parameters to = process_.basis.parameters();
  const RowVector strides = kPointRate * rates.points * to.log_lengths.array().exp();
  to.points += up.points * strides.asDiagonal();
  to.log_widths += kWidthRate * rates.points * up.log_widths;
  to.log_lengths += rates.kernel * up.log_lengths;
  to.log_signal += rates.kernel * up.log_signal;
  to.log_noises += rates.kernel * up.log_noises;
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

Batch Learner::scaled(const Table& table, double forgetting) const {
  const Index inputs = seen_.mean.size();
  const Index width = table.cols() - 1;
  Batch batch{scaling_.apply(table.leftCols(inputs)),
              scaling_.apply(table.middleCols(inputs, width - inputs), inputs), table.col(width)};
  for (Index i = 0; forgetting != 1 && i < table.rows(); ++i) {
    const double weight = batch.weights[i] * discount(forgetting, table.rows() - 1 - i);
    batch.weights[i] = std::max(weight, std::min(batch.weights[i], 1e-100));
  }
  return batch;
}

void Learner::add_evidence(const Settings& settings, const Table& table, bool recruits,
                           Process& process, Team& team) const {
  const Batch batch = scaled(table, settings.forgetting);
  Features features(process.basis, batch, team);
  if (recruits && settings.learn_basis &&
      process.recruit(batch, features, settings.capacity, kReplacementGain, team)) {
    features = Features(process.basis, batch, team);
  }
  process.evidence.blend(discount(settings.forgetting, table.rows()), 1, features.evidence);
}

void Learner::archive_progress(Archive archive) {
  scaling_.archive(archive.section("scaling"));
  archive.field("evidence.gram", process_.evidence.gram);
  archive.field("evidence.cross", process_.evidence.cross);
  archive.require((process_.evidence.gram.diagonal().array() >=
                   -1e-6 * std::abs(process_.evidence.gram.trace()))
                      .all(),
                  "evidence.gram", "is not positive");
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
  Adam::archive_parameters(archive.section("basis"), parameters);
  archive_progress(archive);
}

Learner Learner::load(const Settings& settings, Archive archive) {
  Index size = 0;
  archive.count("basis.size", size, settings.capacity);
  archive.require(size > 0, "basis.size", "is out of range");
  Parameters parameters{Matrix(size, settings.inputs),
                        Matrix(size, settings.multiscale ? settings.inputs : 0),
                        RowVector(settings.inputs), 0.0, RowVector(settings.targets)};
  Adam::archive_parameters(archive.section("basis"), parameters);
  archive.require(
      (parameters.log_noises.array().abs() < 200).all() && std::abs(parameters.log_signal) < 200,
      "basis", "is out of range");
  Team team;
  std::optional<Basis> basis = Basis::make(std::move(parameters), settings.jitter, team);
  archive.require(basis.has_value(), "basis", "cannot be factored");
  Learner learner(Scaling(settings.inputs + settings.targets), Process(std::move(*basis)));
  learner.archive_progress(archive);
  return learner;
}

}  // namespace kforward::gp
