// Exponential smoothing of a run of labels, at two speeds.
#pragma once

#include "kforward/stats/scaling.hpp"

namespace kforward::series {

// A label as numbers: a target itself, or a class one-hot. Classes beyond the slots share the last.
inline double label_part(double label, Index slot, Index slots) {
  if (slots == 1) return label;
  return std::min(label, static_cast<double>(slots - 1)) == static_cast<double>(slot);
}

// The shares of the newest value in running means. Saved means depend on them, so they are saved.
struct Rates {
  double fast = 0.25;
  double slow = 0.04;
  double scale = 0.02;  // For the sizes of changes and errors.
};

struct Smoother {
  Smoother() = default;
  explicit Smoother(Index slots) : fast(Vector::Zero(slots)), slow(fast) {}

  // A label that is only imputed leaves the slow mean alone, which so anchors a long forecast.
  void update(double label, bool observed, const Rates& rates) {
    if (!observed && count == 0) return;
    count += observed;
    last = label;
    for (Index s = 0; s < fast.size(); ++s) {
      const double value = label_part(label, s, fast.size());
      update_mean(fast[s], value, count, rates.fast);
      if (observed) update_mean(slow[s], value, count, rates.slow);
    }
  }

  void archive(RecordArchive& record) { record(count, last, fast, slow); }

  Index count = 0;  // Of the observed labels.
  double last = 0;
  Vector fast, slow;  // A mean for each slot.
};

}  // namespace kforward::series
