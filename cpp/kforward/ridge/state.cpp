#include "kforward/ridge/state.hpp"

namespace kforward {
namespace {

std::variant<SqrtSolver, WoodburySolver, GramSums> prior_alone(SolverKind kind, Index features,
                                                               Index targets, double alpha) {
  if (kind == SolverKind::kWoodbury) return WoodburySolver(features, targets, alpha);
  return SqrtSolver(features, targets, alpha);
}

Vector pivots_and_residuals(const SqrtSolver& factor) {
  const Vector pivots = factor.pivots();
  Vector both(pivots.size() + factor.residual().size());
  both << pivots, factor.residual().transpose();
  return both;
}

}  // namespace

RidgeState::RidgeState(SolverKind kind, Index features, Index targets, double alpha)
    : features_(features), targets_(targets), form_(prior_alone(kind, features, targets, alpha)) {}

bool RidgeState::cache_factor(Team& team) const {
  if (factor_of_sums_) return true;
  const Matrix lower = std::get<GramSums>(form_).factored(team);
  if (lower.size() > 0) factor_of_sums_ = SqrtSolver::from_cholesky(features_, lower);
  return factor_of_sums_.has_value();
}

const SqrtSolver& RidgeState::factor(Team& team) const {
  if (const auto* own = std::get_if<SqrtSolver>(&form_)) return *own;
  require(std::holds_alternative<GramSums>(form_), "This needs the square-root solver.");
  if (!cache_factor(team)) {
    throw NumericalError("The model's sums are not positive definite. Fit it again.");
  }
  return *factor_of_sums_;
}

const Solver& RidgeState::solver(Team& team) const {
  if (const auto* own = std::get_if<WoodburySolver>(&form_)) return *own;
  return factor(team);
}

SqrtSolver& RidgeState::as_factor(Team& team) {
  if (auto* own = std::get_if<SqrtSolver>(&form_)) return *own;
  factor(team);
  form_ = std::move(*factor_of_sums_);
  factor_of_sums_.reset();
  return std::get<SqrtSolver>(form_);
}

Solver& RidgeState::as_solver(Team& team) {
  if (auto* own = std::get_if<WoodburySolver>(&form_)) return *own;
  return as_factor(team);
}

GramSums& RidgeState::as_sums(Team& team) {
  if (!std::holds_alternative<GramSums>(form_)) {
    const SqrtSolver& own = factor(team);
    form_ = GramSums(features_, own.moments(team), pivots_and_residuals(own));
  }
  factor_of_sums_.reset();
  return std::get<GramSums>(form_);
}

// Summing saves d² flops a row. Going to the sums and back costs as much as about d rows do, and
// three times the memory. Once there, a run must pay only for the factorisation that a prediction
// after it would ask for, so that a row stays O(d²) however calls and predictions alternate.
bool RidgeState::prefers_sums(Index rows) const {
  if (std::holds_alternative<GramSums>(form_))
    return 3 * rows >= features_ && 2 * targets_ <= features_;
  return std::holds_alternative<SqrtSolver>(form_) && features_ >= 96 && features_ <= 10000 &&
         2 * targets_ <= features_ && rows >= 3 * features_;
}

bool RidgeState::certify(Team& team) {
  auto* sums = std::get_if<GramSums>(&form_);
  if (!sums || sums->is_certified()) return true;
  if (!cache_factor(team)) return false;
  sums->raise_floors(pivots_and_residuals(*factor_of_sums_));
  return sums->is_certified();
}

void RidgeState::add_features(Index count, double alpha, Team& team) {
  as_solver(team).add_features(count, alpha);
  features_ += count;
}

void RidgeState::select_targets(const Selection& selection) {
  std::visit([&](auto& form) { form.select_targets(selection); }, form_);
  factor_of_sums_.reset();
  targets_ = static_cast<Index>(selection.size());
}

void RidgeState::archive(Archive archive) {
  Index summed = std::holds_alternative<GramSums>(form_);
  archive.count("summed", summed, std::holds_alternative<WoodburySolver>(form_) ? 0 : 1);
  if (archive.loading() && summed) {
    const Index size = features_ + targets_;
    form_ = GramSums(features_, Matrix::Zero(size, size), Vector::Zero(size));
  }
  std::visit([&](auto& form) { form.archive(summed ? archive.section("sums") : archive); }, form_);
}

}  // namespace kforward
