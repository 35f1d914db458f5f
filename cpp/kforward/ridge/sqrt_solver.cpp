#include "kforward/ridge/sqrt_solver.hpp"

#include <algorithm>

#include "kforward/linalg/linalg.hpp"
#include "kforward/ridge/cholesky.hpp"
#include "kforward/ridge/sweep.hpp"

namespace kforward {
namespace {

using sweep::kLanes;
using sweep::kPivots;
using sweep::kRows;
using sweep::kRowsInSingle;
using sweep::kStrip;
using sweep::Rotations;
using SingleRotations = sweep::RotationsOf<float>;

// Strips are padded to the widest vector, so that they have one layout on every processor.
constexpr Index kPadding = 8;

Index strip_count(Index columns) { return (columns + kStrip - 1) / kStrip; }
Index strip_columns(Index strip, Index columns) {
  return std::min(kStrip, columns - strip * kStrip);
}
Index strip_stride(Index strip, Index columns) {
  return round_up(strip_columns(strip, columns), kPadding);
}
Index triangle_offset(Index strip) { return kStrip * kStrip * strip * (strip + 1) / 2; }

// Copies `columns` values of each row, and pads with zeros to `stride`.
void gather(const double* from, Index from_stride, Index count, Index columns, Index stride,
            double* to) {
  const Index whole = columns / kPadding * kPadding;
  for (Index i = 0; i < count; ++i, from += from_stride, to += stride) {
    for (Index j = 0; j < whole; j += kPadding) std::copy_n(from + j, kPadding, to + j);
    if (whole == stride) continue;
    for (Index j = whole; j < whole + kPadding; ++j) to[j] = j < columns ? from[j] : 0.0;
  }
}

float to_single(double value) { return static_cast<float>(value); }

void round_rotations(const Rotations* from, Index count, SingleRotations* to) {
  for (Index i = 0; i < count; ++i) {
    std::transform(from[i].q, from[i].q + kPivots, to[i].q, to_single);
    std::transform(from[i].g, from[i].g + kPivots, to[i].g, to_single);
  }
}

}  // namespace

// Up to kRows rows, or kRowsInSingle, on their way through the factor.
struct SqrtSolver::Block {
  Index count;
  const double* rows;
  Index row_stride;
  const double* targets;  // Null for zeros.
  Index target_stride;
  double* signal;
  Index signal_stride;
  double* leverages;
  // Row i is zero before column staircase + i, and skips those pivots.
  Index staircase = -kRowsInSingle;
  double* weights = nullptr;
  Rotations* rotations = nullptr;
  SingleRotations* single_rotations = nullptr;  // Rounded copies; null in double precision.

