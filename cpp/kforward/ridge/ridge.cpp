#include "kforward/ridge/ridge.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace kforward {
namespace {

// A sum that has shrunk to this share of its peak has nine digits left.
constexpr double kSmallestRemainder = 1e-7;

// Beyond this, one more row would change the factor by little more than single precision rounds.
constexpr double kMostRowsInSingle = 1e6;

}  // namespace

void throw_not_learned() {
  throw std::invalid_argument(
      "Cannot unlearn these rows: what would remain is not the state of any data set. They were "
      "not learned with these values and weights, or are so large that they hide the other rows.");
}

void throw_rows_dwarf_the_rest() {
  throw NumericalError(
      "Cannot unlearn these rows: they dwarf what would remain, so the result would lose its "
      "digits. Fit a new model without them.");
}

void throw_no_weight_left() {
  throw std::invalid_argument(
      "Cannot unlearn these rows: they carry all the weight that the model has learned, or "
      "more. To forget everything, start a new model.");
}

Ridge::Ridge(const Settings& settings, const Forgetting& forgetting)
    : settings_(settings),
      forgetting_(forgetting),
      state_(settings.solver, settings.features, settings.targets, forgetting.prior(settings.alpha),
             settings.most_held),
      feature_mean_(settings.features),
      target_mean_(settings.targets),
      largest_alpha_(settings.alpha),
      peak_pivots_(Vector::Zero(settings.features)),
      peak_squares_(RowVector::Zero(settings.targets)) {}

Ridge::Ridge(const Settings& settings, SqrtSolver factor, const RowVector& means, double rows)
    : Ridge({settings.features, settings.targets, settings.alpha, settings.intercept,
             SolverKind::kSquareRoot, settings.precision, 0},
            Forgetting(1, 0)) {
  state_ = RidgeState(settings.features, std::move(factor));
  start_means(means.data(), means.data() + settings.features);
  weight_ = rows_ = rows;
}

void Ridge::forget_solutions() {
  theta_.reset();
  digest_.value.clear();
}

Forecast Ridge::reserve_forecast(Index count) const {
  return {baseline_.matrix(count, settings_.targets), signal_.matrix(count, settings_.targets),
          leverage_.vector(count).data()};
}

// The means start at the first row that has weight.
void Ridge::start_means(const double* row, const double* target) {
  if (settings_.intercept) feature_mean_.start_at(row);
  target_mean_.start_at(target);
}

// Moves the means and the totals past these rows, and calls take(x, y, weights) with them as the
// state must learn them. `baseline` (n × m), unless null, receives each row's.
template <class Take>
void Ridge::centre_and_count(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                             double* baseline, const Take& take) {
  const Index count = rows.rows();
  double* shares = row_weights_.vector(2 * count).data();
  double* effective = shares + count;
  double total = weight_;
  double positive = rows_;
  for (Index i = 0; i < count; ++i) {
    std::tie(shares[i], effective[i]) = count_row(total, positive, weights[i]);
  }
  weight_ = total;
  rows_ = positive;

  MatrixMap centred_targets = centred_targets_.matrix(count, settings_.targets);
  if (settings_.intercept) {
    MatrixMap centred_rows = centred_rows_.matrix(count, settings_.features);
    feature_mean_.centre_and_move(rows, shares, centred_rows);
    // The baseline follows the same steps as the mean, never y minus the centred y, whose
    // rounding would depend on the row's own target.
    target_mean_.centre_and_move(targets, shares, centred_targets, baseline);
    take(centred_rows, centred_targets, effective);
  } else {
    target_mean_.centre_and_move(targets, shares, centred_targets);
    if (baseline) std::fill_n(baseline, targets.size(), 0.0);
    take(rows, targets, effective);
  }
}

