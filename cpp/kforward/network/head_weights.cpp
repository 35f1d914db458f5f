#include "kforward/network/head_weights.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

// ρ. Squared errors rank classifiers only loosely, so their weights stay closer together.
constexpr double kSharedRegressionError = 0.75;
constexpr double kSharedClassError = 0.4;

double left_out_error(const Ridge& ridge, Team& team) {
  const Solver& solver = ridge.solver(team);
  // Exact, since a head that almost interpolates its rows leaves n − df too small to estimate.
  const double unfitted =
      ridge.alpha() * ridge.inflation() * diagonal_of(solver.inverse(team)).sum();
  const double spare =
      ridge.degrees_of_freedom() - static_cast<double>(ridge.settings().features) + unfitted;
  const double squares = solver.residual().sum() / ridge.inflation() -
                         ridge.alpha() * sum_of_squares(ridge.coefficients(team));
  return spare > 0 ? squares / ridge.weight() * std::pow(ridge.observations() / spare, 2) : 0.0;
}

}  // namespace

HeadWeights::HeadWeights(Index heads, bool by_error, bool classifier)
    : by_error_(by_error), classifier_(classifier), factors_(RowVector::Constant(heads, 1.0)) {}

void HeadWeights::update(const std::vector<Head>& heads, Team& team) {
  if (!can_change()) return;
  const Index count = factors_.size();
  RowVector errors(count);
  for (Index head = 0; head < count; ++head) {
    heads.data()[head].state().solve(team);
    errors[head] = left_out_error(heads.data()[head].leader(), team);
  }
  *this = HeadWeights(count, true, classifier_);
  // With too few rows, or none missed, the errors are rounding.
  const double least = errors.minCoeff();
  if (!std::isfinite(errors.sum()) || least <= 0) return;
  const double shared = classifier_ ? kSharedClassError : kSharedRegressionError;
  for (Index head = 0; head < count; ++head)
    factors_[head] = 1 / (std::min(errors[head] / least, 1e12) - shared);
  factors_ /= factors_.sum() / static_cast<double>(count);
  if (classifier_) brier_ = std::min(1.0, least);
}

void HeadWeights::archive(Archive archive) {
  if (!by_error_) return;
  archive.field("head_weights", factors_);
  const double mean = factors_.sum() / static_cast<double>(factors_.size());
  archive.require(factors_.minCoeff() > 0 && std::abs(mean - 1) < 1e-9, "head_weights",
                  "is out of range");
  archive.number("brier", brier_, 0.0);
  archive.require(brier_ <= 1, "brier", "is out of range");
}

}  // namespace kforward
