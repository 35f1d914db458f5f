#include "kforward/ridge/ridge.hpp"

#include <algorithm>
#include <cmath>

#include "kforward/linalg/matrices.hpp"
#include "kforward/stats/intervals.hpp"

namespace kforward {
namespace {

using kernels::block_of;

// A sum that has shrunk to this share of its peak has nine digits left.
constexpr double kSmallestRemainder = 1e-7;

// Beyond this, one more row would change the factor by little more than single precision rounds.
constexpr double kMostRowsInSingle = 1e6;

template <class Peaks, class Values>
void raise_to(Peaks& peaks, const Values& values) {
  for (Index j = 0; j < peaks.size(); ++j) peaks[j] = std::max(peaks[j], values[j]);
}

template <class Peaks>
void round_up_to_powers(Peaks& peaks) {
  std::transform(peaks.data(), peaks.data() + peaks.size(), peaks.data(), power_of_two_above);
}

}  // namespace

double power_of_two_above(double value) {
  return value > 0 ? std::exp2(std::ceil(std::log2(value))) : 0.0;
}

void throw_not_learned() {
  throw std::invalid_argument(
      "Cannot take back these rows: what would remain is not the state of any data set. They were "
      "not learned with these values and weights, or are so large that they hide the other rows.");
}

void throw_rows_dwarf_the_rest() {
  throw NumericalError(
      "Cannot take back these rows: they dwarf what would remain, so the result would lose its "
      "digits. Fit a new model without them.");
}

void throw_no_weight_left() {
  throw std::invalid_argument(
      "Cannot take back these rows: they carry all the weight that the model has learned, or "
      "more. To forget everything, start a new model.");
}

Ridge::Ridge(const Settings& settings, const Forgetting& forgetting)
    : settings_(settings),
      forgetting_(forgetting),
      equations_({settings.solver, settings.features, settings.targets,
                  forgetting.prior() * settings.alpha, settings.most_held}),
      penalties_(Vector::Constant(settings.features, settings.alpha)),
      feature_mean_(settings.features),
      target_mean_(settings.targets),
      largest_penalties_(penalties_),
      peak_pivots_(Vector::Zero(settings.features)),
      peak_squares_(RowVector::Zero(settings.targets)) {}

Ridge::Ridge(const Settings& settings, NormalEquations equations, const double* means, double rows)
    : Ridge({settings.features, settings.targets, settings.alpha, settings.intercept,
             SolverKind::kSquareRoot, settings.precision, 0, settings.automatic},
            Forgetting(1, 0)) {
  equations_.change() = std::move(equations);
  start_means(means, means + settings.features);
  forgetting_.add(rows);
}

Forecast Ridge::reserve_forecast(Index count) const {
  const Index cells = count * settings_.targets;
  double* all = forecast_.vector(2 * cells + count).data();
  return {all, all + cells, all + 2 * cells};
}

// The means start at the first row that has weight.
void Ridge::start_means(const double* row, const double* target) {
  if (settings_.intercept) feature_mean_.start_at(row);
  target_mean_.start_at(target);
}

EIGEN_ALWAYS_INLINE Forgetting::Step Ridge::count(Forgetting& counter, double weight) const {
  const double unit = settings_.automatic ? counter.unit_weight() : 1.0;
  Forgetting::Step step = counter.count(weight, settings_.intercept);
  step.inflation *= unit;
  return step;
}

// Moves the totals and the means past these rows. `baseline` (n × m) receives each row's.
Ridge::Admitted Ridge::admit(const Batch& batch, double* baseline) {
  const Index count = batch.size();
  double *shares = row_weights_.vector(3 * count).data(), *weights = shares + count,
         *inflations = weights + count;
  Forgetting counter = forgetting_;  // A local copy stays in the registers.
  for (Index i = 0; i < count; ++i) {
    const Forgetting::Step step = this->count(counter, batch.weights[i]);
    shares[i] = step.share;
    weights[i] = step.weight;
    inflations[i] = step.inflation;
  }
  forgetting_ = counter;
  MatrixMap rows = centred_rows_.matrix(settings_.intercept ? count : 0, settings_.features);
  MatrixMap targets = centred_targets_.matrix(count, settings_.targets);
  kernels::centre_and_move(feature_mean_.view(), target_mean_.view(), block_of(batch.rows),
                           block_of(batch.targets), shares, settings_.intercept,
                           {rows.data(), targets.data(), baseline});
  if (settings_.intercept) return {{rows, targets, weights}, inflations};
  return {{batch.rows, targets, weights}, inflations};
}

Forecast Ridge::learn_rows(const Batch& batch, Team& team, const Projection* known,
                           Matrix* as_learned) {
  const Index total = batch.size(), m = settings_.targets;
  const Forecast forecast = reserve_forecast(total);
  if (as_learned) as_learned->resize(0, settings_.features);
  if (settings_.intercept) known = nullptr;  // Each row is centred on a mean of its own.
  for (Index first = 0, count; first < total; first += count) {
    const bool had_mean = weight() > 0;
    count = had_mean || known ? forgetting_.room_for(total - first) : 1;
    if (count < total) known = nullptr;
    const Batch part = batch.part(first, count);
    if (!had_mean && *part.weights > 0) start_means(part.rows.data(), part.targets.data());
    double *const baseline = forecast.baseline + first * m, *const leverage =
                                                                forecast.leverage + first;
    const auto& [own, inflations] = admit(part, baseline);

    Solutions& solutions = equations_.cache();
    solutions.theta.reset();
    solutions.running.value.note(own);
    const bool held = dual();
    MatrixMap signal(forecast.signal + first * m, count, m);
    equations_.change_keeping_cache()
        .solver_for(own.rows, own.weights, team)
        .learn(own, {signal, leverage}, held ? nullptr : known,
               forgetting_.rows() < kMostRowsInSingle ? settings_.precision : Precision::kDouble,
               team);

    for (Index i = 0; i < count; ++i) leverage[i] *= inflations[i];
    if (as_learned) append_rows(*as_learned, own.scaled_rows());
    if (!had_mean) {
      std::fill_n(baseline, m, 0.0);
      if (settings_.intercept) *leverage = 0;
    }
    if (forgetting_.restoration_is_due()) restore_prior(team);
  }
  return forecast;
}

// The same steps in fixed arrays, since the upkeep of views and scratch costs more than such a row.
Forecast Ridge::learn_lone(const Batch& row, Team& team) {
  const kernels::Strips strips = equations_.change().as_factor(team).strips();
  const Forgetting::Step step = count(forgetting_, *row.weights);
  double *const x = lone_.x, *const y = lone_.y;
  if (!settings_.intercept) std::copy_n(row.rows.data(), settings_.features, x);
  kernels::centre_and_move(feature_mean_.view(), target_mean_.view(), block_of(row.rows),
                           block_of(row.targets), &step.share, settings_.intercept,
                           {x, y, lone_.baseline});
  lone_.leverage =
      kernels::learn_lone_row(strips, x, y, step.weight, lone_.signal) * step.inflation;
  if (forgetting_.restoration_is_due()) restore_prior(team);
  return {lone_.baseline, lone_.signal, &lone_.leverage};
}

void Ridge::learn_all(std::vector<Ridge>& ridges, const Batch& batch, Forecast* forecasts,
                      Team& team) {
  const auto count = static_cast<Index>(ridges.size());
  // One row does not repay gathering the factors into the lanes of the registers.
  if (count == 1 || batch.size() == 1 || !ridges.front().is_narrow(kernels::kMostNarrowFeatures)) {
    for (Ridge& ridge : ridges) *forecasts++ = ridge.learn(batch, team);
    return;
  }
  const bool intercept = ridges.front().settings_.intercept;
  std::vector<kernels::NarrowState> states;
  states.reserve(ridges.size());
  for (Ridge& ridge : ridges) {
    *forecasts = ridge.reserve_forecast(batch.size());
    states.push_back({ridge.equations_.change().as_factor(team).strips(),
                      ridge.feature_mean_.view(), ridge.target_mean_.view(),
                      ridge.penalties_.data(), *forecasts++});
  }
  std::vector<kernels::NarrowStep> steps(static_cast<std::size_t>(batch.size() * count));
  kernels::NarrowStep* step = steps.data();
  for (Index i = 0; i < batch.size(); ++i) {
    for (std::size_t s = 0; s < ridges.size(); ++s) {
      Forgetting& forgetting = ridges[s].forgetting_;
      const auto [share, weight, inflation] = ridges[s].count(forgetting, batch.weights[i]);
      Forgetting::Restoration change{1, 0};
      if (forgetting.restoration_is_due()) change = forgetting.restore();
      *step++ = {share, weight, inflation, change.kept, change.prior};
    }
  }
  kernels::learn_side_by_side(states.data(), {steps.data(), batch.size(), count, count},
                              block_of(batch.rows), block_of(batch.targets), intercept);
}

double Ridge::flops(Index rows) const {
  // Narrow rows cost more than their flops.
  const auto width = static_cast<double>(settings_.features + 64);
  const double columns = width + 2 * static_cast<double>(settings_.targets);
  const auto restorations = static_cast<double>(forgetting_.restorations_in(rows));
  return 2 * width * columns *
         (static_cast<double>(rows) + restorations * static_cast<double>(settings_.features) / 3);
}

void Ridge::restore_prior(Team& team) {
  const Forgetting::Restoration change = forgetting_.restore();
  SqrtSolver& own = equations_.change().as_factor(team);
  own.fade(change.kept);
  own.shift_prior(change.prior * penalties_, team);
}

Forecast Ridge::forecast(const MatrixIn& rows, Team& team) const {
  const Index count = rows.rows(), m = settings_.targets;
  const bool lone = count == 1 && is_narrow(kernels::kMostLoneFeatures);
  const Forecast out =
      lone ? Forecast{lone_.baseline, lone_.signal, &lone_.leverage} : reserve_forecast(count);
  if (lone) {
    feature_mean_.centre(block_of(rows), lone_.x);
    *out.leverage = kernels::forecast_lone_row(factor(team).strips(), lone_.x, out.signal);
  } else {
    MatrixMap u = centred_rows_.matrix(settings_.intercept ? count : 0, rows.cols()),
              signal(out.signal, count, m);
    if (settings_.intercept) feature_mean_.centre(block_of(rows), u.data());
    solver(team).forecast(settings_.intercept ? MatrixIn(u) : rows, {signal, out.leverage}, team);
  }
  for (Index j = 0; j < m; ++j) {
    const double baseline = settings_.intercept ? target_mean_.value(j) : 0.0;
    for (Index i = 0; i < count; ++i) out.baseline[i * m + j] = baseline;
  }
  const double ahead = lookahead_weight();
  for (Index i = 0; i < count; ++i) out.leverage[i] *= ahead;
  return out;
}

Matrix Ridge::centred(const MatrixIn& rows) const {
  Matrix out(rows.rows(), rows.cols());
  feature_mean_.centre(block_of(rows), out.data());
  if (settings_.intercept && weight() == 0) add_to_rows(out, rows.data(), -1);
  return out;
}

Matrix Ridge::baseline() const {
  if (settings_.intercept) return target_mean();
  return Matrix::Zero(1, settings_.targets);
}

Matrix Ridge::intercept(Team& team) const {
  Matrix values = baseline();
  add_product(values, feature_mean_.value(), coefficients(team), Form::kPlain, -1.0, team);
  return values;
}

const Matrix& Ridge::coefficients(Team& team) const {
  std::optional<Matrix>& theta = equations_.cache().theta;
  if (!theta) theta = solver(team).coefficients(team);
  return *theta;
}

// Narrow models solve quickly, and among very few rows, rounding may break a tie between classes.
const RunningSolution& Ridge::running_solution(Team& team) const {
  RunningSolution& own = equations_.cache().running.value;
  own.update(solver(team), penalties_, settings_.features > 64 && forgetting_.rows() > 64, team);
  return own;
}

Vector Ridge::feature_squares(Team& team) const {
  if (dual()) return dual()->feature_squares();
  return (sums() ? sums()->diagonal() : factor(team).diagonal()) - prior() * penalties_;
}

// The forward term is the batch, learned with weight k and targets of zero.
Matrix Ridge::learning_rate(const MatrixIn& batch, double k, Team& team) const {
  NormalEquations ahead = *equations_;
  if (k != 0) {
    const Matrix zeros = Matrix::Zero(batch.rows(), settings_.targets);
    const Vector weights = Vector::Constant(batch.rows(), k * lookahead_weight());
    ahead.as_solver(team).add_rows({centred(batch), zeros, weights.data()}, team);
  }
  return inflation() * ahead.solver(team).inverse(team);
}

RowVector Ridge::noise_variance(Team& team) const {
  const double freedom = degrees_of_freedom();
  RowVector noise = RowVector::Constant(settings_.targets, HUGE_VAL);
  for (Index j = 0; freedom > 1e-12 && j < noise.size(); ++j) {
    const double level = target_mean_.value(j);
    noise[j] = solver(team).residual()[j] / (inflation() * unit_weight() * freedom);
    // A target that has not varied shows no noise, and yet the next may differ.
    if (!(noise[j] > 1e-28 * level * level))
      noise[j] = std::pow(deviation_of_constant(level, freedom), 2);
  }
  return noise;
}

// Under a λ that is given, this is the textbook's variance. An automatic one is widened, so that
// 1.96 deviations cover 95% although the noise is estimated.
Matrix Ridge::variance(const double* leverage, Index count, bool noisy, Team& team) const {
  RowVector noise = noise_variance(team);
  if (degrees_of_freedom() <= 1e-12) return Matrix::Constant(count, noise.size(), HUGE_VAL);
  if (settings_.automatic) noise *= std::pow(few_rows_factor(observations()), 2);
  const double constant = (noisy ? 1 : 0) + (settings_.intercept ? 1 / observations() : 0.0),
               unit = unit_weight() / relative_weight();
  Matrix values(count, noise.size());
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < noise.size(); ++j)
      values(i, j) = (unit * leverage[i] + constant) * noise[j];
  }
  return values;
}

