// Groups of rows, and their order in time.
#pragma once

#include <optional>

#include "kforward/kernels/rolling/series.hpp"

namespace kforward::rolling {

// With no keys, all rows are one group.
Groups find_groups(const std::int64_t* keys, Index rows);

// The first row that is earlier than the one before it in its group, and that one.
std::optional<std::pair<Index, Index>> first_out_of_order(const Series& series,
                                                          const Groups& groups);

}  // namespace kforward::rolling
