// The parameters of a head, as the core uses them.
#pragma once

#include <algorithm>

#include "kforward/base/options.hpp"

namespace kforward {

enum class KRule { kFixed, kAuto, kBayes, kBayesShared };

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
        rule(given.is("k", "auto")           ? KRule::kAuto
             : given.is("k", "bayes")        ? KRule::kBayes
             : given.is("k", "bayes-shared") ? KRule::kBayesShared
                                             : KRule::kFixed),
        k(given.number_or("k", 0)),
        bayes_scale(given.number("bayes_scale")),
        bayes_jitter(given.number("bayes_jitter")),
        forgetting(given.number_or("forgetting_factor", 0)),
        intercept(given.flag("fit_intercept")),
        woodbury(given.is("solver", "woodbury")),
        precision(given.is("precision", "single") ? Precision::kSingle : Precision::kDouble) {}

  bool is_bayes() const { return rule == KRule::kBayes || rule == KRule::kBayesShared; }

  double alpha;
  bool choose_alpha;
  bool seed_alpha;  // Whether `alpha` is only a placeholder.
  double least_alpha;
  double alpha_share;  // Of the evidence's λ, which is meant for a head that predicts alone.
  KRule rule;
  double k;
  double bayes_scale;
  double bayes_jitter;
  double forgetting;  // 0 runs several factors side by side.
  bool intercept;
  bool woodbury;
  Precision precision;
};

}  // namespace kforward
