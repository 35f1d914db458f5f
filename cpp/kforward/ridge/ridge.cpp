#include "kforward/ridge/ridge.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kforward/base/linalg.hpp"

namespace kforward {
namespace {

// A sum that has shrunk to this share of its peak has nine digits left.
constexpr double kSmallestRemainder = 1e-7;

// Beyond this, one more row would change the factor by little more than single precision rounds.
constexpr double kMostRowsInSingle = 1e6;

// Forgetting fades the data and not the prior, but a factor can only fade as a whole. So the
// prior is restored once it has lost a twentieth, to a level that makes its mean λ.
Index restoration_period(double f) {
  return f == 1 ? 0 : static_cast<Index>(std::clamp(0.05 / (1 - f), 1.0, 1e15));
}

double restored_alpha(double alpha, double f, Index period) {
  if (period <= 1) return alpha;
  const auto rows = static_cast<double>(period);
  return alpha * rows * (1 - f) / -std::expm1(rows * std::log(f));
}

std::variant<SqrtSolver, WoodburySolver> make_solver(const Ridge::Settings& s, Index period) {
  if (s.woodbury) return WoodburySolver(s.features, s.targets, s.alpha);
  return SqrtSolver(s.features, s.targets, restored_alpha(s.alpha, s.forgetting, period));
}

[[noreturn]] void throw_not_learned() {
  throw std::invalid_argument(
      "Cannot unlearn these rows: what would remain is not the state of any data set. They were "
      "not learned with these values and weights, or are so large that they hide the other rows.");
}

}  // namespace

Ridge::Ridge(const Settings& settings)
    : settings_(settings),
      period_(restoration_period(settings.forgetting)),
      solver_(make_solver(settings, period_)),
      feature_mean_(settings.features),
      target_mean_(settings.targets),
      largest_alpha_(settings.alpha),
      peak_pivots_(Vector::Zero(settings.features)),
      peak_squares_(RowVector::Zero(settings.targets)) {}

const Solver& Ridge::solver() const {
  return std::visit([](const Solver& solver) -> const Solver& { return solver; }, solver_);
}

Solver& Ridge::solver() {
  return std::visit([](Solver& solver) -> Solver& { return solver; }, solver_);
}

Forecast Ridge::reserve_forecast(Index count) const {
  return {baseline_.matrix(count, settings_.targets), signal_.matrix(count, settings_.targets),
          leverage_.vector(count).data()};
}

Forecast Ridge::learn(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                      Team& team, const Projection* known, Matrix* as_learned) {
  theta_.reset();
  Forecast forecast = reserve_forecast(rows.rows());
  if (as_learned) as_learned->resize(rows.rows(), rows.cols());
  for (Index first = 0, count; first < rows.rows(); first += count) {
    count = rows.rows() - first;
    if (period_ > 0) count = std::min(count, period_ - age_);
    if (weight_ == 0) {
      // The means start at the first row that has weight.
      if (!known) count = 1;
      if (weights[first] > 0) {
        if (settings_.intercept) feature_mean_.start_at(rows.row(first).data());
        target_mean_.start_at(targets.row(first).data());
      }
    }
    const bool had_mean = weight_ > 0;
    learn_part(rows, targets, weights, first, count, forecast, team, known, as_learned);
    if (!had_mean) {
      forecast.baseline.row(first).setZero();
      if (settings_.intercept) forecast.leverage[first] = 0;
    }
    if (period_ > 0 && (age_ += count) == period_) restore_prior(team);
  }
  return forecast;
}

void Ridge::learn_part(const MatrixIn& all_rows, const MatrixIn& all_targets, const double* weights,
                       Index first, Index count, Forecast& forecast, Team& team,
                       const Projection* known, Matrix* as_learned) {
  const MatrixIn rows = all_rows.middleRows(first, count);
  const MatrixIn targets = all_targets.middleRows(first, count);
  double* shares = row_weights_.vector(3 * count).data();
  double* effective = shares + count;
  double* inflations = effective + count;
  const double f = settings_.forgetting;
  double total = weight_;
  double positive = rows_;
  for (Index i = 0; i < count; ++i) {
    const double w = weights[first + i];
    // Long runs of weightless rows must not fade the total into subnormal numbers.
    const double earlier = total > 1e-200 ? f * total : total;
    total = earlier + w;
    positive = f * positive + (w != 0 ? std::copysign(1.0, w) : 0.0);
    shares[i] = w != 0 ? w / total : 0.0;
    effective[i] = settings_.intercept ? earlier * shares[i] : w;
  }
  weight_ = total;
  rows_ = positive;
  if (period_ > 0) {
    // Rather than fade the state at every row, give later rows more weight.
    for (Index i = 0; i < count; ++i) {
      inflations[i] = inflation_;
      inflation_ /= f;
      effective[i] *= inflation_;
    }
  }

  MatrixMap centred_targets = centred_targets_.matrix(count, settings_.targets);
  auto baseline = forecast.baseline.middleRows(first, count);
  const RowForecast before{forecast.signal.middleRows(first, count), forecast.leverage + first};
  const auto hand_over = [&](const MatrixIn& x, const MatrixIn& y) {
    if (is_summing()) {
      MatrixMap z = summands_.matrix(count, sums_.cols());
      for (Index i = 0; i < count; ++i) {
        const double root = std::sqrt(effective[i]);
        z.row(i).head(x.cols()) = root * x.row(i);
        z.row(i).tail(y.cols()) = root * y.row(i);
      }
      // Always in double precision: a Gram matrix needs twice the digits that a factor does.
      return add_lower_product(sums_, z, z, Form::kTransposeLeft, 1.0, team);
    }
    if (settings_.precision == Precision::kSingle && rows_ < kMostRowsInSingle) {
      factor().learn_in(Precision::kSingle, x, y, effective, before, team);
    } else {
      solver().learn(x, y, effective, before, known, team);
    }
    if (!as_learned) return;
    as_learned->middleRows(first, count) = VectorMap(effective, count).cwiseSqrt().asDiagonal() * x;
  };
  if (settings_.intercept) {
    MatrixMap centred_rows = centred_rows_.matrix(count, settings_.features);
    feature_mean_.centre_and_move(rows, shares, centred_rows);
    // The baseline follows the same steps as the mean, never y minus the centred y, whose
    // rounding would depend on the row's own target.
    target_mean_.centre_and_move(targets, shares, centred_targets, baseline.data());
    hand_over(centred_rows, centred_targets);
  } else {
    target_mean_.centre_and_move(targets, shares, centred_targets);
    baseline.setZero();
    hand_over(rows, targets);
  }
  if (period_ > 0) {
    for (Index i = 0; i < count; ++i) before.leverage[i] *= inflations[i];
  }
}

bool Ridge::end_summing(Team& team) {
  return factor().set_moments(std::exchange(sums_, Matrix()), team);
}

void Ridge::restore_prior(Team& team) {
  const double kept = 1 / inflation_;
  factor().fade(kept);
  factor().shift_alpha(restored_alpha(alpha(), settings_.forgetting, period_) * (1 - kept), team);
  age_ = 0;
  inflation_ = 1;
}

Forecast Ridge::forecast(const MatrixIn& rows, Team& team) const {
  Forecast forecast = reserve_forecast(rows.rows());
  if (settings_.intercept) {
    MatrixMap centred_rows = centred_rows_.matrix(rows.rows(), rows.cols());
    feature_mean_.centre(rows, centred_rows);
    solver().forecast(centred_rows, {forecast.signal, forecast.leverage}, team);
    for (Index j = 0; j < settings_.targets; ++j) {
      forecast.baseline.col(j).setConstant(target_mean_.value(j));
    }
  } else {
    solver().forecast(rows, {forecast.signal, forecast.leverage}, team);
    forecast.baseline.setZero();
  }
  if (period_ > 0) VectorMap(forecast.leverage, rows.rows()) *= inflation_;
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
  if (!theta_) theta_ = solver().coefficients(team);
  return *theta_;
}

// The forward term is the batch, learned with weight k and targets of zero.
Matrix Ridge::learning_rate(const MatrixIn& batch, double k, Team& team) const {
  if (k == 0) return inflation_ * solver().inverse(team);
  Ridge ahead = *this;
  Forecast unused = ahead.reserve_forecast(batch.rows());
  const Vector weights = Vector::Constant(batch.rows(), k * inflation_);
  ahead.solver().learn(centred(batch), Matrix::Zero(batch.rows(), settings_.targets),
                       weights.data(), {unused.signal, unused.leverage}, nullptr, team);
  return inflation_ * ahead.solver().inverse(team);
}

Matrix Ridge::variance(const double* leverage, Index count) const {
  const double freedom = degrees_of_freedom();
  if (freedom <= 1e-12) return Matrix::Constant(count, settings_.targets, HUGE_VAL);
  const double constant = 1 + (settings_.intercept ? 1 / observations() : 0.0);
  const Vector spread =
      unit_weight() * Eigen::Map<const Vector>(leverage, count).array() + constant;
  return spread * (solver().residual().cwiseMax(0.0) / (inflation_ * unit_weight() * freedom));
}

void Ridge::set_alpha(double alpha, Team& team) {
  if (alpha == settings_.alpha) return;
  theta_.reset();
  factor().shift_alpha(alpha - settings_.alpha, team);
  settings_.alpha = alpha;
  largest_alpha_ = std::max(largest_alpha_, alpha);
  if (!factor().is_definite() || factor().pivots().minCoeff() < 0.1 * lowest_alpha()) {
    throw NumericalError(
        "alpha cannot be lowered this far mid-stream: the state has held a much larger alpha, "
        "and the difference would lose its digits. Choose a larger alpha, or fit again.");
  }
}

void Ridge::restart_alpha(double alpha) {
  factor().restart_alpha(alpha);
  settings_.alpha = largest_alpha_ = alpha;
  theta_.reset();
}

// Two scatter matrices add up with one more row: the difference of the means, with weight
// W₁W₂/(W₁ + W₂).
void Ridge::merge(const Ridge& other, Team& team) {
  if (other.weight_ == 0) return;
  theta_.reset();
  if (weight_ == 0) {
    feature_mean_ = other.feature_mean_;
    target_mean_ = other.target_mean_;
  }
  const double share = other.weight_ / (weight_ + other.weight_);
  const RowVector row = other.feature_mean_.distance_from(feature_mean_);
  const RowVector target = other.target_mean_.distance_from(target_mean_);
  factor().absorb(other.factor(), team);
  if (settings_.intercept) {
    const double weight = weight_ * share;
    Forecast unused = reserve_forecast(1);
    factor().learn(row, target, &weight, {unused.signal, unused.leverage}, nullptr, team);
  }
  feature_mean_.move(share * row);
  target_mean_.move(share * target);
  weight_ += other.weight_;
  rows_ += other.rows_;
  peak_pivots_ = peak_pivots_.cwiseMax(other.peak_pivots_);
  peak_squares_ = peak_squares_.cwiseMax(other.peak_squares_);
  largest_alpha_ = std::max(largest_alpha_, other.largest_alpha_);
  factor().shift_alpha(-other.alpha(), team);  // The prior counts once.
  if (!factor().is_definite()) {
    throw NumericalError("Cannot merge: the sum would lose its digits. Use a larger alpha.");
  }
}

RowVector Ridge::target_squares(Team& team) const {
  return solver().residual() + solver().explained(team).diagonal().transpose();
}

void Ridge::unlearn(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                    Team& team) {
  const Vector negated = -Eigen::Map<const Vector>(weights, rows.rows());
  if (!(weight_ + negated.sum() > kSmallestRemainder * weight_)) {
    throw std::invalid_argument(
        "Cannot unlearn these rows: they carry all the weight that the model has learned, or "
        "more. To forget everything, start a new model.");
  }
  peak_pivots_ = peak_pivots_.cwiseMax(factor().pivots());
  peak_squares_ = peak_squares_.cwiseMax(target_squares(team));
  learn(rows, targets, negated.data(), team);
  feature_mean_.rebase();
  target_mean_.rebase();
  if (!factor().is_definite()) throw_not_learned();
}

void Ridge::check_after_unlearning(Team& team) const {
  // What remains must be λI plus a sum of squares, with the targets as further columns.
  SqrtSolver data = factor();
  data.shift_alpha(-0.99 * alpha(), team);
  if (!data.is_definite() || (data.residual().array() < -1e-9 * peak_squares_.array()).any()) {
    throw_not_learned();
  }
  // Targets that end up constant have no squares left, and are judged against their level.
  const RowVector squares = target_squares(team) + weight_ * target_mean().cwiseAbs2();
  // Collinear columns multiply the error that shrinking leaves in θ.
  const Eigen::ArrayXd pivots = factor().pivots();
  const double shrinkage = (peak_pivots_.array() / pivots).maxCoeff();
  const double collinearity = (factor().diagonal().array() / pivots).maxCoeff();
  if (shrinkage * kSmallestRemainder > 1 || (shrinkage > 10 && shrinkage * collinearity > 1e10) ||
      (squares.array() < kSmallestRemainder * peak_squares_.array()).any()) {
    throw NumericalError(
        "Cannot unlearn these rows: they dwarf what would remain, so the result would lose its "
        "digits. Fit a new model without them.");
  }
}

void Ridge::add_features(Index count) {
  theta_.reset();
  solver().add_features(count, restored_alpha(alpha(), settings_.forgetting, period_));
  feature_mean_.extend(count);
  peak_pivots_ = with_zero_columns(peak_pivots_.transpose(), count).transpose();
  settings_.features += count;
}

void Ridge::select_targets(const Selection& selection) {
  theta_.reset();
  solver().select_targets(selection);
  target_mean_.select(selection);
  peak_squares_ = select_columns(peak_squares_, selection);
  settings_.targets = static_cast<Index>(selection.size());
}

void Ridge::archive(Archive archive) {
  archive.number("alpha", settings_.alpha, kSmallestAlpha * 1e-10);
  archive.number("largest_alpha", largest_alpha_, settings_.alpha);
  archive.number("weight", weight_, 0.0);
  archive.number("rows", rows_, 0.0);
  archive.count("age", age_, std::max<Index>(0, period_ - 1));
  archive.number("inflation", inflation_, 1.0);
  archive.field("peak_pivots", peak_pivots_);
  archive.field("peak_squares", peak_squares_);
  feature_mean_.archive(archive.section("feature_mean"));
  target_mean_.archive(archive.section("target_mean"));
  solver().archive(archive);
}

}  // namespace kforward
