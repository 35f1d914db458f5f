#include "kforward/rolling/windows.hpp"

#include "kforward/kernels/rolling/fit.hpp"

namespace kforward::rolling {
namespace {

// Targets with no gap share the features' part of a factor, this many at a time.
constexpr std::size_t kMostSharedTargets = 32;

// Consecutive batches, from a position in one group to a position in the same or a later one.
struct Segment {
  Index group;
  Range positions;
};

// A segment that starts within a group must first factor the window before it. So it is many
// windows long, and a window with no start is never cut. No result depends on the cuts.
std::vector<Segment> cut_into_segments(const Series& series, const Groups& groups, Index width) {
  const bool robust = series.settings.covariance != Covariance::kClassical;
  const Index least = robust ? 1024 : width > 16 ? 4096 : 32768;
  std::vector<Segment> segments{{0, {0, 0}}};
  for (Index number = 0; number < groups.count(); ++number) {
    const Range group = groups[number];
    for (Index at = group.begin; at < group.end; at = std::min(group.end, at + least)) {
      const Index behind = robust ? 0 : at - series.window_start(at, group.begin, group.begin);
      if (at - segments.back().positions.begin >= std::max(least, 8 * behind)) {
        segments.back().positions.end = at;
        segments.push_back({number, {at, at}});
      }
    }
  }
  segments.back().positions.end = groups.starts.back();
  return segments;
}

bool has_gap(const Column column, Index rows) {
  for (Index row = 0; row < rows; ++row) {
    if (std::isnan(column[row])) return true;
  }
  return false;
}

}  // namespace

std::optional<std::pair<Index, Index>> first_too_large(const std::vector<Column>& columns,
                                                       Index rows) {
  constexpr Index kBlock = 256;
  std::optional<std::pair<Index, Index>> first;
  for (Index begin = 0; begin < rows && !first; begin += kBlock) {
    Index end = std::min(rows, begin + kBlock), number = 0;
    for (const Column column : columns) {
      for (Index row = begin; row < end; ++row) {
        if (std::abs(column[row]) > kLargestValue) first = {end = row, number};
      }
      ++number;
    }
  }
  return first;
}

void fit_windows(const Series& series, Index features, const Groups& groups, const Record& layout,
                 double* records, Team& team) {
  const Index rows = groups.starts.back();
  const Index targets = static_cast<Index>(series.columns.size()) - features;
  const auto column_of = [&](Index target) { return series.columns.data()[features + target]; };
  std::vector<std::vector<Index>> sets;
  std::size_t shared = 0;
  for (Index target = 0, whole = 0; target < targets; ++target) {
    if (targets == 1 || has_gap(column_of(target), rows)) {
      sets.push_back({target});
    } else if (whole++ % static_cast<Index>(kMostSharedTargets) == 0) {
      shared = sets.size();
      sets.push_back({target});
    } else {
      sets[shared].push_back(target);
    }
  }
  const std::vector<Segment> segments = cut_into_segments(series, groups, features);
  const double flops = 20.0 * static_cast<double>(rows) * static_cast<double>(features + 8) *
                       static_cast<double>(features + targets);
  team.run(static_cast<Index>(sets.size() * segments.size()), flops, [&](Index task) {
    const std::vector<Index>& set = sets[static_cast<std::size_t>(task) % sets.size()];
    Series own = series;
    own.columns.resize(static_cast<std::size_t>(features));
    RecordTable table{layout, records, targets * layout.size, {}};
    for (const Index target : set) {
      own.columns.push_back(column_of(target));
      table.places.push_back(target * layout.size);
    }
    const Segment& segment = segments[static_cast<std::size_t>(task) / sets.size()];
    fit_segment(own, groups, segment.group, segment.positions, table, team);
  });
}

}  // namespace kforward::rolling
