#include "kforward/ridge/state.hpp"

namespace kforward {

RidgeState::RidgeState(const Settings& settings, Index features, Index targets)
    : settings_(settings), variants_(variants_for(settings.forgetting, settings.widest)) {
  start(features, targets);
}

void RidgeState::restart(const Settings& settings, Index features) {
  settings_ = settings;
  start(features, targets());
}

void RidgeState::start(Index features, Index targets) {
  bytes_.reset();
  ridges_.clear();
  for (const RidgeVariant& own : variants_) ridges_.push_back(new_ridge(own, features, targets));
  sizes_ = ColumnSizes(features, settings_.alpha->is_sized());
}

Ridge RidgeState::new_ridge(const RidgeVariant& variant, Index features, Index targets) const {
  return Ridge({features, targets, settings_.alpha->first(features) * variant.alpha_multiple,
                settings_.intercept, settings_.solver, settings_.precision, settings_.most_held,
                settings_.alpha->chooses()},
               Forgetting(variant.factor, variant.period));
}

double RidgeState::flops(Index rows) const {
  double total = 0;
  for (const Ridge& own : ridges_) total += own.flops(rows);
  return total;
}

void RidgeState::sum_bytes(const ByteBatch& batch, Index sign, Team& team) {
  if (sign > 0) {
    as_bytes().add(batch, team);
  } else {
    as_bytes().remove(batch, team);
  }
  if (!settings_.alpha->needs_factor() && has_only_bytes()) choose_alpha(true, team);
}

ByteState& RidgeState::as_bytes() {
  return bytes_ ? *bytes_ : bytes_.emplace(settings_.bytes, first());
}

Ridge& RidgeState::without_bytes(Team& team) {
  if (bytes_) ridges_.front() = bytes_->take_solved(byte_context(team));
  bytes_.reset();
  return ridges_.front();
}

const Ridge& RidgeState::solved_bytes() const {
  Team alone;
  return bytes_->solved(byte_context(alone));
}

Vector RidgeState::measure(bool finds_dormant, Team& team) const {
  return settings_.alpha->is_sized() ? sizes_.measure(first(), finds_dormant, team) : Vector();
}

void RidgeState::unlearn(const Batch& batch, Team& team) {
  Ridge& ridge = without_bytes(team);
  // The checks need a penalty well above rounding. The choice that follows lowers it again.
  const double safe = settings_.alpha->given().value * ridge.unit_weight();
  if (settings_.alpha->needs_factor() && ridge.alpha() < safe)
    ridge.set_alpha(safe, measure(false, team), {}, team);
  ridge.unlearn(batch, team);
  if (settings_.raw) sizes_.count(batch, 1, -1);
}

void RidgeState::check_after_unlearning(Team& team) const {
  if (bytes_) return bytes_->check_after_removal(byte_context(team));
  first().check_after_unlearning(team);
}

void RidgeState::merge(const RidgeState& other, Team& team) {
  if (!other.has_rows()) return;
  if (!has_rows()) restart_alpha(other.first().unit_weight(), team);
  if (settings_.alpha->is_sized()) {
    merge_sized(other.first(), other.sizes_, team);
  } else if (!has_only_bytes() || !other.has_only_bytes()) {
    other.solve(team);
    without_bytes(team).merge(other[0], team);
  } else {
    as_bytes().merge(*other.bytes_, team);
  }
  sizes_.merge(other.sizes_);
}

// A dormant column's penalty is of no particular size, and could swamp the other side's digits. So
// it first takes the other side's, or else the size of the gap between the two levels.
void RidgeState::merge_sized(Ridge theirs, const ColumnSizes& sizes, Team& team) {
  Ridge& ours = ridges_.front();
  const Vector measured = sizes.measure(theirs, true, team);
  ColumnSizes::Woken woken;
  for (const Index j : sizes_.dormant()) {
    if (measured[j] == 0) continue;
    woken.columns.push_back(j);
    woken.sizes.push_back(measured[j]);
  }
  wake(woken, team);
  Matrix level(1, features());
  for (Index j = 0; j < features(); ++j) level(0, j) = theirs.feature_mean(j);
  const double weight = 1;
  wake(mask(level, &weight).second, team);
  ColumnSizes::Woken idle;
  for (Index j = 0; j < features(); ++j) {
    if (measured[j] > 0) continue;
    idle.columns.push_back(j);
    idle.sizes.push_back(ours.penalties()[j] / theirs.alpha());
  }
  theirs.restart_features(idle.columns, idle.sizes.data(), team);
  ours.merge(theirs, team);
}

std::pair<MatrixIn, ColumnSizes::Woken> RidgeState::mask(const MatrixIn& rows,
                                                         const double* weights) const {
  masked_.resize(0, 0);
  ColumnSizes::Woken woken = sizes_.find_departures(first(), rows, weights, masked_);
  return {masked_.size() > 0 ? MatrixIn(masked_) : rows, std::move(woken)};
}

void RidgeState::wake(const ColumnSizes::Woken& woken, Team& team) {
  if (woken.columns.empty()) return;
  for (Ridge& own : ridges_) own.restart_features(woken.columns, woken.sizes.data(), team);
  sizes_.wake(woken.columns);
}

void RidgeState::sum(const Batch& batch, Team& team) {
  without_bytes(team).prepare_sums(team);
  ridges_.front().sum(admit(batch, team), team);
}

void RidgeState::sum(const SparseBatch& batch, Team& team) {
  Ridge& ridge = ridges_.front();
  ridge.prepare_sums(team);
  start_alpha(batch.weights, batch.size(), team);
  if (sizes_.has_dormant()) wake(sizes_.find_departures(ridge, batch), team);
  ridge.sum(batch, sizes_.count(batch), team);
}

void RidgeState::hold(const Batch& batch, Team& team) {
  start(features(), targets());
  start_alpha(batch.weights, batch.size(), team);
  sizes_.count(batch, 1, 1);
  sizes_.wake(mask(batch.rows, batch.weights).second.columns);
  ridges_.front().hold(batch, sizes_.dormant());
  set_alpha(first().alpha(), measure(false, team), team);
}

void RidgeState::start_alpha(const double* weights, Index count, Team& team) {
  if (has_rows()) return;
  const Index place = first_weighted(weights, count);
  if (place == count) return;
  Forgetting alone(1, 0);
  alone.count(weights[place], false);
  restart_alpha(alone.unit_weight(), team);
}

Batch RidgeState::admit(const Batch& batch, Team& team) {
  start_alpha(batch.weights, batch.size(), team);
  if (settings_.raw) sizes_.count(batch, first().forgetting_factor(), 1);
  if (!sizes_.has_dormant()) return batch;
  const auto [rows, woken] = mask(batch.rows, batch.weights);
  wake(woken, team);
  return {rows, batch.targets, batch.weights};
}

// For a state with no rows. A rule starts in proportion to their weights.
void RidgeState::restart_alpha(double unit_weight, Team& team) {
  const double alpha = settings_.alpha->first(features()) * unit_weight;
  if (!settings_.alpha->chooses() || alpha == first().alpha()) return;
  for (std::size_t s = 0; s < ridges_.size(); ++s)
    ridges_[s].restart_alpha(alpha * variants_[s].alpha_multiple, team);
}

void RidgeState::set_alpha(double alpha, const Vector& sizes, Team& team) {
  if (bytes_ && has_only_bytes()) return bytes_->set_alpha(alpha);
  without_bytes(team);
  // To a memory that never fades, drift looks like noise. Its λ then grows with the rows, and would
  // leave the short memories nothing.
  const double unit = first().unit_weight();
  const double others = sizes.size() > 0 ? std::min(alpha, 4 * unit) : alpha;
  if (sizes.size() > 0) sizes_.keep(sizes);
  for (std::size_t s = 0; s < ridges_.size(); ++s) {
    ridges_[s].set_alpha((s == 0 ? alpha : others) * variants_[s].alpha_multiple, sizes,
                         sizes_.dormant(), team);
    for (const Index j : sizes_.dormant()) {
      if (sizes_.nonzero_share(first(), j) < 1e-9) ridges_[s].clear_mean(j);
    }
  }
}

// Of several variants, the first, which forgets nothing, chooses for all: the evidence of a short
// memory is noise, and the hedge already chooses among the multiples.
void RidgeState::choose_alpha(bool finds_dormant, bool hurried, Team& team) {
  if (!settings_.alpha->chooses() || !has_rows()) return;
  if (bytes_) return bytes_->choose_alpha(byte_context(team));
  const Vector sizes = measure(finds_dormant, team);
  const AlphaRule& rule = *settings_.alpha;
  const bool steps = size() == 1 && rule.takes_steps(first());
  double alpha = first().alpha();
  if (!steps) alpha = rule.choose(first(), sizes, hurried, team).value_or(alpha);
  if (sizes.size() == 0 && alpha == first().alpha()) return;
  // A linear model's held rows are not worth copying: only a fit or a copy chooses for them.
  if (settings_.raw && first().dual()) return set_alpha(alpha, sizes, team);
  RidgeState chosen = *this;
  const auto set = [&](double next) {
    chosen.set_alpha(next / variants_.front().alpha_multiple, sizes, team);
  };
  try {
    steps ? rule.step(chosen.first(), sizes, set, team) : set(alpha);
  } catch (const NumericalError&) {
    return;  // The λ in use is still valid, and the next choice may do better.
  }
  ridges_ = std::move(chosen.ridges_);
  sizes_ = std::move(chosen.sizes_);
}

void RidgeState::configure(const Settings& settings, Team& team) {
  const bool holds_alike = settings.most_held == settings_.most_held;
  const std::shared_ptr<const AlphaRule> old = std::exchange(settings_, settings).alpha;
  const AlphaRule& rule = *settings.alpha;
  for (Ridge& own : ridges_) {
    if (!holds_alike) own.hold_at_most(settings.most_held.value_or(0), team);
    if (rule.chooses() != old->chooses()) own.set_automatic(rule.chooses());
  }
  if (!rule.chooses() && (old->chooses() || rule.given().value != old->given().value)) {
    sizes_.wake_all();
    set_alpha(rule.first(features()), {}, team);
  } else if (rule.chooses() && !old->chooses()) {
    if (!has_rows()) sizes_ = ColumnSizes(features(), rule.is_sized());
    choose_alpha(true, false, team);
  }
}

Selection RidgeState::select_features(const Selection& places, Team& team) {
  settings_.widest += static_cast<Index>(places.size()) - features();
  if (bytes_) without_bytes(team);
  Selection kept;
  std::vector<RidgeVariant> variants;
  std::vector<Ridge> ridges;
  for (std::size_t s = 0; s < ridges_.size(); ++s) {
    if (s > 0 && variants_[s].widest < settings_.widest) continue;
    kept.push_back(static_cast<Index>(s));
    variants.push_back(variants_[s]);
    ridges.emplace_back(ridges_[s]).select_features(places, team);
  }
  sizes_.select(places, settings_.raw ? first().weight() : 0, settings_.alpha->is_sized());
  variants_ = std::move(variants);
  ridges_ = std::move(ridges);
  return kept;
}

void RidgeState::select_targets(const Selection& selection) {
  for (Ridge& own : ridges_) own.select_targets(selection);
  if (bytes_) bytes_->select_targets(selection);
}

void RidgeState::join_classes(Index from, Index to, Team& team) {
  for (Ridge& own : ridges_) own.join_classes(from, to, team);
  if (bytes_) bytes_->join_classes(from, to, team);
}

void RidgeState::archive(Archive archive) {
  const Index width = features(), outputs = targets();
  RecordArchive::list(archive, "grid.states", variants_);
  archive.require(!variants_.empty(), "grid.states", "is empty");
  archive.require(!settings_.forgetting ||
                      (variants_.size() == 1 && variants_[0].factor == settings_.forgetting &&
                       variants_[0].alpha_multiple == 1),
                  "grid.states", "differs from the parameters");
  if (archive.loading()) ridges_.clear();
  for (std::size_t s = 0; s < variants_.size(); ++s) {
    // One at a time, so that forged variants cannot claim more memory than their file fills.
    if (archive.loading()) ridges_.push_back(new_ridge(variants_[s], width, outputs));
    ridges_[s].archive(archive.section("ridge" + std::to_string(s)));
  }
  if (settings_.raw) sizes_.archive(archive);
  archive.require(!sizes_.has_dormant() || settings_.alpha->is_sized(), "awake");
  if (!settings_.bytes.scale) return;
  bool has_bytes = bytes_.has_value();
  archive.flag("has_bytes", has_bytes);
  if (!has_bytes) return;
  archive.require(prefers_bytes(2 * width), "has_bytes", "differs from the parameters");
  Team alone;
  as_bytes().archive(archive.section("bytes"), byte_context(alone));
}

}  // namespace kforward