// Held rows have no penalty in them, and so none to subtract.
Vector Ridge::penalties_for(double alpha, const Vector& sizes) const {
  Vector wanted = Vector::Constant(settings_.features, alpha);
  for (Index j = 0; j < sizes.size(); ++j) {
    const double least = std::max(dual() ? 0 : lowest_share() * largest_penalties_[j], 1e-280);
    if (sizes[j] > 0) wanted[j] = std::clamp(alpha * sizes[j], least, 1e300);
    if (!(sizes[j] > 0) && !dual()) wanted[j] = penalties_[j];
  }
  return wanted;
}

void Ridge::set_alpha(double alpha, const Vector& sizes, const Selection& dormant, Team& team) {
  const Vector old = std::exchange(penalties_, penalties_for(alpha, sizes));
  settings_.alpha = alpha;
  if (dual()) {
    if (sizes.size() > 0) largest_penalties_ = penalties_;
    raise_to(largest_penalties_, penalties_);
    return equations_.change().set_penalties_of_held_rows(alpha, penalties_, team);
  }
  const Vector changes = prior() * (penalties_ - old);
  const bool moves = old != penalties_;
  raise_to(largest_penalties_, penalties_);
  if (moves && sums()) {
    equations_.change().as_sums(team).shift_prior(changes,
                                                  penalties_.cwiseQuotient(old).minCoeff());
  } else if (moves) {
    equations_.change().as_factor(team).shift_prior(changes, team);
  }
  restart_features(dormant, nullptr, team);
  if (moves &&
      (!factor(team).is_definite() ||
       factor(team).pivots().cwiseQuotient(largest_penalties_).minCoeff() < 0.1 * lowest_share())) {
    throw NumericalError(
        "alpha cannot be lowered this far mid-stream: the state has held a much larger alpha, "
        "and the difference would lose its digits. Choose a larger alpha, or fit again.");
  }
}

