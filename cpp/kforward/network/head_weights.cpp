#include "kforward/network/head_weights.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

// ρ. Squared errors rank classifiers only loosely, so their weights stay closer together.
constexpr double kSharedRegressionError = 0.75;
constexpr double kSharedClassError = 0.4;
constexpr double kRowsForHalfOfIt =
    500;  // Few rows tell the errors apart less well than they seem to.

// Σ zᵀη†z over the rows z.
double leverage_of(const Ridge& ridge, const Matrix& rows, Team& team) {
  Matrix signal(rows.rows(), ridge.settings().targets);
  Vector leverages(rows.rows());
  ridge.solver(team).forecast(rows, {signal, leverages.data()}, team);
  return leverages.sum();
}

// n − df. The trace is estimated from random signs (Hutchinson 1989), with an error of √df/4. A
// head that almost interpolates its rows has too little to spare for that.
double spare_rows(const Ridge& ridge, Team& team) {
  const Index d = ridge.settings().features;
  const auto spare_by = [&](const Matrix& probes) {
    return ridge.degrees_of_freedom() - static_cast<double>(d) +
           ridge.alpha() * ridge.inflation() * leverage_of(ridge, probes, team);
  };
  const double rough = spare_by(trace_probes(d));
  return rough > 3 * std::sqrt(std::max(1.0, ridge.observations() - rough)) ? rough
                                                                            : spare_by(identity(d));
}

}  // namespace

double Optimism::factor(Index head, const Ridge& ridge) const {
  if (ratios.size() == 0) return 1;
  const double share =
      std::min(1.0, std::pow(ridge.forgetting_factor(), age) * rows / ridge.rows());
  return 1 + share * (ratios[head] - 1);
}

void Optimism::archive(Archive archive, Index heads) {
  archive.number("rows", rows, 0.0);
  archive.number("age", age, 0.0);
  ratios.conservativeResize(rows > 0 ? heads : 0);
  if (rows > 0) archive.field("ratios", ratios, 1);
}

HeadWeights::HeadWeights(Index heads, bool by_error, bool classifier)
    : by_error_(by_error), classifier_(classifier), factors_(RowVector::Constant(heads, 1.0)) {}

void HeadWeights::update(const std::vector<Head>& heads, const Optimism& optimism, Team& team) {
  if (!can_change()) return;
  RowVector residuals(factors_.size()), errors(factors_.size());
  for (Index head = 0; head < errors.size(); ++head) {
    heads.data()[head].state().solve(team);
    const Ridge& ridge = heads.data()[head].leader();
    const double squares = ridge.solver(team).residual().sum() / ridge.inflation() -
                           ridge.alpha() * sum_of_squares(ridge.coefficients(team));
    const double spare = spare_rows(ridge, team);
    residuals[head] = squares / ridge.weight();
    errors[head] = spare > 0 ? residuals[head] * std::pow(ridge.observations() / spare, 2) : 0.0;
  }
  residuals_ = std::move(residuals);
  errors_ = std::move(errors);
  weigh(heads, optimism);
}

Optimism HeadWeights::correct(const std::vector<Head>& heads, const RowVector& unseen) {
  Optimism found{unseen.cwiseQuotient(residuals_), heads.front().leader().rows()};
  if (!is_within(found.ratios, 1e-100, 1e100)) return {};
  found.ratios /= found.ratios.minCoeff();
  weigh(heads, found);
  return found;
}

void HeadWeights::weigh(const std::vector<Head>& heads, const Optimism& optimism) {
  const Index count = factors_.size();
  RowVector errors = errors_;
  for (Index head = 0; head < count; ++head)
    errors[head] *= optimism.factor(head, heads.data()[head].leader());
  factors_.setConstant(1);
  brier_ = 1;
  // With too few rows, or none missed, the errors are rounding.
  const double least = errors.minCoeff();
  if (!std::isfinite(errors.sum()) || least <= 0) return;
  const double rows = heads.front().leader().observations();
  const double shared =
      (classifier_ ? kSharedClassError : kSharedRegressionError) * rows / (rows + kRowsForHalfOfIt);
  for (Index head = 0; head < count; ++head)
    factors_[head] = 1 / (std::min(errors[head] / least, 1e12) - shared);
  factors_ /= factors_.sum() / static_cast<double>(count);
  // The mean of waves and steps errs less than they do on average, by their disagreement.
  const double mean = factors_.dot(errors) / static_cast<double>(count);
  if (classifier_) brier_ = std::min(1.0, optimism.rows > 0 ? 0.9 * mean : least);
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