Forecast Ridge::learn_rows(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                           Team& team, const Projection* known, Matrix* as_learned) {
  theta_.reset();
  Forecast forecast = reserve_forecast(rows.rows());
  if (as_learned) as_learned->resize(rows.rows(), rows.cols());
  if (settings_.intercept) known = nullptr;  // Each row is centred on a mean of its own.
  for (Index first = 0, count; first < rows.rows(); first += count) {
    const bool had_mean = weight_ > 0;
    count = had_mean || known ? forgetting_.room_for(rows.rows() - first) : 1;
    if (count < rows.rows()) known = nullptr;
    if (!had_mean && weights[first] > 0) {
      start_means(rows.row(first).data(), targets.row(first).data());
    }
    const auto take = [&](const MatrixIn& x, const MatrixIn& y, double* effective) {
      const RowForecast before{forecast.signal.middleRows(first, count), forecast.leverage + first};
      double* inflations = inflations_.vector(count).data();
      forgetting_.inflate(effective, inflations, count);
      const bool held = state_.dual();
      Solver& solver = state_.solver_for(x, effective, team);
      digest_.value.note(x, y, effective);
      solver.learn(x, y, effective, before, held ? nullptr : known,
                   rows_ < kMostRowsInSingle ? settings_.precision : Precision::kDouble, team);
      forgetting_.correct(before.leverage, inflations, count);
      if (!as_learned) return;
      as_learned->middleRows(first, count) =
          VectorMap(effective, count).cwiseSqrt().asDiagonal() * x;
    };
    centre_and_count(rows.middleRows(first, count), targets.middleRows(first, count),
                     weights + first, forecast.baseline.row(first).data(), take);
    if (!had_mean) {
      forecast.baseline.row(first).setZero();
      if (settings_.intercept) forecast.leverage[first] = 0;
    }
    if (forgetting_.restoration_is_due()) restore_prior(team);
  }
  return forecast;
}

double Ridge::flops(Index rows) const {
  // Narrow rows cost more than their flops.
  const auto width = static_cast<double>(settings_.features + 64);
  const double columns = width + 2 * static_cast<double>(settings_.targets);
  const auto restorations = static_cast<double>(forgetting_.restorations_in(rows));
  return 2 * width * columns *
         (static_cast<double>(rows) + restorations * static_cast<double>(settings_.features) / 3);
}

void Ridge::sum(const MatrixIn& rows, const MatrixIn& targets, const double* weights, Team& team) {
  GramSums& sums = state_.as_sums(team);
  forget_solutions();
  if (weight_ == 0) {
    const Index first =
        std::find_if(weights, weights + rows.rows(), [](double w) { return w > 0; }) - weights;
    if (first < rows.rows()) start_means(rows.row(first).data(), targets.row(first).data());
  }
  centre_and_count(rows, targets, weights, nullptr,
                   [&](const MatrixIn& x, const MatrixIn& y, const double* effective) {
                     sums.learn(x, y, effective, team);
                   });
}

void Ridge::restore_prior(Team& team) {
  forget_solutions();
  const Forgetting::Restoration change = forgetting_.restore(prior(alpha()));
  SqrtSolver& own = state_.as_factor(team);
  own.fade(change.kept);
  own.shift_alpha(change.prior, team);
}

Forecast Ridge::forecast_rows(const MatrixIn& rows, Team& team) const {
  Forecast forecast = reserve_forecast(rows.rows());
  if (settings_.intercept) {
    MatrixMap centred_rows = centred_rows_.matrix(rows.rows(), rows.cols());
    feature_mean_.centre(rows, centred_rows);
    solver(team).forecast(centred_rows, {forecast.signal, forecast.leverage}, team);
    for (Index j = 0; j < settings_.targets; ++j) {
      forecast.baseline.col(j).setConstant(target_mean_.value(j));
    }
  } else {
    solver(team).forecast(rows, {forecast.signal, forecast.leverage}, team);
    forecast.baseline.setZero();
  }
  forgetting_.correct(forecast.leverage, rows.rows());
  return forecast;
}

