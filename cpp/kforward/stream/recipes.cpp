#include "kforward/stream/recipes.hpp"

namespace kforward::stream {
namespace {

// A short memory holds a few rows for each coefficient. A class says less than a target does.
double quick_factor(double width, bool classifier) {
  return 1 - 1 / ((classifier ? 2 : 1) * std::max(50.0, 2 * width));
}

}  // namespace

std::vector<Recipe> recipes_for(const Settings& settings, const History& history) {
  const Design& design = history.design();
  const View view = history.blank_view();
  const auto plain = static_cast<double>(view.plain.size());
  const auto lagged = static_cast<double>(view.lagged.size());
  const auto memory = static_cast<double>(history.memory_width());
  const bool classifier = settings.classifier;
  const double alpha = classifier ? 1 : 0.1;
  // Each of the first designs is soon replaced, so they are spared the search for relevant nodes.
  const auto network = [&](double nodes, double factor, double relevant_rows) {
    const bool relevant = relevant_rows > 0 && design.labels >= (classifier ? 32 : 128);
    return Recipe{
        kNetwork, plain, nodes, factor, 32, relevant ? 0.0 : 4.0, relevant ? relevant_rows : 0};
  };

  std::vector<Recipe> recipes;
  if (!design.serial) {
    recipes = {network(224, 0.9999, 1024),
               {kLinear, plain, 0, 0.9999, 32, alpha},
               {kQuickNetwork, plain, 64, 0.997, 16, 2},
               {kQuickLinear, plain, 0, quick_factor(plain, classifier), 4, alpha}};
  } else if (classifier) {
    // Two classes and a few columns need few nodes, and such streams are run for their speed.
    const double size = (design.inputs.energy() + memory) * static_cast<double>(design.slots - 1);
    const double nodes = std::clamp(16 * std::ceil(size / 10), 48.0, 160.0);
    recipes = {network(nodes, 0.9998, nodes > 64 ? 512 : 0),
               {kQuickLaggedLinear, memory, 0, quick_factor(memory, true), 8, alpha},
               {kLaggedNetwork, lagged, nodes, 0.9995, 32, 8}};
    if (nodes > 64) recipes.push_back({kLaggedLinear, lagged, 0, 0.9995, 32, alpha});
  } else {
    recipes = {network(96, 0.9998, 512),
               {kLaggedLinear, lagged, 0, 0.9995, 16, alpha},
               {kQuickLaggedLinear, memory, 0, quick_factor(memory, false), 4, alpha},
               {kRelativeLinear, lagged, 0, 0.999, 16, 8},
               {kLaggedNetwork, lagged, 96, 0.9995, 32, 16}};
  }
  if (settings.uses_lags()) recipes.push_back({kLastLabel, 1});
  for (Recipe& recipe : recipes) {
    recipe.seed = static_cast<double>(settings.seed * Index{kRoles}) + recipe.role;
  }
  return recipes;
}

}  // namespace kforward::stream
