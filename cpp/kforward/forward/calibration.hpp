// The sharpness of a classifier's link (stats/probabilities.hpp), from its ridge states alone.
//
// A state gives each class's mean score and the pooled covariance of the scores on the training
// rows. Inflating both by 1/(1 − df/n) approximates them on new rows.
#pragma once

#include <vector>

#include "kforward/forward/decoder.hpp"
#include "kforward/stats/probabilities.hpp"

namespace kforward {

class Calibrator {
 public:
  // γ for the mean of these heads' scores, each times its factor, and then decoded if need be.
  double sharpness(const std::vector<Head>& heads, const RowVector& factors,
                   const CosineDecoder* decoder, Team& team);

 private:
  SimulatedSharpness simulation_;
};

}  // namespace kforward
