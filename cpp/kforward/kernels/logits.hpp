// The inner loops of stats/probabilities.cpp. A logit is asinh(score·factor).
#pragma once

#include "kforward/kernels/block.hpp"

namespace kforward::kernels {

// Replaces each row of contiguous scores by p ∝ exp(sharpness·logit). A score of −∞ gets 0, unless
// they all are.
void to_probabilities(BlockOut scores, double factor, double sharpness);

// These two take a row for each class, and a column for each simulated row. The first replaces each
// score by its logit, less the largest of its column.
void to_relative_logits(BlockOut scores, double factor);

// The sum over the columns of their mean logit under p ∝ exp(sharpness·logit). No logit is above 0.
double sum_of_expected_logits(BlockIn logits, double sharpness);

}  // namespace kforward::kernels
