// Which members a design gets.
#pragma once

#include "kforward/stream/history.hpp"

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

inline bool needs_lags(Role role) { return role >= kLastLabel; }
// Whether a regressor's member works in the units of each series.
inline bool is_relative(Role role) { return role >= kRelativeLinear; }

// How fast a model adapts.
struct Memory {
  double forgetting = 1;
  Index block = 1;  // The most rows that wait to be learned.
};

// All that a model is made from. It is saved, so that retuning the recipes changes no saved model.
struct Recipe {
  Role role = kNetwork;
  Index width = 0;  // How many of its role's first features it takes.
  Index nodes = 0;  // 0 for a linear model.
  Memory memory = {};
  double alpha = 0;         // 0 to follow the evidence.
  Index relevant_rows = 0;  // From which its nodes are drawn by relevance; 0 for random nodes.
  Index seed = 0;
  bool hurried = false;  // See FeatureSettings.

  void archive(RecordArchive& record);
};

// The first is the network without lags. The last label, if it is a member, is the last.
std::vector<Recipe> recipes_for(const Settings& settings, const History& history);
// Of the linear model that predicts the size of a regressor's error.
Recipe error_model_recipe(Index width, const Timing& timing);
// Memory counts periods: in a wide panel a row must fade the past that much less.
double slowed(double forgetting, const Timing& timing);

}  // namespace kforward::stream
