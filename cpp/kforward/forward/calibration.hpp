// Class probabilities from least-squares scores, calibrated from the state alone.
//
// The link is p ∝ positive(score)^γ. The state gives each class's mean score and the pooled
// covariance of the scores on the training rows. Inflating both by 1/(1 − df/n) approximates them
// on new rows. γ maximises the likelihood of scores simulated from those moments, on a grid.
#pragma once

#include <vector>

#include "kforward/forward/decoder.hpp"

namespace kforward {

// It keeps what the last calibration can spare the next, which changes no result.
class Calibrator {
 public:
  // γ for the mean of these heads' scores, each times its factor, and then decoded if need be.
  double sharpness(const std::vector<Head>& heads, const RowVector& factors,
                   const CosineDecoder* decoder, Team& team);

 private:
  const Matrix& noise(Index classes);
  double likeliest(const Matrix& logits, const RowVector& own);

  Matrix noise_;  // A column for each simulated row.
  std::optional<int> last_cell_;
};

// In place, on one row. A score of −∞ marks a class not yet seen, which gets probability 0.
void softmax(Eigen::Ref<RowVector> scores);
void apply_link(Eigen::Ref<RowVector> scores, double sharpness);

}  // namespace kforward
