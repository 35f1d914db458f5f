#include "kforward/features/relevant_nodes.hpp"

#include <algorithm>
#include <set>

#include "kforward/features/relevance.hpp"
#include "kforward/kernels/nodes.hpp"
#include "kforward/kernels/product.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

// Relevance takes more rows to learn than a scale, and bumps need rows to sit on.
constexpr Index kRelevantWarmups = 4;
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
  Vector waits(odds.size());
  for (Index i = 0; i < odds.size(); ++i)
    waits[i] = -std::log(random.uniform()) / std::max(odds[i], 1e-300);
  Selection order = after_first(odds.size(), {});
  std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](Index a, Index b) {
    return std::pair(waits[a], a) < std::pair(waits[b], b);
  });
  order.resize(static_cast<std::size_t>(count));
  return order;
}

// Distinct rows, the badly predicted ones first. They repeat if there are too few.
Matrix draw_centres(const StandardSample& sample, const Vector& errors, Index count,
                    Random& random) {
  Vector odds = sample.weights;
  for (Index i = 0; i < odds.size(); ++i) odds[i] *= errors[i] * errors[i];
  std::set<std::vector<double>> seen;
  Selection distinct;
  for (const Index i : drawn_by_odds(odds, odds.size(), random)) {
    const double* row = &sample.rows(i, 0);
    if (seen.emplace(row, row + sample.rows.cols()).second) distinct.push_back(i);
  }
  Selection chosen;
  while (static_cast<Index>(chosen.size()) < count)
    chosen.push_back(distinct[chosen.size() % distinct.size()]);
  return select_rows(sample.rows, chosen);
}

Matrix waves_of(const Matrix& directions, Random& random) {
  Matrix weights = with_zero_columns(directions, 2);
  scale_rows(weights, node_scales(weights.rows(), 0.7, 4).data());
  for (Index i = 0; i < weights.rows(); ++i)
    weights(i, weights.cols() - 1) = 2 * static_cast<double>(EIGEN_PI) * random.uniform();
  return weights;
}

Matrix draw_waves(const Relevance& relevance, Index count, Random& random, Team& team) {
  const Matrix normal = random.normal(count, relevance.shares.size());
  Matrix directions = relevance.metric.pull_back(normal, team);
  const double root = std::sqrt(relevance.varies.sum());
  for (Index at = 0; at < count / kWavesPerPlainWave * normal.cols(); ++at)
    directions.data()[at] = normal.data()[at] / root;
  return waves_of(directions, random);
}

Matrix draw_sparse_waves(const Vector& odds, Index varying, Index count, Random& random) {
  Matrix directions = Matrix::Zero(count, odds.size());
  for (Index i = 0; i < count; ++i) {
    const Index inputs = 1 + i % std::min(kMostSparseInputs, varying);
    for (const Index input : drawn_by_odds(odds, inputs, random)) {
      directions(i, input) = random.normal(1, 1)(0, 0) / std::sqrt(static_cast<double>(inputs));
    }
  }
  return waves_of(directions, random);
}

// s²·‖(v − c)·L‖² = s²·(−2·v·L·Lᵀ·c + ‖v·L‖² + ‖c·L‖²)
Matrix bumps_at(const Matrix& centres, const Metric& metric, double sharpest, Team& team) {
  const Index d = centres.cols();
  const Matrix mapped = metric.map(centres, team);
  const Vector scales = node_scales(centres.rows(), 1, sharpest), lengths = row_squares(mapped);
  Matrix weights = with_zero_columns(metric.pull_back(mapped, team), 2);
  for (Index i = 0; i < weights.rows(); ++i) {
    const double square = weights(i, d) = scales[i] * scales[i];
    for (Index j = 0; j < d; ++j) weights(i, j) *= -2 * square;
    weights(i, d + 1) = square * lengths[i] + kBumpRounding;
  }
  return weights;
}

std::array<Index, RelevantNodes::kKinds> nodes_by_kind(Index all, Index layer, Index layers) {
  if (layers == 1) return {all - all / 4 - all / 3, all / 4, all / 3, 0};
  if (layer % 3 == 0) return {all - all / 4, all / 4, 0, 0};
  if (layer % 3 == 1) return {0, 0, all, 0};
  return {0, 0, 0, all};
}

}  // namespace

RelevantNodes::Drawn::Drawn(Index inputs, Index count)
    : transforms(inputs), metric{Matrix::Ones(1, inputs)}, rank_metric(metric) {
  std::array<Matrix, kKinds> empty;
  empty.fill(Matrix(0, inputs + 2));
  layers.resize(static_cast<std::size_t>(count), empty);
}

Index RelevantNodes::warmup_rows() const {
  return std::min(kRelevantWarmups * settings().warmup, Archive::kLargestCount);
}

void RelevantNodes::fit(const Batch& sample, Team& team) {
  RandomNodes::fit(sample, team);
  const auto standard = StandardSample::of(sample, classifier_, sample.size() == warmup_rows());
  drawn_ = standard ? std::make_shared<const Drawn>(draw(*standard, team)) : nullptr;
}

