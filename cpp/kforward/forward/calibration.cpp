#include "kforward/forward/calibration.hpp"

#include <algorithm>

#include "kforward/base/random.hpp"
#include "kforward/linalg/linalg.hpp"

namespace kforward {
namespace {

// Scores well below this level are all about equally improbable.
constexpr double kKnee = 0.02;
constexpr double kFlattest = 0.05;
constexpr double kSharpest = 30;
constexpr int kSharpnessCells = 4096;

// log((s + √(s² + 4c²)) / 2c): like log s for large scores, and rising strictly everywhere.
double logit(double score) { return std::asinh(score / (2 * kKnee)); }

struct Moments {
  Matrix means;       // Row c holds the mean scores of class c.
  Matrix covariance;  // Within classes.
};

Moments held_out_moments(const Ridge& ridge, const RowVector& shares, Team& team) {
  const Digest& digest = ridge.digest(team);
  const Matrix& theta = digest.theta();
  const Matrix explained = explained_share(ridge, team);
  const Matrix centred_means = class_means(shares, explained);
  Matrix within = explained - product(centred_means, explained, Form::kTransposeLeft, team);
  add_product(within, theta, theta, Form::kTransposeLeft, -ridge.alpha() / ridge.weight(), team);

  const double unfitted = ridge.alpha() * ridge.inflation() * digest.trace();
  const double freedom = std::max(0.0, static_cast<double>(theta.rows()) - unfitted) +
                         (ridge.settings().intercept ? 1 : 0);
  const double inflation = 1 / std::max(0.05, 1 - freedom / ridge.observations());
  const Matrix identity = Matrix::Identity(theta.cols(), theta.cols());
  const Matrix means = centred_means.rowwise() + ridge.baseline();
  return {identity - inflation * (identity - means), inflation * inflation * within};
}

Matrix select_both(const Matrix& square, const Selection& order) {
  return select_columns(select_columns(square, order).transpose(), order).transpose();
}

// The slope in γ of the log-likelihood, which falls as γ grows. A column is a simulated row.
double likelihood_slope(const Matrix& logits, const RowVector& own, double sharpness) {
  RowVector total = RowVector::Zero(own.size()), weighted = total, odds;
  for (Index c = 0; c < logits.rows(); ++c) {
    odds = (sharpness * logits.row(c)).array().exp();
    total += odds;
    weighted += odds.cwiseProduct(logits.row(c));
  }
  return (own - weighted.cwiseQuotient(total)).sum();
}

}  // namespace

// Student-t(4), of variance 1: real scores have heavier tails than a normal's.
const Matrix& Calibrator::noise(Index classes) {
  if (noise_.rows() == classes) return noise_;
  Random random;
  Matrix rows = random.normal(std::clamp<Index>(50000 / classes, 500, 2000), classes);
  for (Index i = 0; i < rows.rows(); ++i) {
    const double chi_squared = -2 * std::log(random.uniform() * random.uniform());
    rows.row(i) *= std::sqrt(2 / chi_squared);
  }
  return noise_ = rows.transpose();
}

// The middle of the cell in which the slope changes sign. One row hardly moves it, so the search
// takes doubling steps from the last.
double Calibrator::likeliest(const Matrix& logits, const RowVector& own) {
  const auto sharpness_at = [](double edge) {
    return kFlattest * std::pow(kSharpest / kFlattest, edge / kSharpnessCells);
  };
  int low = 0, high = kSharpnessCells;
  int edge = last_cell_.value_or(0);
  for (int step = 1; high - low > 1; step = std::min(2 * step, kSharpnessCells)) {
    if (edge <= low || edge >= high) {
      edge = (low + high) / 2;
      step = kSharpnessCells;
    }
    const bool rises = likelihood_slope(logits, own, sharpness_at(edge)) > 0;
    (rises ? low : high) = edge;
    edge += rises ? step : -step;
  }
  last_cell_ = low;
  return sharpness_at(low + 0.5);
}

double Calibrator::sharpness(const std::vector<Head>& heads, const RowVector& factors,
                             const CosineDecoder* decoder, Team& team) {
  RowVector shares = class_shares(heads.front().leader());
  Index m = shares.size();
  if ((shares.array() > 0).count() < 2) return 1;
  Moments mean{Matrix::Zero(m, m), Matrix::Zero(m, m)};
  for (std::size_t head = 0; head < heads.size(); ++head) {
    const Moments own = held_out_moments(heads[head].leader(), shares, team);
    const double share = factors[static_cast<Index>(head)] / factors.sum();
    mean.means += share * own.means;
    mean.covariance += share * own.covariance;
  }
  if (!mean.means.allFinite()) return 1;
  // The simulation must not depend on the order in which classes arrived, nor on empty ones.
  Selection order;
  for (Index c = 0; c < m; ++c) {
    if (shares[c] > 0) order.push_back(c);
  }
  std::sort(order.begin(), order.end(),
            [&](Index a, Index b) { return mean.means(a, a) < mean.means(b, b); });
  if (decoder) decoder->decode(mean.means, team);
  const Matrix means = select_both(mean.means, order);
  const Matrix covariance = select_both(mean.covariance, order);
  shares = select_columns(shares, order);
  m = shares.size();

  // The scores sum to 1, so their covariance is singular.
  Matrix root;
  for (double lift = 1e-9;; lift *= 100) {
    if (lift > 1) return 1;
    root = covariance + lift * Matrix::Identity(m, m);
    if (cholesky(root, team)) break;
  }
  if (decoder) root = product(select_both(decoder->directions(), order), root, Form::kPlain, team);

  Matrix logits = product(root, noise(m), Form::kPlain, team);
  const Index samples = logits.cols();
  std::vector<Index> ends;  // Of each class's run of samples.
  double below = 0;
  for (const double share : shares) {
    // An irrational offset keeps the samples off the classes' boundaries, which rounding moves.
    const double end = (below += share) / shares.sum() * static_cast<double>(samples);
    ends.push_back(std::min(samples, static_cast<Index>(end + 1 - std::sqrt(0.2))));
  }
  const auto for_runs = [&](const auto& work) {
    Index label = 0, first = 0;
    for (const Index end : ends) work(label++, std::exchange(first, end), end);
  };
  RowVector top = RowVector::Constant(samples, -HUGE_VAL), own(samples);
  for (Index c = 0; c < m; ++c) {
    auto row = logits.row(c).array();
    for_runs([&](Index label, Index first, Index end) {
      row.segment(first, end - first) += means(label, c);
    });
    row /= 2 * kKnee;  // And on to logit(), in a form that is vectorised.
    const RowVector sizes = (row.abs() + (row.square() + 1).sqrt()).log();
    for (Index i = 0; i < samples; ++i) row[i] = std::copysign(sizes[i], row[i]);
    top = top.cwiseMax(logits.row(c));
  }
  logits.rowwise() -= top;
  for_runs([&](Index label, Index first, Index end) {
    own.segment(first, end - first) = logits.row(label).segment(first, end - first);
  });
  return likeliest(logits, own);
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
