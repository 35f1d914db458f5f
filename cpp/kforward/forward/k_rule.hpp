// The rules for k. A rule offers one k, as a double, or all those of the grid, as a PerK, among
// which the head's hedge then chooses. It has:
//
//   batch_ks(grid, ridge, lookahead, team)      the offer for a batch
//   row_ks(grid, ridge, rows, leverages, team)  a function from i to the offer for row i alone
//   teach(ridge, attempt, lesson, team)         has the ridge learn a batch that it has predicted
//   last_ks(grid), recomputed_ks(grid)          the offer as the model reports it
//   is_ridge(), configure, add_features, archive
//   kPlain                                      see plain_rule.hpp, which supplies most of these
//
// A rule that is not plain may throw while it teaches, and always gets double precision.
#pragma once

#include <variant>

#include "kforward/forward/automatic_k.hpp"
#include "kforward/forward/bayes_k.hpp"
#include "kforward/forward/fixed_k.hpp"

namespace kforward {

using KRule = std::variant<FixedK, AutomaticK, BayesK>;

// For no features and no rows.
inline KRule make_k_rule(const KSettings& k) {
  if (k.is_bayes()) return BayesK(k);
  if (k.rule == KSettings::Rule::kAutomatic) return AutomaticK();
  return FixedK(k.value);
}

inline bool is_plain(const KRule& rule) {
  return std::visit([](const auto& own) { return own.kPlain; }, rule);
}

}  // namespace kforward
