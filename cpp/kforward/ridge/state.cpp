#include "kforward/ridge/state.hpp"

namespace kforward {

RidgeState::RidgeState(const Settings& settings, Index features, Index targets)
    : settings_(settings), variants_(variants_for(settings.forgetting, features)) {
  start(features, targets);
}

void RidgeState::restart() { start(features(), targets()); }

void RidgeState::start(Index features, Index targets) {
  bytes_.reset();
  ridges_.clear();
  for (const RidgeVariant& own : variants_) ridges_.push_back(new_ridge(own, features, targets));
  awaits_alpha_ = !settings_.alpha->given().value;
}

Ridge RidgeState::new_ridge(const RidgeVariant& variant, Index features, Index targets) const {
  return Ridge({features, targets, settings_.alpha->first() * variant.alpha_multiple,
                settings_.intercept, settings_.solver, settings_.precision, settings_.most_held},
               Forgetting(variant.factor, variant.period));
}

void RidgeState::prepare(Team& team) { without_bytes(team).solver(team); }

const Forecast* RidgeState::forecast(const MatrixIn& rows, Team& team) const {
  forecasts_.resize(ridges_.size());
  for (Index s = 0; s < size(); ++s) forecasts_.data()[s] = (*this)[s].forecast(rows, team);
  return forecasts_.data();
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
  if (!settings_.alpha->needs_factor() && has_only_bytes()) choose_alpha(team);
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

void RidgeState::check_after_unlearning(Team& team) const {
  if (bytes_) return bytes_->check_after_removal(byte_context(team));
  first().check_after_unlearning(team);
}

void RidgeState::merge(const RidgeState& other, Team& team) {
  if (!has_only_bytes() || !other.has_only_bytes()) {
    other.solve(team);
    without_bytes(team).merge(other[0], team);
  } else if (other.bytes_) {
    as_bytes().merge(*other.bytes_, team);
  }
  awaits_alpha_ = false;
}

// No prediction depends on λ before the first centred row that is not zero.
void RidgeState::start_alpha_at_rows(const Batch& batch, Team& team) {
  const Selection weighted = batch.weighted();
  if (weighted.empty()) return;
  const Batch rest = batch.part(weighted.front(), batch.size() - weighted.front());
  if (const auto alpha = alpha_for_rows(first().centred(rest.rows), rest.weights)) {
    set_alpha(*alpha, team);
  }
}

void RidgeState::set_alpha(double alpha, Team& team) {
  if (bytes_ && has_only_bytes()) return bytes_->set_alpha(alpha);
  without_bytes(team);
  const auto change =
      std::exchange(awaits_alpha_, false) ? &Ridge::restart_alpha : &Ridge::set_alpha;
  for (std::size_t s = 0; s < ridges_.size(); ++s) {
    (ridges_[s].*change)(alpha * variants_[s].alpha_multiple, team);
  }
}

// Of several variants, the first, which forgets nothing, chooses for all: the evidence of a short
// memory is noise, and the hedge already chooses among the multiples.
void RidgeState::choose_alpha(Team& team) {
  if (!settings_.alpha->chooses() || awaits_alpha_) return;
  if (bytes_) return bytes_->choose_alpha(byte_context(team));
  const std::optional<double> best = settings_.alpha->choose(first(), team);
  if (!best || *best == first().alpha()) return;
  RidgeState chosen = *this;
  try {
    chosen.set_alpha(*best / variants_.front().alpha_multiple, team);
  } catch (const NumericalError&) {
    return;  // The λ in use is still valid, and the next choice may do better.
  }
  ridges_ = std::move(chosen.ridges_);
}

void RidgeState::configure(const Settings& settings, Team& team) {
  const std::shared_ptr<const AlphaRule> old = std::exchange(settings_, settings).alpha;
  for (Ridge& own : ridges_) own.hold_at_most(settings.most_held.value_or(0), team);
  if (settings.alpha->chooses()) {
    if (!old->chooses()) choose_alpha(team);
  } else if (old->chooses() || settings.alpha->first() != old->first()) {
    set_alpha(settings.alpha->first(), team);
  }
}

Selection RidgeState::add_features(Index count, Team& team) {
  Selection kept;
  std::vector<RidgeVariant> variants;
  std::vector<Ridge> ridges;
  for (std::size_t s = 0; s < ridges_.size(); ++s) {
    if (s > 0 && variants_[s].widest < features() + count) continue;
    kept.push_back(static_cast<Index>(s));
    variants.push_back(variants_[s]);
    ridges.emplace_back(ridges_[s]).add_features(count, team);
  }
  variants_ = std::move(variants);
  ridges_ = std::move(ridges);
  return kept;
}

void RidgeState::select_targets(const Selection& selection) {
  for (Ridge& own : ridges_) own.select_targets(selection);
  if (bytes_) bytes_->select_targets(selection);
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
  archive.flag("unseeded", awaits_alpha_);
  archive.require(!awaits_alpha_ || settings_.alpha->chooses(), "unseeded", "is out of range");
  if (!settings_.bytes.scale) return;
  bool has_bytes = bytes_.has_value();
  archive.flag("has_bytes", has_bytes);
  if (!has_bytes) return;
  archive.require(prefers_bytes(2 * width), "has_bytes", "differs from the parameters");
  Team alone;
  as_bytes().archive(archive.section("bytes"), byte_context(alone));
}

}  // namespace kforward
