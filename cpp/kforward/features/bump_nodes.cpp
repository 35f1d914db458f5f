#include "kforward/features/bump_nodes.hpp"

#include <algorithm>

#include "kforward/features/learned_nodes.hpp"
#include "kforward/kernels/nodes.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {

BumpNodes::Drawn::Drawn(Index inputs, Index heads)
    : standard(inputs), knots(inputs, 0), levels(knots), metric(0, inputs), rank_metric(metric) {
  std::array<Matrix, kKinds> empty;
  empty.fill(Matrix(0, inputs + 2));
  layers.resize(static_cast<std::size_t>(heads), empty);
}

FeatureMap::Fitting BumpNodes::fitting(const Sample& sample) const {
  FeatureSettings own = settings();
  own.seed = seed_;
  const Description scale = describe("input_scale");
  return LearnedNodes(own, {{}, scale[0], scale[1]}, inputs(), classifier_).fitting(sample);
}

bool BumpNodes::keeps_any_of(const MatrixIn& rows, Team& team) const {
  constexpr double kLeastSquaredDistance = 1e-4;  // That of a bump's own centre.
  const double nearly_top = 2 * std::exp(-std::sqrt(kLeastSquaredDistance + 1e-9)) - 1;
  Workspace work;
  for (Index head = 0; drawn_ && head < heads(); ++head) {
    const auto& own = drawn_->layers.data()[head];
    const Index bumps = own[kBumps].rows() + own[kRankBumps].rows();
    if (!is_within(features(head, rows, work, team).middleCols(nodes(head) - bumps, bumps), -1,
                   nearly_top))
      return true;
  }
  return drawn_ && has_knot_in(rows);
}

// Whether a knot is a cell of one of these rows, and of no other in the warm-up. Its level is then
// √12·(the share of the rows below it − ½), with no ties.
bool BumpNodes::has_knot_in(const MatrixIn& rows) const {
  const Index sample = warmup_rows(), count = drawn_->knots.cols();
  const auto n = static_cast<double>(sample);
  for (Index at = 0; at < count; ++at) {
    const auto place = static_cast<double>((at * (sample - 1) + count / 2) / (count - 1));
    const double untied = std::sqrt(12.0) * (2 * place + 1 - n) / (2 * n);
    for (Index j = 0; j < rows.cols(); ++j) {
      for (Index i = 0; i < rows.rows() && std::abs(drawn_->levels(j, at) - untied) < 0.1 / n;
           ++i) {
        if (rows(i, j) == drawn_->knots(j, at)) return true;
      }
    }
  }
  return false;
}

// Nodes that have been drawn ignore them, so they reach the heads only directly.
void BumpNodes::add_inputs(Index count) {
  RandomNodes::add_inputs(count);
  if (!drawn_) return;
  const auto own = std::make_shared<Drawn>(*drawn_);
  own->standard.add_columns(count);
  for (Matrix* table : {&own->knots, &own->levels}) enlarge(*table, inputs(), table->cols());
  for (Matrix* root : {&own->metric, &own->rank_metric})
    enlarge(*root, root->rows() > 1 ? inputs() : 1, inputs());
  for (auto& layer : own->layers) {
    for (Matrix& weights : layer) insert_zero_columns(weights, inputs() - count, count);
  }
  drawn_ = own;
}

