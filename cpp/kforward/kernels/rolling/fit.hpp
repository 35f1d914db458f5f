// Fits a segment of a table for some of its targets, a chunk of windows to each lane, and writes
// their records.
#pragma once

#include "kforward/base/team.hpp"
#include "kforward/kernels/rolling/record.hpp"

namespace kforward::rolling {

struct RecordTable {
  Record layout;
  double* data;
  Index row_size;
  // For each target of the series, the offset of its record among those of a row.
  std::vector<Index> places;
};

// The positions begin and end with chunks, and the first is in that group.
void fit_segment(const Series& series, const Groups& groups, Index group, Range positions,
                 const RecordTable& records, Team& team);

}  // namespace kforward::rolling
