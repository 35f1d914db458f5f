// Which classes a classifier has seen, and so from which row on it may predict each.
#pragma once

#include <algorithm>

#include "kforward/base/archive.hpp"
#include "kforward/ridge/batch.hpp"

namespace kforward {

// For each class, the first row of a block at which it can be predicted.
class Arrivals {
 public:
  // For rows that are only predicted.
  void expect_none(const RowVector& counts) {
    firsts_.clear();
    for (const double count : counts) firsts_.push_back(count > 0 ? 0 : Archive::kLargestCount);
  }

  // A class can be predicted from the batch after its first row on.
  void find(const RowVector& counts, const Batch& block) {
    firsts_.assign(static_cast<std::size_t>(counts.size()), 0);
    for (Index c = 0; c < counts.size(); ++c) {
      if (counts[c] > 0) continue;
      Index row = 0;
      while (row < block.size() && !(block.targets(row, c) > 0 && block.weights[row] > 0)) ++row;
      firsts_[static_cast<std::size_t>(c)] = round_up(row + 1, block.batch_size);
    }
  }

  // Sets the scores of classes that have not arrived to −∞.
  void hide_absent(MatrixMap scores) const {
    for (Index c = 0; c < scores.cols(); ++c) {
      const Index first = firsts_[static_cast<std::size_t>(c)];
      scores.col(c).head(std::min(scores.rows(), first)).fill(-HUGE_VAL);
    }
  }

  // The best class of each row, or −1 while there is none.
  void label(const MatrixMap& scores, std::int64_t* labels) const {
    const Index earliest = *std::min_element(firsts_.begin(), firsts_.end());
    for (Index i = 0; i < scores.rows(); ++i) {
      const double* row = scores.row(i).data();
      labels[i] = i < earliest ? -1 : std::max_element(row, row + scores.cols()) - row;
    }
  }

 private:
  std::vector<Index> firsts_;
};

// Counts rows of positive weight, whose targets are one-hot, `sign` times.
inline void count_classes(RowVector& counts, const Batch& block, double sign) {
  for (Index i = 0; i < block.size(); ++i) {
    if (block.weights[i] > 0) counts += sign * block.targets.row(i);
  }
}

}  // namespace kforward
