// Which members a design gets.
#pragma once

#include "kforward/stream/history.hpp"
#include "kforward/stream/member.hpp"

namespace kforward::stream {

// A design fills some of these. Python names them in this order. Those that need no earlier label
// come first, because the others may use their forecast.
enum Role {
  kNetwork,
  kLinear,
  kQuickNetwork,
  kQuickLinear,
  kLastLabel,
  kLaggedLinear,
  kQuickLaggedLinear,
  kRelativeLinear,
  kLaggedNetwork,
  kRoles
};

// The first is the network without lags. The last label, if it is a member, is the last.
std::vector<Recipe> recipes_for(const Settings& settings, const History& history);

}  // namespace kforward::stream
