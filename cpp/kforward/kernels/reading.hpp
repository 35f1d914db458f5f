// From the caller's layout and precision to rows of doubles.
#pragma once

#include "kforward/kernels/block.hpp"

namespace kforward::kernels {

// `from` may have any stride and step.
void read(BlockIn from, BlockOut to);
void read(Block<const float> from, BlockOut to);

}  // namespace kforward::kernels
