// k="auto": every k of the grid is a candidate. They all filter the same ridge state.
#pragma once

#include "kforward/forward/plain_rule.hpp"

namespace kforward {

class AutomaticK : public PlainRule<AutomaticK> {
 public:
  PerK ks(const PerK& grid) const { return grid; }
};

}  // namespace kforward
