#include "kforward/stream/recipes.hpp"

namespace kforward::stream {
namespace {

// Each forgets over about this many rows.
constexpr Memory kRows10000{0.9999, 32};
constexpr Memory kRows5000{0.9998, 32};
constexpr Memory kRows2000{0.9995, 32};
constexpr Memory kRows2000InSmallBlocks{0.9995, 16};
constexpr Memory kRows1000{0.999, 16};
constexpr Memory kRows300{0.997, 16};

// A short memory holds a few rows for each coefficient. A class says less than a target does.
Memory short_memory(Index width, bool classifier, Index block) {
  const Index rows = (classifier ? 2 : 1) * std::max<Index>(50, 2 * width);
  return {1 - 1 / static_cast<double>(rows), block};
}

Recipe linear(Role role, Index width, Memory memory, double alpha) {
  return {role, width, 0, memory, alpha};
}

Recipe random_network(Role role, Index width, Index nodes, Memory memory, double alpha) {
  return {role, width, nodes, memory, alpha};
}

}  // namespace

std::vector<Recipe> recipes_for(const Settings& settings, const History& history) {
  const Design& design = history.design();
  const Features blank = history.blank_features();
  const Index plain = blank.plain.size(), lagged = blank.lagged.size();
  const Index remembered = history.memory_width();
  const bool classifier = settings.classifier;
  const double alpha = classifier ? 1 : 0.1;
  // A few rows of two classes say too little to pay for many nodes, or for a search for the
  // penalty.
  const bool frugal = design.slots == 2 && design.labels < 2048;
  const auto main_network = [&](Index nodes, Memory memory, Index relevant_rows) {
    // Each of the first designs is soon replaced, so they are spared the search for relevant nodes.
    if (relevant_rows == 0 || design.labels < (classifier ? 32 : 128)) {
      return random_network(kNetwork, plain, nodes, memory, /*alpha=*/4);
    }
    if (!frugal) return Recipe{kNetwork, plain, nodes, memory, /*alpha=*/0, relevant_rows};
    return Recipe{kNetwork, plain,         nodes,
                  memory,   /*alpha=*/2.5, std::min(relevant_rows, design.labels)};
  };
  const auto quick_linear = [&](Role role, Index width, Index block) {
    return linear(role, width, short_memory(width, classifier, block), alpha);
  };

  std::vector<Recipe> recipes;
  if (!design.serial) {
    const double affordable = std::ceil(0.3 * std::sqrt(static_cast<double>(design.labels)));
    const Index nodes = frugal ? 16 * std::max<Index>(2, std::lround(affordable)) : 224;
    recipes = {main_network(nodes, kRows10000, /*relevant_rows=*/1024),
               linear(kLinear, plain, kRows10000, alpha),
               random_network(kQuickNetwork, plain, /*nodes=*/64, kRows300, /*alpha=*/2),
               quick_linear(kQuickLinear, plain, /*block=*/4)};
  } else if (classifier) {
    // Two classes and a few columns need few nodes, and such streams are run for their speed.
    const double size = (design.inputs.total_variance() + static_cast<double>(remembered)) *
                        static_cast<double>(design.slots - 1);
    const auto nodes = static_cast<Index>(std::clamp(16 * std::ceil(size / 10), 48.0, 160.0));
    const bool large = nodes > 64;
    recipes = {main_network(nodes, kRows5000, /*relevant_rows=*/large ? 512 : 0),
               quick_linear(kQuickLaggedLinear, remembered, /*block=*/8),
               random_network(kLaggedNetwork, lagged, nodes, kRows2000, /*alpha=*/8)};
    if (large) recipes.push_back(linear(kLaggedLinear, lagged, kRows2000, alpha));
  } else {
    constexpr Index kNodes = 96;
    recipes = {main_network(kNodes, kRows5000, /*relevant_rows=*/512),
               linear(kLaggedLinear, lagged, kRows2000InSmallBlocks, alpha),
               quick_linear(kQuickLaggedLinear, remembered, /*block=*/4),
               linear(kRelativeLinear, lagged, kRows1000, /*alpha=*/8),
               random_network(kLaggedNetwork, lagged, kNodes, kRows2000, /*alpha=*/16)};
  }
  if (settings.uses_lags()) recipes.push_back({kLastLabel, /*width=*/1});
  for (Recipe& recipe : recipes) {
    recipe.seed = settings.seed * kRoles + recipe.role;
    recipe.memory.forgetting = slowed(recipe.memory.forgetting, design.timing);
    recipe.hurried = design.slots == 2 || design.labels >= 256;
    if (recipe.nodes > 0 && design.labels >= (classifier ? 512 : 2048)) recipe.memory.block *= 2;
    if (design.timing.clocked && design.timing.crowd >= 32) recipe.memory.block = 64;
  }
  return recipes;
}

Recipe error_model_recipe(Index width, const Timing& timing) {
  return linear(kLinear, width, {slowed(kRows2000.forgetting, timing), kRows2000.block},
                /*alpha=*/30);
}

double slowed(double forgetting, const Timing& timing) {
  return timing.clocked && timing.crowd > 2 ? 1 - 2 * (1 - forgetting) / timing.crowd : forgetting;
}

void Recipe::archive(RecordArchive& record) {
  record.within(role, 0, kRoles - 1);
  record(width, nodes, memory.forgetting, memory.block, alpha, relevant_rows, seed, hurried);
  record.require(width > 0 && nodes <= 1024 && memory.forgetting >= 0.5 && memory.forgetting <= 1 &&
                 memory.block > 0 && memory.block <= 1024 && alpha >= 0 && alpha <= 1e6 &&
                 relevant_rows <= 1 << 16);
}

}  // namespace kforward::stream
