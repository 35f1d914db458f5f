#include "kforward/ridge/dual_solver.hpp"

#include "kforward/linalg/matrices.hpp"

namespace kforward {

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
      std::copy_n(&scaled(i, 0), scaled.cols(), &rows_(size_, 0));
      std::copy_n(&steps.errors(i, 0), solved_.cols(), &solved_(size_++, 0));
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

Projection DualSolver::project(const MatrixIn& rows, Team& team) const {
  Matrix known = overlaps(rows, team);
  Projection batch{product(known, solved(), Form::kTransposeLeft, team), {}, rows / alpha_};
  solve_lower_transposed(lower(), known, team);
  add_product(batch.image, known, this->rows(), Form::kTransposeLeft, -1 / alpha_, team);
  batch.gram = symmetric_product(batch.image, rows, Form::kTransposeRight, team);
  return batch;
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
