// Groups of rows, and their order in time.
#pragma once

#include <optional>

#include "kforward/rolling/series.hpp"

namespace kforward::rolling {

// The rows of each key, in the order in which the keys first appear.
struct Groups {
  // With no keys, all rows are one group.
  Groups(const std::int64_t* keys, Index rows);

  Index count() const { return static_cast<Index>(starts.size()) - 1; }
  Range operator[](Index group) const { return {starts.data()[group], starts.data()[group + 1]}; }

  std::vector<Index> starts;  // Positions, and then the number of rows.
  std::vector<double> order;  // Empty if each group's rows lie together.
};

// The first row that is earlier than the one before it in its group, and that one.
std::optional<std::pair<Index, Index>> first_out_of_order(const Series& series,
                                                          const Groups& groups);

}  // namespace kforward::rolling
