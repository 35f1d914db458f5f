#include "kforward/ridge/dual_solver.hpp"

#include "kforward/linalg/linalg.hpp"

namespace kforward {

bool DualSolver::is_accurate(double alpha, double more_squares) const {
  // The trace of λI + ZZᵀ bounds its largest eigenvalue, and leverages are differences of that
  // size.
  double squares = more_squares;
  for (Index i = 0; i < size_; ++i) squares += lower_.row(i).head(i + 1).squaredNorm() - alpha_;
  return squares <= 1e7 * alpha;
}

void DualSolver::reserve(Index count) {
  if (size_ + count <= rows_.rows()) return;
  const Index room = round_up(size_ + count + size_ / 8, 64);
  rows_.conservativeResizeLike(Matrix::Zero(room, rows_.cols()));
  lower_.conservativeResizeLike(Matrix::Zero(room, room));
  solved_.conservativeResizeLike(Matrix::Zero(room, solved_.cols()));
}

Matrix DualSolver::overlaps(const MatrixIn& rows, Team& team) const {
  if (size_ == 0) return Matrix(0, rows.rows());
  Matrix result = product(this->rows(), rows, Form::kTransposeRight, team);
  if (rows.rows() > 1) {
    solve_lower(lower(), result, team);
    return result;
  }
  // Eigen's solver would pack all of L for this one column.
  VectorMap column(result.data(), size_);
  for (Index i = 0; i < size_; ++i) {
    column[i] = (column[i] - lower_.row(i).head(i).dot(column.head(i))) / lower_(i, i);
  }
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
    Matrix signal = Matrix::Zero(count, solved_.cols());
    if (old > 0) {
      add_symmetric_product(unexplained, known, known, Form::kTransposeLeft, -1.0, team);
      add_product(signal, known, solved(), Form::kTransposeLeft, 1.0, team);
    }
    reserve(count);
    Matrix added(count, count);  // The overlaps with the rows of this block that have weight.
    for (Index i = 0; i < count; ++i) {
      const Index own = size_ - old, rest = count - i;
      RowVector ahead = unexplained.row(i).tail(rest);
      for (Index k = 0; k < own; ++k) {
        ahead -= added(k, i) * added.row(k).tail(rest);
        signal.row(i) += added(k, i) * solved_.row(old + k);
      }
      const double spread = std::max(0.0, ahead[0]), weight = weights[first + i];
      before.signal.row(first + i) = signal.row(i);
      before.leverage[first + i] = spread / alpha_;
      if (weight == 0) continue;
      const double root = std::sqrt(weight), pivot = std::sqrt(alpha_ + weight * spread);
      rows_.row(size_) = root * block.row(i);
      lower_.row(size_).head(old) = root * known.col(i).transpose();
      lower_.row(size_).segment(old, own) = root * added.col(i).head(own).transpose();
      lower_(size_, size_) = pivot;
      solved_.row(size_) = root / pivot * (targets.row(first + i) - signal.row(i));
      residual_ += alpha_ * solved_.row(size_).cwiseAbs2();
      added.row(own).tail(rest) = root / pivot * ahead;
      ++size_;
    }
  }
}

void DualSolver::forecast(const MatrixIn& rows, RowForecast out, Team& team) const {
  const Matrix known = overlaps(rows, team);
  out.signal.setZero();
  if (size_ > 0) add_product(out.signal, known, solved(), Form::kTransposeLeft, 1.0, team);
  for (Index i = 0; i < rows.rows(); ++i) {
    const double spread = rows.row(i).squaredNorm() - known.col(i).squaredNorm();
    out.leverage[i] = std::max(0.0, spread) / alpha_;
  }
}

// rows·η†
Matrix DualSolver::image_of(const MatrixIn& rows, Matrix overlaps, Team& team) const {
  Matrix image = rows / alpha_;
  if (size_ == 0) return image;
  solve_lower_transposed(lower(), overlaps, team);
  add_product(image, overlaps, this->rows(), Form::kTransposeLeft, -1 / alpha_, team);
  return image;
}

Projection DualSolver::project(const MatrixIn& rows, Team& team) const {
  const Matrix known = overlaps(rows, team);
  Projection batch{Matrix::Zero(rows.rows(), solved_.cols()), {}, image_of(rows, known, team)};
  if (size_ > 0) add_product(batch.signal, known, solved(), Form::kTransposeLeft, 1.0, team);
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
  if (size_ == 0) return Matrix::Zero(rows_.cols(), solved_.cols());
  Matrix shares = solved();
  solve_lower_transposed(lower(), shares, team);
  return product(rows(), shares, Form::kTransposeLeft, team);
}

Matrix DualSolver::inverse(Team& team) const {
  const Matrix identity = Matrix::Identity(rows_.cols(), rows_.cols());
  const Matrix image = image_of(identity, overlaps(identity, team), team);
  return image.selfadjointView<Eigen::Lower>();
}

// θᵀAθ = YᵀY − λTᵀT.
Matrix DualSolver::explained(Team& team) const {
  if (size_ == 0) return Matrix::Zero(solved_.cols(), solved_.cols());
  const Matrix given = targets(team);
  Matrix result = symmetric_product(given, given, Form::kTransposeLeft, team);
  add_symmetric_product(result, solved(), solved(), Form::kTransposeLeft, -alpha_, team);
  return result;
}

Matrix DualSolver::targets(Team& team) const {
  return size_ > 0 ? product(lower(), solved(), Form::kPlain, team) : Matrix(solved());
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
  RowVector sums = RowVector::Constant(rows_.cols(), alpha_);
  for (Index i = 0; i < size_; ++i) sums += rows_.row(i).cwiseAbs2();
  return sums.transpose();
}

std::optional<DualSolver::Refactored> DualSolver::at_alpha(double alpha, Matrix kernel,
                                                           Matrix targets, Team& team) const {
  kernel.diagonal().array() += alpha - alpha_;
  if (size_ > 0) {
    if (!cholesky(kernel, team)) return std::nullopt;
    solve_lower(kernel, targets, team);
  }
  RowVector residual = alpha * targets.cwiseAbs2().colwise().sum();
  return Refactored{std::move(kernel), std::move(targets), std::move(residual)};
}

void DualSolver::set_alpha(double alpha, Team& team) {
  const Refactored changed = at_alpha(alpha, kernel(team), targets(team), team).value();
  lower_.topLeftCorner(size_, size_) = changed.lower;
  solved_.topRows(size_) = changed.solved;
  residual_ = changed.residual;
  alpha_ = alpha;
}

void DualSolver::add_features(Index count, double) { rows_ = with_zero_columns(rows_, count); }

void DualSolver::select_targets(const Selection& selection) {
  solved_ = select_columns(solved_, selection);
  residual_ = select_columns(residual_, selection);
}

void DualSolver::archive(Archive archive) {
  Matrix held = rows();
  archive.number("alpha", alpha_, kSmallestAlpha * 1e-10);
  archive.rows("rows", held);
  archive.require(held.rows() <= held.cols(), "rows", "has the wrong shape");
  if (archive.loading()) {
    size_ = 0;
    reserve(held.rows());
    size_ = held.rows();
    rows_.topRows(size_) = held;
  }
  auto factor = lower_.topLeftCorner(size_, size_);
  auto targets = solved_.topRows(size_);
  archive.field("factor", factor);
  archive.field("targets", targets);
  archive.field("residual", residual_);
  archive.require((factor.diagonal().array() > 0).all(), "factor", "is not positive definite");
}

}  // namespace kforward
