// The counts of rows at which a stream reviews its heads: chooses their λ, and weighs them.
//
// The counts grow geometrically, from a first that grows with the width, so that the cost is O(d²)
// a row from the start. A state that forgets must go on choosing, so its gaps stop growing.
#pragma once

#include <algorithm>

#include "kforward/base/archive.hpp"

namespace kforward {

class Schedule {
 public:
  // `factor` is that of the ridge which chooses λ. `drifts` says that the best head may change at
  // any time.
  // `raw` says that the columns' sizes are yet to be found, which cannot wait long.
  Schedule(Index width, double factor, bool drifts, bool raw)
      : first_(std::max<Index>(8, width / 32)) {
    if (raw) {
      for (first_ = 4; 64 * first_ <= width;) first_ *= 2;
      // A wide linear model has nothing else to spend its time on, so it chooses less often.
      growth_ = width > 128 ? 16 : width > 32 ? 4 : 2;
    }
    if (factor < 1) {  // As long as the memory, and 32d rows.
      const double least = std::max(1 / (1 - factor), 32 * static_cast<double>(width));
      for (longest_gap_ = first_; static_cast<double>(longest_gap_) < least;) longest_gap_ *= 2;
    }
    if (drifts) longest_gap_ = std::min(longest_gap_, std::max<Index>(256, 4 * width));
  }

  // The first above `rows`.
  Index next(Index rows) const {
    if (rows >= longest_gap_) return round_up(rows + 1, longest_gap_);
    Index point = first_;
    while (point <= rows) point *= growth_;
    return std::min(point, longest_gap_);
  }

 private:
  Index first_;
  Index growth_ = 2;
  Index longest_gap_ = Archive::kLargestCount;
};

}  // namespace kforward
