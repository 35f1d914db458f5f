// The parameters of a head. The defaults make plain ridge regression with an intercept.
#pragma once

#include "kforward/ridge/settings.hpp"

namespace kforward {

constexpr double kSharpestOnEmbeddings = 3;

struct KSettings {
  enum class Rule { kFixed, kAutomatic, kBayes, kSharedBayes };

  Rule rule = Rule::kFixed;
  double value = 0;            // Of the fixed rule.
  double bayes_scale = 1;      // κ
  double bayes_jitter = 1e-5;  // σ

  bool is_bayes() const { return rule == Rule::kBayes || rule == Rule::kSharedBayes; }
};

struct HeadSettings {
  AlphaSettings alpha;
  KSettings k;
  std::optional<double> forgetting = 1;  // With none, several factors run side by side.
  bool intercept = true;
  SolverKind solver = SolverKind::kSquareRoot;
  // For a head so wide that its factor is seldom worth updating or reading. It sums every row that
  // it can, holds its first rows as they are, and predicts from θ.
  bool wide = false;
};

}  // namespace kforward
