#include "kforward/rolling/groups.hpp"

#include <unordered_map>
#include <utility>

namespace kforward::rolling {

Groups find_groups(const std::int64_t* keys, Index rows) {
  if (!keys) return {{0, rows}, {}};
  // In a panel, a key is mostly that of the last row or of the next group, which spares the search.
  std::unordered_map<std::int64_t, std::size_t> numbers;
  std::vector<std::int64_t> known;
  std::size_t group = 0;
  const auto group_of = [&](std::int64_t key) {
    if (group < known.size() && known[group] == key) return group;
    if (++group < known.size() && known[group] == key) return group;
    group = numbers.try_emplace(key, known.size()).first->second;
    if (group == known.size()) known.push_back(key);
    return group;
  };
  std::vector<Index> next;
  bool together = true;
  for (Index row = 0; row < rows; ++row) {
    if (group_of(keys[row]) == next.size()) next.push_back(0);
    together = together && group + 1 == next.size();
    ++next[group];
  }
  std::vector<Index> starts{0};
  for (Index& size : next) starts.push_back(starts.back() + std::exchange(size, starts.back()));
  std::vector<double> order(together ? 0 : static_cast<std::size_t>(rows));
  for (Index row = 0; !together && row < rows; ++row) {
    order.data()[next[group_of(keys[row])]++] = static_cast<double>(row);
  }
  return {std::move(starts), std::move(order)};
}

std::optional<std::pair<Index, Index>> first_out_of_order(const Series& series,
                                                          const Groups& groups) {
  std::optional<std::pair<Index, Index>> first;
  for (Index group = 0; group < groups.count(); ++group) {
    for (Index at = groups[group].begin + 1; at < groups[group].end; ++at) {
      const std::pair<Index, Index> rows{series.row(at), series.row(at - 1)};
      if (series.clock.before(rows.first, rows.second) && (!first || rows < *first)) first = rows;
    }
  }
  return first;
}

}  // namespace kforward::rolling