void Ridge::restart_alpha(double alpha, Team& team) {
  settings_.alpha = alpha;
  largest_penalties_ = penalties_.setConstant(alpha);
  if (dual()) return equations_.change().set_penalties_of_held_rows(alpha, penalties_, team);
  equations_.change().restart_features(after_first(settings_.features, {}), prior() * penalties_,
                                       team);
}

void Ridge::restart_features(const Selection& features, const double* sizes, Team& team) {
  if (features.empty()) return;
  for (const Index j : features) {
    largest_penalties_[j] = penalties_[j] =
        std::clamp(alpha() * (sizes ? *sizes++ : 1.0), 1e-280, 1e300);
    peak_pivots_[j] = 0;
  }
  equations_.change().restart_features(features, prior() * penalties_, team);
}

// Two scatter matrices add up with one more row: the difference of the means, with weight
// W₁W₂/(W₁ + W₂).
void Ridge::merge(const Ridge& other, Team& team) {
  if (other.weight() == 0) return;
  if (weight() == 0) {
    feature_mean_ = other.feature_mean_;
    target_mean_ = other.target_mean_;
  }
  const double share = other.weight() / (weight() + other.weight()),
               between = settings_.intercept ? weight() * share : 0.0;
  const Matrix row = other.feature_mean_.distance_from(feature_mean_);
  const Matrix target = other.target_mean_.distance_from(target_mean_);
  if (!merge_sums(other, {row, target, &between}, team)) {
    SqrtSolver& own = equations_.change().as_factor(team);
    own.absorb(other.factor(team), team);
    if (between > 0) own.add_rows({row, target, &between}, team);
    own.shift_prior(-other.penalties_, team);  // The prior counts once.
  }
  feature_mean_.move(row, share);
  target_mean_.move(target, share);
  forgetting_.add(other.forgetting_);
  raise_to(peak_pivots_, other.peak_pivots_);
  raise_to(peak_squares_, other.peak_squares_);
  raise_to(largest_penalties_, other.largest_penalties_);
  if (!sums() && !factor(team).is_definite()) {
    throw NumericalError("Cannot merge: the sum would lose its digits. Use a larger alpha.");
  }
}