Matrix Ridge::centred(const MatrixIn& rows) const {
  if (!settings_.intercept) return rows;
  if (weight_ == 0) return rows.rowwise() - rows.row(0);
  Matrix out(rows.rows(), rows.cols());
  feature_mean_.centre(rows, out);
  return out;
}

RowVector Ridge::baseline() const {
  return settings_.intercept ? target_mean_.value() : RowVector::Zero(settings_.targets);
}

RowVector Ridge::intercept(const Matrix& theta) const {
  return baseline() - feature_mean_.value() * theta;
}

const Matrix& Ridge::coefficients(Team& team) const {
  if (!theta_) theta_ = solver(team).coefficients(team);
  return *theta_;
}

// Narrow models solve quickly, and among very few rows, rounding may break a tie between classes.
const Digest& Ridge::digest(Team& team) const {
  digest_.value.update(solver(team), settings_.features, settings_.features > 64 && rows_ > 64,
                       team);
  return digest_.value;
}

// The forward term is the batch, learned with weight k and targets of zero.
Matrix Ridge::learning_rate(const MatrixIn& batch, double k, Team& team) const {
  if (k == 0) return inflation() * solver(team).inverse(team);
  Ridge ahead = *this;
  Forecast unused = ahead.reserve_forecast(batch.rows());
  const Vector weights = Vector::Constant(batch.rows(), k * inflation());
  ahead.state_.as_solver(team).learn(centred(batch), Matrix::Zero(batch.rows(), settings_.targets),
                                     weights.data(), {unused.signal, unused.leverage}, nullptr,
                                     Precision::kDouble, team);
  return inflation() * ahead.solver(team).inverse(team);
}

Matrix Ridge::variance(const double* leverage, Index count, Team& team) const {
  const double freedom = degrees_of_freedom();
  if (freedom <= 1e-12) return Matrix::Constant(count, settings_.targets, HUGE_VAL);
  const double constant = 1 + (settings_.intercept ? 1 / observations() : 0.0);
  const Vector spread =
      unit_weight() * Eigen::Map<const Vector>(leverage, count).array() + constant;
  return spread * (solver(team).residual().cwiseMax(0.0) / (inflation() * unit_weight() * freedom));
}

void Ridge::set_alpha(double alpha, Team& team) {
  if (alpha == settings_.alpha) return;
  forget_solutions();
  const bool held = dual();
  if (held) {
    state_.set_alpha_of_held_rows(alpha, team);
  } else {
    state_.as_factor(team).shift_alpha(prior(alpha) - prior(settings_.alpha), team);
  }
  settings_.alpha = alpha;
  largest_alpha_ = std::max(largest_alpha_, alpha);
  if (held) return;
  if (!factor(team).is_definite() || factor(team).pivots().minCoeff() < 0.1 * lowest_alpha()) {
    throw NumericalError(
        "alpha cannot be lowered this far mid-stream: the state has held a much larger alpha, "
        "and the difference would lose its digits. Choose a larger alpha, or fit again.");
  }
}

void Ridge::restart_alpha(double alpha, Team& team) {
  state_.as_factor(team).restart_alpha(prior(alpha));
  settings_.alpha = largest_alpha_ = alpha;
  forget_solutions();
}

