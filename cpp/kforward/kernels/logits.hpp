// The inner loops of stats/probabilities.cpp. A matrix has a row for each class, and a column for
// each simulated row.
#pragma once

#include "kforward/kernels/block.hpp"

namespace kforward::kernels {

// Replaces each score by asinh(score·factor), less the largest of its column.
void to_relative_logits(BlockOut scores, double factor);

// The sum over the columns of their mean logit under p ∝ exp(sharpness·logit). No logit is above 0.
double sum_of_expected_logits(BlockIn logits, double sharpness);

}  // namespace kforward::kernels
