#include "kforward/ridge/dual_solver.hpp"

#include <cstring>

#include "kforward/base/pages.hpp"
#include "kforward/kernels/nodes.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"
#include "kforward/linalg/random.hpp"

namespace kforward {
namespace {

// Rounds of rotations of random pairs, until each row is a mixture of about all. Their seed is a
// hash of the rows, and is not kept.
void mix_rows(Matrix& rows, Matrix& targets) {
  std::uint64_t seed = 0;
  for (const double squares : row_squares(rows)) {
    std::uint64_t bits;
    std::memcpy(&bits, &squares, sizeof bits);
    seed = Random(seed ^ bits).next();
  }
  struct Turn {
    Index a, b;
    double cosine, sine;
  };
  Random random(seed);
  std::vector<Turn> turns;
  Selection order = after_first(rows.rows(), {});
  for (std::size_t reach = 1; reach < 8 * order.size(); reach *= 2) {
    random.shuffle(order);
    for (std::size_t i = 1; i < order.size(); i += 2) {
      const double share = 0.25 + 0.5 * random.uniform();
      turns.push_back({order[i - 1], order[i], std::sqrt(share), std::sqrt(1 - share)});
    }
  }
  constexpr Index kColumns = 128;  // Which stay in the cache through all the rounds.
  for (Matrix* all : {&rows, &targets}) {
    for (Index left = 0; left < all->cols(); left += kColumns) {
      const Index width = std::min(kColumns, all->cols() - left);
      for (const Turn& own : turns)
        kernels::turn(&(*all)(own.a, left), &(*all)(own.b, left), own.cosine, own.sine, width);
    }
  }
}

}  // namespace

DualSolver::DualSolver(Index features, Index targets, double alpha)
    : alpha_(alpha),
      sizes_(Vector::Ones(features)),
      rows_(0, features),
      solved_(0, targets),
      residual_(RowVector::Zero(targets)) {}

DualSolver::DualSolver(Matrix rows, Matrix targets, double alpha)
    : DualSolver(rows.cols(), targets.cols(), alpha) {
  mix_rows(rows, targets);
  size_ = rows.rows();
  rows_ = std::move(rows);
  solved_ = std::move(targets);
}

DualSolver::DualSolver(ByteRows rows, Matrix targets, Matrix kernel, double alpha,
                       Precision precision, Team& team)
    : DualSolver(rows.bytes.cols(), targets.cols(), alpha) {
  size_ = rows.bytes.rows();
  squares_ = diagonal_of(kernel).sum();
  bytes_ = std::make_shared<const ByteRows>(std::move(rows));
  if (precision == Precision::kDouble) drop_bytes();
  lower_ = std::move(kernel);
  // A smaller λ would be lost in the kernel's rounding.
  add_to_diagonal(lower_, std::max(alpha, 1e-13 * squares_));
  if (!cholesky(lower_, team, precision) && !cholesky(lower_, team))
    throw NumericalError("The rows' kernel is indefinite. Use a larger alpha.");
  solved_.setZero(size_, targets.cols());
  add_to_targets(std::move(targets), team);
}

void DualSolver::add_to_targets(Matrix changes, Team& team) {
  solve_lower(lower(), changes, team);
  add_scaled(solved_.topRows(size_), changes, 1);
  residual_ = alpha_ * column_squares(solved());
}

Matrix DualSolver::scaled(Matrix rows) const {
  scale_columns(rows, scales().data());
  return rows;
}

void DualSolver::widen(Index first, MatrixOut out) const {
  for (Index i = 0; i < out.rows(); ++i) {
    kernels::expand_bytes(&bytes_->bytes(first + i, 0), out.cols(), bytes_->zeros.data(),
                          bytes_->steps.data(), &out(i, 0));
  }
}

Matrix DualSolver::all_rows() const {
  Matrix all = large<Matrix>(size_, sizes_.size());
  widen(0, all.topRows(byte_rows()));
  all.bottomRows(size_ - byte_rows()) = rows();
  return all;
}

void DualSolver::drop_bytes() {
  if (bytes_) rows_ = all_rows();
  bytes_.reset();
}

MatrixIn DualSolver::rows() const { return rows_.topRows(size_ - byte_rows()); }
MatrixIn DualSolver::lower() const { return lower_.topLeftCorner(size_, size_); }
MatrixIn DualSolver::solved() const { return solved_.topRows(size_); }

void DualSolver::reserve(Index count) {
  if (size_ + count <= byte_rows() + rows_.rows()) return;
  const Index room = round_up(size_ + count + (size_ - byte_rows()) / 8 + byte_rows() / 32, 64);
  enlarge(rows_, room - byte_rows(), rows_.cols());
  enlarge(lower_, room, room);
  enlarge(solved_, room, solved_.cols());
}

Matrix DualSolver::overlaps(const MatrixIn& rows, Team& team) const {
  Matrix result = Matrix::Zero(size_, rows.rows());
  // For a lone row, the widened ones should stay in the cache.
  Matrix block(std::min(byte_rows(), rows.rows() > 4 ? Index{384} : Index{8}), sizes_.size());
  for (Index first = 0; first < byte_rows(); first += block.rows()) {
    const Index count = std::min(block.rows(), byte_rows() - first);
    widen(first, block.topRows(count));
    add_product(result.middleRows(first, count), block.topRows(count), rows, Form::kTransposeRight,
                1.0, team);
  }
  add_product(result.bottomRows(size_ - byte_rows()), this->rows(), rows, Form::kTransposeRight,
              1.0, team);
  solve_lower(lower(), result, team);
  return result;
}

Matrix DualSolver::sums_of_bytes(const MatrixIn& shares, Team& team) const {
  const Matrix by_column = transposed(shares.topRows(byte_rows()));
  Matrix sums = rounded_product(by_column, bytes_->bytes, team);
  scale_columns(sums, bytes_->steps.data());
  for (Index t = 0; t < sums.rows(); ++t)
    kernels::add_multiple(&sums(t, 0), by_column.row(t).sum(), bytes_->zeros.data(), sums.cols());
  return sums;
}

// Each row that has weight extends L by one.
void DualSolver::learn(const Batch& batch, RowForecast before, const Projection*, Precision,
                       Team& team) {
  constexpr Index kRowsAtOnce = 256;
  for (Index first = 0; first < batch.size(); first += kRowsAtOnce) {
    const Batch block = batch.part(first, std::min(kRowsAtOnce, batch.size() - first));
    const Matrix known = overlaps(block.rows, team), scaled = block.scaled_rows();
    Matrix gram = symmetric_product(block.rows, block.rows, Form::kTransposeRight, team);
    add_symmetric_product(gram, known, known, Form::kTransposeLeft, -1.0, team);
    const Elimination steps(gram, product(known, solved(), Form::kTransposeLeft, team), alpha_,
                            block, before.part(first, block.size()), residual_);
    reserve(block.size());
    squares_ += sum_of_squares(scaled);
    const Selection weighted = block.weighted();
    for (const Index i : weighted) {
      const double root = std::sqrt(block.weights[i]);
      double* to = &lower_(size_, 0);
      for (Index k = 0; k < known.rows(); ++k) *to++ = root * known(k, i);
      for (const Index* j = weighted.data(); to <= &lower_(size_, size_); ++j)
        *to++ = root * steps.lower(i, *j) / steps.roots[*j];
      std::copy_n(&scaled(i, 0), scaled.cols(), &rows_(size_ - byte_rows(), 0));
      std::copy_n(&steps.errors(i, 0), solved_.cols(), &solved_(size_++, 0));
    }
  }
}

void DualSolver::forecast(const MatrixIn& given, RowForecast out, Team& team) const {
  const Matrix rows = scaled(given), known = overlaps(rows, team);
  out.signal = product(known, solved(), Form::kTransposeLeft, team);
  const Vector squares = row_squares(rows);
  const RowVector explained = column_squares(known);
  for (Index i = 0; i < rows.rows(); ++i)
    out.leverage[i] = std::max(0.0, squares[i] - explained[i]) / alpha_;
}

Projection DualSolver::project(const MatrixIn& given, Team& team) const {
  const Matrix rows = scaled(given);
  Matrix known = overlaps(rows, team);
  Projection batch{product(known, solved(), Form::kTransposeLeft, team), {}, rows / alpha_};
  solve_lower_transposed(lower(), known, team);
  if (bytes_) add_scaled(batch.image, sums_of_bytes(known, team), -1 / alpha_);
  add_product(batch.image, known.bottomRows(size_ - byte_rows()), this->rows(),
              Form::kTransposeLeft, -1 / alpha_, team);
  batch.gram = symmetric_product(batch.image, rows, Form::kTransposeRight, team);
  batch.image = scaled(std::move(batch.image));
  return batch;
}

Matrix DualSolver::coefficients(Team& team) const {
  Matrix shares = solved();
  solve_lower_transposed(lower(), shares, team);
  Matrix theta =
      bytes_ ? transposed(sums_of_bytes(shares, team)) : Matrix::Zero(sizes_.size(), shares.cols());
  add_product(theta, rows(), shares.bottomRows(size_ - byte_rows()), Form::kTransposeLeft, 1.0,
              team);
  scale_rows(theta, scales().data());
  return theta;
}

Matrix DualSolver::inverse(Team& team) const {
  const Matrix known = overlaps(identity(rows_.cols()), team);
  Matrix result = 1 / alpha_ * identity(rows_.cols());
  add_symmetric_product(result, known, known, Form::kTransposeLeft, -1 / alpha_, team);
  scale_rows(result, scales().data());
  return scaled(std::move(result));
}

// θᵀAθ = YᵀY − λTᵀT.
Matrix DualSolver::explained(Entries entries, Team& team) const {
  Matrix result = square_of(targets(team), entries, team);
  add_scaled(result, square_of(solved(), entries, team), -alpha_);
  return result;
}

Matrix DualSolver::targets(Team& team) const {
  return is_factored() ? product(lower(), solved(), Form::kPlain, team) : Matrix(solved());
}

Matrix DualSolver::kernel(Team& team) const {
  constexpr Index kColumns = 128;
  Matrix result = Matrix::Zero(size_, size_);
  for (Index first = 0; first < size_; first += kColumns) {
    const Index rest = size_ - first;
    const MatrixIn columns = lower_.block(first, first, rest, std::min(kColumns, rest));
    add_lower_product(result.bottomRightCorner(rest, rest), columns, columns, Form::kTransposeRight,
                      1.0, team);
  }
  return result;
}

std::optional<DualSolver::Refactored> DualSolver::at_alpha(double alpha, Matrix kernel,
                                                           Matrix targets, Team& team) const {
  add_to_diagonal(kernel, alpha - alpha_);
  if (size_ > 0) {
    if (!cholesky(kernel, team)) return std::nullopt;
    solve_lower(kernel, targets, team);
  }
  RowVector residual = alpha * column_squares(targets);
  return Refactored{std::move(kernel), std::move(targets), std::move(residual)};
}

bool DualSolver::set_penalties(double alpha, const Vector& penalties, Team& team) {
  drop_bytes();
  const Vector sizes = penalties / alpha;
  Vector changes = sizes_.cwiseQuotient(sizes);
  // Sizes that were measured again differ by rounding.
  const bool is_alike =
      is_factored() && changes.minCoeff() > 1 - 1e-13 && changes.maxCoeff() < 1 + 1e-13;
  Matrix sums, given = targets(team);
  if (is_alike) {
    sums = kernel(team);
  } else {
    kernels::sqrt(changes.data(), changes.size());
    scale_columns(rows_.topRows(size_), changes.data());
    sizes_ = sizes;
    sums = Matrix::Zero(size_, size_);
    add_lower_product(sums, rows(), rows(), Form::kTransposeRight, 1.0, team);
    squares_ = diagonal_of(sums).sum();
    add_to_diagonal(sums, alpha_ = alpha);
  }
  std::optional<Refactored> changed;
  if (is_accurate(alpha, 0)) changed = at_alpha(alpha, std::move(sums), given, team);
  rows_.conservativeResize(size_, Eigen::NoChange);
  lower_ = changed ? std::move(changed->lower) : Matrix();
  solved_ = changed ? std::move(changed->solved) : std::move(given);
  if (changed) residual_ = std::move(changed->residual);
  alpha_ = alpha;
  return changed.has_value();
}

Vector DualSolver::feature_squares() const {
  return sizes_.cwiseProduct(
      (bytes_ ? column_squares(all_rows()) : column_squares(rows())).transpose());
}

SqrtSolver DualSolver::factor(Team& team) const {
  Matrix own = all_rows();
  scale_columns(own, Vector(sizes_.cwiseSqrt()).data());
  SqrtSolver made(penalties(), residual_.size());
  const Vector ones = Vector::Ones(size_);
  made.add_rows({own, targets(team), ones.data()}, team);
  return made;
}

void DualSolver::add_features(Index count, double alpha) {
  drop_bytes();
  rows_ = with_zero_columns(rows_, count);
  sizes_.conservativeResize(rows_.cols());
  std::fill_n(sizes_.data() + sizes_.size() - count, count, alpha / alpha_);
}

void DualSolver::select_targets(const Selection& selection) {
  solved_ = select_columns(solved_, selection);
  residual_ = select_columns(residual_, selection);
}

void DualSolver::archive(Archive archive) {
  Matrix held = all_rows(), factor = lower(), targets = solved();
  archive.number("alpha", alpha_, kSmallestAlpha * 1e-10);
  archive.field("sizes", sizes_, 1e-300);
  archive.rows("rows", held);
  archive.require(held.rows() <= held.cols(), "rows", "has the wrong shape");
  factor.resize(held.rows(), held.rows());
  targets.resize(held.rows(), targets.cols());
  archive.field("factor", factor);
  archive.field("targets", targets);
  archive.field("residual", residual_);
  archive.require(has_positive_diagonal(factor), "factor", "is not positive definite");
  if (!archive.loading()) return;
  size_ = held.rows();
  squares_ = sum_of_squares(held);
  rows_ = std::move(held);
  lower_ = std::move(factor);
  solved_ = std::move(targets);
}

}  // namespace kforward