Vector Ridge::target_squares(Team& team) const {
  RowVector squares = solver(team).explained(Solver::Entries::kDiagonal, team);
  squares += solver(team).residual();
  return squares.transpose();
}

void Ridge::unlearn(const Batch& batch, Team& team) {
  Vector negated(batch.size());
  for (Index i = 0; i < batch.size(); ++i) negated[i] = -batch.weights[i];
  if (!(weight() + negated.sum() > kSmallestRemainder * weight())) throw_no_weight_left();
  raise_to(peak_pivots_, factor(team).pivots());
  raise_to(peak_squares_, target_squares(team));
  round_up_to_powers(peak_pivots_);
  round_up_to_powers(peak_squares_);
  round_up_to_powers(largest_penalties_);
  learn({batch.rows, batch.targets, negated.data()}, team);
  feature_mean_.rebase();
  target_mean_.rebase();
  if (!factor(team).is_definite()) throw_not_learned();
}

void Ridge::change_classes(const MatrixIn& rows, const MatrixIn& changes, Team& team) {
  const RowVector before = target_mean(), sums = changes.colwise().sum();
  target_mean_.move(sums, 1 / weight());
  RowVector squares = sums;
  if (settings_.intercept) squares -= weight() * (target_mean().cwiseAbs2() - before.cwiseAbs2());
  equations_.change().as_factor(team).add_to_targets(centred(rows), changes, squares, team);
}

