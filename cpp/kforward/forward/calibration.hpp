// Class probabilities from least-squares scores, calibrated from the state alone.
//
// The link is p ∝ positive(score)^γ. The state gives each class's mean score and the pooled
// covariance of the scores on the training rows. Inflating both by 1/(1 − df/n) approximates them
// on new rows. γ maximises the likelihood of scores simulated from those moments.
#pragma once

#include <vector>

#include "kforward/forward/head.hpp"

namespace kforward {

// γ for the mean of these heads' scores.
double calibrated_sharpness(const std::vector<Head>& heads, Team& team);

// In place, on one row. A score of −∞ marks a class not yet seen, which gets probability 0.
void softmax(Eigen::Ref<RowVector> scores);
void apply_link(Eigen::Ref<RowVector> scores, double sharpness);

}  // namespace kforward
