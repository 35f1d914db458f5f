// The automatic choice of k and of forgetting: every candidate predicts, and the model answers
// with their mean, weighted by exp(−penalty).
//
// A candidate's penalty grows by its squared error over twice the model's recent squared error,
// which is its Gaussian negative log-likelihood. Three bounds keep any stretch of the stream from
// deciding the weights for good: errors count relative to recent ones, one row's count is capped,
// and so is the distance to the leader.
#pragma once

#include <algorithm>

#include "kforward/base/archive.hpp"

namespace kforward {

class Hedge {
 public:
  static constexpr Index kCandidates = 16;
  using PerK = Eigen::Array<double, 1, kCandidates>;
  // One row for each ridge state that runs side by side; the first does not forget.
  using Table = Eigen::Array<double, Eigen::Dynamic, kCandidates, Eigen::RowMajor>;

  static PerK automatic_ks();

  explicit Hedge(Index states);

  // They sum to 1, and change only in advance().
  const Table& weights() const { return weights_; }
  double mean_k() const { return mean_k_; }  // Of automatic_ks().

  // Counts one row, given the squared errors of the mixture and then of each state's candidates.
  void open_row(double mixture_loss) {
    if (scale_ > 0) mixture_loss = std::min(mixture_loss, kLargestRatio * scale_);
    observed_ = std::min(observed_ + 1, kMemory);
    scale_ += (std::min(mixture_loss, 1e300) - scale_) * (1.0 / static_cast<double>(observed_));
    rate_ = scale_ > 1e-290 ? 0.5 / scale_ : 0.0;
  }
  void charge(Index state, const PerK& losses) {
    if (rate_ > 0) penalties_.row(state) += (rate_ * losses).min(0.5 * kLargestRatio);
  }

  // Call after `rows` rows have been counted.
  void advance(Index rows) {
    rows_ += rows;
    if (rows_ >= next_refresh_) refresh();
  }

  void select_states(const Selection& kept);
  void merge(const Hedge& other);
  void archive(Archive archive);

 private:
  static constexpr double kLargestRatio = 25;
  static constexpr Index kMemory = 32;  // Rows in the recent squared error.

  Table handicaps() const;
  void refresh();

  Table penalties_;
  Table weights_;
  double mean_k_ = 0;
  double scale_ = 0;
  double rate_ = 0;
  Index observed_ = 0;
  Index rows_ = 0;
  Index next_refresh_ = 0;
};

}  // namespace kforward
