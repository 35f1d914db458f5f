#include "kforward/forward/hedge.hpp"

#include <algorithm>
#include <numeric>

#include "kforward/linalg/matrices.hpp"

namespace kforward {

using kernels::kMostKs;

Hedge::Hedge(Index variants) {
  // Until the data say otherwise, plain ridge leads. Without these head starts, forgetting cost 12%
  // on a short stream with little noise and no drift.
  constexpr double kForwardHandicap = 2, kForgettingHandicap = 5;
  double ks[] = {0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.25, 0.4, 0.6, 1, 1.5, 2.5, 4, 8, 16};
  Matrix handicaps(variants, static_cast<Index>(std::size(ks)));
  for (Index s = 0; s < variants; ++s) {
    for (Index c = 0; c < handicaps.cols(); ++c) {
      handicaps(s, c) = (c > 0 ? kForwardHandicap : 0) + (s > 0 ? kForgettingHandicap : 0);
    }
  }
  start(MatrixMap(ks, 1, handicaps.cols()), handicaps);
}

void Hedge::start(const Matrix& ks, const Matrix& handicaps) {
  columns_ = ks.cols();
  ks_ = with_zero_columns(ks, kMostKs - columns_);
  handicaps_ = with_zero_columns(handicaps, kMostKs - columns_);
  restart();
}

void Hedge::restart() {
  penalties_ = weights_ = losses_ = handicaps_;
  counts_ = {counts_.memory};
  kernels::refresh(tables(), counts_);
}

void Hedge::prefer_ridge(Index rows) {
  restart();
  counts_.rests = rows >= rest_from_;
  kernels::prefer_ridge(tables(), counts_);
}

double Hedge::share(Index variant) const {
  const double* row = &weights_(variant, 0);
  return variants() == 1 ? 1.0 : std::accumulate(row, row + kMostKs, 0.0);
}

Index Hedge::leader() const {
  Index best = 0;
  for (Index s = 1; s < variants(); ++s) best = share(s) > share(best) ? s : best;
  return best;
}

std::vector<Hedge::Candidate> Hedge::candidates(Index variant, Offer k) const {
  const Index first = variant * kMostKs;
  if (k != kAnyK || mean(k) == 0) return {{mean(k), share(variant), first, kMostKs}};
  std::vector<Candidate> all;
  for (Index c = 0; c < columns_; ++c)
    all.push_back({ks_(0, c), weights_(variant, c), first + c, 1});
  return all;
}

void Hedge::learn(const Batch& batch, const Vector& mixture_losses, Matrix losses) {
  scale_rows(losses, batch.weights);
  for (const Index i : batch.weighted()) {
    kernels::charge(tables(), counts_, batch.weights[i] * mixture_losses[i], &losses(i, 0));
  }
  if (counts_.rows >= counts_.next_refresh) kernels::refresh(tables(), counts_);
}

void Hedge::select_variants(const Selection& kept) {
  if (static_cast<Index>(kept.size()) == variants()) return;
  for (Matrix* table : {&handicaps_, &penalties_, &weights_, &losses_})
    *table = select_rows(*table, kept);
  kernels::refresh(tables(), counts_);
}

void Hedge::merge(const Hedge& other) {
  if (other.columns_ != columns_ || other.variants() != variants() ||
      !std::equal(ks_.data(), ks_.data() + kMostKs, other.ks_.data())) {
    return;
  }
  add_scaled(penalties_, other.penalties_, 1);
  add_scaled(penalties_, other.handicaps_, -1);
  counts_.rows += other.counts_.rows;
  counts_.rests |= other.counts_.rests;
  kernels::refresh(tables(), counts_);
}

void Hedge::archive(Archive head, Index variants) {
  const auto in_use = [this](const Matrix& table) { return Matrix(table.leftCols(columns_)); };
  const Archive grid = head.section("grid"), archive = head.section("hedge");
  Matrix ks = transposed(in_use(ks_)), handicaps = in_use(handicaps_);
  grid.rows("ks", ks);
  grid.require(ks.size() > 0 && ks.size() <= kMostKs && is_within(ks, 0, kLargestValue), "ks",
               "is out of range");
  grid.count("memory", counts_.memory);
  grid.require(counts_.memory > 0, "memory", "is out of range");
  handicaps.resize(variants, ks.size());
  grid.field("handicaps", handicaps);
  grid.require(is_within(handicaps, 0, 500), "handicaps", "is out of range");
  if (head.loading()) start(transposed(ks), handicaps);

  for (const auto& [name, table] : {std::pair{"penalties", &penalties_}, {"weights", &weights_}}) {
    Matrix used = in_use(*table);
    archive.field(name, used);
    if (head.loading()) *table = with_zero_columns(used, kMostKs - columns_);
  }
  const double total = std::accumulate(weights_.data(), weights_.data() + weights_.size(), 0.0);
  archive.require(is_within(weights_, 0, 2) && std::abs(total - 1) < 1e-9, "weights",
                  "do not sum to 1");
  archive.number("mean_k", counts_.mean_k, 0.0);
  archive.number("scale", counts_.scale, 0.0);
  archive.count("observed", counts_.observed, counts_.memory);
  archive.count("rows", counts_.rows);
  archive.count("next_refresh", counts_.next_refresh);
  archive.count("trial_rows", counts_.trial_rows);
  archive.number("gains", counts_.gains);
  archive.number("gain_squares", counts_.gain_squares, 0.0);
  archive.flag("rests", counts_.rests);
  archive.require(!counts_.rests || (variants == 1 && counts_.mean_k == 0), "rests");
}

}  // namespace kforward
