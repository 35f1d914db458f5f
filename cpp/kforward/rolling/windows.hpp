// Every window of a table at once.
#pragma once

#include "kforward/base/team.hpp"
#include "kforward/kernels/rolling/record.hpp"
#include "kforward/rolling/groups.hpp"

namespace kforward::rolling {

// The row and column of the first value that is infinite or too large.
std::optional<std::pair<Index, Index>> first_too_large(const std::vector<Column>& columns,
                                                       Index rows);

// Fills `records`: rows × targets × layout.size.
void fit_windows(const Series& series, Index features, const Groups& groups, const Record& layout,
                 double* records, Team& team);

}  // namespace kforward::rolling
