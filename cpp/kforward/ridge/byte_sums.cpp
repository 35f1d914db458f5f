#include "kforward/ridge/byte_sums.hpp"

#include "kforward/kernels/strips.hpp"
#include "kforward/linalg/linalg.hpp"

namespace kforward {
namespace {

constexpr Index kRowsAtOnce = 128;
static_assert(kernels::kStrip == kTileColumns, "The sums and their factor have the same strips.");

// out += sign·realsᵀ·nodes
void add_cross_product(const MatrixIn& reals, const BytesIn& nodes, double sign, Matrix& out,
                       Team& team) {
  constexpr Index kColumns = 8 * kTileColumns;
  const Matrix left = reals.transpose();
  const double flops = 2 * static_cast<double>(left.size() * nodes.cols());
  team.run((nodes.cols() + kColumns - 1) / kColumns, flops, [&](Index task) {
    const Index first = task * kColumns, width = std::min(kColumns, nodes.cols() - first);
    kernels::add_product(kernels::block_of(out).part(0, first, left.rows(), width),
                         kernels::block_of(left),
                         kernels::block_of(nodes).middle_cols(first, width), sign);
  });
}

void add_bytes(const std::int8_t* bytes, Index count, double factor, double* to) {
  for (Index j = 0; j < count; ++j) to[j] += factor * bytes[j];
}

}  // namespace

void ByteScale::expand(const BytesIn& bytes, MatrixOut nodes) const {
  for (Index i = 0; i < bytes.rows(); ++i) {
    const std::int8_t* from = bytes.row(i).data();
    const double *zero = zeros.data(), *step = steps.data();
    double* to = nodes.row(i).data();
    for (Index j = 0, count = bytes.cols(); j < count; ++j) to[j] = zero[j] + step[j] * from[j];
  }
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
      with_nodes_(Matrix::Zero(inputs + targets, round_up(nodes(), kTileColumns))),
      with_inputs_(Matrix::Zero(inputs + targets, inputs)) {}

void ByteSums::add(const ByteRows& rows, Team& team) {
  const Team::Hold hold(team);
  for (Index i = 0; i < rows.size(); ++i) {
    waiting_.insert(waiting_.end(), rows.nodes.row(i).data(), rows.nodes.row(i).data() + nodes());
  }
  add_reals(rows, 1, team);
}

void ByteSums::flush(Team& team) const {
  if (waiting_.empty()) return;
  const Team::Hold hold(team);
  const Index count = static_cast<Index>(waiting_.size()) / nodes();
  squares_.add(ByteMatrix::Map(waiting_.data(), count, nodes()), 1, team);
  waiting_.clear();
}

void ByteSums::subtract(const ByteRows& rows, Team& team) {
  peaks_ = peaks_.cwiseMax(real_squares_);
  squares_.add(rows.nodes, -1, team);
  add_reals(rows, -1, team);
}

void ByteSums::add_reals(const ByteRows& rows, double sign, Team& team) {
  if (count_ == 0 && rows.size() > 0) {
    origin_.head(inputs_) = rows.inputs.row(0);
    if (!one_hot_) origin_.tail(targets()) = rows.targets.row(0);
  }
  const Index dense = one_hot_ ? inputs_ : origin_.size(), width = nodes();
  for (Index first = 0; first < rows.size(); first += kRowsAtOnce) {
    const ByteRows block = rows.part(first, std::min(kRowsAtOnce, rows.size() - first));
    Matrix reals(block.size(), origin_.size());
    reals.leftCols(inputs_) = block.inputs.rowwise() - origin_.head(inputs_);
    reals.rightCols(targets()) = block.targets.rowwise() - origin_.tail(targets());
    if (dense > 0) add_cross_product(reals.leftCols(dense), block.nodes, sign, with_nodes_, team);
    if (inputs_ > 0) {
      add_product(with_inputs_, reals, reals.leftCols(inputs_), Form::kTransposeLeft, sign, team);
    }
    Eigen::RowVectorXi sums = Eigen::RowVectorXi::Zero(width), squares = sums;
    for (Index i = 0; i < block.size(); ++i) {
      const std::int8_t* bytes = block.nodes.row(i).data();
      int *sum = sums.data(), *square = squares.data();
      for (Index j = 0; j < width; ++j) {
        const int value = bytes[j];
        sum[j] += value;
        square[j] += value * value;
      }
      real_sums_ += sign * reals.row(i);
      real_squares_ += sign * reals.row(i).cwiseAbs2();
      for (Index r = dense; r < reals.cols(); ++r) {
        if (reals(i, r) != 0) add_bytes(bytes, width, sign * reals(i, r), &with_nodes_(r, 0));
      }
    }
    node_sums_ += sign * sums.cast<double>();
    node_squares_ += sign * squares.cast<double>();
  }
  count_ += sign * static_cast<double>(rows.size());
}

// Each r becomes r + shift.
void ByteSums::move_origin(const RowVector& origin) {
  const RowVector shift = origin_ - origin, moved = real_sums_ + count_ * shift;
  for (Index r = 0; r < origin_.size(); ++r) {
    with_nodes_.row(r).head(nodes()) += shift[r] * node_sums_;
    with_inputs_.row(r) += shift[r] * moved.head(inputs_) + real_sums_[r] * shift.head(inputs_);
  }
  real_squares_ += shift.cwiseProduct(real_sums_ + moved);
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
  peaks_ = peaks_.cwiseMax(moved.peaks_);
  with_nodes_ += moved.with_nodes_;
  with_inputs_ += moved.with_inputs_;
  flush(team);
}

void ByteSums::select_targets(const Selection& selection) {
  Selection reals;
  for (Index r = 0; r < inputs_; ++r) reals.push_back(r);
  for (const Index target : selection) reals.push_back(target < 0 ? -1 : inputs_ + target);
  for (RowVector* part : {&origin_, &real_sums_, &real_squares_, &peaks_}) {
    *part = select_columns(*part, reals);
  }
  const auto select_rows = [&](Matrix& sums, Index height) {
    Matrix selected = Matrix::Zero(height, sums.cols());
    for (std::size_t r = 0; r < reals.size(); ++r) {
      if (reals[r] >= 0) selected.row(static_cast<Index>(r)) = sums.row(reals[r]);
    }
    sums = std::move(selected);
  };
  select_rows(with_nodes_, origin_.size());
  select_rows(with_inputs_, origin_.size());
}

double ByteSums::scatter() const {
  if (count_ == 0) return 0;
  return (node_squares_ - node_sums_.cwiseAbs2() / count_).dot(scale_->steps.cwiseAbs2());
}

bool ByteSums::has_lost_digits() const {
  // A column that ends up constant has no squares left, and is judged against its level.
  const RowVector level = count_ * origin_ + real_sums_;
  const RowVector left = real_squares_ + (level.cwiseAbs2() - real_sums_.cwiseAbs2()) / count_;
  return (left.array() < 1e-7 * peaks_.array()).head(one_hot_ ? inputs_ : left.size()).any();
}

// For columns a and b of [nodes, reals], with sums s about their origins and means μ, an entry is
//
//     step_a·step_b·(Σ ab − s_a·s_b/n),  plus n·μ_a·μ_b with no intercept.
std::optional<Ridge> ByteSums::solved(const Ridge::Settings& settings, Precision precision,
                                      Team& team) const {
  flush(team);
  const Index count = nodes(), features = count + inputs_, reals = origin_.size();
  RowVector sums(count + reals), steps(count + reals), means(count + reals);
  sums << node_sums_, real_sums_;
  steps << scale_->steps, RowVector::Ones(reals);
  means << scale_->zeros, origin_;
  means += steps.cwiseProduct(sums) / count_;
  const double uncentred = settings.intercept ? 0 : count_;
  const auto finish = [&](Index left, MatrixOut out) {
    const auto own = [&](const RowVector& all) { return all.segment(left, out.cols()).array(); };
    for (Index i = 0; i < out.rows(); ++i) {
      out.row(i) = (out.row(i).array() - sums[i] / count_ * own(sums)) * (steps[i] * own(steps)) +
                   uncentred * means[i] * own(means);
    }
  };
  const auto read_reals = [&](Index first, MatrixOut out) {
    out.topRows(count) = with_nodes_.block(first, 0, out.cols(), count).transpose();
    out.bottomRows(out.rows() - count) =
        with_inputs_.block(first, 0, out.cols(), out.rows() - count).transpose();
  };
  const auto read_strip = [&](Index left, MatrixOut out) {
    const Index width = out.cols(), of_nodes = std::clamp<Index>(count - left, 0, width);
    if (of_nodes > 0)
      squares_.read(left / kTileColumns, out.topLeftCorner(left + of_nodes, of_nodes));
    if (of_nodes < width) read_reals(left + of_nodes - count, out.rightCols(width - of_nodes));
    const RowVector sizes = out.bottomRows(width).diagonal().transpose().cwiseProduct(
        steps.segment(left, width).cwiseAbs2());
    finish(left, out);
    for (Index j = 0; j < width; ++j) {
      double& entry = out(left + j, j);
      entry += std::max(settings.alpha, 1e-12 * std::max(entry, sizes[j]));
    }
  };

  Matrix cross(features, targets());
  read_reals(inputs_, cross);
  finish(features, cross);
  const RowVector squares = real_squares_.tail(targets()) -
                            sums.tail(targets()).cwiseAbs2() / count_ +
                            uncentred * means.tail(targets()).cwiseAbs2();
  std::optional<SqrtSolver> factor =
      SqrtSolver::from_sums(read_strip, cross, squares, precision, team);
  if (!factor) return std::nullopt;
  return Ridge(settings, std::move(*factor), means, count_);
}

void ByteSums::archive(Archive archive) {
  Team alone;
  flush(alone);
  RowVector packed = squares_.packed();
  auto with_nodes = with_nodes_.topLeftCorner(origin_.size(), nodes());
  archive.number("count", count_, 0.0);
  archive.field("nodes", packed);
  archive.field("node_sums", node_sums_);
  archive.field("origin", origin_);
  archive.field("real_sums", real_sums_);
  archive.field("real_squares", real_squares_);
  archive.field("peaks", peaks_);
  archive.field("with_nodes", with_nodes);
  archive.field("with_inputs", with_inputs_);
  if (!archive.loading()) return;
  const double most = kLargestByte * kLargestByte * count_;
  archive.require(Archive::is_count(most) && (packed.array().abs() <= most).all() &&
                      (packed.array() == packed.array().floor()).all(),
                  "nodes", "is not a sum of bytes");
  squares_.unpack(packed);
  for (Index j = 0, at = 0; j < nodes(); at += nodes() - j++) node_squares_[j] = packed[at];
}

}  // namespace kforward
