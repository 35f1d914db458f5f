#include "kforward/ridge/dual_solver.hpp"

#include "kforward/kernels/product.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {

using kernels::block_of;

DualSolver::DualSolver(Index features, Index targets, double alpha)
    : alpha_(alpha), rows_(0, features), solved_(0, targets), residual_(RowVector::Zero(targets)) {}

MatrixIn DualSolver::rows() const { return rows_.topRows(size_); }
MatrixIn DualSolver::lower() const { return lower_.topLeftCorner(size_, size_); }
MatrixIn DualSolver::solved() const { return solved_.topRows(size_); }

void DualSolver::reserve(Index count) {
  if (size_ + count <= rows_.rows()) return;
  const Index room = round_up(size_ + count + size_ / 8, 64);
  enlarge(rows_, room, rows_.cols());
  enlarge(lower_, room, room);
  enlarge(solved_, room, solved_.cols());
}

Matrix DualSolver::overlaps(const MatrixIn& rows, Team& team) const {
  Matrix result = product(this->rows(), rows, Form::kTransposeRight, team);
  solve_lower(lower(), result, team);
  return result;
}

// Each row extends L by one. `unexplained` is λ·Xη†Xᵀ for the rows still to come.
void DualSolver::learn(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                       RowForecast before, const Projection*, Precision, Team& team) {
  constexpr Index kRowsAtOnce = 256;
  for (Index first = 0; first < rows.rows(); first += kRowsAtOnce) {
    const Index count = std::min(kRowsAtOnce, rows.rows() - first), old = size_;
    const MatrixIn block = rows.middleRows(first, count);
    const Matrix known = overlaps(block, team);
    Matrix unexplained = symmetric_product(block, block, Form::kTransposeRight, team);
    add_symmetric_product(unexplained, known, known, Form::kTransposeLeft, -1.0, team);
    Matrix signal = product(known, solved(), Form::kTransposeLeft, team);
    reserve(count);
    Matrix added(count, count);  // The overlaps with the rows of this block that have weight.
    for (Index i = 0; i < count; ++i) {
      const Index own = size_ - old, rest = count - i;
      const kernels::BlockIn earlier = block_of(added).part(0, i, own, 1).transposed();
      kernels::add_product(block_of(unexplained).part(i, i, 1, rest), earlier,
                           block_of(added).part(0, i, own, rest), -1.0);
      kernels::add_product(block_of(signal).middle_rows(i, 1), earlier,
                           block_of(solved_).middle_rows(old, own), 1.0);
      const double spread = std::max(0.0, unexplained(i, i)), weight = weights[first + i];
      std::copy_n(&signal(i, 0), signal.cols(), &before.signal(first + i, 0));
      before.leverage[first + i] = spread / alpha_;
      if (weight == 0) continue;
      const double root = std::sqrt(weight), pivot = std::sqrt(alpha_ + weight * spread),
                   gain = root / pivot;
      for (Index j = 0; j < block.cols(); ++j) rows_(size_, j) = root * block(i, j);
      squares_ += sum_of_squares(rows_.middleRows(size_, 1));
      for (Index k = 0; k < old; ++k) lower_(size_, k) = root * known(k, i);
      for (Index k = 0; k < own; ++k) lower_(size_, old + k) = root * added(k, i);
      lower_(size_, size_) = pivot;
      for (Index j = 0; j < signal.cols(); ++j) {
        const double value = solved_(size_, j) = gain * (targets(first + i, j) - signal(i, j));
        residual_[j] += alpha_ * (value * value);
      }
      for (Index k = i; k < count; ++k) added(own, k) = gain * unexplained(i, k);
      ++size_;
    }
  }
}

void DualSolver::forecast(const MatrixIn& rows, RowForecast out, Team& team) const {
  const Matrix known = overlaps(rows, team);
  out.signal = product(known, solved(), Form::kTransposeLeft, team);
  const Vector squares = row_squares(rows);
  const RowVector explained = column_squares(known);
  for (Index i = 0; i < rows.rows(); ++i)
    out.leverage[i] = std::max(0.0, squares[i] - explained[i]) / alpha_;
}

// rows·η†
Matrix DualSolver::image_of(const MatrixIn& rows, Matrix overlaps, Team& team) const {
  Matrix image = rows / alpha_;
  solve_lower_transposed(lower(), overlaps, team);
  add_product(image, overlaps, this->rows(), Form::kTransposeLeft, -1 / alpha_, team);
  return image;
}

Projection DualSolver::project(const MatrixIn& rows, Team& team) const {
  const Matrix known = overlaps(rows, team);
  Projection batch{
      product(known, solved(), Form::kTransposeLeft, team), {}, image_of(rows, known, team)};
  batch.gram = symmetric_product(batch.image, rows, Form::kTransposeRight, team);
  return batch;
}

Matrix DualSolver::cross(const MatrixIn& left, const MatrixIn& right, const Projection* known,
                         Team& team) const {
  return product(left, known ? known->image : image_of(right, overlaps(right, team), team),
                 Form::kTransposeRight, team);
}

Matrix DualSolver::gain(const Projection& batch, const MatrixIn& z, Team& team) const {
  return product(batch.image, z, Form::kTransposeLeft, team);
}

Matrix DualSolver::coefficients(Team& team) const {
  Matrix shares = solved();
  solve_lower_transposed(lower(), shares, team);
  return product(rows(), shares, Form::kTransposeLeft, team);
}

Matrix DualSolver::inverse(Team& team) const {
  const Matrix known = overlaps(identity(rows_.cols()), team);
  Matrix result = 1 / alpha_ * identity(rows_.cols());
  add_symmetric_product(result, known, known, Form::kTransposeLeft, -1 / alpha_, team);
  return result;
}

// θᵀAθ = YᵀY − λTᵀT.
Matrix DualSolver::explained(Team& team) const {
  const Matrix given = targets(team);
  Matrix result = symmetric_product(given, given, Form::kTransposeLeft, team);
  add_symmetric_product(result, solved(), solved(), Form::kTransposeLeft, -alpha_, team);
  return result;
}

Matrix DualSolver::targets(Team& team) const {
  return product(lower(), solved(), Form::kPlain, team);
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

Vector DualSolver::diagonal() const {
  const RowVector squares = column_squares(rows());
  Vector sums(squares.size());
  for (Index j = 0; j < sums.size(); ++j) sums[j] = alpha_ + squares[j];
  return sums;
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

void DualSolver::set_alpha(double alpha, Team& team) {
  Refactored changed = at_alpha(alpha, kernel(team), targets(team), team).value();
  rows_.conservativeResize(size_, Eigen::NoChange);
  lower_ = std::move(changed.lower);
  solved_ = std::move(changed.solved);
  residual_ = std::move(changed.residual);
  alpha_ = alpha;
}

void DualSolver::add_features(Index count, double) { rows_ = with_zero_columns(rows_, count); }

void DualSolver::select_targets(const Selection& selection) {
  solved_ = select_columns(solved_, selection);
  residual_ = select_columns(residual_, selection);
}

void DualSolver::archive(Archive archive) {
  Matrix held = rows(), factor = lower(), targets = solved();
  archive.number("alpha", alpha_, kSmallestAlpha * 1e-10);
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
