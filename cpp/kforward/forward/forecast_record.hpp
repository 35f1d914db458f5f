// What a model notes of one row's forecast, so that its candidates can be judged by that forecast
// when the label comes. With H heads of S states, it is a run of doubles:
//
//     S, or 0 if there was nothing to judge
//     for each head: the leverage in each state
//     for each target, for each head: its answer; then each state's baseline and signal
//
// The targets come last, so a class that arrives in between only appends zeros, which is what
// every candidate had forecast for it.
#pragma once

#include "kforward/base/types.hpp"

namespace kforward {

// One head's part. `Number` is double, or const double to read it.
template <class Number>
class ForecastRecord {
 public:
  static Index size(Index heads, Index states, Index targets) {
    return 1 + heads * (states + targets * (1 + 2 * states));
  }

  ForecastRecord(Number* whole, Index head, Index heads, Index states)
      : leverages_(whole + 1 + head * states),
        forecasts_(whole + 1 + heads * states + head * (1 + 2 * states)),
        stride_(heads * (1 + 2 * states)) {}

  Number& leverage(Index state) const { return leverages_[state]; }
  Number& answer(Index target) const { return forecasts_[target * stride_]; }
  Number& baseline(Index state, Index target) const { return (&answer(target))[1 + 2 * state]; }
  Number& signal(Index state, Index target) const { return (&answer(target))[2 + 2 * state]; }

 private:
  Number* leverages_;
  Number* forecasts_;
  Index stride_;
};

}  // namespace kforward
