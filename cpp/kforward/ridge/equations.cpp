#include "kforward/ridge/equations.hpp"

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

SqrtSolver factor_of_rows(const DualSolver& held, double alpha, Team& team) {
  const Matrix targets = held.targets(team);
  SqrtSolver factor(held.rows().cols(), targets.cols(), alpha);
  const Vector ones = Vector::Ones(held.size());
  factor.add_rows({held.rows(), targets, ones.data()}, team);
  return factor;
}

Vector pivots_and_residuals(const SqrtSolver& factor) {
  Vector both = factor.pivots();
  const RowVector& residuals = factor.residual();
  both.conservativeResize(both.size() + residuals.size());
  std::copy_n(residuals.data(), residuals.size(), both.data() + both.size() - residuals.size());
  return both;
}

}  // namespace

void throw_indefinite_sums() {
  throw NumericalError("The model's sums are not positive definite. Fit it again.");
}

NormalEquations::AnyForm NormalEquations::prior_alone(SolverKind kind, Index features,
                                                      Index targets, double alpha, bool holds) {
  if (kind == SolverKind::kWoodbury) return WoodburySolver(features, targets, alpha);
  if (holds) return DualSolver(features, targets, alpha);
  return SqrtSolver(features, targets, alpha);
}

NormalEquations::NormalEquations(SolverKind kind, Index features, Index targets, double alpha,
                                 std::optional<Index> most_held)
    : features_(features),
      targets_(targets),
      most_held_(most_held.value_or(0)),
      form_(prior_alone(kind, features, targets, alpha, most_held.has_value())) {}

NormalEquations::NormalEquations(Index features, SqrtSolver factor)
    : features_(features), targets_(factor.residual().size()), form_(std::move(factor)) {}

const std::optional<SqrtSolver>& NormalEquations::cached_factor(Team& team) const {
  std::optional<SqrtSolver>& cached = form_.cache();
  if (!cached && dual()) cached = factor_of_rows(*dual(), dual()->alpha(), team);
  if (!cached) cached = std::get<GramSums>(*form_).factored(team);
  return cached;
}

const SqrtSolver& NormalEquations::factor(Team& team) const {
  if (const auto* own = std::get_if<SqrtSolver>(&*form_)) return *own;
  require(!can_fail(), "This needs the square-root solver.");
  if (!cached_factor(team)) throw_indefinite_sums();
  return *form_.cache();
}

const Solver& NormalEquations::solver(Team& team) const {
  if (const auto* own = std::get_if<WoodburySolver>(&*form_)) return *own;
  if (dual()) return *dual();
  return factor(team);
}

void NormalEquations::become_factor(Team& team) {
  factor(team);
  SqrtSolver own = std::move(*form_.cache());
  form_.change() = std::move(own);
}

Solver& NormalEquations::as_solver(Team& team) {
  if (can_fail()) return std::get<WoodburySolver>(form_.change());
  return as_factor(team);
}

Solver& NormalEquations::solver_for(const MatrixIn& rows, const double* weights, Team& team) {
  const DualSolver* held = dual();
  if (!held) return as_solver(team);
  Index count = held->size();
  double squares = 0;
  const Vector sizes = row_squares(rows);
  for (Index i = 0; i < rows.rows(); ++i) {
    if (weights[i] < 0) return as_factor(team);
    count += weights[i] > 0;
    squares += weights[i] * sizes[i];
  }
  if (count > most_held_ || !held->is_accurate(held->alpha(), squares)) return as_factor(team);
  return std::get<DualSolver>(form_.change());
}

void NormalEquations::hold_at_most(Index rows, Team& team) {
  if (dual() && dual()->size() > rows) as_factor(team);
  most_held_ = rows;
}

void NormalEquations::set_alpha_of_held_rows(double alpha, Team& team) {
  DualSolver& held = std::get<DualSolver>(form_.change());
  if (held.is_accurate(alpha, 0)) return held.set_alpha(alpha, team);
  form_.change() = factor_of_rows(held, alpha, team);
}

GramSums& NormalEquations::as_sums(Team& team) {
  if (!is_summed()) {
    const SqrtSolver& own = factor(team);
    form_.change() = GramSums(features_, own.moments(team), pivots_and_residuals(own));
  }
  return std::get<GramSums>(form_.change());
}

// Summing saves d² flops a row. Going to the sums and back costs as much as about d rows do, and
// three times the memory. Once there, a run must pay only for the factorisation that a prediction
// after it would ask for, so that a row stays O(d²) however calls and predictions alternate.
bool NormalEquations::prefers_sums(Index rows) const {
  if (is_summed()) return 3 * rows >= features_ && 2 * targets_ <= features_;
  return !can_fail() && features_ >= 96 && features_ <= 10000 && 2 * targets_ <= features_ &&
         rows >= 3 * features_;
}

bool NormalEquations::certify(Team& team) {
  auto* sums = std::get_if<GramSums>(&form_.change_keeping_cache());
  if (!sums || sums->is_certified()) return true;
  if (!cached_factor(team)) return false;
  sums->raise_floors(pivots_and_residuals(*form_.cache()));
  return sums->is_certified();
}

void NormalEquations::restart_features(const Selection& features, const Vector& priors,
                                       Team& team) {
  if (is_summed()) return std::get<GramSums>(form_.change()).restart_features(features, priors);
  for (const Index j : features) as_factor(team).restart_feature(j, priors[j]);
}

void NormalEquations::select_features(const Selection& places, const Vector& priors, Team& team) {
  const Index count = priors.size() - features_;
  if (count > 0 && places == with_new_features(features_, count)) {
    Solver& own = dual() ? std::get<DualSolver>(form_.change()) : as_solver(team);
    own.add_features(count, priors[features_]);
  } else {
    SqrtSolver made = factor(team).selected(places, priors, team);
    form_.change() = std::move(made);
  }
  features_ += count;
}

void NormalEquations::select_targets(const Selection& selection) {
  std::visit([&](auto& form) { form.select_targets(selection); }, form_.change());
  targets_ = static_cast<Index>(selection.size());
}

void NormalEquations::archive(Archive archive) {
  Index summed = dual() ? 2 : is_summed();
  archive.count("summed", summed, can_fail() ? 0 : dual() ? 2 : 1);
  if (archive.loading() && summed == 1) {
    const Index size = features_ + targets_;
    form_.change() = GramSums(features_, Matrix::Zero(size, size), Vector::Zero(size));
  } else if (archive.loading() && summed == 0 && dual()) {
    form_.change() = SqrtSolver(features_, targets_, 1.0);
  }
  const Archive own = summed == 0 ? archive : archive.section(summed == 1 ? "sums" : "dual");
  std::visit([&](auto& form) { form.archive(own); }, form_.archived(archive.loading()));
}

}  // namespace kforward
