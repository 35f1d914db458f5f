#include "kforward/network/head_weights.hpp"

namespace kforward {
namespace {

constexpr double kSharedError = 0.6;  // ρ

double left_out_error(const Ridge& ridge, Team& team) {
  const Solver& solver = ridge.solver(team);
  // Exact, since a head that almost interpolates its rows leaves n − df too small to estimate.
  const double unfitted = ridge.alpha() * ridge.inflation() * solver.inverse(team).trace();
  const double spare =
      ridge.degrees_of_freedom() - static_cast<double>(ridge.settings().features) + unfitted;
  const double squares = solver.residual().sum() / ridge.inflation() -
                         ridge.alpha() * ridge.coefficients(team).squaredNorm();
  return spare > 0 ? squares / spare * (ridge.observations() / spare) : 0.0;
}

}  // namespace

void HeadWeights::judge(const std::vector<Head>& heads, Team& team) {
  if (heads.size() < 2) return;
  Eigen::ArrayXd errors(factors_.size());
  for (Index head = 0; head < errors.size(); ++head) {
    errors[head] = left_out_error(heads[static_cast<std::size_t>(head)].leader(), team);
  }
  // With too few rows, or none missed, the errors are rounding.
  if (!errors.allFinite() || !(errors > 0).all()) return level();
  const Eigen::ArrayXd shares = 1 / ((errors / errors.minCoeff()).min(1e12) - kSharedError);
  factors_ = shares / shares.mean();
}

void HeadWeights::archive(Archive archive) {
  archive.field("head_weights", factors_);
  archive.require((factors_.array() > 0).all() && std::abs(factors_.mean() - 1) < 1e-9,
                  "head_weights", "is out of range");
}

}  // namespace kforward
