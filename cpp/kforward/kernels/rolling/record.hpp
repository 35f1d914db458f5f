// What is reported of a window.
#pragma once

#include "kforward/kernels/rolling/series.hpp"

namespace kforward::rolling {

// Why something is NaN. _rolling/records.py has the words, in this order.
enum Reason { kWhole, kConstantTarget, kNoFreedom, kCollinear, kConstantColumn, kTooFewRows };

// The numbers of one row and one target. _rolling/records.py reads them.
struct Record {
  Record(Index features, const Settings& settings, bool with_errors)
      : errors(with_errors),
        stds(kCoefs + features + 1),
        sigma(stds + features + 1),
        freedom(sigma + 1),
        size(!errors ? stds : freedom + (settings.alpha > 0 || settings.half_life > 0 ? 1 : 0)) {}

  static constexpr Index kForecast = 0;
  static constexpr Index kStatus = 1;  // rows × kReasons + reason
  static constexpr Index kR2 = 2;
  static constexpr Index kCoefs = 3;  // The intercept first, even if it is 0.
  static constexpr double kReasons = 8;

  bool errors;  // Whether it has the rest.
  Index stds;   // As kCoefs.
  Index sigma;
  Index freedom;  // ν, left out where it is n − q.
  Index size;
};

}  // namespace kforward::rolling
