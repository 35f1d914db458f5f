#include "kforward/network/relevant_layers.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "kforward/linalg/linalg.hpp"
#include "kforward/network/relevance.hpp"

namespace kforward {
namespace {

constexpr Index kRelevantNodesPerTask = 256;
constexpr Index kMostSparseInputs = 4;
// One wave in this many ignores the metric, for inputs that come to matter after the warm-up.
constexpr Index kWavesPerPlainWave = 16;
// Added to a bump's squared distance. At 0 the root would turn rounding into an error of 1e-8.
constexpr double kBumpRounding = 1e-4;

// Small scales fit trends and large ones detail, and each head takes what the data reward.
Vector node_scales(Index count, double least, double most) {
  constexpr double kGoldenStep = 0.6180339887498949;  // Spreads any run of nodes over the range.
  Vector scales(count);
  for (Index i = 0; i < count; ++i) {
    const double place = std::fmod(0.5 + kGoldenStep * static_cast<double>(i), 1.0);
    scales[i] = least * std::pow(most / least, place);
  }
  return scales;
}

// A draw without replacement, in proportion to the odds: the order of exponential waiting times.
Selection drawn_by_odds(const Vector& odds, Index count, Random& random) {
  const Eigen::ArrayXd waits = -random.uniform(odds.size()).log() / odds.array().max(1e-300);
  Selection order(static_cast<std::size_t>(odds.size()));
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](Index a, Index b) {
    return std::pair(waits[a], a) < std::pair(waits[b], b);
  });
  order.resize(static_cast<std::size_t>(count));
  return order;
}

// Distinct rows, the badly predicted ones first. They repeat if there are too few.
Matrix draw_centres(const TeachingSample& sample, const Vector& errors, Index count,
                    Random& random) {
  const Vector odds = sample.weights.cwiseProduct(errors.cwiseAbs2());
  std::set<std::vector<double>> seen;
  Selection distinct;
  for (const Index i : drawn_by_odds(odds, odds.size(), random)) {
    const auto row = sample.rows.row(i);
    if (seen.emplace(row.begin(), row.end()).second) distinct.push_back(i);
  }
  Matrix centres(count, sample.rows.cols());
  for (Index i = 0; i < count; ++i) {
    centres.row(i) = sample.rows.row(distinct[static_cast<std::size_t>(i) % distinct.size()]);
  }
  return centres;
}

Matrix waves_of(const Matrix& directions, Random& random) {
  const Index count = directions.rows(), d = directions.cols();
  Matrix weights = Matrix::Zero(count, d + 2);
  weights.leftCols(d) = node_scales(count, 0.7, 4).asDiagonal() * directions;
  weights.col(d + 1) = 2 * static_cast<double>(EIGEN_PI) * random.uniform(count);
  return weights;
}

Matrix draw_waves(const Relevance& relevance, Index count, Random& random, Team& team) {
  const Matrix normal = random.normal(count, relevance.shares.size());
  Matrix directions = relevance.metric.pull_back(normal, team);
  const Index plain = count / kWavesPerPlainWave;
  directions.topRows(plain) = normal.topRows(plain) / std::sqrt(relevance.varies.sum());
  return waves_of(directions, random);
}

Matrix draw_sparse_waves(const Relevance& relevance, Index count, Random& random) {
  const Vector odds = relevance.shares.cwiseSqrt();
  const Index most = std::min(kMostSparseInputs, static_cast<Index>(relevance.varies.sum()));
  Matrix directions = Matrix::Zero(count, odds.size());
  for (Index i = 0; i < count; ++i) {
    const Index inputs = 1 + i % most;
    for (const Index input : drawn_by_odds(odds, inputs, random)) {
      directions(i, input) = random.normal(1, 1)(0, 0) / std::sqrt(static_cast<double>(inputs));
    }
  }
  return waves_of(directions, random);
}

// s²·‖(v − c)·L‖² = s²·(−2·v·L·Lᵀ·c + ‖v·L‖² + ‖c·L‖²)
Matrix bumps_at(const Matrix& centres, const Metric& metric, double sharpest, Team& team) {
  const Index count = centres.rows(), d = centres.cols();
  const Matrix mapped = metric.map(centres, team);
  Matrix weights(count, d + 2);
  weights << -2 * metric.pull_back(mapped, team), Vector::Ones(count),
      mapped.rowwise().squaredNorm();
  weights = node_scales(count, 1, sharpest).cwiseAbs2().asDiagonal() * weights;
  weights.col(d + 1).array() += kBumpRounding;
  return weights;
}

std::array<Index, RelevantLayers::kKinds> nodes_by_kind(const RelevantLayers::Shape& shape,
                                                        std::size_t layer) {
  const Index all = shape.nodes;
  if (shape.layers == 1) return {all - all / 4 - all / 3, all / 4, all / 3, 0};
  if (layer % 3 == 0) return {all - all / 4, all / 4, 0, 0};
  if (layer % 3 == 1) return {0, 0, all, 0};
  return {0, 0, 0, all};
}

}  // namespace

RelevantLayers::RelevantLayers(const Shape& shape) : shape_(shape) {
  const Metric plain{Matrix::Ones(1, shape.inputs)};
  std::array<Matrix, kKinds> empty;
  empty.fill(Matrix(0, shape.inputs + 2));
  nodes_ = std::make_shared<Nodes>(Nodes{Views(shape.inputs), View::kStandard, plain, plain, {}});
  nodes_->layers.resize(shape.layers, empty);
}

