#include "kforward/forward/calibration.hpp"

#include <algorithm>

#include "kforward/base/linalg.hpp"
#include "kforward/base/random.hpp"

namespace kforward {
namespace {

// Scores well below this level are all about equally improbable.
constexpr double kKnee = 0.02;
constexpr Index kProbes = 32;
constexpr double kSharpest = 30;

// log((s + √(s² + 4c²)) / 2c): like log s for large scores, and rising strictly everywhere.
double logit(double score) { return std::asinh(score / (2 * kKnee)); }

// d − λ·trace(η†), with the trace estimated from random signs in wide models (Hutchinson 1989).
double fitted_freedom(const Ridge& ridge, Team& team) {
  const Index d = ridge.settings().features;
  Matrix probes = Matrix::Identity(std::min(d, kProbes), d);
  if (d > kProbes) {
    Random random;
    const double size = 1 / std::sqrt(static_cast<double>(kProbes));
    for (double& value : probes.reshaped()) value = random.uniform() < 0.5 ? -size : size;
  }
  const double trace = ridge.inflation() * ridge.solver(team).project(probes, team).gram.trace();
  return std::max(0.0, static_cast<double>(d) - ridge.alpha() * trace);
}

struct Moments {
  Matrix means;       // Row c holds the mean scores of class c.
  Matrix covariance;  // Within classes.
};

// For one-hot targets, column c of Σ w·uvᵀ = Aθ is the weight of class c times its mean row.
Moments held_out_moments(const Ridge& ridge, const RowVector& shares, Team& team) {
  const Index m = shares.size();
  const Matrix& theta = ridge.coefficients(team);
  const Matrix explained =
      ridge.solver(team).explained(team) / (ridge.inflation() * ridge.weight());
  const Vector inverse_shares = (shares.array() > 0).select(shares.cwiseInverse(), 0.0);
  const Matrix centred_means = inverse_shares.asDiagonal() * explained;
  Matrix within = explained - product(centred_means, explained, Form::kTransposeLeft, team);
  add_product(within, theta, theta, Form::kTransposeLeft, -ridge.alpha() / ridge.weight(), team);

  const double freedom = fitted_freedom(ridge, team) + (ridge.settings().intercept ? 1 : 0);
  const double inflation = 1 / std::max(0.05, 1 - freedom / ridge.observations());
  const Matrix identity = Matrix::Identity(m, m);
  const Matrix means = centred_means.rowwise() + ridge.baseline();
  return {identity - inflation * (identity - means), inflation * inflation * within};
}

// The slope in γ of the mean log-likelihood, which falls as γ grows.
double likelihood_slope(const Matrix& logits, const Vector& own, double sharpness) {
  const Matrix odds = (sharpness * logits).array().exp();
  return (own.array() -
          odds.cwiseProduct(logits).rowwise().sum().array() / odds.rowwise().sum().array())
      .mean();
}

}  // namespace

double calibrated_sharpness(const std::vector<Head>& heads, Team& team) {
  // A class that forgetting has all but erased counts as empty.
  RowVector shares = heads.front().leader().target_mean();
  shares = (shares.array() > 1e-12).select(shares, 0.0);
  Index m = shares.size();
  if ((shares.array() > 0).count() < 2) return 1;
  Moments mean{Matrix::Zero(m, m), Matrix::Zero(m, m)};
  for (const Head& head : heads) {
    const Moments own = held_out_moments(head.leader(), shares, team);
    mean.means += own.means / static_cast<double>(heads.size());
    mean.covariance += own.covariance / static_cast<double>(heads.size());
  }
  if (!mean.means.allFinite()) return 1;
  // The simulation must not depend on the order in which classes arrived, nor on empty ones.
  Selection order;
  for (Index c = 0; c < m; ++c) {
    if (shares[c] > 0) order.push_back(c);
  }
  std::sort(order.begin(), order.end(),
            [&](Index a, Index b) { return mean.means(a, a) < mean.means(b, b); });
  for (Matrix* square : {&mean.means, &mean.covariance}) {
    *square = select_columns(select_columns(*square, order).transpose(), order).transpose();
  }
  shares = select_columns(shares, order);
  m = shares.size();

  // The scores sum to 1, so their covariance is singular.
  Matrix lower;
  for (double lift = 1e-9;; lift *= 100) {
    if (lift > 1) return 1;
    lower = mean.covariance + lift * Matrix::Identity(m, m);
    if (cholesky(lower, team)) break;
  }

  // Student-t(4) noise of that covariance: real scores have heavier tails than a normal's.
  const Index samples = std::clamp<Index>(50000 / m, 500, 2000);
  Random random;
  Matrix logits = product(random.normal(samples, m), lower, Form::kTransposeRight, team);
  Vector own(samples);
  double below = shares[0];
  for (Index i = 0, label = 0; i < samples; ++i) {
    // An irrational offset keeps the position off the classes' boundaries, which rounding moves.
    const double position =
        (static_cast<double>(i) + std::sqrt(0.2)) / static_cast<double>(samples);
    while (label + 1 < m && below < position * shares.sum()) below += shares[++label];
    const double chi_squared = -2 * std::log(random.uniform() * random.uniform());
    auto row = logits.row(i);
    row = (mean.means.row(label) + std::sqrt(2 / chi_squared) * row).unaryExpr(&logit);
    row.array() -= row.maxCoeff();
    own[i] = row[label];
  }
  double low = std::log(0.05), high = std::log(kSharpest);
  for (int step = 0; step < 12; ++step) {
    const double middle = (low + high) / 2;
    (likelihood_slope(logits, own, std::exp(middle)) > 0 ? low : high) = middle;
  }
  return std::exp((low + high) / 2);
}

void softmax(Eigen::Ref<RowVector> scores) {
  const double top = scores.maxCoeff();
  if (top == -HUGE_VAL) {
    scores.setConstant(1 / static_cast<double>(scores.size()));
    return;
  }
  for (double& score : scores) score = std::exp(score - top);
  scores /= scores.sum();
}

void apply_link(Eigen::Ref<RowVector> scores, double sharpness) {
  for (double& score : scores) score = sharpness * logit(score);
  softmax(scores);
}

}  // namespace kforward
