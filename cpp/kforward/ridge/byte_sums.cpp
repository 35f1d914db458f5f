#include "kforward/ridge/byte_sums.hpp"

#include <algorithm>

#include "kforward/base/pages.hpp"
#include "kforward/kernels/nodes.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

using kernels::block_of;

static_assert(kernels::kStrip == kTileColumns, "The sums and their factor have the same strips.");

// out += sign·left·nodes
void add_cross_product(const Matrix& left, const BytesIn& nodes, double sign, Matrix& out,
                       Team& team) {
  constexpr Index kColumns = 8 * kTileColumns;
  const double flops = 2 * static_cast<double>(left.size() * nodes.cols());
  team.run((nodes.cols() + kColumns - 1) / kColumns, flops, [&](Index task) {
    const Index first = task * kColumns, width = std::min(kColumns, nodes.cols() - first);
    kernels::add_product(block_of(out).part(0, first, left.rows(), width), block_of(left),
                         block_of(nodes).middle_cols(first, width), sign);
  });
}

}  // namespace

std::shared_ptr<const ByteScale> ByteScale::of_leaves(Index trees, Index leaves) {
  return std::make_shared<const ByteScale>(
      ByteScale{RowVector::Zero(trees * leaves), RowVector::Constant(trees * leaves, 1.0), leaves});
}

void ByteScale::expand(const BytesIn& bytes, const MatrixIn& inputs, MatrixOut features) const {
  const Index nodes = steps.size();
  for (Index i = 0; i < bytes.rows(); ++i) {
    double* row = block_of(features).row(i);
    if (has_leaves()) {
      std::fill_n(row, nodes, 0.0);
      for (Index tree = 0; tree < bytes.cols(); ++tree) row[tree * leaves + bytes(i, tree)] = 1;
    } else {
      kernels::expand_bytes(block_of(bytes).row(i), nodes, zeros.data(), steps.data(), row);
    }
    std::copy_n(block_of(inputs).row(i), inputs.cols(), row + nodes);
  }
}

bool are_whole(const double* weights, Index count) {
  return std::all_of(weights, weights + count, [](double w) { return w == 0 || w == 1; });
}

ByteBatch ByteBatch::part(Index first, Index count) const {
  return {nodes.middleRows(first, count), inputs.middleRows(first, count),
          targets.middleRows(first, count)};
}

void ByteBatch::append_nodes_to(std::vector<std::int8_t>& bytes) const {
  const kernels::ByteBlock own = block_of(nodes);
  if (const auto size = bytes.size() + static_cast<std::size_t>(nodes.size());
      size > bytes.capacity()) {
    std::vector<std::int8_t> larger;
    larger.reserve(std::max(size, 2 * bytes.size()));
    ask_for_huge_pages(larger.data(), larger.capacity());
    larger.assign(bytes.begin(), bytes.end());
    bytes = std::move(larger);
  }
  for (Index i = 0; i < own.rows; ++i) bytes.insert(bytes.end(), own.row(i), own.row(i) + own.cols);
}

ByteSums::ByteSums(std::shared_ptr<const ByteScale> scale, Index inputs, Index targets,
                   bool one_hot)
    : scale_(std::move(scale)),
      inputs_(inputs),
      one_hot_(one_hot),
      squares_(nodes()),
      node_sums_(RowVector::Zero(nodes())),
      node_squares_(node_sums_),
      origin_(RowVector::Zero(inputs + targets)),
      real_sums_(origin_),
      real_squares_(origin_),
      peaks_(origin_),
      with_nodes_(Matrix::Zero(inputs + targets, nodes())),
      with_inputs_(Matrix::Zero(inputs + targets, inputs)) {}

void ByteSums::add(const ByteBatch& batch, Team& team) {
  const Team::Hold hold(team);
  batch.append_nodes_to(waiting_);
  add_reals(batch, 1, team);
}

