#include "kforward/ridge/state.hpp"

namespace kforward {
namespace {

std::variant<SqrtSolver, WoodburySolver, GramSums, DualSolver> prior_alone(
    SolverKind kind, Index features, Index targets, double alpha, bool holds) {
  if (kind == SolverKind::kWoodbury) return WoodburySolver(features, targets, alpha);
  if (holds) return DualSolver(features, targets, alpha);
  return SqrtSolver(features, targets, alpha);
}

SqrtSolver factor_of_rows(const DualSolver& held, double alpha, Team& team) {
  const Matrix targets = held.targets(team);
  SqrtSolver factor(held.rows().cols(), targets.cols(), alpha);
  Matrix signal(held.size(), targets.cols());
  Vector leverages(held.size());
  factor.learn(held.rows(), targets, Vector::Ones(held.size()).eval().data(),
               {signal, leverages.data()}, nullptr, Precision::kDouble, team);
  return factor;
}

Vector pivots_and_residuals(const SqrtSolver& factor) {
  const Vector pivots = factor.pivots();
  Vector both(pivots.size() + factor.residual().size());
  both << pivots, factor.residual().transpose();
  return both;
}

}  // namespace

RidgeState::RidgeState(SolverKind kind, Index features, Index targets, double alpha,
                       std::optional<Index> most_held)
    : features_(features),
      targets_(targets),
      most_held_(most_held.value_or(0)),
      form_(prior_alone(kind, features, targets, alpha, most_held.has_value())) {}

RidgeState::RidgeState(Index features, SqrtSolver factor)
    : features_(features), targets_(factor.residual().size()), form_(std::move(factor)) {}

bool RidgeState::cache_factor(Team& team) const {
  if (cached_factor_) return true;
  if (dual()) {
    cached_factor_ = factor_of_rows(*dual(), dual()->alpha(), team);
  } else {
    cached_factor_ = std::get<GramSums>(form_).factored(team);
  }
  return cached_factor_.has_value();
}

const SqrtSolver& RidgeState::factor(Team& team) const {
  if (const auto* own = std::get_if<SqrtSolver>(&form_)) return *own;
  require(!std::holds_alternative<WoodburySolver>(form_), "This needs the square-root solver.");
  if (!cache_factor(team)) {
    throw NumericalError("The model's sums are not positive definite. Fit it again.");
  }
  return *cached_factor_;
}

const Solver& RidgeState::solver(Team& team) const {
  if (const auto* own = std::get_if<WoodburySolver>(&form_)) return *own;
  if (dual()) return *dual();
  return factor(team);
}

Vector RidgeState::diagonal(Team& team) const {
  return dual() ? dual()->diagonal() : factor(team).diagonal();
}

SqrtSolver& RidgeState::as_factor(Team& team) {
  if (auto* own = std::get_if<SqrtSolver>(&form_)) return *own;
  factor(team);
  form_ = std::move(*cached_factor_);
  cached_factor_.reset();
  return std::get<SqrtSolver>(form_);
}

Solver& RidgeState::as_solver(Team& team) {
  if (auto* own = std::get_if<WoodburySolver>(&form_)) return *own;
  return as_factor(team);
}

Solver& RidgeState::solver_for(const MatrixIn& rows, const double* weights, Team& team) {
  auto* held = std::get_if<DualSolver>(&form_);
  if (!held) return as_solver(team);
  Index count = held->size();
  double squares = 0;
  for (Index i = 0; i < rows.rows(); ++i) {
    if (weights[i] < 0) return as_factor(team);
    count += weights[i] > 0;
    squares += weights[i] * rows.row(i).squaredNorm();
  }
  if (count > most_held_ || !held->is_accurate(held->alpha(), squares)) return as_factor(team);
  cached_factor_.reset();
  return *held;
}

void RidgeState::hold_at_most(Index rows, Team& team) {
  if (dual() && dual()->size() > rows) as_factor(team);
  most_held_ = rows;
}

void RidgeState::set_alpha_of_held_rows(double alpha, Team& team) {
  cached_factor_.reset();
  DualSolver& held = std::get<DualSolver>(form_);
  if (held.is_accurate(alpha, 0)) return held.set_alpha(alpha, team);
  form_ = factor_of_rows(held, alpha, team);
}

GramSums& RidgeState::as_sums(Team& team) {
  if (!std::holds_alternative<GramSums>(form_)) {
    const SqrtSolver& own = factor(team);
    form_ = GramSums(features_, own.moments(team), pivots_and_residuals(own));
  }
  cached_factor_.reset();
  return std::get<GramSums>(form_);
}

// Summing saves d² flops a row. Going to the sums and back costs as much as about d rows do, and
// three times the memory. Once there, a run must pay only for the factorisation that a prediction
// after it would ask for, so that a row stays O(d²) however calls and predictions alternate.
bool RidgeState::prefers_sums(Index rows) const {
  if (std::holds_alternative<GramSums>(form_))
    return 3 * rows >= features_ && 2 * targets_ <= features_;
  return !std::holds_alternative<WoodburySolver>(form_) && features_ >= 96 && features_ <= 10000 &&
         2 * targets_ <= features_ && rows >= 3 * features_;
}

bool RidgeState::certify(Team& team) {
  auto* sums = std::get_if<GramSums>(&form_);
  if (!sums || sums->is_certified()) return true;
  if (!cache_factor(team)) return false;
  sums->raise_floors(pivots_and_residuals(*cached_factor_));
  return sums->is_certified();
}

void RidgeState::add_features(Index count, double alpha, Team& team) {
  as_solver(team).add_features(count, alpha);
  features_ += count;
}

void RidgeState::select_targets(const Selection& selection) {
  std::visit([&](auto& form) { form.select_targets(selection); }, form_);
  cached_factor_.reset();
  targets_ = static_cast<Index>(selection.size());
}

void RidgeState::archive(Archive archive) {
  Index summed = dual() ? 2 : std::holds_alternative<GramSums>(form_);
  archive.count("summed", summed, can_fail() ? 0 : dual() ? 2 : 1);
  if (archive.loading() && summed == 1) {
    const Index size = features_ + targets_;
    form_ = GramSums(features_, Matrix::Zero(size, size), Vector::Zero(size));
  } else if (archive.loading() && summed == 0 && dual()) {
    form_ = SqrtSolver(features_, targets_, 1.0);
  }
  const Archive own = summed == 0 ? archive : archive.section(summed == 1 ? "sums" : "dual");
  std::visit([&](auto& form) { form.archive(own); }, form_);
}

}  // namespace kforward
