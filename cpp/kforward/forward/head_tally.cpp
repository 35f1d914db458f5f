// A head whose nodes are bytes, while rows are tallied for it: see ridge/tally.hpp. Its own ridge
// then has only what was learned before the tally began, which is usually nothing.
#include "kforward/forward/head.hpp"

namespace kforward {

bool Head::can_tally(Index rows) const {
  if (!settings_.bytes || learns_from_predictions() || settings_.forgetting != 1 ||
      settings_.solver != SolverKind::kSquareRoot) {
    return false;
  }
  // Adding a tally to a ridge that has learned costs as much as about d rows do.
  return tally_ || ridges_.front().weight() == 0 || rows >= 2 * width();
}

void Head::start_tally() {
  const Ridge& base = ridges_.front();
  tally_.emplace(ByteSums(settings_.bytes, width() - settings_.bytes->steps.size(),
                          base.settings().targets, settings_.one_hot),
                 base.alpha(), settings_.embeddings);
}

void Head::tally(const ByteRows& rows, Index sign, Team& team) {
  if (!tally_) start_tally();
  if (sign > 0) {
    tally_->add(rows, team);
  } else {
    tally_->remove(rows, team);
  }
  if (settings_.embeddings && is_all_tallied()) choose_alpha(team);
}

Tally::Context Head::context(Team& team) const {
  const auto choose = [this, &team](const Ridge& ridge) {
    return wanted_alpha(ridge, team).value_or(ridge.alpha());
  };
  return {ridges_.front(), choose, team};
}

const Ridge& Head::tallied_ridge() const {
  Team alone;
  return tally_->ridge(context(alone));
}

void Head::catch_up(Team& team) const {
  if (tally_) tally_->ridge(context(team));
}

void Head::end_tally(Team& team) {
  if (!tally_) return;
  ridges_.front() = tally_->take_ridge(context(team));
  tally_.reset();
}

void Head::choose_alpha_of_tally() {
  if (!settings_.embeddings) return tally_->defer_choice();
  const Ridge& base = ridges_.front();
  double scatter = tally_->sums().scatter(), freedom = tally_->sums().count() - 1;
  if (Team alone; !is_all_tallied()) {  // Near enough, without the gap between the two means.
    scatter += (base.diagonal(alone).array() - base.alpha()).sum();
    freedom += base.observations();
  }
  tally_->set_alpha(alpha_by_scatter(scatter, freedom).value_or(base.alpha()));
}

void Head::check_after_unlearning(Team& team) const {
  if (tally_) return tally_->check_after_removal(context(team));
  ridges_.front().check_after_unlearning(team);
}

void Head::archive_tally(Archive archive) {
  Index tallied = tally_.has_value();
  archive.count("tallied", tallied, 1);
  if (!tallied) return;
  archive.require(settings_.forgetting == 1 && !can_fail(), "tallied",
                  "differs from the parameters");
  if (archive.loading()) start_tally();
  Team alone;
  tally_->archive(archive.section("tally"), context(alone));
}

}  // namespace kforward
