// What a model notes of one row's forecast, so that its candidates can be scored by that forecast
// when the label comes. With H heads of S variants, it is a run of doubles:
//
//     S, or 0 if there was nothing to score
//     for each head: the leverage in each variant
//     for each target, for each head: its answer; then each variant's baseline and signal
//
// The targets come last, so a class that arrives in between only appends zeros, which is what
// every candidate had forecast for it.
#pragma once

#include "kforward/base/types.hpp"

namespace kforward {

// One head's part. `Number` is double, or const double to read it. With a null record it is false.
template <class Number>
class ForecastRecord {
 public:
  static Index size(Index heads, Index variants, Index targets) {
    return 1 + heads * (variants + targets * (1 + 2 * variants));
  }

  ForecastRecord(Number* whole, Index head, Index heads, Index variants)
      : whole_(whole),
        leverages_(1 + head * variants),
        forecasts_(1 + heads * variants + head * (1 + 2 * variants)),
        stride_(heads * (1 + 2 * variants)) {}

  explicit operator bool() const { return whole_ != nullptr; }
  Number& leverage(Index variant) const { return whole_[leverages_ + variant]; }
  Number& answer(Index target) const { return whole_[forecasts_ + target * stride_]; }
  Number& baseline(Index variant, Index target) const { return (&answer(target))[1 + 2 * variant]; }
  Number& signal(Index variant, Index target) const { return (&answer(target))[2 + 2 * variant]; }

 private:
  Number* whole_;
  Index leverages_, forecasts_, stride_;
};

}  // namespace kforward
