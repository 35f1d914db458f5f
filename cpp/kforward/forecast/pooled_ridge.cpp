#include "kforward/forecast/pooled_ridge.hpp"

#include "kforward/base/records.hpp"
#include "kforward/linalg/matrices.hpp"
#include "kforward/linalg/random.hpp"

namespace kforward::forecast {
namespace {

constexpr Index kBufferRows = 48, kLongerMemory = 8;
constexpr Index kInputsPerNode = 8;
// The penalties are added when the sums are solved. This one only keeps them definite.
constexpr double kLeastPenalty = 1e-9;

// A node that reads few features is a simple bend, which carries over from one series to another.
Matrix sparse_layer(Index features, Index nodes, std::uint64_t seed) {
  Random random(seed);
  Matrix layer = Matrix::Zero(features + 1, nodes);
  const Matrix weights = random.normal(nodes, kInputsPerNode + 1);
  for (Index node = 0; node < nodes; ++node) {
    for (Index k = 0; k < kInputsPerNode; ++k) {
      const auto feature = static_cast<Index>(random.next() % static_cast<std::uint64_t>(features));
      layer(feature, node) += weights(node, k) / std::sqrt(kInputsPerNode);
    }
    layer(features, node) = 0.5 * weights(node, kInputsPerNode);
  }
  return layer;
}

std::shared_ptr<const RandomNodes> nodes_of(const Matrix& layer) {
  FeatureSettings settings;
  settings.nodes = FeatureSettings::Nodes::kRandom;
  settings.activation = Activation::kRelu;
  return std::make_shared<RandomNodes>(settings, FeatureArrays{{layer}, {}, {}}, layer.rows() - 1);
}

}  // namespace

PooledRidge::PooledRidge(Index features, Index nodes, Index targets, std::uint64_t seed)
    : width_(features + nodes),
      targets_(targets),
      layer_(sparse_layer(features, nodes, seed)),
      nodes_(nodes_of(layer_)),
      buffer_(kBufferRows, width_ + targets),
      fresh_(Vector::Constant(width_, kLeastPenalty), targets),
      recent_(fresh_),
      all_(fresh_) {}

MatrixMap PooledRidge::with_nodes(const MatrixIn& features, FeatureMap::Workspace& work,
                                  Team& team) const {
  double* rows = nullptr;
  nodes_->transform(features, work, team,
                    [&](Index, const MatrixIn& all) { rows = const_cast<double*>(all.data()); });
  return {rows, features.rows(), width_};
}

Matrix PooledRidge::predict(const MatrixIn& rows, Index period, Team& team) const {
  const Index columns = kMembers * targets_;
  for (auto own = solutions_.rbegin(); own != solutions_.rend(); ++own) {
    if (own->period > period) continue;
    const Eigen::Map<const Matrix> coefficients(own->coefficients.data(), width_, columns);
    return product(rows, coefficients, Form::kPlain, team);
  }
  return Matrix::Zero(rows.rows(), columns);
}

void PooledRidge::learn(const MatrixIn& rows, const MatrixIn& targets, Team& team) {
  const Index count = rows.rows();
  fresh_rows_ += static_cast<double>(count);
  if (2 * count >= kBufferRows) return fresh_.add(rows, targets, team);
  if (buffered_ + count > kBufferRows) sum_buffer(team);
  buffer_.block(buffered_, 0, count, width_) = rows;
  buffer_.block(buffered_, width_, count, targets_) = targets;
  buffered_ += count;
}

void PooledRidge::sum_buffer(Team& team) {
  const auto rows = buffer_.topRows(std::exchange(buffered_, 0));
  if (rows.rows() > 0) fresh_.add(rows.leftCols(width_), rows.rightCols(targets_), team);
}

void PooledRidge::end_period(Index period, Index oldest, double pace, double short_memory,
                             Team& team) {
  // A series may bring its past after the others have brought theirs.
  for (Solution& own : solutions_) {
    if (own.period > period) own.period = oldest;
  }
  while (solutions_.size() > 1 && solutions_[1].period <= oldest) solutions_.pop_front();
  // It is solved when the new rows can make a difference.
  if (fresh_rows_ < 24 + 0.15 * recent_rows_) return;
  sum_buffer(team);
  const double memory = std::max(200.0, short_memory * pace);
  const double kept = std::exp(-fresh_rows_ / memory);
  recent_.fade(kept);
  all_.fade(std::pow(kept, 1.0 / kLongerMemory));
  for (GramSums* sums : {&recent_, &all_}) sums->add(fresh_);
  recent_rows_ = kept * recent_rows_ + std::exchange(fresh_rows_, 0);
  fresh_.fade(0);
  fresh_.shift_prior(Vector::Constant(width_, kLeastPenalty), 1);

  Solution& solution =
      solutions_.emplace_back(Solution{period, Vector::Zero(width_ * kMembers * targets_)});
  MatrixMap coefficients(solution.coefficients.data(), width_, kMembers * targets_);
  const std::pair<const GramSums*, double> members[kMembers] = {
      {&all_, 10}, {&all_, 300}, {&recent_, 30}};
  for (Index m = 0; m < kMembers; ++m) {
    const Vector penalties = Vector::Constant(width_, members[m].second);
    if (const auto factor = members[m].first->factored(penalties.data(), team)) {
      coefficients.middleCols(m * targets_, targets_) = factor->coefficients(team);
    }
  }
}

void PooledRidge::Solution::archive(RecordArchive& record) {
  record.within(period, -Archive::kLargestCount / 2, Archive::kLargestCount / 2);
  record(coefficients);
}

void PooledRidge::archive(Archive archive) {
  archive.field("layer", layer_);
  if (archive.loading()) nodes_ = nodes_of(layer_);
  archive.count("buffered", buffered_, kBufferRows);
  buffer_.bottomRows(kBufferRows - buffered_).setZero();
  archive.field("buffer", buffer_);
  fresh_.archive(archive.section("fresh"));
  recent_.archive(archive.section("recent"));
  all_.archive(archive.section("all"));
  archive.number("fresh_rows", fresh_rows_, 0.0);
  archive.number("recent_rows", recent_rows_, 0.0);
  RecordArchive::list(archive, "solutions", solutions_,
                      {0, Vector::Zero(width_ * kMembers * targets_)});
}

}  // namespace kforward::forecast
