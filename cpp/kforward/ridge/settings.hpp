// The choices that a caller makes for a ridge regression.
#pragma once

#include <optional>

namespace kforward {

enum class SolverKind { kSquareRoot, kWoodbury };

struct AlphaSettings {
  enum class Rule { kFixed, kEvidence, kScatter };  // See alpha_rule.hpp.

  Rule rule = Rule::kFixed;
  // λ, or where a rule starts. With none, it starts at the size of the first rows.
  std::optional<double> value = 1;
};

}  // namespace kforward
