#include "kforward/forward/hedge.hpp"

namespace kforward {
namespace {

// A candidate is never more than this far behind, so it can take over soon after a change.
constexpr double kLargestLag = 20;

// The exponentials cost more than a narrow row does, so they are taken at every row only while the
// weights still move fast.
constexpr Index kEarlyRows = 256;

}  // namespace

Hedge::Hedge(const Grid& grid)
    : ks_(PerK::Zero()),
      columns_(grid.ks.size()),
      memory_(grid.memory),
      handicaps_(Table::Zero(grid.handicaps.rows(), kMostKs)) {
  ks_.head(columns_) = grid.ks;
  handicaps_.leftCols(columns_) = grid.handicaps;
  penalties_ = handicaps_;
  refresh();
}

void Hedge::refresh() {
  const Index empty = kMostKs - columns_;
  if (empty > 0) penalties_.rightCols(empty) = kLargestValue;
  penalties_ = (penalties_ - penalties_.minCoeff()).min(handicaps_ + kLargestLag);
  weights_ = (-penalties_).exp();
  if (empty > 0) weights_.rightCols(empty) = 0;
  weights_ /= weights_.sum();
  mean_k_ = (weights_.colwise().sum() * ks_).sum();
  const Index interval = penalties_.rows() > 1 ? 8 : 32;
  next_refresh_ = rows_ + (rows_ < kEarlyRows ? 1 : interval);
}

Index Hedge::leader() const {
  Index state;
  weights_.rowwise().sum().maxCoeff(&state);
  return state;
}

void Hedge::select_states(const Selection& kept) {
  for (Table* table : {&handicaps_, &penalties_}) {
    *table = select_columns(table->matrix().transpose(), kept).transpose();
  }
  refresh();
}

void Hedge::merge(const Hedge& other) {
  if (other.columns_ != columns_ || (other.ks_ != ks_).any() ||
      other.penalties_.rows() != penalties_.rows()) {
    return;
  }
  penalties_ += other.penalties_ - other.handicaps_;
  rows_ += other.rows_;
  refresh();
}

void Hedge::archive(Archive archive) {
  auto penalties = penalties_.leftCols(columns_);
  auto weights = weights_.leftCols(columns_);
  archive.field("penalties", penalties);
  archive.field("weights", weights);
  archive.require((weights_ >= 0).all() && std::abs(weights_.sum() - 1) < 1e-9, "weights",
                  "do not sum to 1");
  archive.number("mean_k", mean_k_, 0.0);
  archive.number("scale", scale_, 0.0);
  archive.count("observed", observed_, memory_);
  archive.count("rows", rows_);
  archive.count("next_refresh", next_refresh_);
}

}  // namespace kforward
