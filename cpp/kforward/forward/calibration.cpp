#include "kforward/forward/calibration.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

struct Moments {
  Matrix means;       // Row c holds the mean scores of class c.
  Matrix covariance;  // Within classes.
};

Moments held_out_moments(const Ridge& ridge, const RowVector& shares, Team& team) {
  const RunningSolution& solution = ridge.running_solution(team);
  const Matrix& theta = solution.theta();
  const Matrix explained = explained_share(ridge, team);
  Matrix means = class_means(shares, explained), within = explained;
  add_product(within, means, explained, Form::kTransposeLeft, -1.0, team);
  Matrix pulls = theta;
  scale_rows(pulls, ridge.penalties().data());
  add_product(within, theta, pulls, Form::kTransposeLeft, -1 / ridge.weight(), team);

  const double unfitted = ridge.inflation() * solution.trace();
  const double freedom = std::max(0.0, static_cast<double>(theta.rows()) - unfitted) +
                         (ridge.settings().intercept ? 1 : 0);
  const double inflation = 1 / std::max(0.05, 1 - freedom / ridge.observations());
  // The errors, which are I − means, grow by that factor.
  add_to_rows(means, ridge.baseline().data());
  means *= inflation;
  add_to_diagonal(means, 1 - inflation);
  return {std::move(means), inflation * inflation * within};
}

Matrix select_both(const Matrix& square, const Selection& order) {
  return select_rows(select_columns(square, order), order);
}

}  // namespace

double Calibrator::sharpness(const std::vector<Head>& heads, const RowVector& factors,
                             const CosineDecoder* decoder, Team& team) {
  RowVector shares = class_shares(heads.front().leader());
  const Index m = shares.size();
  // The simulation must not depend on the order in which classes arrived, nor on empty ones.
  Selection order;
  for (Index c = 0; c < m; ++c) {
    if (shares[c] > 0) order.push_back(c);
  }
  if (order.size() < 2) return 1;
  Moments mean{Matrix::Zero(m, m), Matrix::Zero(m, m)};
  for (std::size_t head = 0; head < heads.size(); ++head) {
    const Moments own = held_out_moments(heads[head].leader(), shares, team);
    const double share = factors[static_cast<Index>(head)] / factors.sum();
    add_scaled(mean.means, own.means, share);
    add_scaled(mean.covariance, own.covariance, share);
  }
  if (!is_within(mean.means, -kLargestValue, kLargestValue)) return 1;
  std::sort(order.begin(), order.end(),
            [&](Index a, Index b) { return mean.means(a, a) < mean.means(b, b); });
  if (decoder) decoder->decode(mean.means, team);
  const Matrix means = select_both(mean.means, order);
  const Matrix covariance = select_both(mean.covariance, order);
  shares = select_columns(shares, order);

  // The scores sum to 1, so their covariance is singular.
  Matrix root;
  for (double lift = 1e-9;; lift *= 100) {
    if (lift > 1) return 1;
    root = covariance;
    add_to_diagonal(root, lift);
    if (cholesky(root, team)) break;
  }
  if (decoder) root = product(select_both(decoder->directions(), order), root, Form::kPlain, team);
  return simulation_.find(shares, means, root, team);
}

}  // namespace kforward
