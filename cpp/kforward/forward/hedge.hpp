// The automatic choice of k and of forgetting: every candidate predicts, and the model answers
// with their mean, weighted by exp(−penalty). A candidate is a variant of the ridge state with a k.
//
// A candidate's penalty grows by its squared error over twice the model's recent squared error,
// which is its Gaussian negative log-likelihood. Three bounds keep any stretch of the stream from
// deciding the weights for good: errors count relative to recent ones, one row's count is capped,
// and so is the distance to the leader. kernels/hedge.cpp has them.
//
// The forward term fades with the leverages, but a leverage costs O(d²) for ever. So a hedge that
// may rest does so for good once it has stopped gaining on plain ridge, which the model then is.
//
// A new hedge takes today's ks and handicaps. They are saved with it, and it runs on them for life,
// so retuning them changes no saved model.
#pragma once

#include <optional>

#include "kforward/base/archive.hpp"
#include "kforward/kernels/hedge.hpp"
#include "kforward/ridge/batch.hpp"

namespace kforward {

// What a k rule offers: one k, or kAnyK, to leave the choice to the hedge. One k stands in every
// column of the hedge, so the weights keep their meaning when the rule changes mid-stream.
using Offer = double;
using kernels::kAnyK;

class Hedge {
 public:
  struct Candidate {
    double k;
    double weight;
    Index first, count;  // Its places in a row of losses.
  };

  explicit Hedge(Index variants);
  void restart();
  // It never rests if there is no such number of rows.
  void rest_from(std::optional<Index> rows) { rest_from_ = rows.value_or(Archive::kLargestCount); }
  // Restarts as plain ridge, which has so many rows. With enough of them it rests.
  void prefer_ridge(Index rows);

  // Whether there is more than one candidate, and so anything to learn.
  bool has_choice(Offer k) const { return (k == kAnyK && !counts_.rests) || variants() > 1; }
  double mean(Offer k) const { return k == kAnyK ? counts_.mean_k : k; }
  double share(Index variant) const;  // Of the weights, which sum to 1.
  Index leader() const;               // The variant with the largest share.
  std::vector<Candidate> candidates(Index variant, Offer k) const;
  Index loss_count() const { return weights_.size(); }

  // For rows that are each their own look-ahead. See kernels/hedge.hpp.
  void mix(Offer k, const Forecast* forecasts, MatrixMap out) const {
    kernels::mix(tables(), mean(k) == 0 ? 0 : k, forecasts, kernels::block_of(out));
  }
  void mix_and_learn(Offer k, const Forecast* forecasts, const kernels::ScoredRows& rows,
                     double* out, double* ks) {
    kernels::mix_and_charge(tables(), counts_, k, forecasts, rows, out, ks);
  }
  // For rows that were predicted together: the squared errors of the mixture (n), and of the
  // candidates (n × loss_count()).
  void learn(const Batch& batch, const Vector& mixture_losses, Matrix losses);

  void select_variants(const Selection& kept);
  // A hedge with other candidates adds nothing.
  void merge(const Hedge& other);
  void archive(Archive head, Index variants);

 private:
  Index variants() const { return weights_.rows(); }
  kernels::HedgeTables tables() const {
    return {variants(),        columns_,        ks_.data(),     handicaps_.data(),
            penalties_.data(), weights_.data(), losses_.data(), rest_from_};
  }
  void start(const Matrix& ks, const Matrix& handicaps);

  Index rest_from_ = Archive::kLargestCount;
  Index columns_ = 0;  // In use. The tables are padded to kMostKs.
  Matrix ks_;
  Matrix handicaps_;  // The penalties that the candidates start with.
  // Mutable because reading and learning share their view; a const method never writes them.
  mutable Matrix penalties_, weights_, losses_;
  kernels::HedgeCounts counts_{32};
};

}  // namespace kforward