bool RelevantNodes::keeps_any_of(const MatrixIn& rows, Team& team) const {
  const double nearly_top = 2 * std::exp(-std::sqrt(kBumpRounding + 1e-9)) - 1;
  Workspace work;
  for (Index head = 0; drawn_ && head < heads(); ++head) {
    const auto& own = drawn_->layers.data()[head];
    const Index bumps = own[kBumps].rows() + own[kRankBumps].rows();
    if (!is_within(features(head, rows, work, team).middleCols(nodes(head) - bumps, bumps), -1,
                   nearly_top))
      return true;
  }
  return drawn_ && drawn_->transforms.has_knot_in(rows, warmup_rows());
}

void RelevantNodes::adopt(const FeatureMap& other) {
  RandomNodes::adopt(other);
  drawn_ = dynamic_cast<const RelevantNodes&>(other).drawn_;
}

// Nodes that have been drawn ignore them, so they reach the heads only directly.
void RelevantNodes::add_inputs(Index count) {
  RandomNodes::add_inputs(count);
  if (!drawn_) return;
  const auto own = std::make_shared<Drawn>(*drawn_);
  own->transforms.add_inputs(count);
  own->metric.add_inputs(count);
  own->rank_metric.add_inputs(count);
  for (auto& layer : own->layers) {
    for (Matrix& weights : layer) insert_zero_columns(weights, inputs() - count, count);
  }
  drawn_ = own;
}

RelevantNodes::Drawn RelevantNodes::draw(const StandardSample& sample, Team& team) const {
  Random random(static_cast<std::uint64_t>(seed_));
  Drawn drawn(inputs(), heads());
  const Transforms& transforms = drawn.transforms = Transforms(sample.rows, sample.weights.data());
  const Relevance relevance = learn_relevance(transforms, sample, settings().hurried, random, team);
  drawn.transform = relevance.transform;
  drawn.metric = relevance.metric;
  // Halfway between relevance and indifference. A column that has not varied gets the mean.
  Vector importance(inputs());
  for (Index j = 0; j < inputs(); ++j) importance[j] = std::sqrt(relevance.shares[j]);
  const double varying = relevance.varies.sum(), mean = importance.sum() / varying;
  for (Index j = 0; j < inputs(); ++j)
    drawn.rank_metric.root(0, j) = std::sqrt(importance[j] + mean * (1 - relevance.varies[j]));
  drawn.rank_metric.normalise(transforms.of(Transform::kRanks, sample.rows), team);

  Matrix centres;
  for (Index head = 0; head < heads(); ++head) {
    team.poll();
    if (head % 3 == 0) centres = draw_centres(sample, relevance.errors, nodes(0), random);
    const auto counts = nodes_by_kind(nodes(0), head, heads());
    const auto bumps = [&](Kind kind, Transform on, const Metric& metric, double sharpest) {
      return bumps_at(transforms.of(on, centres.topRows(counts[kind])), metric, sharpest, team);
    };
    auto& own = drawn.layers.data()[head];
    if (counts[kWaves] > 0) own[kWaves] = draw_waves(relevance, counts[kWaves], random, team);
    own[kSparseWaves] =
        draw_sparse_waves(importance, static_cast<Index>(varying), counts[kSparseWaves], random);
    if (counts[kBumps] > 0) own[kBumps] = bumps(kBumps, drawn.transform, drawn.metric, 4);
    if (counts[kRankBumps] > 0)
      own[kRankBumps] = bumps(kRankBumps, Transform::kRanks, drawn.rank_metric, 8);
  }
  return drawn;
}

FeatureMap::Shape RelevantNodes::shape(Index head) const {
  Shape shape = RandomNodes::shape(head);
  if (!drawn_) return shape;
  if (has_bytes()) {
    shape.bytes = std::make_shared<const ByteScale>(ByteScale{
        RowVector::Zero(shape.nodes), RowVector::Constant(shape.nodes, 1.0 / kLargestByte)});
  }
  // Bumps overlap, so the evidence's λ would smooth away the detail that they are there for.
  const auto& own = drawn_->layers.data()[head];
  if (own[kWaves].rows() + own[kSparseWaves].rows() == 0) shape.alpha_share /= classifier_ ? 9 : 3;
  return shape;
}

void RelevantNodes::transform(const MatrixIn& rows, Workspace& work, Team& team,
                              Visit visit) const {
  if (!drawn_) return RandomNodes::transform(rows, work, team, visit);
  for (Index head = 0; head < heads(); ++head) visit(head, features(head, rows, work, team));
}

void RelevantNodes::transform_to_bytes(const MatrixIn& rows, Workspace& work, Team& team,
                                       VisitBytes visit) const {
  if (!drawn_) return RandomNodes::transform_to_bytes(rows, work, team, visit);
  for (Index head = 0; head < heads(); ++head) {
    MatrixMap all = features(head, rows, work, team);
    visit(head, work.bytes[0], all.rightCols(inputs()));
  }
}