void ByteSums::flush(Team& team) const {
  if (waiting_.empty()) return;
  const Team::Hold hold(team);
  const Index count = static_cast<Index>(waiting_.size()) / bytes();
  add_squares(ByteMatrix::Map(waiting_.data(), count, bytes()), 1, team);
  waiting_.clear();
  if (count > 2048) waiting_.shrink_to_fit();  // So many wait only once, while rows are held.
}

void ByteSums::add_squares(const BytesIn& rows, int sign, Team& team) const {
  if (scale_->has_leaves()) return squares_.add_leaves(rows, scale_->leaves, sign, team);
  squares_.add(rows, sign, team);
}

void ByteSums::subtract(const ByteBatch& batch, Team& team) {
  for (Index r = 0; r < reals(); ++r)
    peaks_[r] = std::max(peaks_[r], power_of_two_above(real_squares_[r]));
  add_squares(batch.nodes, -1, team);
  add_reals(batch, -1, team);
  RowVector means = origin_;  // The first row must not stay as the origin.
  for (Index r = 0; r < (one_hot_ ? inputs_ : reals()); ++r) means[r] += real_sums_[r] / count_;
  move_origin(means);
}

void ByteSums::add_reals(const ByteBatch& batch, double sign, Team& team) {
  constexpr Index kRowsAtOnce = 256;
  const Index dense = one_hot_ ? inputs_ : reals();
  for (Index first = 0; first < batch.size(); first += kRowsAtOnce) {
    const ByteBatch block = batch.part(first, std::min(kRowsAtOnce, batch.size() - first));
    Matrix values = side_by_side(block.inputs, block.targets);
    if (count_ == 0) std::copy_n(values.data(), dense, origin_.data());
    add_to_rows(values, origin_.data(), -1);
    scale_->has_leaves() ? add_with_leaves(block.nodes, values, sign)
                         : add_with_bytes(block.nodes, values, sign, team);
    add_product(with_inputs_, values, values.leftCols(inputs_), Form::kTransposeLeft, sign, team);
    for (Index i = 0; i < block.size(); ++i) {
      const double* row = &values(i, 0);
      for (Index r = 0; r < values.cols(); ++r) {
        real_sums_[r] += sign * row[r];
        real_squares_[r] += sign * (row[r] * row[r]);
      }
    }
    count_ += sign * static_cast<double>(block.size());
  }
}

// A class, or an indicator less its origin, is 0 in most rows, and those cost nothing.
void ByteSums::add_with_bytes(const BytesIn& rows, const Matrix& values, double sign, Team& team) {
  kernels::add_column_sums(block_of(rows), sign, node_sums_.data(), node_squares_.data());
  const Matrix columns = transposed(values);
  Selection dense;
  for (Index r = 0; r < reals(); ++r) {
    const double* const own = &columns(r, 0);
    const Index n = rows.rows();
    if (n > 8 && 3 * std::count(own, own + n, 0.0) < 2 * n) {
      dense.push_back(r);
      continue;
    }
    for (Index i = 0; i < n; ++i) {
      if (own[i] != 0)
        kernels::add_bytes(block_of(rows).row(i), nodes(), sign * own[i], &with_nodes_(r, 0));
    }
  }
  if (dense.empty()) return;
  Matrix sums = select_rows(with_nodes_, dense);
  add_cross_product(select_rows(columns, dense), rows, sign, sums, team);
  for (Index at = 0; at < sums.rows(); ++at)
    std::copy_n(&sums(at, 0), nodes(), &with_nodes_(dense.data()[at], 0));
}

void ByteSums::add_with_leaves(const BytesIn& rows, const Matrix& values, double sign) {
  const Index trees = rows.cols();
  std::vector<std::int32_t> active;
  for (Index i = 0; i < rows.rows(); ++i) {
    active.clear();
    for (Index tree = 0; tree < trees; ++tree)
      active.push_back(static_cast<std::int32_t>(tree * scale_->leaves + rows(i, tree)));
    for (const std::int32_t j : active) node_squares_[j] = node_sums_[j] += sign;
    for (Index r = 0; r < reals(); ++r) {
      const double value = sign * values(i, r);
      if (value == 0) continue;
      double* const sums = &with_nodes_(r, 0);
      for (const std::int32_t j : active) sums[j] += value;
    }
  }
}

