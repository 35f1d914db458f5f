#include "kforward/ridge/solver.hpp"

#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {

Matrix Solver::square_of(const MatrixIn& root, Entries entries, Team& team) {
  if (entries == Entries::kDiagonal) return column_squares(root);
  return symmetric_product(root, root, Form::kTransposeLeft, team);
}

void Solver::add_rows(const Batch& batch, Team& team) {
  Matrix signal(batch.size(), batch.targets.cols());
  Vector leverage(batch.size());
  learn(batch, {signal, leverage.data()}, nullptr, Precision::kDouble, team);
}

Matrix Solver::cross(const MatrixIn& left, const MatrixIn& right, const Projection* known,
                     Team& team) const {
  if (known) return product(left, known->image, Form::kTransposeRight, team);
  return product(project(left, team).image, right, Form::kTransposeRight, team);
}

Matrix Solver::gain(const Projection& batch, const MatrixIn& z, Team& team) const {
  return product(batch.image, z, Form::kTransposeLeft, team);
}

Elimination::Elimination(const Matrix& gram, const Matrix& signal, double noise, const Batch& batch,
                         RowForecast before, RowVector& residual)
    : lower(identity(batch.size())), roots(batch.size()), errors(batch.size(), signal.cols()) {
  // A row is [G, signal] until it is learned, and then [G, −error], both as of that moment.
  Matrix table = side_by_side(gram, signal);
  const Index count = batch.size();
  Vector factors(count);
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < i; ++j) factors[j] = -(lower(i, j) = table(j, i) * roots[j] * roots[j]);
    kernels::add_rows(&table(i, i), factors.data(),
                      kernels::block_of(table).part(0, i, i, table.cols() - i));
    const double spread = std::max(table(i, i), 0.0), weight = batch.weights[i];
    is_definite &= table(i, i) * weight > -1e-8 * noise;
    roots[i] = std::sqrt(weight / (noise + weight * spread));
    before.leverage[i] = spread / noise;
    for (Index j = 0; j < errors.cols(); ++j) {
      double& own = table(i, count + j);
      before.signal(i, j) = own;
      own -= batch.targets(i, j);
      errors(i, j) = -roots[i] * own;
      residual[j] += noise * errors(i, j) * errors(i, j);
    }
  }
}

}  // namespace kforward