// Nodes that are bytes are computed in floating point and then rounded, and are left in `work` too.
MatrixMap RelevantNodes::features(Index head, const MatrixIn& rows, Workspace& work,
                                  Team& team) const {
  const Index count = nodes(head);
  MatrixMap out = work.features[0].matrix(rows.rows(), count + inputs());
  scale_inputs(rows, out.rightCols(inputs()));
  Index first = 0;
  for (const Kind kind : {kWaves, kSparseWaves, kBumps, kRankBumps}) {
    const Matrix& weights = drawn_->layers.data()[head][kind];
    if (weights.rows() == 0) continue;
    write_nodes(kind, weights, rows, kernels::block_of(out).middle_cols(first, weights.rows()),
                work, team);
    first += weights.rows();
  }
  if (!has_bytes()) return out;
  work.bytes[0].resize(rows.rows(), count);
  for (Index i = 0; i < rows.rows(); ++i)
    kernels::round_to_bytes(&out(i, 0), count, &work.bytes[0](i, 0));
  return out;
}

void RelevantNodes::write_nodes(Kind kind, const Matrix& weights, const MatrixIn& rows,
                                kernels::BlockOut out, Workspace& work, Team& team) const {
  constexpr Index kNodesPerTask = 256;
  const Index d = inputs();
  const bool on_ranks = kind == kSparseWaves || kind == kRankBumps;
  const bool bumps = kind == kBumps || kind == kRankBumps;
  MatrixMap terms = work.inputs.matrix(out.rows, d + 2);
  terms.setOnes();
  drawn_->transforms.write(on_ranks ? Transform::kRanks : drawn_->transform, rows,
                           terms.leftCols(d));
  if (bumps) {
    const Metric& metric = on_ranks ? drawn_->rank_metric : drawn_->metric;
    const Vector lengths = row_squares(metric.map(terms.leftCols(d), team));
    for (Index i = 0; i < out.rows; ++i) terms(i, d) = lengths[i];
  }
  const double flops = static_cast<double>(out.rows * out.cols) * static_cast<double>(2 * d + 80);
  team.run(round_up(out.cols, kNodesPerTask) / kNodesPerTask, flops, [&](Index task) {
    const Index first = task * kNodesPerTask, count = std::min(kNodesPerTask, out.cols - first);
    const kernels::BlockOut own = out.middle_cols(first, count);
    for (Index i = 0; i < own.rows; ++i) std::fill_n(own.row(i), count, 0.0);
    kernels::add_product(own, kernels::block_of(terms),
                         kernels::block_of(weights).middle_rows(first, count).transposed(), 1.0);
    for (Index i = 0; i < own.rows; ++i) (bumps ? kernels::bumps : kernels::cos)(own.row(i), count);
  });
}

// "relevant_layers" are the seed, and then every number that defines the nodes once they are drawn.
Description RelevantNodes::describe(const std::string& name) const {
  if (name != "relevant_layers") return RandomNodes::describe(name);
  Description parts{Matrix::Constant(1, 1, static_cast<double>(seed_))};
  Archive::Fields fields;
  if (drawn_) Drawn(*drawn_).archive(Archive(fields, Archive::Mode::kSave), nodes(0));
  for (auto& field : fields) parts.push_back(std::move(field.second));
  return parts;
}

void RelevantNodes::archive(Archive model) {
  RandomNodes::archive(model);
  const Archive archive = model.section("relevant");
  bool is_drawn = drawn_ != nullptr;
  archive.count("seed", seed_);
  archive.flag("drawn", is_drawn);
  if (!is_drawn) return;
  const auto own =
      drawn_ ? std::make_shared<Drawn>(*drawn_) : std::make_shared<Drawn>(inputs(), heads());
  own->archive(archive, nodes(0));
  if (archive.loading()) drawn_ = own;
}

void RelevantNodes::Drawn::archive(const Archive& archive, Index nodes) {
  transforms.archive(archive.section("transforms"));
  bool ranked = transform == Transform::kRanks;
  archive.flag("ranked", ranked);
  transform = ranked ? Transform::kRanks : Transform::kStandard;
  metric.archive(archive, "metric");
  rank_metric.archive(archive, "rank_metric");
  const std::array<const char*, kKinds> names{"waves", "sparse_waves", "bumps", "rank_bumps"};
  for (std::size_t layer = 0; layer < layers.size(); ++layer) {
    const Archive section = archive.section("layer" + std::to_string(layer));
    Index total = 0;
    for (std::size_t kind = 0; kind < kKinds; ++kind) {
      section.rows(names[kind], layers[layer][kind]);
      total += layers[layer][kind].rows();
    }
    section.require(total == nodes, "waves", "leaves its layer with the wrong width");
  }
}

}  // namespace kforward