void ByteSums::relabel(const ByteBatch& old, const MatrixIn& targets, Team& team) {
  add_reals({old.nodes, old.inputs, targets}, 1, team);
  add_reals(old, -1, team);
}

void ByteSums::join_classes(Index from, Index to) {
  for (RowVector* part : {&real_sums_, &real_squares_})
    (*part)[inputs_ + to] += (*part)[inputs_ + from];
  for (Matrix* part : {&with_nodes_, &with_inputs_})
    part->row(inputs_ + to) += part->row(inputs_ + from);
}

// Each r becomes r + shift.
void ByteSums::move_origin(const RowVector& origin) {
  RowVector shift(reals()), moved(reals());
  for (Index r = 0; r < reals(); ++r) {
    shift[r] = origin_[r] - origin[r];
    moved[r] = real_sums_[r] + count_ * shift[r];
  }
  for (Index r = 0; r < reals(); ++r) {
    for (Index j = 0; j < nodes(); ++j) with_nodes_(r, j) += shift[r] * node_sums_[j];
    for (Index j = 0; j < inputs_; ++j)
      with_inputs_(r, j) += shift[r] * moved[j] + real_sums_[r] * shift[j];
    real_squares_[r] += shift[r] * (real_sums_[r] + moved[r]);
  }
  real_sums_ = moved;
  origin_ = origin;
}

void ByteSums::merge(const ByteSums& other, Team& team) {
  if (count_ == 0) origin_ = other.origin_;
  ByteSums moved = other;
  moved.move_origin(origin_);
  squares_.add(moved.squares_);
  waiting_.insert(waiting_.end(), moved.waiting_.begin(), moved.waiting_.end());
  count_ += moved.count_;
  node_sums_ += moved.node_sums_;
  node_squares_ += moved.node_squares_;
  real_sums_ += moved.real_sums_;
  real_squares_ += moved.real_squares_;
  for (Index r = 0; r < reals(); ++r) peaks_[r] = std::max(peaks_[r], moved.peaks_[r]);
  add_scaled(with_nodes_, moved.with_nodes_, 1);
  add_scaled(with_inputs_, moved.with_inputs_, 1);
  flush(team);
}

void ByteSums::select_targets(const Selection& selection) {
  const Selection kept = after_first(inputs_, selection);
  for (RowVector* part : {&origin_, &real_sums_, &real_squares_, &peaks_})
    *part = select_columns(*part, kept);
  for (Matrix* part : {&with_nodes_, &with_inputs_}) *part = select_rows(*part, kept);
}

RowVector ByteSums::means() const {
  RowVector all(nodes() + reals());
  for (Index j = 0; j < nodes(); ++j)
    all[j] = scale_->zeros[j] + scale_->steps[j] * node_sums_[j] / count_;
  for (Index r = 0; r < reals(); ++r) all[nodes() + r] = origin_[r] + real_sums_[r] / count_;
  return all;
}

double ByteSums::scatter() const {
  double total = 0;
  for (Index j = 0; count_ > 0 && j < nodes(); ++j) {
    const double step = scale_->steps[j];
    total += (node_squares_[j] - node_sums_[j] * node_sums_[j] / count_) * (step * step);
  }
  return total;
}

bool ByteSums::has_lost_digits(double alpha) const {
  for (Index r = 0; r < (one_hot_ ? inputs_ : reals()); ++r) {
    // A column that ends up constant has no squares left, and is judged against its level and
    // any penalty.
    const double sum = real_sums_[r], level = count_ * origin_[r] + sum;
    const double rest = real_squares_[r] + (level * level - sum * sum) / count_;
    if (rest + (r < inputs_ ? alpha : 0) < 1e-7 * peaks_[r]) return true;
  }
  return false;
}

