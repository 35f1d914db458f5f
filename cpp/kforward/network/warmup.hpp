// The first rows of a network's stream, held until the feature map has been fitted to them.
//
// The features cannot change under a state that was learned with them. So while these rows arrive,
// the map is fitted again at fixed counts of rows, and the heads learn the held rows afresh. Only
// rows of positive weight count. A batch that has none is skipped, neither held nor learned, unless
// it has rows to age.
#pragma once

#include "kforward/base/archive.hpp"
#include "kforward/ridge/batch.hpp"

namespace kforward {

// `count` of the places below `total`, in order: one from each of as many equal stretches.
Selection sample_places(Index total, Index count);

class Warmup {
 public:
  // The map is fitted at the full length, and at two thirds of it, and so on; if `hurried`, at
  // quarters.
  Warmup(Index length, bool hurried, Index features, Index targets);

  bool active() const { return !points_.empty(); }
  Index length() const { return active() ? points_.back() : 0; }
  Index size() const { return held_.rows(); }
  Index weighted() const;
  Index skipped() const { return skipped_; }
  // A negative count takes such rows back.
  void skip(Index rows) { skipped_ = std::max<Index>(0, skipped_ + rows); }

  // The count of weighted rows that the map has been fitted to, and the next such count.
  Index last_point() const;
  Index next_point() const;

  // The rows up to the end of the batch that completes so many weighted rows.
  Index end_of_batch_with(Index weighted) const;

  // Whether the map was last fitted as `fit` does it, to all the rows and not to the first.
  bool is_whole() const { return whole_; }
  void set_whole(bool whole) { whole_ = whole; }

  Matrix rows() const;
  Matrix targets() const;
  Matrix weights() const;
  // The size of the batch that starts at this row, or 0.
  Index batch_size(Index row) const { return static_cast<Index>(held_(row, held_.cols() - 1)); }

  void hold(const Batch& rows, Index batch_size);
  // Removes the latest held row with the values of this one. Returns false if there is none.
  bool drop(const Batch& row);
  // Gives held rows these targets and weights. Returns false, halfway, if one of them is not held.
  bool relabel(const Batch& old, const MatrixIn& targets, const double* weights);

  void join_classes(Index from, Index to) {
    held_.col(features_ + to) += held_.col(features_ + from);
  }

  void restart();
  void finish();
  void select_features(const Selection& places);
  void select_targets(const Selection& selection);
  void archive(Archive archive);

 private:
  bool has_at(Index place, const Batch& row) const;
  double weight(Index row) const { return held_(row, held_.cols() - 2); }

  std::vector<Index> points_;  // Rising from 1. There are none once the map is final.
  Index skipped_ = 0;
  bool whole_ = false;
  Index features_;
  Matrix held_;  // A row is [x, y, weight, batch size].
};

}  // namespace kforward
