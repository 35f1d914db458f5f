// The search for a design. Every candidate is a group of features as the stream would have had
// them, from labels that were due. It is taken if it explains what the inputs, the latest labels
// and the earlier picks do not, by more than chance would. So shuffled rows get no lags at all.
#pragma once

#include "kforward/stream/design.hpp"

namespace kforward::stream {

// Completes a design whose inputs and slots are set. The sample has a label.
void search(const Settings& settings, const Sample& sample, Design& design, Team& team);

}  // namespace kforward::stream