// For columns a and b of [nodes, reals], with sums s about their origins and means μ, an entry is
//
//     step_a·step_b·(Σ ab − s_a·s_b/n),  plus n·μ_a·μ_b with no intercept.
std::optional<Ridge> ByteSums::solved(const Ridge::Settings& settings, Precision precision,
                                      Team& team) const {
  flush(team);
  const Index count = nodes(), features = count + inputs_, all = count + reals();
  const RowVector means = this->means();
  RowVector sums(all), steps(all);
  for (Index j = 0; j < all; ++j) {
    sums[j] = j < count ? node_sums_[j] : real_sums_[j - count];
    steps[j] = j < count ? scale_->steps[j] : 1.0;
  }
  const double uncentred = settings.intercept ? 0 : count_;
  // Turns sums into entries, for the rows from `top` on and the columns from `left` on.
  const auto centre = [&](Index top, Index left, kernels::BlockOut out) {
    for (Index i = top; i < top + out.rows; ++i) {
      kernels::centre_sums(out.row(i - top), out.cols, sums[i] / count_, &sums[left], steps[i],
                           &steps[left], uncentred * means[i], &means[left]);
    }
  };
  const auto read_reals = [&](Index first, kernels::BlockOut out) {
    for (Index i = 0; i < out.rows; ++i) {
      for (Index j = 0; j < out.cols; ++j) {
        out(i, j) = i < count ? with_nodes_(first + j, i) : with_inputs_(first + j, i - count);
      }
    }
  };
  const auto read_strip = [&](Index left, MatrixOut strip) {
    const kernels::BlockOut out = block_of(strip);
    const Index width = out.cols, of_nodes = std::clamp<Index>(count - left, 0, width);
    if (of_nodes > 0)
      squares_.read(left / kTileColumns, strip.topLeftCorner(left + of_nodes, of_nodes));
    if (of_nodes < width)
      read_reals(left + of_nodes - count, out.middle_cols(of_nodes, width - of_nodes));
    double sizes[kTileColumns];
    for (Index j = 0; j < width; ++j)
      sizes[j] = out(left + j, j) * steps[left + j] * steps[left + j];
    centre(0, left, out);
    for (Index j = 0; j < width; ++j) {
      double& entry = out(left + j, j);
      entry += std::max(settings.alpha, 1e-12 * std::max(entry, sizes[j]));
    }
  };

  Matrix cross(features, targets());
  read_reals(inputs_, block_of(cross));
  centre(0, features, block_of(cross));
  RowVector squares(targets());
  for (Index j = 0; j < targets(); ++j) {
    squares[j] = real_squares_[inputs_ + j];
    centre(features + j, features + j, {&squares[j], 1, 1, 1});
  }
  std::optional<SqrtSolver> factor =
      SqrtSolver::from_sums(read_strip, cross, squares, precision, team);
  if (!factor) return std::nullopt;
  return Ridge(settings, NormalEquations(features, std::move(*factor)), means.data(), count_);
}

void ByteSums::archive(Archive archive) {
  Team alone;
  flush(alone);
  RowVector packed = squares_.packed();
  archive.number("count", count_, 0.0);
  archive.field("nodes", packed);
  archive.field("node_sums", node_sums_);
  archive.field("origin", origin_);
  archive.field("real_sums", real_sums_);
  archive.field("real_squares", real_squares_);
  archive.field("peaks", peaks_);
  archive.field("with_nodes", with_nodes_);
  archive.field("with_inputs", with_inputs_);
  if (!archive.loading()) return;
  const double most = kLargestByte * kLargestByte * count_;
  const auto is_sum = [most](double value) {
    return std::abs(value) <= most &&
           value == static_cast<double>(static_cast<std::int64_t>(value));
  };
  archive.require(
      Archive::is_count(most) && std::all_of(packed.data(), packed.data() + packed.size(), is_sum),
      "nodes", "is not a sum of bytes");
  squares_.unpack(packed);
  for (Index j = 0, at = 0; j < nodes(); at += nodes() - j++) node_squares_[j] = packed[at];
}

}  // namespace kforward