// A row that came later was centred on the mean of those before it; see centring.hpp.
void Ridge::change_held_targets(Matrix changes, Index centred_together, Team& team) {
  RowVector mean = changes.topRows(centred_together).colwise().mean();
  add_to_rows(changes.topRows(centred_together), mean.data(), -1);
  for (Index i = centred_together; i < changes.rows(); ++i) {
    const double share = 1 / static_cast<double>(i + 1);
    changes.row(i) -= mean;
    mean += share * changes.row(i);
    changes.row(i) *= std::sqrt(1 - share);
  }
  target_mean_.move(mean, 1);
  equations_.change().held_rows().add_to_targets(std::move(changes), team);
}

void Ridge::join_classes(Index from, Index to, Team& team) {
  if (weight() == 0) return;
  const double product =
      settings_.intercept ? -weight() * target_mean_.value(from) * target_mean_.value(to) : 0;
  equations_.change().as_factor(team).add_target(from, to, product);
  target_mean_.add_column(from, to);
  peak_squares_[to] = std::max(peak_squares_[to], peak_squares_[from]);
}

void Ridge::check_after_unlearning(Team& team) const {
  // What remains must be λI plus a sum of squares, with the targets as further columns.
  SqrtSolver data = factor(team);
  data.shift_prior(-0.99 * penalties_, team);
  if (!data.is_definite()) throw_not_learned();
  const Vector squares = target_squares(team);
  bool dwarfed = false;
  for (Index j = 0; j < squares.size(); ++j) {
    if (data.residual()[j] < -1e-9 * peak_squares_[j]) throw_not_learned();
    // Targets that end up constant have no squares left, and are judged against their level.
    const double level = weight() * target_mean_.value(j) * target_mean_.value(j);
    dwarfed |= squares[j] + level < kSmallestRemainder * peak_squares_[j];
  }
  // Collinear columns multiply the error that shrinking leaves in θ.
  const Vector pivots = factor(team).pivots(), diagonal = factor(team).diagonal();
  double shrinkage = 0, collinearity = 0;
  for (Index j = 0; j < pivots.size(); ++j) {
    shrinkage = std::max(shrinkage, peak_pivots_[j] / pivots[j]);
    collinearity = std::max(collinearity, diagonal[j] / pivots[j]);
  }
  if (dwarfed || shrinkage * kSmallestRemainder > 1 ||
      (shrinkage > 10 && shrinkage * collinearity > 1e10)) {
    throw_rows_dwarf_the_rest();
  }
}

