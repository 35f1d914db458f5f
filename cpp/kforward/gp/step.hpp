// One step of a stream, as a function of the learner and the rows alone.
#pragma once

#include <memory>

#include "kforward/gp/calibration.hpp"

namespace kforward::gp {

struct Step {
  // With no learner, it is the warm-up.
  Step(const Settings& settings, const Learner* from, const Table& table, const Call& call);

  std::shared_ptr<const Learner> learner;
  std::shared_ptr<const Posterior> posterior;  // Only for a step in the background.
  std::optional<HeldOutErrors> errors;         // Of the rows, before they were learned.
};

}  // namespace kforward::gp
