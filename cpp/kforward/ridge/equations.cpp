#include "kforward/ridge/equations.hpp"

#include "kforward/linalg/matrices.hpp"

namespace kforward {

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

NormalEquations::NormalEquations(Index features, DualSolver rows, Index most_held)
    : features_(features),
      targets_(rows.residual().size()),
      most_held_(most_held),
      form_(std::move(rows)) {}

const std::optional<SqrtSolver>& NormalEquations::cached_factor(Team& team) const {
  std::optional<SqrtSolver>& cached = form_.cache();
  if (!cached && dual()) cached = dual()->factor(team);
  if (!cached) cached = std::get<GramSums>(*form_).factored(nullptr, team);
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

void NormalEquations::hold(Matrix rows, Matrix targets, double alpha) {
  form_.change() = DualSolver(std::move(rows), std::move(targets), alpha);
  most_held_ = 0;
}

void NormalEquations::set_penalties_of_held_rows(double alpha, const Vector& penalties,
                                                 Team& team) {
  if (!std::get<DualSolver>(form_.change()).set_penalties(alpha, penalties, team)) as_factor(team);
}

GramSums& NormalEquations::as_sums(Team& team) {
  if (dual() && dual()->size() == 0) {
    const Vector priors = dual()->penalties();
    form_.change() = GramSums(priors, targets_);
  } else if (!sums()) {
    GramSums made(factor(team), team);
    form_.change() = std::move(made);
  }
  return std::get<GramSums>(form_.change());
}

// Summing saves d² flops a row, and in a narrow state more than that in divisions. Going to the
// sums and back costs as much as about d rows do. Once there, a run must pay only for the
// factorisation that a prediction after it would ask for, so that a row stays O(d²) however calls
// and predictions alternate.
bool NormalEquations::prefers_sums(Index rows) const {
  if (sums()) return rows >= std::max<Index>(32, features_ / 3);
  if (can_fail() || features_ > 10000) return false;
  const bool is_empty = dual() && dual()->size() == 0;
  return rows >= std::max<Index>(128, is_empty ? features_ / 2 : features_);
}

bool NormalEquations::certify(bool automatic, Team& team) {
  auto* own = std::get_if<GramSums>(&form_.change_keeping_cache());
  if (!own || own->is_certified(automatic)) return true;
  if (!cached_factor(team)) return false;
  own->raise_floors(*form_.cache());
  return own->is_certified(automatic);
}

void NormalEquations::restart_features(const Selection& features, const Vector& priors,
                                       Team& team) {
  if (sums()) return std::get<GramSums>(form_.change()).restart_features(features, priors);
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
  Index summed = dual() ? 2 : sums() ? 1 : 0;
  archive.count("summed", summed, can_fail() ? 0 : dual() ? 2 : 1);
  if (archive.loading() && summed == 1) {
    form_.change() = GramSums(Vector::Zero(features_), targets_);
  } else if (archive.loading() && summed == 0 && dual()) {
    form_.change() = SqrtSolver(features_, targets_, 1.0);
  }
  const Archive own = summed == 0 ? archive : archive.section(summed == 1 ? "sums" : "dual");
  std::visit([&](auto& form) { form.archive(own); }, form_.archived(archive.loading()));
}

}  // namespace kforward