  Index first_pivot() const { return std::max<Index>(0, staircase); }
  Index count_at(Index pivot) const { return std::min(count, pivot + kPivots - staircase); }
  Rotations* rotations_at(Index pivot) const { return rotations + pivot / kPivots * count; }
  SingleRotations* single_rotations_at(Index pivot) const {
    return single_rotations + pivot / kPivots * count;
  }
};

SqrtSolver::SqrtSolver(Index features, Index targets, double alpha)
    : features_(features), targets_(targets), residual_(RowVector::Zero(targets)) {
  const Index height = round_up(features, kPivots);
  const Index last = strip_count(features) - 1;
  feature_strips_.setZero(triangle_offset(last) + height * strip_stride(last, features));
  target_strips_.setZero(height * round_up(targets, kPadding));
  for (Index j = 0; j < height; ++j) entry(j, j) = j < features ? alpha : 1.0;
}

MatrixMap SqrtSolver::feature_strip(Index strip) const {
  return {feature_strips_.data() + triangle_offset(strip),
          std::min(round_up(features_, kPivots), (strip + 1) * kStrip),
          strip_stride(strip, features_)};
}

MatrixMap SqrtSolver::target_strip(Index strip) const {
  const Index height = round_up(features_, kPivots);
  return {target_strips_.data() + strip * kStrip * height, height, strip_stride(strip, targets_)};
}

double& SqrtSolver::entry(Index row, Index column) const {
  return feature_strip(column / kStrip)(row, column % kStrip);
}

// Only the part above both strips. Their diagonals, where the divisions are, stay in double
// precision, as the targets do.
void SqrtSolver::pass_pair_in_single(Index strip, const Block& block,
                                     std::atomic<Index>& strips_done) const {
  using Pair = Eigen::Matrix<float, Eigen::Dynamic, sweep::kPair, Eigen::RowMajor>;
  const Index left = strip * kStrip;
  Pair rounded(block.count, sweep::kPair);
  for (Index i = 0; i < block.count; ++i) {
    std::transform(block.rows + i * block.row_stride + left,
                   block.rows + i * block.row_stride + left + sweep::kPair, rounded.row(i).data(),
                   to_single);
  }
  MatrixMap first = feature_strip(strip), second = feature_strip(strip + 1);
  for (Index pivot = 0; pivot < left; pivot += kPivots) {
    if (pivot % kStrip == 0) wait_until([&] { return strips_done > pivot / kStrip; });
    sweep::rotate_in_single(&first(pivot, 0), &second(pivot, 0), rounded.data(),
                            block.single_rotations_at(pivot), block.count);
  }
  alignas(64) double x[kRowsInSingle * kStrip];
  for (const Index half : {0, 1}) {
    MatrixMap(x, block.count, kStrip) = rounded.middleCols<kStrip>(half * kStrip).cast<double>();
    finish_strip<true>(strip + half, left, block, x, strips_done);
  }
}

template <bool kLearn>
void SqrtSolver::pass_features(Index strip, const Block& block,
                               std::atomic<Index>& strips_done) const {
  if (kLearn && block.single_rotations && strip / 2 < features_ / sweep::kPair) {
    if (strip % 2 == 0) pass_pair_in_single(strip, block, strips_done);
    return;
  }
  alignas(64) double x[kRowsInSingle * kStrip];
  gather(block.rows + strip * kStrip, block.row_stride, block.count,
         strip_columns(strip, features_), strip_stride(strip, features_), x);
  finish_strip<kLearn>(strip, block.first_pivot(), block, x, strips_done);
}

// `x` holds the block's columns of this strip, rotated by the pivots before `top`.
template <bool kLearn>
void SqrtSolver::finish_strip(Index strip, Index top, const Block& block, double* x,
                              std::atomic<Index>& strips_done) const {
  MatrixMap stored = feature_strip(strip);
  const Index left = strip * kStrip;
  const Index columns = strip_columns(strip, features_);
  const Index stride = stored.cols();
  for (; top < left; top += kStrip) {
    wait_until([&] { return strips_done > top / kStrip; });
    if (!kLearn && stride == kStrip) {
      sweep::substitute_rows(&stored(top, 0), x, kStrip, block.rotations_at(top), kStrip,
                             block.count);
      continue;
    }
    for (Index pivot = top; pivot < top + kStrip; pivot += kPivots) {
      sweep::rotate<kLearn, false>(&stored(pivot, 0), x, x, stride, 0, columns,
                                   block.rotations_at(pivot), block.count_at(pivot));
    }
  }
  for (Index column = 0; column < columns; column += kPivots) {
    const Index pivot = left + column;
    const Index count = block.count_at(pivot);
    double corner[kPivots][kPivots];
    for (Index j = 0; j < kPivots; ++j) std::copy_n(&stored(pivot + j, column), kPivots, corner[j]);
    if (count == 1) {
      // On a copy, which stays in registers: a lone row would wait for each of its own stores.
      double row[kPivots];
      std::copy_n(x + column, kPivots, row);
      double weight = kLearn ? *block.weights : 0.0;
      double leverage = *block.leverages;
      sweep::find_rotations<kLearn>(corner, row, 0, &weight, &leverage, block.rotations_at(pivot),
                                    1);
      if constexpr (kLearn) *block.weights = weight;
      *block.leverages = leverage;
    } else {
      sweep::find_rotations<kLearn>(corner, x + column, stride, block.weights, block.leverages,
                                    block.rotations_at(pivot), count);
    }
    if (column + kPivots < columns) {
      // A wide vector may reach back over the corner, which is why that is written afterwards.
      sweep::rotate<kLearn, false>(&stored(pivot, 0), x, x, stride,
                                   (column + kPivots) / kLanes * kLanes, columns,
                                   block.rotations_at(pivot), count);
    }
    if constexpr (kLearn) {
      for (Index j = 0; j < kPivots; ++j) {
        std::copy_n(corner[j], kPivots, &stored(pivot + j, column));
      }
    }
  }
  if (kLearn && block.single_rotations && columns == kStrip) {
    round_rotations(block.rotations_at(left), kStrip / kPivots * block.count,
                    block.single_rotations_at(left));
  }
  strips_done.store(strip + 1, std::memory_order_release);
}

// For up to kRows rows from `first`, which is all that fit the L1 cache.
template <bool kLearn>
void SqrtSolver::pass_targets(Index strip, Index first, const Block& block,
                              const std::atomic<Index>& strips_done) const {
  MatrixMap stored = target_strip(strip);
  const Index left = strip * kStrip;
  const Index columns = strip_columns(strip, targets_);
  const Index count = std::min(kRows, block.count - first);
  const Index stride = stored.cols();
  alignas(64) double y[kRows * kStrip];
  alignas(64) double sums[kRows * kStrip];
  std::fill_n(sums, count * stride, 0.0);
  if (block.targets) {
    gather(block.targets + first * block.target_stride + left, block.target_stride, count, columns,
           stride, y);
  } else if (kLearn) {
    std::fill_n(y, count * stride, 0.0);
  }

  for (Index pivot = block.first_pivot(); pivot < features_; pivot += kPivots) {
    if (pivot % kStrip == 0) wait_until([&] { return strips_done > pivot / kStrip; });
    sweep::rotate<kLearn, true>(&stored(pivot, 0), y, sums, stride, 0, columns,
                                block.rotations_at(pivot) + first,
                                std::min(count, block.count_at(pivot)));
  }
  for (Index j = 0; j < columns; ++j) {
    double residual = residual_[left + j];
    for (Index i = 0; i < count; ++i) {
      const double prediction = sums[i * stride + j];
      block.signal[(first + i) * block.signal_stride + left + j] = prediction;
      if constexpr (kLearn) {
        const double error = y[i * stride + j] - prediction;
        residual += block.weights[first + i] * error * error;
      }
    }
    if constexpr (kLearn) residual_[left + j] = residual;
  }
}

// Strips form a pipeline: each needs the rotations of the one before it only at its own end.
template <bool kLearn>
void SqrtSolver::pass(const Block& block, Team& team) const {
  std::fill_n(block.leverages, block.count, 0.0);
  const Index first = block.first_pivot() / kStrip;
  const Index end = strip_count(features_);
  const auto width = static_cast<double>(features_ - first * kStrip);
  std::atomic<Index> strips_done{first};
  team.run(end - first + strip_count(targets_),
           2 * width * width * static_cast<double>(block.count), [&](Index task) {
             if (first + task < end) {
               pass_features<kLearn>(first + task, block, strips_done);
             } else {
               for (Index row = 0; row < block.count; row += kRows) {
                 pass_targets<kLearn>(first + task - end, row, block, strips_done);
               }
             }
           });
}

void SqrtSolver::learn_block(Block block, const double* weights, Team& team) {
  double remaining[kRowsInSingle];
  std::copy_n(weights, block.count, remaining);
  block.weights = remaining;
  block.rotations = reserve_rotations(block.count);
  pass<true>(block, team);
}

Rotations* SqrtSolver::reserve_rotations(Index count) const {
  return reinterpret_cast<Rotations*>(
      rotations_.vector(2 * round_up(features_, kPivots) * count).data());
}

void SqrtSolver::learn(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                       RowForecast before, const Projection*, Precision allowed, Team& team) {
  for (Index first = 0, count; first < rows.rows(); first += count) {
    count = std::min(kRowsInSingle, rows.rows() - first);
    const bool single = allowed == Precision::kSingle &&
                        suits_single(rows.middleRows(first, count), weights + first);
    if (!single) count = std::min(kRows, count);
    Block block{count,
                rows.row(first).data(),
                rows.outerStride(),
                targets.row(first).data(),
                targets.outerStride(),
                before.signal.row(first).data(),
                before.signal.outerStride(),
                before.leverage + first};
    if (single) {
      block.single_rotations = reinterpret_cast<SingleRotations*>(
          single_rotations_.vector(round_up(features_, kPivots) * block.count).data());
    }
    learn_block(block, weights + first, team);
  }
}

// Rounding errors grow with the root of the pivots' ratio, which this keeps to about three of
// single precision's seven digits. The other limits keep every product inside its range.
bool SqrtSolver::suits_single(const MatrixIn& rows, const double* weights) const {
  constexpr Index kFewestRows = 16;  // Fewer do not repay converting S.
  if (rows.rows() < kFewestRows) return false;
  const Vector values = pivots();
  const double value = rows.cwiseAbs().maxCoeff();
  const double weight = *std::max_element(weights, weights + rows.rows());
  const double largest = std::max(values.maxCoeff(), weight * value * value);
  return value < 1e8 && weight > 1e-12 && weight < 1e12 && largest < 1e20 &&
         values.minCoeff() > std::max(1e-7 * largest, 1e-12);
}

void SqrtSolver::substitute(const MatrixIn& rows, RowForecast out, Matrix* root, Team& team) const {
  const Vector scales = root ? Vector(pivots().cwiseSqrt()) : Vector();
  for (Index first = 0; first < rows.rows(); first += kRows) {
    Block block{std::min(kRows, rows.rows() - first),
                rows.row(first).data(),
                rows.outerStride(),
                nullptr,
                0,
                out.signal.row(first).data(),
                out.signal.outerStride(),
                out.leverage + first};
    block.rotations = reserve_rotations(block.count);
    pass<false>(block, team);
    if (!root) continue;
    for (Index i = 0; i < block.count; ++i) {
      double* row = root->row(first + i).data();
      for (Index pivot = 0; pivot < features_; pivot += kPivots) {
        const double* q = block.rotations_at(pivot)[i].q;
        for (Index j = 0; j < kPivots; ++j) {
          if (pivot + j < features_) row[pivot + j] = q[j] * scales[pivot + j];
        }
      }
    }
  }
}

void SqrtSolver::forecast(const MatrixIn& rows, RowForecast out, Team& team) const {
  substitute(rows, out, nullptr, team);
}

Projection SqrtSolver::project(const MatrixIn& rows, Team& team) const {
  Projection batch{Matrix(rows.rows(), targets_), {}, Matrix(rows.rows(), features_), true};
  Vector leverages(rows.rows());
  substitute(rows, {batch.signal, leverages.data()}, &batch.image, team);
  batch.gram = symmetric_product(batch.image, batch.image, Form::kTransposeRight, team);
  return batch;
}

Matrix SqrtSolver::root_of(const MatrixIn& rows, Team& team) const {
  Matrix signal(rows.rows(), targets_);
  Matrix root(rows.rows(), features_);
  Vector leverages(rows.rows());
  substitute(rows, {signal, leverages.data()}, &root, team);
  return root;
}

Matrix SqrtSolver::cross(const MatrixIn& left, const MatrixIn& right, const Projection* known,
                         Team& team) const {
  const Matrix left_root = root_of(left, team);
  if (known) return product(left_root, known->image, Form::kTransposeRight, team);
  return product(left_root, root_of(right, team), Form::kTransposeRight, team);
}

Matrix SqrtSolver::back_substitute(Matrix right, Team& team) const {
  for (Index strip = strip_count(features_) - 1; strip >= 0; --strip) {
    const MatrixMap stored = feature_strip(strip);
    const Index left = strip * kStrip;
    const Index columns = strip_columns(strip, features_);
    auto solved = right.middleRows(left, columns);
    solve_upper(stored.block(left, 0, columns, columns), solved);
    add_product(right.topRows(left), stored.topLeftCorner(left, columns), solved, Form::kPlain,
                -1.0, team);
  }
  return right;
}

// R = D^(−1/2)·S, so R⁻¹Z = S⁻¹·D^(1/2)·Z.
Matrix SqrtSolver::gain(const Projection& batch, const MatrixIn& z, Team& team) const {
  return back_substitute(
      pivots().cwiseSqrt().asDiagonal() * product(batch.image, z, Form::kTransposeLeft, team),
      team);
}

Matrix SqrtSolver::coefficients(Team& team) const {
  return back_substitute(target_columns(), team);
}

Matrix SqrtSolver::inverse(Team& team) const {
  const Matrix root = back_substitute(pivots().cwiseSqrt().asDiagonal(), team);
  return symmetric_product(root, root, Form::kTransposeRight, team);
}

Matrix SqrtSolver::explained(Team& team) const {
  const Matrix root = pivots().cwiseSqrt().cwiseInverse().asDiagonal() * target_columns();
  return symmetric_product(root, root, Form::kTransposeLeft, team);
}

// The prior is the rows e_j with weight λ and target 0.
void SqrtSolver::shift_alpha(double change, Team& team) {
  double weights[kRows];
  double leverages[kRows];
  for (Index first = 0; first < features_; first += kRows) {
    const Index count = std::min(kRows, features_ - first);
    MatrixMap rows = rows_.matrix(count, features_);
    std::fill_n(rows.data(), rows.size(), 0.0);
    for (Index i = 0; i < count; ++i) rows(i, first + i) = 1.0;
    std::fill_n(weights, count, change);
    learn_block({count, rows.data(), features_, nullptr, 0, signal_.matrix(count, targets_).data(),
                 targets_, leverages, first},
                weights, team);
  }
}

// In the rows of R = D^(−1/2)·S, with the targets as further columns.
Matrix SqrtSolver::moments(Team& team) const {
  const Index size = features_ + targets_;
  const Vector scales = pivots().cwiseSqrt().cwiseInverse();
  const Matrix targets = target_columns();
  Matrix sums = Matrix::Zero(size, size);
  sums.diagonal().tail(targets_) = residual_;
  constexpr Index kStep = 256;
  for (Index first = 0; first < features_; first += kStep) {
    const Index count = std::min(kStep, features_ - first);
    Matrix root = Matrix::Zero(count, size - first);
    for (Index i = first; i < first + count; ++i) {
      for (Index j = i; j < features_; ++j) root(i - first, j - first) = entry(i, j) * scales[i];
      root.row(i - first).tail(targets_) = targets.row(i) * scales[i];
    }
    add_lower_product(sums.bottomRightCorner(size - first, size - first), root, root,
                      Form::kTransposeLeft, 1.0, team);
  }
  return sums;
}

std::optional<SqrtSolver> SqrtSolver::from_sums(const StripReader& read, const Matrix& cross,
                                                const RowVector& squares, Precision precision,
                                                Team& team) {
  const Index features = cross.rows(), triangle = strip_count(features);
  SqrtSolver made(features, cross.cols(), 1.0);
  made.set_target_columns(cross);
  std::vector<MatrixMap> strips;
  for (Index strip = 0; strip < triangle; ++strip) strips.push_back(made.feature_strip(strip));
  for (Index strip = 0; strip < strip_count(cross.cols()); ++strip) {
    strips.push_back(made.target_strip(strip));
  }
  const double passing = 20 * static_cast<double>(made.feature_strips_.size());
  team.run(triangle, passing, [&](Index strip) {
    const Index left = strip * kStrip, columns = strip_columns(strip, features);
    read(left, made.feature_strip(strip).topLeftCorner(left + columns, columns));
  });
  if (!factor_strips(strips, triangle, precision, team)) return std::nullopt;
  made.residual_ = squares - made.target_columns().cwiseAbs2().colwise().sum();
  const Vector roots = made.pivots();  // S is R with each row times its first entry.
  team.run(static_cast<Index>(strips.size()), passing, [&](Index strip) {
    MatrixMap& own = strips[static_cast<std::size_t>(strip)];
    for (Index i = 0; i < std::min(features, own.rows()); ++i) own.row(i) *= roots[i];
  });
  return made;
}

std::optional<SqrtSolver> SqrtSolver::from_moments(Index features, const Matrix& lower,
                                                   double change, Team& team) {
  const Index targets = lower.rows() - features;
  const auto read = [&](Index left, MatrixOut strip) {
    strip = lower.block(left, 0, strip.cols(), strip.rows()).transpose();
    strip.bottomRows(strip.cols()).diagonal().array() += change;
  };
  return from_sums(read, lower.bottomLeftCorner(targets, features).transpose(),
                   lower.diagonal().tail(targets), Precision::kDouble, team);
}

void SqrtSolver::restart_alpha(double alpha) {
  for (Index j = 0; j < features_; ++j) entry(j, j) = alpha;
}

void SqrtSolver::fade(double factor) {
  // What fades for ever would end as subnormal numbers, on which processors crawl.
  const auto faded = [factor](double value) {
    return std::abs(value) < 1e-250 ? 0.0 : value * factor;
  };
  for (double& value : feature_strips_) value = faded(value);
  for (double& value : target_strips_) value = faded(value);
  for (double& value : residual_) value = faded(value);
  for (Index j = features_; j < round_up(features_, kPivots); ++j) entry(j, j) = 1.0;
}

// The other state is the rows of its U, with weights D.
void SqrtSolver::absorb(const SqrtSolver& other, Team& team) {
  const Vector weights = other.pivots();
  const Matrix targets = weights.cwiseInverse().asDiagonal() * other.target_columns();
  double leverages[kRows];
  for (Index first = 0; first < features_; first += kRows) {
    const Index count = std::min(kRows, features_ - first);
    MatrixMap rows = rows_.matrix(count, features_);
    rows.setZero();
    for (Index i = first; i < first + count; ++i) {
      for (Index j = i; j < features_; ++j) rows(i - first, j) = other.entry(i, j) / weights[i];
    }
    learn_block({count, rows.data(), features_, targets.row(first).data(), targets_,
                 signal_.matrix(count, targets_).data(), targets_, leverages, first},
                weights.data() + first, team);
  }
  residual_ += other.residual_;
}

Vector SqrtSolver::pivots() const {
  return Vector::NullaryExpr(features_, [this](Index j) { return entry(j, j); });
}

Vector SqrtSolver::diagonal() const {
  const Vector reciprocals = pivots().cwiseInverse();
  Vector sums(features_);
  for (Index strip = 0; strip < strip_count(features_); ++strip) {
    const Index columns = strip_columns(strip, features_);
    const MatrixMap stored = feature_strip(strip);
    Eigen::ArrayXd total = Eigen::ArrayXd::Zero(columns);
    for (Index i = 0; i < strip * kStrip + columns; ++i) {
      const auto row = stored.row(i).head(columns).transpose().array();
      total += row * (row * reciprocals[i]);
    }
    sums.segment(strip * kStrip, columns) = total;
  }
  return sums;
}

bool SqrtSolver::is_definite() const {
  const Vector values = pivots();
  return values.allFinite() && (values.array() > 0).all() && target_strips_.allFinite();
}

Matrix SqrtSolver::target_columns() const {
  Matrix columns(features_, targets_);
  for (Index strip = 0; strip < strip_count(targets_); ++strip) {
    const Index width = strip_columns(strip, targets_);
    columns.middleCols(strip * kStrip, width) = target_strip(strip).topLeftCorner(features_, width);
  }
  return columns;
}

void SqrtSolver::set_target_columns(const Matrix& columns) {
  targets_ = columns.cols();
  target_strips_.setZero(round_up(features_, kPivots) * round_up(targets_, kPadding));
  for (Index strip = 0; strip < strip_count(targets_); ++strip) {
    const Index width = strip_columns(strip, targets_);
    target_strip(strip).topLeftCorner(features_, width) = columns.middleCols(strip * kStrip, width);
  }
}

void SqrtSolver::add_features(Index count, double alpha) {
  SqrtSolver wider(features_ + count, targets_, alpha);
  for (Index i = 0; i < features_; ++i) {
    for (Index j = i; j < features_; ++j) wider.entry(i, j) = entry(i, j);
  }
  wider.set_target_columns(with_zero_columns(target_columns().transpose(), count).transpose());
  wider.residual_ = residual_;
  *this = wider;
}

void SqrtSolver::select_targets(const Selection& selection) {
  set_target_columns(select_columns(target_columns(), selection));
  residual_ = select_columns(residual_, selection);
}

void SqrtSolver::archive(Archive archive) {
  // The upper triangle, row by row.
  RowVector packed(features_ * (features_ + 1) / 2);
  const auto for_entries = [&](auto&& visit) {
    Index at = 0;
    for (Index i = 0; i < features_; ++i) {
      for (Index j = i; j < features_; ++j) visit(packed[at++], entry(i, j));
    }
  };
  Matrix columns = target_columns();
  if (!archive.loading()) for_entries([](double& to, double from) { to = from; });
  archive.field("factor", packed);
  archive.field("targets", columns);
  archive.field("residual", residual_);
  if (!archive.loading()) return;
  for_entries([](double from, double& to) { to = from; });
  set_target_columns(columns);
  archive.require(is_definite(), "factor", "is not positive definite");
}

}  // namespace kforward
