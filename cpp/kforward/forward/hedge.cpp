#include "kforward/forward/hedge.hpp"

namespace kforward {
namespace {

// A candidate is never more than this far behind, so it can take over soon after a change.
constexpr double kLargestLag = 20;

// Until the data say otherwise, plain ridge leads. Without these head starts, forgetting cost 12%
// on a short stream with little noise and no drift.
constexpr double kForwardHandicap = 2;
constexpr double kForgettingHandicap = 5;

// The exponentials cost more than a narrow row does, so they are taken at every row only while the
// weights still move fast.
constexpr Index kEarlyRows = 256;

}  // namespace

Hedge::PerK Hedge::automatic_ks() {
  PerK ks;
  ks << 0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.25, 0.4, 0.6, 1, 1.5, 2.5, 4, 8, 16;
  return ks;
}

Hedge::Hedge(Index states) : penalties_(states, kCandidates) {
  penalties_ = handicaps();
  refresh();
}

Hedge::Table Hedge::handicaps() const {
  Table table = Table::Zero(penalties_.rows(), kCandidates);
  table.rightCols(kCandidates - 1) += kForwardHandicap;
  table.bottomRows(table.rows() - 1) += kForgettingHandicap;
  return table;
}

void Hedge::refresh() {
  penalties_ = (penalties_ - penalties_.minCoeff()).min(handicaps() + kLargestLag);
  weights_ = (-penalties_).exp();
  weights_ /= weights_.sum();
  mean_k_ = (weights_.colwise().sum() * automatic_ks()).sum();
  const Index interval = penalties_.rows() > 1 ? 8 : 32;
  next_refresh_ = rows_ + (rows_ < kEarlyRows ? 1 : interval);
}

void Hedge::select_states(const Selection& kept) {
  penalties_ = select_columns(penalties_.matrix().transpose(), kept).transpose();
  refresh();
}

void Hedge::merge(const Hedge& other) {
  penalties_ += other.penalties_ - handicaps();
  rows_ += other.rows_;
  refresh();
}

void Hedge::archive(Archive archive) {
  archive.field("penalties", penalties_);
  archive.field("weights", weights_);
  archive.require((weights_ >= 0).all() && std::abs(weights_.sum() - 1) < 1e-9, "weights",
                  "do not sum to 1");
  archive.number("mean_k", mean_k_, 0.0);
  archive.number("scale", scale_, 0.0);
  archive.count("observed", observed_, kMemory);
  archive.count("rows", rows_);
  archive.count("next_refresh", next_refresh_);
}

}  // namespace kforward
