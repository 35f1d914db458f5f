// The factor of a long run of whole chunks, in a time that does not grow with its length.
//
// A run [a, b) of a group's chunks is cut at its *pivot*, the number from a to b that ends in the
// most zero bits. It is the sum of a suffix [a, pivot) and a prefix [pivot, b), and both serve the
// next runs too, until the pivot moves. So each chunk costs a few additions of factors. As the
// pivot depends on the run alone, all that is kept here is a cache: no result depends on which runs
// were asked for before.
//
// Under a half-life, a chunk's decay is reckoned to its last row, and a suffix's to the pivot.
#pragma once

#include <deque>

#include "kforward/kernels/rolling/row_adder.hpp"

namespace kforward::rolling {

template <class V>
class Spans {
 public:
  using Factor = Buffer<double>;

  explicit Spans(const Shape& shape)
      : shape_(shape),
        prefix_(shape.size),
        faded_(shape.size),
        z_((kMostRows<double> + 1) * shape.width) {}

  // The prefix, and the suffix or null, valid until the next call. `work` is scratch for a factor.
  std::pair<const double*, const double*> halves(const Series& series, Range group, Range run,
                                                 RowAdder<V>& adder, V* work) {
    const Index pivot = pivot_of(run);
    if (group.begin != group_start_) chunks_.clear();
    if (group.begin != group_start_ || pivot != pivot_ || run.end < reached_) {
      group_start_ = group.begin;
      pivot_ = reached_ = pivot;
      prefix_ = Factor(shape_.size);
      suffixes_.clear();
    }
    const auto chunk = [&](Index number) {
      while (number >= first_chunk_ + static_cast<Index>(chunks_.size())) {
        factor_chunks(series, group, adder, work);
      }
      return chunks_[static_cast<std::size_t>(number - first_chunk_)].data();
    };
    // A factor whose decay is reckoned to the end of `from` chunks, reckoned to the end of `to`.
    const auto aged = [&](const double* factor, Index from, Index to, Factor& out) {
      if (series.settings.half_life == 0) return factor;
      const Index before = group.begin - 1;
      fade(shape_, factor, out.data(), series.fading(before + from * kChunk, before + to * kChunk));
      return static_cast<const double*>(out.data());
    };
    const bool bounded = series.settings.bounded();
    if (bounded) keep_from(run.begin);
    for (; reached_ < run.end; ++reached_) {
      if (!bounded) keep_from(reached_);
      if (reached_ > 0) aged(prefix_.data(), reached_, reached_ + 1, prefix_);
      add_factor(shape_, prefix_.data(), chunk(reached_), z_.data());
    }
    if (run.begin == pivot) return {prefix_.data(), nullptr};
    for (auto next = pivot - 1 - static_cast<Index>(suffixes_.size()); next >= run.begin; --next) {
      suffixes_.push_back(suffixes_.empty() ? Factor(shape_.size) : suffixes_.back());
      add_factor(shape_, suffixes_.back().data(), aged(chunk(next), next + 1, pivot, faded_),
                 z_.data());
    }
    const Factor& suffix = suffixes_[static_cast<std::size_t>(pivot - 1 - run.begin)];
    return {prefix_.data(), aged(suffix.data(), pivot, run.end, faded_)};
  }

  // A window with no start needs nothing of its first `chunks` but their factor, which this exposes
  // for saving and loading.
  double* beginning(Index chunks) {
    group_start_ = pivot_ = 0;
    reached_ = chunks;
    return prefix_.data();
  }

 private:
  static Index pivot_of(Range run) {
    if (run.begin == 0) return 0;
    Index pivot = run.end;
    while ((pivot & (pivot - 1)) >= run.begin) pivot &= pivot - 1;
    return pivot;
  }

  void keep_from(Index number) {
    if (number < first_chunk_) chunks_.clear();
    for (; !chunks_.empty() && first_chunk_ < number; ++first_chunk_) chunks_.pop_front();
    first_chunk_ = number;
  }

  // The next chunks, one to a lane.
  void factor_chunks(const Series& series, Range group, RowAdder<V>& adder, V* work) {
    Index start = group.begin + (first_chunk_ + static_cast<Index>(chunks_.size())) * kChunk;
    Ranges<V> wanted;
    int count = 0;
    for (; count < kLanes<V> && start + kChunk <= group.end; ++count, start += kChunk) {
      lane(wanted.begin, count) = real(start);
      lane(wanted.end, count) = real(start + kChunk);
    }
    std::fill_n(work, shape_.size, V(0.0));
    adder.extend(series, work, {wanted.end, wanted.end}, work, wanted);
    for (int l = 0; l < count; ++l) {
      Factor& factor = chunks_.emplace_back(shape_.size);
      for (Index i = 0; i < shape_.size; ++i) factor[i] = lane(work[i], l);
    }
  }

  Shape shape_;
  Index group_start_ = -1;
  Index pivot_ = 0;
  Index reached_ = 0;  // The prefix is [pivot_, reached_).
  Factor prefix_;
  std::vector<Factor> suffixes_;  // The shortest first.
  Factor faded_;
  Index first_chunk_ = 0;
  std::deque<Factor> chunks_;
  Buffer<double> z_;
};

}  // namespace kforward::rolling