void Ridge::select_features(const Selection& places, Team& team) {
  lone_ = {};
  feature_mean_.select(places);
  settings_.features = static_cast<Index>(places.size());
  for (Vector* part : {&penalties_, &largest_penalties_, &peak_pivots_})
    *part = select_columns(RowVector(part->transpose()), places).transpose();
  for (Index j = 0; j < settings_.features; ++j) {
    if (places.data()[j] < 0) largest_penalties_[j] = penalties_[j] = alpha();
  }
  equations_.change().select_features(places, prior() * penalties_, team);
}

void Ridge::select_targets(const Selection& selection) {
  equations_.change().select_targets(selection);
  lone_ = {};
  target_mean_.select(selection);
  peak_squares_ = select_columns(peak_squares_, selection);
  settings_.targets = static_cast<Index>(selection.size());
}

void Ridge::archive(Archive archive) {
  archive.number("alpha", settings_.alpha, 1e-280);
  archive.field("penalties", penalties_, 1e-280);
  archive.field("largest_penalties", largest_penalties_, 1e-280);
  archive.flag("automatic", settings_.automatic);
  archive.field("peak_pivots", peak_pivots_);
  archive.field("peak_squares", peak_squares_);
  feature_mean_.archive(archive.section("feature_mean"));
  target_mean_.archive(archive.section("target_mean"));
  forgetting_.archive(archive);
  equations_.archived(archive.loading()).archive(archive);
}

}  // namespace kforward