// Two scatter matrices add up with one more row: the difference of the means, with weight
// W₁W₂/(W₁ + W₂).
void Ridge::merge(const Ridge& other, Team& team) {
  if (other.weight_ == 0) return;
  forget_solutions();
  if (weight_ == 0) {
    feature_mean_ = other.feature_mean_;
    target_mean_ = other.target_mean_;
  }
  const double share = other.weight_ / (weight_ + other.weight_);
  const RowVector row = other.feature_mean_.distance_from(feature_mean_);
  const RowVector target = other.target_mean_.distance_from(target_mean_);
  state_.as_factor(team).absorb(other.factor(team), team);
  if (settings_.intercept) {
    const double weight = weight_ * share;
    Forecast unused = reserve_forecast(1);
    state_.as_factor(team).learn(row, target, &weight, {unused.signal, unused.leverage}, nullptr,
                                 Precision::kDouble, team);
  }
  feature_mean_.move(share * row);
  target_mean_.move(share * target);
  weight_ += other.weight_;
  rows_ += other.rows_;
  peak_pivots_ = peak_pivots_.cwiseMax(other.peak_pivots_);
  peak_squares_ = peak_squares_.cwiseMax(other.peak_squares_);
  largest_alpha_ = std::max(largest_alpha_, other.largest_alpha_);
  state_.as_factor(team).shift_alpha(-other.alpha(), team);  // The prior counts once.
  if (!factor(team).is_definite()) {
    throw NumericalError("Cannot merge: the sum would lose its digits. Use a larger alpha.");
  }
}

RowVector Ridge::target_squares(Team& team) const {
  return solver(team).residual() + solver(team).explained(team).diagonal().transpose();
}

void Ridge::unlearn(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                    Team& team) {
  const Vector negated = -Eigen::Map<const Vector>(weights, rows.rows());
  if (!(weight_ + negated.sum() > kSmallestRemainder * weight_)) throw_no_weight_left();
  peak_pivots_ = peak_pivots_.cwiseMax(factor(team).pivots());
  peak_squares_ = peak_squares_.cwiseMax(target_squares(team));
  learn(rows, targets, negated.data(), team);
  feature_mean_.rebase();
  target_mean_.rebase();
  if (!factor(team).is_definite()) throw_not_learned();
}

void Ridge::check_after_unlearning(Team& team) const {
  // What remains must be λI plus a sum of squares, with the targets as further columns.
  SqrtSolver data = factor(team);
  data.shift_alpha(-0.99 * alpha(), team);
  if (!data.is_definite() || (data.residual().array() < -1e-9 * peak_squares_.array()).any()) {
    throw_not_learned();
  }
  // Targets that end up constant have no squares left, and are judged against their level.
  const RowVector squares = target_squares(team) + weight_ * target_mean().cwiseAbs2();
  // Collinear columns multiply the error that shrinking leaves in θ.
  const Eigen::ArrayXd pivots = factor(team).pivots();
  const double shrinkage = (peak_pivots_.array() / pivots).maxCoeff();
  const double collinearity = (factor(team).diagonal().array() / pivots).maxCoeff();
  if (shrinkage * kSmallestRemainder > 1 || (shrinkage > 10 && shrinkage * collinearity > 1e10) ||
      (squares.array() < kSmallestRemainder * peak_squares_.array()).any()) {
    throw_rows_dwarf_the_rest();
  }
}

void Ridge::add_features(Index count, Team& team) {
  forget_solutions();
  state_.add_features(count, forgetting_.prior(alpha()), team);
  feature_mean_.extend(count);
  peak_pivots_ = with_zero_columns(peak_pivots_.transpose(), count).transpose();
  settings_.features += count;
}

void Ridge::select_targets(const Selection& selection) {
  forget_solutions();
  state_.select_targets(selection);
  target_mean_.select(selection);
  peak_squares_ = select_columns(peak_squares_, selection);
  settings_.targets = static_cast<Index>(selection.size());
}

void Ridge::archive(Archive archive) {
  archive.number("alpha", settings_.alpha, kSmallestAlpha * 1e-10);
  archive.number("largest_alpha", largest_alpha_, settings_.alpha);
  archive.number("weight", weight_, 0.0);
  archive.number("rows", rows_, 0.0);
  archive.field("peak_pivots", peak_pivots_);
  archive.field("peak_squares", peak_squares_);
  feature_mean_.archive(archive.section("feature_mean"));
  target_mean_.archive(archive.section("target_mean"));
  forgetting_.archive(archive);
  state_.archive(archive);
}

}  // namespace kforward
