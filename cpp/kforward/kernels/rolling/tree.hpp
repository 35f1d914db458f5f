// The factors of 128 consecutive windows, each made from its own rows alone.
//
// The windows are the leaves of a binary tree. A node holds the rows that all the windows below it
// share, so a child is its parent and a few more rows: older ones on the left, newer ones on the
// right. Each level adds one row a window. A window therefore costs about 7 additions of a row,
// O(d²) each, and 1/128 of the root, most of which comes from Spans.
//
// There is no downdate, and so nothing to check or to refresh: the value of a row outside a window
// enters no operation that leads to it. Each lane walks a tree of its own.
#pragma once

#include <array>
#include <utility>

#include "kforward/kernels/rolling/spans.hpp"

namespace kforward::rolling {

// The windows that end in one chunk of a group. With no group, a lane is idle.
struct Chunk {
  Index size() const { return std::min(kChunk, group.end - first); }

  Range group;
  Index first = 0;
};

template <class V>
class Tree {
 public:
  using Chunks = std::array<Chunk, kLanes<V>>;

  explicit Tree(const Shape& shape)
      : shape_(shape), adder_(shape), spans_(shape), factors_((kLevels + 1) * shape.size) {}

  void start(const Series& series, const Chunks& chunks) {
    V* root = factors_.data();
    std::fill_n(root, shape_.size, V(0.0));
    V* suffixes = root + shape_.size;
    bool has_suffixes = false;
    find_starts(series, chunks);
    Ranges<V>& wanted = nodes_[kLevels].ranges = ranges(1, 0);
    Ranges<V> held{wanted.end, wanted.end};
    for (int l = 0; l < L; ++l) {
      const auto [group, first] = chunks[l];
      const Range run{(place(wanted.begin, l) - group.begin + kChunk - 1) / kChunk,
                      (first - group.begin) / kChunk};
      if (run.size() < (series.settings.bounded() ? shortest_span() : 1)) continue;
      const auto [prefix, suffix] =
          spans_.halves(series, group, run, adder_, suffixes + shape_.size);
      for (Index i = 0; i < shape_.size; ++i) lane(root[i], l) = prefix[i];
      if (suffix && !std::exchange(has_suffixes, true)) std::fill_n(suffixes, shape_.size, V(0.0));
      for (Index i = 0; suffix && i < shape_.size; ++i) lane(suffixes[i], l) = suffix[i];
      lane(held.begin, l) = real(group.begin + run.begin * kChunk);
      lane(held.end, l) = real(first);
    }
    if (has_suffixes) add_factor(shape_, root, suffixes, adder_.scratch());
    adder_.extend(series, root, held, root, wanted);
    if (series.settings.half_life == 0) penalise(series, root);
    for (Node& node : nodes_) node.number = 0;
  }

  // The factor of each chunk's window number `leaf`, or of the node at that height above it. A call
  // may not go back to an earlier leaf, nor to a node whose right half it has entered.
  const V* factor(const Series& series, Index leaf, int height = 0) {
    for (int level = kLevels - 1; level >= height; --level) {
      if (nodes_[level].number == (kChunk + leaf) >> level) continue;
      const Node& parent = nodes_[level + 1];
      Node& node = nodes_[level];
      node.number = (kChunk + leaf) >> level;
      node.ranges = ranges(node.number, leaf >> level << level);
      const V end = node.ranges.end;
      const V in_use = lesser(parent.ranges.end - parent.ranges.begin, end);
      const Ranges<V> held{if_less(0.0, in_use, parent.ranges.begin, end),
                           if_less(0.0, in_use, parent.ranges.end, end)};
      // A right child is its parent's last, and takes its place.
      node.offset = parent.offset + ((leaf >> level & 1) ? 0 : shape_.size);
      V* made = factors_.data() + node.offset;
      adder_.extend(series, factors_.data() + parent.offset, held, made, node.ranges);
      // The penalty must not fade with the rows.
      if (level == 0 && series.settings.half_life > 0) penalise(series, made);
    }
    return factors_.data() + nodes_[height].offset;
  }

  // Whether windows are too short for Spans, whose cache serves one group at a time.
  bool needs_no_spans(const Settings& settings) const {
    return settings.rows > 0 && settings.rows < (shortest_span() + 1) * kChunk;
  }

  V firsts() const { return firsts_; }
  const Ranges<V>& groups() const { return groups_; }
  RowAdder<V>& adder() { return adder_; }

  // The positions of the last window.
  Range range(int l) const {
    return {place(nodes_[0].ranges.begin, l), place(nodes_[0].ranges.end, l)};
  }

  // Takes the first chunks of a window with no start into `beginning`, so that their rows can go.
  void pass(const Series& series, Index chunks) {
    spans_.halves(series, {0, chunks * kChunk}, {0, chunks}, adder_, factors_.data());
  }
  double* beginning(Index chunks) { return spans_.beginning(chunks); }

 private:
  static constexpr int L = kLanes<V>;

  struct Node {
    Ranges<V> ranges;
    Index number = 0;
    Index offset = 0;
  };

  // Fewer chunks than this are quicker to add row by row, which all lanes do at once.
  Index shortest_span() const { return 3 + shape_.width / 24; }

  void penalise(const Series& series, V* factor) {
    if (series.settings.alpha == 0) return;
    add_penalty(shape_, factor, adder_.scratch(), series.settings.alpha);
  }

  void find_starts(const Series& series, const Chunks& chunks) {
    for (int l = 0; l < L; ++l) {
      lane(firsts_, l) = real(chunks[l].first);
      lane(groups_.begin, l) = real(chunks[l].group.begin);
      lane(groups_.end, l) = real(chunks[l].group.end);
    }
    // Also for windows that are yet to come, so that more rows change no earlier result.
    const Index rows = series.settings.rows > 0 ? series.settings.rows : kEndless;
    for (Index leaf = 0; leaf < kChunk; ++leaf) {
      starts_[kChunk + leaf] = greater(groups_.begin, firsts_ + real(leaf + 1 - rows));
    }
    for (int l = 0; series.settings.span > 0 && l < L; ++l) {
      const auto [group, first] = chunks[l];
      for (Index leaf = 0, start = group.begin; leaf < kChunk; ++leaf) {
        if (first + leaf < group.end) start = series.window_start(first + leaf, group.begin, start);
        lane(starts_[kChunk + leaf], l) = real(start);
      }
    }
    for (Index node = kChunk - 1; node > 0; --node) {
      starts_[node] = greater(starts_[2 * node], starts_[2 * node + 1]);
    }
  }

  // What the windows below a node share. A lane that has none there holds [0, 0).
  Ranges<V> ranges(Index node, Index first_leaf) const {
    const V last = firsts_ + real(first_leaf);
    const V end = if_less(last, groups_.end, last + 1.0, 0.0);
    return {lesser(starts_[node], end), end};
  }

  Shape shape_;
  RowAdder<V> adder_;
  Spans<V> spans_;
  Buffer<V> factors_;
  V firsts_ = 0.0;
  Ranges<V> groups_;
  // The latest start of a window below each node. The root is 1, and n has the children 2n, 2n + 1.
  Buffer<V> starts_{2 * kChunk};
  Node nodes_[kLevels + 1];  // The path to the last leaf, by height.
};

}  // namespace kforward::rolling
