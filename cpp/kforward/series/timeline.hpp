// The latest values and inputs of one series, by period. A gap is NaN.
#pragma once

#include <algorithm>
#include <cmath>

#include "kforward/base/records.hpp"

namespace kforward::series {

class Timeline {
 public:
  // It is saved with `kept` periods, so that its size does not depend on the series' age.
  Timeline(Index width, Index kept) : width_(width), kept_(kept) {}

  Index end() const { return first_ + length_; }
  // Null outside the periods that it holds.
  const double* row(Index period) const {
    const Index place = period - first_;
    return place >= 0 && place < length_ ? cells_.data() + place * width_ : nullptr;
  }
  double at(Index period, Index column = 0) const {
    const double* own = row(period);
    return own ? own[column] : NAN;
  }
  bool has(Index period) const { return !std::isnan(at(period)); }
  // For a period that it covers.
  double* change(Index period) { return cells_.data() + (period - first_) * width_; }

  void cover(Index first, Index end) {
    if (length_ == 0) first_ = first;
    const Index before = std::max<Index>(0, first_ - first);
    cells_.insert(cells_.begin(), static_cast<std::size_t>(before * width_), NAN);
    first_ -= before;
    length_ = std::max(length_ + before, end - first_);
    cells_.resize(static_cast<std::size_t>(length_ * width_), NAN);
  }
  // Leaves the `kept` periods before `end`, and no others.
  void trim(Index end) {
    if (first_ == end - kept_ && length_ == kept_) return;
    std::vector<double> cells(static_cast<std::size_t>(kept_ * width_), NAN);
    const Index from = std::max(first_, end - kept_), to = std::min(this->end(), end);
    if (from < to) {
      std::copy_n(row(from), (to - from) * width_, cells.data() + (from - end + kept_) * width_);
    }
    cells_ = std::move(cells);
    first_ = end - kept_;
    length_ = kept_;
  }

  // It must be blank or trimmed.
  void archive(RecordArchive& record) {
    constexpr double kGap = 2 * kLargestValue;  // An archive holds finite numbers.
    if (length_ != kept_) trim(kept_);
    record.within(first_, -Archive::kLargestCount / 2, Archive::kLargestCount / 2);
    for (double& cell : cells_) {
      double saved = cell == cell ? cell : kGap;
      record(saved);
      cell = saved == kGap ? NAN : saved;
    }
  }

 private:
  Index width_, kept_;
  Index first_ = 0, length_ = 0;
  std::vector<double> cells_;
};

}  // namespace kforward::series