FeatureMap::Shape BumpNodes::shape(Index head) const {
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

void BumpNodes::transform(const MatrixIn& rows, Workspace& work, Team& team, Visit visit) const {
  if (!drawn_) return RandomNodes::transform(rows, work, team, visit);
  for (Index head = 0; head < heads(); ++head) visit(head, features(head, rows, work, team));
}

void BumpNodes::transform_to_bytes(const MatrixIn& rows, Workspace& work, Team& team,
                                   VisitBytes visit) const {
  if (!drawn_) return RandomNodes::transform_to_bytes(rows, work, team, visit);
  for (Index head = 0; head < heads(); ++head) {
    MatrixMap all = features(head, rows, work, team);
    visit(head, work.bytes[0], all.rightCols(inputs()));
  }
}

// Nodes that are bytes are computed in floating point and then rounded, and are left in `work` too.
MatrixMap BumpNodes::features(Index head, const MatrixIn& rows, Workspace& work, Team& team) const {
  const Index count = nodes(head);
  MatrixMap out = work.features[0].matrix(rows.rows(), count + inputs());
  scale_inputs(rows, out.rightCols(inputs()));
  Index first = 0;
  for (const Kind kind : {kWaves, kSparseWaves, kBumps, kRankBumps}) {
    const Matrix& weights = drawn_->layers.data()[head][kind];
    if (weights.rows() == 0) continue;
    write_nodes(kind, weights, rows, out.middleCols(first, weights.rows()), work, team);
    first += weights.rows();
  }
  if (!has_bytes()) return out;
  work.bytes[0].resize(rows.rows(), count);
  for (Index i = 0; i < rows.rows(); ++i)
    kernels::round_to_bytes(&out(i, 0), count, &work.bytes[0](i, 0));
  return out;
}

double BumpNodes::Drawn::rank(Index column, double value) const {
  const double *const at = &knots(column, 0), *const level = &levels(column, 0);
  const Index count = knots.cols(), above = std::upper_bound(at, at + count, value) - at;
  if (above == 0) return level[0];
  if (above == count) return level[count - 1];
  const double part = (value - at[above - 1]) / (at[above] - at[above - 1]);
  return level[above - 1] + part * (level[above] - level[above - 1]);
}

void BumpNodes::write_nodes(Kind kind, const Matrix& weights, const MatrixIn& rows, MatrixOut out,
                            Workspace& work, Team& team) const {
  const Index d = inputs();
  const bool on_ranks = kind == kSparseWaves || kind == kRankBumps;
  const bool bumps = kind == kBumps || kind == kRankBumps;
  MatrixMap terms = work.inputs.matrix(rows.rows(), d + 2);
  terms.setOnes();
  drawn_->standard.apply(rows, terms.leftCols(d), drawn_->clip);
  for (Index i = 0; (on_ranks || drawn_->ranked) && i < rows.rows(); ++i) {
    for (Index j = 0; j < d; ++j) terms(i, j) = drawn_->rank(j, rows(i, j));
  }
  if (bumps) {
    const Matrix& root = on_ranks ? drawn_->rank_metric : drawn_->metric;
    Matrix mapped = terms.leftCols(d);
    if (root.rows() > 1) mapped = product(mapped, root, Form::kPlain, team);
    if (root.rows() == 1) scale_columns(mapped, root.data());
    const Vector lengths = row_squares(mapped);
    for (Index i = 0; i < rows.rows(); ++i) terms(i, d) = lengths[i];
  }
  for (Index i = 0; i < rows.rows(); ++i) std::fill_n(&out(i, 0), out.cols(), 0.0);
  add_product(out, terms, weights, Form::kTransposeRight, 1.0, team);
  for (Index i = 0; i < rows.rows(); ++i)
    (bumps ? kernels::bumps : kernels::cos)(&out(i, 0), out.cols());
}

void BumpNodes::archive(Archive model) {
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

void BumpNodes::Drawn::archive(const Archive& archive, Index nodes) {
  const Archive transforms = archive.section("transforms");
  transforms.field("centre", standard.centre);
  transforms.field("scale", standard.scale, std::numeric_limits<double>::denorm_min());
  transforms.number("clip", clip, 0.0);
  // Saved with a column for each input, so that the number of knots is part of the state.
  for (const auto& [name, table] : {std::pair{"knots", &knots}, std::pair{"levels", &levels}}) {
    Matrix by_column = transposed(*table);
    transforms.rows(name, by_column);
    *table = transposed(by_column);
  }
  bool consistent = knots.cols() > 1 && levels.cols() == knots.cols();
  for (Index j = 0; consistent && j < knots.rows(); ++j)
    consistent = std::is_sorted(&knots(j, 0), &knots(j, 0) + knots.cols());
  transforms.require(consistent, "knots", "is inconsistent");
  archive.flag("ranked", ranked);
  for (const auto& [name, root] :
       {std::pair{"metric", &metric}, std::pair{"rank_metric", &rank_metric}}) {
    archive.rows(name, *root);
    archive.require(root->rows() == 1 || root->rows() == root->cols(), name, "has the wrong shape");
  }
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
