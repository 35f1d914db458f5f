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

// Moves those that are due into the totals. Returns how many of them had a label.
template <class Rule>
Index add_due(Pending<Metrics>& pending, const Rule& is_due, Metrics& totals) {
  Index labels = 0;
  for (; const Metrics* own = pending.due(is_due); pending.pop()) {
    totals.add(*own);
    labels += own->has_label;
  }
  return labels;
}

}  // namespace kforward::stream
