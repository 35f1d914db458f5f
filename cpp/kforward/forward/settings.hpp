// The parameters of a head, as the core uses them.
#pragma once

#include <algorithm>

#include "kforward/forward/k_rule.hpp"
#include "kforward/ridge/byte_sums.hpp"

namespace kforward {

struct HeadSettings {
  // "first_alpha" is where alpha="auto" starts. Without it, the size of the first rows is.
  explicit HeadSettings(const Options& given)
      : alpha(
            std::max(kSmallestAlpha, given.number_or("alpha", given.number_or("first_alpha", 1)))),
        choose_alpha(given.is("alpha", "auto")),
        seed_alpha(!given.holds<double>("first_alpha")),
        // With fewer rows than features, duplicate rows would draw the evidence to λ = 0. Only a
        // regressor's targets can be smooth enough to want a very small one.
        least_alpha((given.flag("classifier") ? 0.03 : 1e-5) * given.number_or("first_alpha", 0)),
        // Averaging heads removes variance, so each needs less of a penalty than it would alone.
        alpha_share(1 / std::min(given.number_or("n_layers", 1), 4.0)),
        nodes(given.whole_or("n_nodes", 0)),
        rule(named_rule(given)),
        forgetting(given.number_or("forgetting_factor", 0)),
        intercept(given.flag("fit_intercept")),
        solver(given.is("solver", "woodbury") ? SolverKind::kWoodbury : SolverKind::kSquareRoot),
        precision(given.is("precision", "single") ? Precision::kSingle : Precision::kDouble),
        one_hot(given.flag("classifier")),
        embeddings(given.number_or("embeddings", 0) != 0) {}

  double alpha;
  bool choose_alpha;
  bool seed_alpha;  // Whether `alpha` is only a placeholder.
  double least_alpha;
  double alpha_share;  // Of the evidence's λ, which is meant for a head that predicts alone.
  Index nodes;
  KRule rule;         // As it is before any features and rows.
  double forgetting;  // 0 runs several factors side by side.
  bool intercept;
  SolverKind solver;
  Precision precision;
  bool one_hot;
  bool embeddings;  // One very wide layer, with its own rule for λ.

  // The model sets these for each head.
  std::shared_ptr<const ByteScale> bytes;  // Of its nodes, if they are bytes.
  std::optional<Index> most_held;          // The rows that a ridge may hold as they are.
};

}  // namespace kforward
