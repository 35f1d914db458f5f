#include "kforward/network/head_weights.hpp"

#include <algorithm>

#include "kforward/stats/probabilities.hpp"

namespace kforward {
namespace {

// ρ. Squared errors rank classifiers only loosely, so their weights stay closer together.
constexpr double kSharedRegressionError = 0.75;
constexpr double kSharedClassError = 0.4;

double left_out_error(const Ridge& ridge, Team& team) {
  const Solver& solver = ridge.solver(team);
  // Exact, since a head that almost interpolates its rows leaves n − df too small to estimate.
  const double unfitted = ridge.alpha() * ridge.inflation() * solver.inverse(team).trace();
  const double spare =
      ridge.degrees_of_freedom() - static_cast<double>(ridge.settings().features) + unfitted;
  const double squares = solver.residual().sum() / ridge.inflation() -
                         ridge.alpha() * ridge.coefficients(team).squaredNorm();
  return spare > 0 ? squares / ridge.weight() * std::pow(ridge.observations() / spare, 2) : 0.0;
}

}  // namespace

void HeadWeights::judge(const std::vector<Head>& heads, Team& team) {
  if (!judges()) return;
  Eigen::ArrayXd errors(factors_.size());
  for (Index head = 0; head < errors.size(); ++head) {
    const Head& own = heads[static_cast<std::size_t>(head)];
    own.catch_up(team);
    errors[head] = left_out_error(own.leader(), team);
  }
  // With too few rows, or none missed, the errors are rounding.
  if (!errors.allFinite() || !(errors > 0).all()) return level();
  const double shared = classifier_ ? kSharedClassError : kSharedRegressionError;
  const Eigen::ArrayXd shares = 1 / ((errors / errors.minCoeff()).min(1e12) - shared);
  factors_ = shares / shares.mean();
  if (classifier_) brier_ = std::min(1.0, errors.minCoeff());
}

double HeadWeights::sharpness(const std::vector<Head>& heads) const {
  return sharpness_from_brier(heads.front().leader().target_mean(), brier_);
}

void HeadWeights::archive(Archive archive) {
  archive.field("head_weights", factors_);
  archive.require((factors_.array() > 0).all() && std::abs(factors_.mean() - 1) < 1e-9,
                  "head_weights", "is out of range");
  archive.number("brier", brier_, 0.0);
  archive.require(brier_ <= 1, "brier", "is out of range");
}

}  // namespace kforward
