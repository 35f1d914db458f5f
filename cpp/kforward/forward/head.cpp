#include "kforward/forward/head.hpp"

#include <algorithm>
#include <utility>

#include "kforward/linalg/linalg.hpp"

namespace kforward {

Head::Head(const HeadPlan& settings, Index features, Index targets)
    : settings_(settings),
      grid_(settings.forgetting, features),
      rule_(settings.rule),
      hedge_(grid_) {
  start(features, targets);
}

void Head::restart() {
  if (!hedge_held_) hedge_ = Hedge(grid_);
  start(width(), only_ridge().settings().targets);
}

void Head::start(Index features, Index targets) {
  start_rule(features);
  tally_.reset();
  ridges_.clear();
  for (const Grid::State& state : grid_.states)
    ridges_.push_back(new_ridge(state, features, targets));
  unseeded_ = settings_.choose_alpha && settings_.seed_alpha;
}

void Head::start_rule(Index features) {
  rule_ = settings_.rule;
  std::visit([&](auto& rule) { rule.add_features(features); }, rule_);
}

Ridge Head::new_ridge(const Grid::State& state, Index features, Index targets) const {
  // Other rules subtract nearly equal matrices, which needs every digit.
  const Precision precision = is_plain(rule_) ? settings_.precision : Precision::kDouble;
  return Ridge({features, targets, settings_.alpha * state.alpha_multiple, settings_.intercept,
                settings_.solver, precision, settings_.most_held},
               Forgetting(state.factor, state.period));
}

// λ starts at the size of the first centred row that is not zero, if that is below 1: raising λ
// later is harmless, but lowering it far is not. No earlier prediction depends on λ.
void Head::seed_alpha(const Batch& lesson, Team& team) {
  const MatrixIn& rows = lesson.rows;
  const double* const weights = lesson.weights;
  const double* const end = weights + rows.rows();
  const Index first = std::find_if(weights, end, [](double w) { return w > 0; }) - weights;
  if (first == rows.rows()) return;
  const Matrix centred = only_ridge().centred(rows.bottomRows(rows.rows() - first));
  for (Index i = 0; i < centred.rows(); ++i) {
    const double size = typical_value(weights[first + i] * centred.row(i).cwiseAbs2(), 0.0);
    if (size == 0) continue;
    return restart_alpha(std::clamp(size, kSmallestAlpha, 1.0), team);
  }
}

void Head::restart_alpha(double alpha, Team& team) {
  for (std::size_t s = 0; s < ridges_.size(); ++s) {
    ridges_[s].restart_alpha(alpha * grid_.states[s].alpha_multiple, team);
  }
  unseeded_ = 0;
}

void Head::set_alpha(std::vector<Ridge>& ridges, double alpha, Team& team) const {
  for (std::size_t s = 0; s < ridges.size(); ++s) {
    ridges[s].set_alpha(alpha * grid_.states[s].alpha_multiple, team);
  }
}

double Head::predict_rows(const MatrixIn& rows, MatrixMap out, Team& team,
                          const std::optional<ForecastRecord<double>>& record) const {
  out.setZero();
  const Index last = rows.rows() - 1;
  const auto predict_by = [&](const auto& rule) {
    double k = 0;
    for (Index s = 0; s < states(); ++s) {
      const Forecast f = ridge(s).forecast(rows, team);
      const auto offer_for = rule.row_ks(hedge_.ks(), ridge(s), rows, f.leverage, team);
      const double share = hedge_.share(s);
      for (Index i = 0; i < rows.rows(); ++i) {
        const double shrink = hedge_.weighted(s, shrinkage(offer_for(i), f.leverage[i]));
        for (Index j = 0; j < out.cols(); ++j) {
          out(i, j) += share * f.baseline(i, j) + shrink * f.signal(i, j);
        }
      }
      k = hedge_.mean(offer_for(last));
      if (!record) continue;
      record->leverage(s) = f.leverage[last];
      for (Index j = 0; j < out.cols(); ++j) {
        record->baseline(s, j) = f.baseline(last, j);
        record->signal(s, j) = f.signal(last, j);
        record->answer(j) = out(last, j);
      }
    }
    return k;
  };
  return std::visit(predict_by, rule_);
}

Head::Weights Head::weights(const Matrix* batch, Team& team) const {
  Weights thetas;
  for (Index s = 0; s < states(); ++s) {
    Matrix& theta = thetas.emplace_back(hedge_.share(s) * ridge(s).coefficients(team));
    if (!batch || is_ridge()) continue;
    const Lookahead ahead(ridge(s), *batch, team);
    const auto correct = [&](double k, double weight, Index, Index) {
      if (k != 0) theta += weight * ahead.correction(k);
    };
    std::visit(
        [&](const auto& rule) {
          hedge_.for_candidates(s, rule.batch_ks(hedge_.ks(), ridge(s), ahead, team), correct);
        },
        rule_);
  }
  return thetas;
}

void Head::predict_linear(const Weights& weights, const MatrixIn& rows, MatrixMap out,
                          Team& team) const {
  out.setZero();
  for (Index s = 0; s < states(); ++s) {
    add_product(out, ridge(s).centred(rows), weights[static_cast<std::size_t>(s)], Form::kPlain,
                1.0, team);
    out.rowwise() += hedge_.share(s) * ridge(s).baseline();
  }
}

std::pair<Matrix, RowVector> Head::coefficients(Team& team) const {
  const Ridge::Settings& shape = ridges_.front().settings();
  Matrix theta = Matrix::Zero(shape.features, shape.targets);
  RowVector intercept = RowVector::Zero(shape.targets);
  for (Index s = 0; s < states(); ++s) {
    const Matrix& own = ridge(s).coefficients(team);
    theta += hedge_.share(s) * own;
    intercept += hedge_.share(s) * ridge(s).intercept(own);
  }
  return {std::move(theta), std::move(intercept)};
}

Matrix Head::variance(const MatrixIn& rows, Team& team) const {
  // A few rows of no weight leave a short memory nothing to tell the noise by. Longer ones come
  // first.
  Index state = hedge_.leader();
  while (state > 0 && ridge(state).degrees_of_freedom() <= 1e-12) --state;
  const Ridge& best = ridge(state);
  return best.variance(best.forecast(rows, team).leverage, rows.rows(), team);
}

Matrix Head::learning_rate(const Matrix* batch, Team& team) const {
  const Ridge& best = leader();
  if (!batch) return best.learning_rate(Matrix(), 0.0, team);
  const Lookahead ahead(best, *batch, team);
  const auto k_by = [&](const auto& rule) {
    return hedge_.mean(rule.batch_ks(hedge_.ks(), best, ahead, team));
  };
  return best.learning_rate(*batch, std::visit(k_by, rule_), team);
}

std::optional<double> Head::wanted_alpha(const Ridge& ridge, Team& team) const {
  if (settings_.embeddings) {
    const double scatter = (ridge.diagonal(team).array() - ridge.alpha()).sum();
    return alpha_by_scatter(scatter, ridge.degrees_of_freedom());
  }
  const std::optional<double> best = best_alpha(ridge, ridge.alpha() / settings_.alpha_share,
                                                settings_.least_alpha, settings_.nodes, team);
  if (!best) return best;
  return *best * settings_.alpha_share;
}

// Of several states, the first, which forgets nothing, chooses for all: the evidence of a short
// memory is noise, and the hedge already chooses among the multiples.
void Head::choose_alpha(Team& team) {
  if (!settings_.choose_alpha || unseeded_) return;
  if (tally_) return choose_alpha_of_tally();
  const std::optional<double> best = wanted_alpha(only_ridge(), team);
  if (!best || *best == only_ridge().alpha()) return;
  std::vector<Ridge> chosen = ridges_;
  try {
    set_alpha(chosen, *best / grid_.states.front().alpha_multiple, team);
  } catch (const NumericalError&) {
    return;  // The λ in use is still valid, and the next choice may do better.
  }
  ridges_ = std::move(chosen);
}

void Head::configure(const HeadPlan& settings, Team& team) {
  const HeadPlan old = std::exchange(settings_, settings);
  for (Ridge& own : ridges_) own.hold_at_most(settings.most_held.value_or(0), team);
  if (settings.rule.index() != rule_.index()) start_rule(width());
  std::visit(
      [&](auto& rule) { rule.configure(std::get<std::decay_t<decltype(rule)>>(settings.rule)); },
      rule_);
  if (settings.choose_alpha) {
    if (!old.choose_alpha) choose_alpha(team);
  } else if (old.choose_alpha || settings.alpha != old.alpha) {
    if (tally_ && is_all_tallied()) return tally_->set_alpha(settings.alpha);
    end_tally(team);
    if (unseeded_) return restart_alpha(settings.alpha, team);
    set_alpha(ridges_, settings.alpha, team);
  }
}

void Head::merge(const Head& other, Team& team) {
  if (is_all_tallied() && other.is_all_tallied()) {
    if (other.tally_ && !tally_) start_tally();
    if (other.tally_) tally_->merge(*other.tally_, team);
  } else {
    end_tally(team);
    other.catch_up(team);
    only_ridge().merge(other.ridge(0), team);
  }
  hedge_.merge(other.hedge_);
  if (settings_.choose_alpha) unseeded_ = 0;
}

void Head::add_features(Index count, Team& team) {
  Grid grid = grid_;
  const Selection kept = grid.widen(width() + count);
  std::vector<Ridge> ridges;
  for (const Index state : kept) ridges.emplace_back(ridge(state)).add_features(count, team);
  if (ridges.size() < ridges_.size()) hedge_.select_states(kept);
  std::visit([&](auto& rule) { rule.add_features(count); }, rule_);
  grid_ = std::move(grid);
  ridges_ = std::move(ridges);
}

void Head::select_targets(const Selection& selection) {
  for (Ridge& ridge : ridges_) ridge.select_targets(selection);
  if (tally_) tally_->select_targets(selection);
}

double Head::k() const {
  return std::visit([&](const auto& rule) { return hedge_.mean(rule.last_ks(hedge_.ks())); },
                    rule_);
}

double Head::recomputed_k() const {
  return std::visit([&](const auto& rule) { return hedge_.mean(rule.recomputed_ks(hedge_.ks())); },
                    rule_);
}

void Head::archive(Archive archive) {
  const Ridge::Settings shape = only_ridge().settings();
  grid_.archive(archive.section("grid"));
  if (archive.loading()) {
    archive.require(
        settings_.forgetting == 0 ||
            (grid_.states.size() == 1 && grid_.states.front().factor == settings_.forgetting &&
             grid_.states.front().alpha_multiple == 1),
        "grid.states", "differs from the parameters");
    ridges_.clear();
    hedge_ = Hedge(grid_);
  }
  for (std::size_t s = 0; s < grid_.states.size(); ++s) {
    // One at a time, so that a forged grid cannot claim more memory than its file fills.
    if (archive.loading())
      ridges_.push_back(new_ridge(grid_.states[s], shape.features, shape.targets));
    ridges_[s].archive(archive.section("ridge" + std::to_string(s)));
  }
  if (settings_.bytes) archive_tally(archive);
  hedge_.archive(archive.section("hedge"));
  std::visit([&](auto& rule) { rule.archive(archive); }, rule_);
  archive.count("unseeded", unseeded_, settings_.choose_alpha ? 1 : 0);
}

}  // namespace kforward
