// The automatic choice of k and of forgetting: every candidate predicts, and the model answers
// with their mean, weighted by exp(−penalty). A candidate is one ridge state with one k.
//
// A candidate's penalty grows by its squared error over twice the model's recent squared error,
// which is its Gaussian negative log-likelihood. Three bounds keep any stretch of the stream from
// deciding the weights for good: errors count relative to recent ones, one row's count is capped,
// and so is the distance to the leader.
//
// A k rule offers either the grid's ks, as a PerK, or one k, as a double, which then stands in
// every column. So the weights keep their meaning when the rule changes mid-stream.
#pragma once

#include <algorithm>

#include "kforward/forward/grid.hpp"

namespace kforward {

class Hedge {
 public:
  explicit Hedge(const Grid& grid);

  // The grid's ks. Places that it leaves empty have no weight.
  const PerK& ks() const { return ks_; }

  // Whether there is more than one candidate, and so anything to learn.
  bool has_choice(double) const { return weights_.rows() > 1; }
  bool has_choice(const PerK&) const { return true; }

  // The weights sum to 1, and change only in advance().
  double share(Index state) const { return weights_.rows() == 1 ? 1.0 : weights_.row(state).sum(); }
  Index leader() const;
  double mean(double k) const { return k; }
  double mean(const PerK&) const { return mean_k_; }

  // The sum of these values over a state's candidates, each times its weight.
  double weighted(Index state, double value) const { return share(state) * value; }
  double weighted(Index state, const PerK& values) const {
    return (weights_.row(state) * values).sum();
  }

  // Calls visit(k, weight, first, count) for each of a state's candidates, which takes `count`
  // columns from `first` on.
  template <class Visit>
  void for_candidates(Index state, double k, const Visit& visit) const {
    visit(k, share(state), 0, kMostKs);
  }
  template <class Visit>
  void for_candidates(Index state, const PerK& ks, const Visit& visit) const {
    for (Index c = 0; c < columns_; ++c) visit(ks[c], weights_(state, c), c, 1);
  }

  // Counts one row, given the squared errors of the mixture and then of each state's candidates.
  void open_row(double mixture_loss) {
    if (scale_ > 0) mixture_loss = std::min(mixture_loss, kLargestRatio * scale_);
    observed_ = std::min(observed_ + 1, memory_);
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
  // A hedge on another grid has judged other candidates, and adds nothing.
  void merge(const Hedge& other);
  void archive(Archive archive);

 private:
  // A row for each ridge state.
  using Table = Eigen::Array<double, Eigen::Dynamic, kMostKs, Eigen::RowMajor>;

  static constexpr double kLargestRatio = 25;

  void refresh();

  PerK ks_;
  Index columns_;  // That the grid fills.
  Index memory_;
  Table handicaps_;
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
