// What a ridge tells each row of a batch. It predicts baseline + signal, and the forward term
// shrinks the signal by 1 / (1 + k·leverage).
#pragma once

namespace kforward {

// All contiguous.
struct Forecast {
  double* baseline;  // n × m: the running mean of the targets, or zero with no intercept
  double* signal;    // n × m
  double* leverage;  // n
};

}  // namespace kforward
