#include "kforward/ridge/gram.hpp"

#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {

GramSums::GramSums(const Vector& priors, Index targets)
    : sums_(priors.size()),
      cross_(Matrix::Zero(priors.size(), targets)),
      squares_(RowVector::Zero(targets)),
      floors_(Vector::Zero(priors.size() + targets)) {
  for (Index j = 0; j < features(); ++j) sums_.row(j)[j] = floors_[j] = priors[j];
}

// The factor's rows have the same sums as those that it has learned, but for the residuals.
GramSums::GramSums(const SqrtSolver& factor, Team& team)
    : GramSums(Vector::Zero(factor.strips().features), factor.residual().size()) {
  constexpr Index kStep = 256;
  const Matrix targets = factor.root_targets();
  squares_ = factor.residual();
  for (Index first = 0; first < features(); first += kStep) {
    const Index count = std::min(kStep, features() - first);
    add(factor.root_rows(first, count), targets.middleRows(first, count), team);
  }
  raise_floors(factor);
}

void GramSums::add(const MatrixIn& rows, const MatrixIn& targets, Team& team) {
  sums_.add_squares(rows, 1, team);
  add_product(cross_.bottomRows(rows.cols()), rows, targets, Form::kTransposeLeft, 1.0, team);
  if (targets.cols() == 1 && targets.outerStride() == 1) {
    squares_[0] += kernels::dot(targets.data(), targets.data(), targets.rows());
  } else {
    squares_ += column_squares(targets);
  }
}

void GramSums::add(const Entries& row, const double* targets) {
  const Index m = squares_.size();
  for (auto a = row.begin(); a != row.end(); ++a) {
    const auto [i, x] = *a;
    double* const own = sums_.row(i);
    for (auto b = row.begin(); b <= a; ++b)
      (b->first <= i ? own[b->first] : sums_.row(b->first)[i]) += x * b->second;
    if (m == 1) {
      cross_(i, 0) += x * *targets;
    } else {
      kernels::add_multiple(&cross_(i, 0), x, targets, m);
    }
  }
  for (Index t = 0; t < m; ++t) squares_[t] += targets[t] * targets[t];
}

void GramSums::add(const GramSums& other) {
  sums_.add(other.sums_);
  add_scaled(cross_, other.cross_, 1);
  squares_ += other.squares_;
}

void GramSums::fade(double factor) {
  sums_.fade(factor);
  kernels::fade(cross_.data(), cross_.size(), factor);
  squares_ *= factor;
  floors_ *= factor;
}

// A λ that is given promises Ridge's own answer, to twelve digits. One that is chosen from the rows
// is itself far less certain than the ten that are left to it.
bool GramSums::is_certified(bool automatic, const double* more) const {
  constexpr double kSmallestResidualShare = 1e-6;
  const double smallest_pivot_share = automatic ? 1e-6 : 3e-4;
  for (Index j = 0, d = features(); j < floors_.size(); ++j) {
    const double squares = (j < d ? sums_.row(j)[j] : squares_[j - d]) + (more ? more[j] : 0.0);
    if (!(floors_[j] >= (j < d ? smallest_pivot_share : kSmallestResidualShare) * squares))
      return false;
  }
  return true;
}

void GramSums::raise_floors(const SqrtSolver& factor) {
  std::copy_n(factor.pivots().data(), features(), floors_.data());
  std::copy_n(factor.residual().data(), squares_.size(), floors_.data() + features());
}

std::optional<SqrtSolver> GramSums::factored(const double* changes, Team& team) const {
  const auto read = [&](Index left, MatrixOut strip) {
    const kernels::BlockOut to = kernels::block_of(strip);
    const double* rows[kernels::kStrip];
    for (Index j = 0; j < to.cols; ++j) rows[j] = sums_.row(left + j);
    for (Index i = 0; i < to.rows; ++i) {
      for (Index j = std::max<Index>(0, i - left); j < to.cols; ++j) to.row(i)[j] = rows[j][i];
    }
    for (Index j = 0; changes && j < to.cols; ++j) to.row(left + j)[j] += changes[left + j];
  };
  return SqrtSolver::from_sums(read, cross_, squares_, Precision::kDouble, team);
}

void GramSums::shift_prior(const Vector& changes, double kept) {
  for (Index j = 0; j < features(); ++j) sums_.row(j)[j] += changes[j];
  floors_ *= std::min(1.0, kept);
}

void GramSums::restart_features(const Selection& features, const Vector& priors) {
  // A wide model starts with all its features dormant, so this goes row by row.
  for (Index i = 0; i < sums_.size(); ++i) {
    for (auto j = features.begin(); j != features.end() && *j < i; ++j) sums_.row(i)[*j] = 0;
  }
  for (const Index j : features) {
    std::fill_n(sums_.row(j), j, 0.0);
    std::fill_n(&cross_(j, 0), cross_.cols(), 0.0);
    sums_.row(j)[j] = floors_[j] = priors[j];
  }
}

void GramSums::select_targets(const Selection& selection) {
  floors_ = select_columns(RowVector(floors_.transpose()), after_first(features(), selection))
                .transpose();
  cross_ = select_columns(cross_, selection);
  squares_ = select_columns(squares_, selection);
}

void GramSums::archive(Archive archive) {
  const Index d = features();
  RowVector packed(d * (d + 1) / 2);  // The lower triangle, row by row.
  Matrix cross = transposed(cross_);
  Vector squares = squares_.transpose();
  for (Index i = 0; !archive.loading() && i < d; ++i)
    std::copy_n(sums_.row(i), i + 1, &packed[i * (i + 1) / 2]);
  archive.field("features", packed);
  archive.field("cross", cross);
  archive.field("squares", squares);
  archive.field("floors", floors_);
  if (!archive.loading()) return;
  for (Index i = 0; i < d; ++i) std::copy_n(&packed[i * (i + 1) / 2], i + 1, sums_.row(i));
  cross_ = transposed(cross);
  squares_ = squares.transpose();
  archive.require(diagonal().minCoeff() > 0, "features", "is not positive definite");
}

}  // namespace kforward
