// The ridges that a state runs on the same rows. A new state takes today's, from variants.cpp. They
// are saved with it, and it runs on them for life, so retuning them changes no saved model.
#pragma once

#include <optional>

#include "kforward/base/records.hpp"

namespace kforward {

struct RidgeVariant {
  void archive(RecordArchive& record);

  double factor;          // Of forgetting.
  Index period;           // Rows between restorations of the prior.
  double alpha_multiple;  // Of the state's λ.
  Index widest;           // Beyond this many features it costs too much, and is dropped.
};

// One for a given factor. With none, several factors and λs, of which the first forgets nothing.
std::vector<RidgeVariant> variants_for(std::optional<double> forgetting, Index features);

}  // namespace kforward
