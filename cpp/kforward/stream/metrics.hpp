// How one forecast fared, or the sum of many. An error is absolute, or 1 for a wrong class.
#pragma once

#include "kforward/stream/ensemble.hpp"

namespace kforward::stream {

struct Metrics {
  Metrics() = default;
  Metrics(const Ensemble& ensemble, const Forecast& forecast, const Moment& at, bool classifier);

  void add(const Metrics& other);
  void archive(RecordArchive& record);

  Index rows = 0;
  double error = 0;
  double baseline_error = 0;  // Of repeating the last label ...
  double seasonal_error = 0;  // ... and that of a season ago.
  Index bands = 0;            // That were finite ...
  Index covered = 0;          // ... and held the label.
  std::array<double, kRoles> member_errors{};
  // Of one row only.
  bool has_label = false;
  Moment moment;
};

}  // namespace kforward::stream
