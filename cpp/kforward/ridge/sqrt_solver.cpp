#include "kforward/ridge/sqrt_solver.hpp"

#include <algorithm>

#include "kforward/kernels/cholesky.hpp"
#include "kforward/kernels/product.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/linalg.hpp"

namespace kforward {

using kernels::block_of;
using kernels::kStrip;
using kernels::kSweepRows;

SqrtSolver::SqrtSolver(Index features, Index targets, double alpha)
    : features_(features), s_(features, targets, alpha) {}

SqrtSolver::SqrtSolver(const Vector& priors, Index targets)
    : SqrtSolver(priors.size(), targets, 1) {
  for (Index j = 0; j < features_; ++j) s_(j, j) = priors[j];
}

kernels::Sweep SqrtSolver::sweep(kernels::BlockIn rows, kernels::BlockOut signal, double* leverages,
                                 Precision precision) const {
  const Index size = kernels::Sweep::scratch_size(features_, rows.rows, precision);
  return {rows, signal, leverages, rotations_.vector(size).data()};
}

void SqrtSolver::learn(const Batch& batch, RowForecast before, const Projection*, Precision allowed,
                       Team& team) {
  const auto& [rows, targets, weights] = batch;
  const kernels::BlockIn all = block_of(rows);
  for (Index first = 0, count; first < all.rows; first += count) {
    count = std::min(kernels::kSweepRowsInSingle, all.rows - first);
    const bool single = allowed == Precision::kSingle &&
                        suits_single(all.middle_rows(first, count), weights + first);
    if (!single) count = std::min(kSweepRows, count);
    const Precision precision = single ? Precision::kSingle : Precision::kDouble;
    kernels::learn_rows(
        s_.view(),
        sweep(all.middle_rows(first, count), block_of(before.signal).middle_rows(first, count),
              before.leverage + first, precision),
        {block_of(targets).middle_rows(first, count), weights + first, precision}, team);
  }
}

// Rounding errors grow with the root of the pivots' ratio, which this keeps to about three of
// single precision's seven digits. The other limits keep every product inside its range.
bool SqrtSolver::suits_single(kernels::BlockIn rows, const double* weights) const {
  constexpr Index kFewestRows = 16;  // Fewer do not repay converting S.
  if (rows.rows < kFewestRows) return false;
  const Vector values = pivots();
  double value = 0;
  for (Index i = 0; i < rows.rows; ++i) {
    value = std::max(value, kernels::largest_size(rows.row(i), rows.cols));
  }
  const double weight = *std::max_element(weights, weights + rows.rows);
  const double largest = std::max(values.maxCoeff(), weight * value * value);
  return value < 1e8 && weight > 1e-12 && weight < 1e12 && largest < 1e20 &&
         values.minCoeff() > std::max(1e-7 * largest, 1e-12);
}

Vector SqrtSolver::root_pivots() const {
  Vector roots = pivots();
  kernels::sqrt(roots.data(), roots.size());
  return roots;
}

void SqrtSolver::substitute(const MatrixIn& rows, RowForecast out, Matrix* root, Team& team) const {
  const Vector scales = root ? root_pivots() : Vector();
  for (Index first = 0; first < rows.rows(); first += kSweepRows) {
    const Index count = std::min(kSweepRows, rows.rows() - first);
    kernels::forecast_rows(
        s_.view(),
        sweep(block_of(rows).middle_rows(first, count),
              block_of(out.signal).middle_rows(first, count), out.leverage + first),
        root ? block_of(*root).middle_rows(first, count) : kernels::BlockOut(), scales.data(),
        team);
  }
}

void SqrtSolver::forecast(const MatrixIn& rows, RowForecast out, Team& team) const {
  substitute(rows, out, nullptr, team);
}

Projection SqrtSolver::project(const MatrixIn& rows, Team& team) const {
  Projection batch{Matrix(rows.rows(), targets()), {}, Matrix(rows.rows(), features_), true};
  Vector leverages(rows.rows());
  substitute(rows, {batch.signal, leverages.data()}, &batch.image, team);
  batch.gram = symmetric_product(batch.image, batch.image, Form::kTransposeRight, team);
  return batch;
}

Matrix SqrtSolver::root_of(const MatrixIn& rows, Team& team) const {
  Matrix signal(rows.rows(), targets());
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
  const kernels::BlockOut all = block_of(right);
  for (Index strip = kernels::strip_count(features_) - 1; strip >= 0; --strip) {
    const kernels::BlockIn stored = s_.view().feature_strip(strip);
    const Index left = strip * kStrip, columns = kernels::strip_columns(strip, features_);
    const kernels::BlockOut solved = all.middle_rows(left, columns);
    kernels::solve(stored.part(left, 0, columns, columns), kernels::Triangle::kUpper, solved);
    add_product(all.middle_rows(0, left), stored.part(0, 0, left, columns), solved, -1.0, team);
  }
  return right;
}

// R = D^(−1/2)·S, so R⁻¹Z = S⁻¹·D^(1/2)·Z.
Matrix SqrtSolver::gain(const Projection& batch, const MatrixIn& z, Team& team) const {
  Matrix right = product(batch.image, z, Form::kTransposeLeft, team);
  scale_rows(right, root_pivots().data());
  return back_substitute(std::move(right), team);
}

Matrix SqrtSolver::coefficients(Team& team) const {
  return back_substitute(s_.target_columns(), team);
}

Matrix SqrtSolver::inverse(Team& team) const {
  Matrix right = Matrix::Zero(features_, features_);
  for (Index j = 0; j < features_; ++j) right(j, j) = std::sqrt(s_(j, j));
  const Matrix root = back_substitute(std::move(right), team);
  return symmetric_product(root, root, Form::kTransposeRight, team);
}

Matrix SqrtSolver::root_targets() const {
  Matrix root = s_.target_columns();
  scale_rows(root, Vector(root_pivots().cwiseInverse()).data());
  return root;
}

void SqrtSolver::add_to_targets(const MatrixIn& rows, const MatrixIn& changes,
                                const RowVector& squares, Team& team) {
  Matrix root = root_targets();
  RowVector residuals = residual() + squares + column_squares(root);
  add_product(root, root_of(rows, team), changes, Form::kTransposeLeft, 1.0, team);
  residuals -= column_squares(root);
  scale_rows(root, root_pivots().data());
  s_.set_target_columns(root);
  s_.residuals() = residuals;
}

void SqrtSolver::add_target(Index from, Index to, double product) {
  const Matrix root = root_targets();
  s_.residuals()[to] += residual()[from] + 2 * (product - root.col(from).dot(root.col(to)));
  Matrix columns = s_.target_columns();
  columns.col(to) += columns.col(from);
  s_.set_target_columns(columns);
}

Matrix SqrtSolver::explained(Entries entries, Team& team) const {
  return square_of(root_targets(), entries, team);
}

// Learns d rows of which row i is zero before column i. fill(i, row) writes the rest of it.
template <class Fill>
void SqrtSolver::learn_triangle(const Fill& fill, kernels::BlockIn labels, const Vector& weights,
                                Team& team) {
  double leverages[kSweepRows];
  for (Index first = 0; first < features_; first += kSweepRows) {
    const Index count = std::min(kSweepRows, features_ - first);
    const kernels::BlockOut rows = block_of(rows_.matrix(count, features_));
    std::fill_n(rows.data, count * features_, 0.0);
    for (Index i = 0; i < count; ++i) fill(first + i, rows.row(i));
    kernels::learn_rows(s_.view(),
                        sweep(rows, block_of(signal_.matrix(count, targets())), leverages),
                        {labels.data ? labels.middle_rows(first, count) : labels,
                         weights.data() + first, Precision::kDouble, first},
                        team);
  }
}

// The prior is the rows e_j, with the penalties as weights and targets of 0.
void SqrtSolver::shift_prior(const Vector& changes, Team& team) {
  learn_triangle([](Index i, double* row) { row[i] = 1; }, {}, changes, team);
}

// The other state is the rows of its U, with weights D.
void SqrtSolver::absorb(const SqrtSolver& other, Team& team) {
  const Vector weights = other.pivots();
  Matrix labels = other.s_.target_columns();
  scale_rows(labels, Vector(weights.cwiseInverse()).data());
  const auto fill = [&](Index i, double* row) {
    other.s_.for_runs(i, [&](const double* run, Index left, Index length) {
      for (Index j = 0; j < length; ++j) row[left + j] = run[j] / weights[i];
    });
  };
  learn_triangle(fill, block_of(labels), weights, team);
  s_.residuals() += other.residual();
}

// R = D^(−1/2)·S
Matrix SqrtSolver::root_rows(Index first, Index count) const {
  Matrix root = Matrix::Zero(count, features_ - first);
  for (Index i = first; i < first + count; ++i) {
    const double scale = 1 / std::sqrt(s_(i, i));
    s_.for_runs(i, [&](const double* run, Index left, Index length) {
      kernels::add_multiple(&root(i - first, left - first), scale, run, length);
    });
  }
  return root;
}

std::optional<SqrtSolver> SqrtSolver::from_sums(const StripReader& read, const Matrix& cross,
                                                const RowVector& squares, Precision precision,
                                                Team& team) {
  const Index features = cross.rows();
  SqrtSolver made(features, cross.cols(), 1.0);
  made.s_.set_target_columns(cross);
  const kernels::Strips strips = made.s_.view();
  const double passing = 10 * static_cast<double>(features * features);
  team.run(kernels::strip_count(features), passing, [&](Index strip) {
    const kernels::BlockOut own = strips.feature_strip(strip);
    const Index left = strip * kStrip, columns = kernels::strip_columns(strip, features);
    read(left, MatrixMap(own.data, own.rows, own.cols).topLeftCorner(left + columns, columns));
  });
  if (!kernels::cholesky(strips, precision, team)) return std::nullopt;
  made.s_.residuals() = squares - made.s_.target_columns().cwiseAbs2().colwise().sum();
  const Vector roots = made.pivots();  // S is R with each row times its first entry.
  team.run(strips.count(), passing, [&](Index strip) {
    const kernels::BlockOut own = strips[strip];
    scale_rows(MatrixMap(own.data, std::min(features, own.rows), own.cols), roots.data());
  });
  return made;
}

void SqrtSolver::restart_feature(Index feature, double prior) {
  for (Index j = 0; j < features_; ++j) s_(std::min(j, feature), std::max(j, feature)) = 0;
  for (Index t = 0; t < targets(); ++t) s_.view().target_strip(t / kStrip)(feature, t % kStrip) = 0;
  s_(feature, feature) = prior;
}

// A new state learns the rows of U with weights D, as in absorb(). They bring the old priors along.
SqrtSolver SqrtSolver::selected(const Selection& places, const Vector& priors, Team& team) const {
  SqrtSolver made(priors, targets());
  const Vector weights = pivots(), reciprocals = weights.cwiseInverse();
  Matrix rows = Matrix::Zero(features_, priors.size()), labels = s_.target_columns();
  Vector twice = Vector::Zero(priors.size());
  for (Index j = 0; j < priors.size(); ++j) {
    const Index from = places.data()[j];
    if (from >= 0) twice[j] = -priors[j];
    for (Index i = 0; i <= from; ++i) rows(i, j) = s_(i, from) * reciprocals[i];
  }
  scale_rows(labels, reciprocals.data());
  made.add_rows({rows, labels, weights.data()}, team);
  made.shift_prior(twice, team);
  made.s_.residuals() += residual();
  return made;
}

Vector SqrtSolver::diagonal() const {
  const Vector reciprocals = pivots().cwiseInverse();
  Vector sums = Vector::Zero(features_);
  for (Index strip = 0; strip < kernels::strip_count(features_); ++strip) {
    const kernels::BlockOut stored = s_.view().feature_strip(strip);
    const Index left = strip * kStrip, columns = kernels::strip_columns(strip, features_);
    for (Index i = 0; i < left + columns; ++i) {
      const double *row = stored.row(i), reciprocal = reciprocals[i];
      for (Index j = 0; j < columns; ++j) sums[left + j] += row[j] * (row[j] * reciprocal);
    }
  }
  return sums;
}

bool SqrtSolver::is_definite() const {
  for (Index j = 0; j < features_; ++j) {
    if (!(s_(j, j) > 0 && s_(j, j) < HUGE_VAL)) return false;
  }
  return s_.targets_are_finite();
}

void SqrtSolver::add_features(Index count, double alpha) {
  StripMatrix wider(features_ + count, targets(), alpha);
  for (Index i = 0; i < features_; ++i) {
    for (Index j = i; j < features_; ++j) wider(i, j) = s_(i, j);
  }
  wider.set_target_columns(s_.target_columns());
  wider.residuals() = residual();
  s_ = std::move(wider);
  features_ += count;
}

void SqrtSolver::select_targets(const Selection& selection) {
  const RowVector residuals = select_columns(residual(), selection);
  s_.set_target_columns(select_columns(s_.target_columns(), selection));
  s_.residuals() = residuals;
}

void SqrtSolver::archive(Archive archive) {
  // The upper triangle, row by row.
  RowVector packed(features_ * (features_ + 1) / 2);
  // Calls copy(in the factor, in the saved array, count) for each run of numbers.
  const auto for_runs = [&](const auto& copy) {
    double* saved = packed.data();
    for (Index i = 0; i < features_; saved += features_ - i++)
      s_.for_runs(
          i, [&](double* run, Index left, Index count) { copy(run, saved + left - i, count); });
  };
  Matrix columns = s_.target_columns();
  if (!archive.loading())
    for_runs([](double* own, double* saved, Index count) { std::copy_n(own, count, saved); });
  archive.field("factor", packed);
  archive.field("targets", columns);
  archive.field("residual", s_.residuals());
  if (!archive.loading()) return;
  for_runs([](double* own, double* saved, Index count) { std::copy_n(saved, count, own); });
  s_.set_target_columns(columns);
  archive.require(is_definite(), "factor", "is not positive definite");
}

}  // namespace kforward
