// The choices that a caller makes for a ridge regression.
#pragma once

namespace kforward {

enum class SolverKind { kSquareRoot, kWoodbury };

struct AlphaSettings {
  enum class Rule { kFixed, kEvidence, kSized, kScatter };  // See alpha_rule.hpp.

  Rule rule = Rule::kFixed;
  double value = 1;  // λ, or where a rule starts.
};

}  // namespace kforward
