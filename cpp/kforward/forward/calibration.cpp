#include "kforward/forward/calibration.hpp"

#include <algorithm>

#include "kforward/linalg/linalg.hpp"

namespace kforward {
namespace {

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

}  // namespace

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
  return simulation_.find(shares, means, root, team);
}

}  // namespace kforward