RelevantLayers::RelevantLayers(const Shape& shape, const TeachingSample& sample, std::uint64_t seed,
                               Team& team)
    : RelevantLayers(shape) {
  Random random(seed);
  Nodes& nodes = *nodes_;
  const Views& views = nodes.views = Views(sample.rows, sample.weights.data());
  const Relevance relevance =
      learn_relevance(views, sample.rows, sample.targets, sample.weights, random, team);
  nodes.view = relevance.view;
  nodes.metric = relevance.metric;
  // Halfway between relevance and indifference. A column that has not varied gets the mean.
  const RowVector importance = relevance.shares.cwiseSqrt();
  const double mean = importance.sum() / relevance.varies.sum();
  nodes.rank_metric.root = (importance.array() + mean * (1 - relevance.varies.array())).sqrt();
  nodes.rank_metric.normalise(views.of(View::kRanks, sample.rows), team);

  Matrix centres;
  for (std::size_t layer = 0; layer < shape.layers; ++layer) {
    team.poll();
    if (layer % 3 == 0) centres = draw_centres(sample, relevance.errors, shape.nodes, random);
    const auto counts = nodes_by_kind(shape, layer);
    const auto bumps = [&](Kind kind, View view, const Metric& metric, double sharpest) {
      return bumps_at(views.of(view, centres.topRows(counts[kind])), metric, sharpest, team);
    };
    auto& own = nodes.layers[layer];
    if (counts[kWaves] > 0) own[kWaves] = draw_waves(relevance, counts[kWaves], random, team);
    own[kSparseWaves] = draw_sparse_waves(relevance, counts[kSparseWaves], random);
    if (counts[kBumps] > 0) own[kBumps] = bumps(kBumps, nodes.view, nodes.metric, 4);
    if (counts[kRankBumps] > 0) {
      own[kRankBumps] = bumps(kRankBumps, View::kRanks, nodes.rank_metric, 8);
    }
  }
}

MatrixMap RelevantLayers::features(std::size_t layer, const MatrixIn& rows, const Scaling& scale,
                                   Team& team) const {
  MatrixMap out = features_.matrix(rows.rows(), width(layer));
  scale.apply(rows, out.rightCols(shape_.inputs), kLargestScaledInput);
  Index first = 0;
  for (const Kind kind : {kWaves, kSparseWaves, kBumps, kRankBumps}) {
    const Matrix& weights = nodes_->layers[layer][kind];
    if (weights.rows() == 0) continue;
    write_nodes(kind, weights, rows, out.middleCols(first, weights.rows()), team);
    first += weights.rows();
  }
  return out;
}

void RelevantLayers::write_nodes(Kind kind, const Matrix& weights, const MatrixIn& rows,
                                 MatrixOut out, Team& team) const {
  const Index d = shape_.inputs, nodes = weights.rows();
  const bool on_ranks = kind == kSparseWaves || kind == kRankBumps;
  const bool bumps = kind == kBumps || kind == kRankBumps;
  MatrixMap inputs = inputs_.matrix(rows.rows(), d + 2);
  nodes_->views.write(on_ranks ? View::kRanks : nodes_->view, rows, inputs.leftCols(d));
  inputs.rightCols(2).setOnes();
  if (bumps) {
    const Metric& metric = on_ranks ? nodes_->rank_metric : nodes_->metric;
    inputs.col(d) = metric.map(inputs.leftCols(d), team).rowwise().squaredNorm();
  }
  const double flops = static_cast<double>(rows.rows() * nodes) * static_cast<double>(2 * d + 80);
  team.run(round_up(nodes, kRelevantNodesPerTask) / kRelevantNodesPerTask, flops, [&](Index task) {
    const Index first = task * kRelevantNodesPerTask;
    const Index count = std::min(kRelevantNodesPerTask, nodes - first);
    auto own = out.middleCols(first, count);
    own.setZero();
    Team alone;
    add_product(own, inputs, weights.middleRows(first, count), Form::kTransposeRight, 1.0, alone);
    for (Index i = 0; i < rows.rows(); ++i) {
      Eigen::Map<Eigen::ArrayXd> z(&own(i, 0), count);
      if (bumps) {
        z = 2 * (-z.max(0.0).sqrt().min(50.0)).exp() - 1;
      } else {
        z = z.cos();
      }
    }
  });
}

std::vector<Matrix> RelevantLayers::parts() const {
  Archive::Fields fields;
  RelevantLayers(*this).archive(Archive(fields, Archive::Mode::kSave));
  std::vector<Matrix> all;
  for (auto& field : fields) all.push_back(std::move(field.second));
  return all;
}

void RelevantLayers::archive(Archive archive) {
  Nodes own = *nodes_;  // Copies on other threads may be reading them.
  own.views.archive(archive.section("views"));
  Index ranked = own.view == View::kRanks;
  archive.count("ranked", ranked, 1);
  own.view = ranked ? View::kRanks : View::kStandard;
  own.metric.archive(archive, "metric");
  own.rank_metric.archive(archive, "rank_metric");
  const std::array<const char*, kKinds> names{"waves", "sparse_waves", "bumps", "rank_bumps"};
  for (std::size_t layer = 0; layer < count(); ++layer) {
    const Archive section = archive.section("layer" + std::to_string(layer));
    Index total = 0;
    for (std::size_t kind = 0; kind < kKinds; ++kind) {
      section.rows(names[kind], own.layers[layer][kind]);
      total += own.layers[layer][kind].rows();
    }
    section.require(total == shape_.nodes, "waves", "leaves its layer with the wrong width");
  }
  if (archive.loading()) nodes_ = std::make_shared<Nodes>(std::move(own));
}

}  // namespace kforward
