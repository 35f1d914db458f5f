#include "kforward/ridge/gram.hpp"

#include "kforward/linalg/matrices.hpp"

namespace kforward {

GramSums::GramSums(Index features, const MatrixIn& sums, Vector pivots)
    : features_(features), sums_(sums), floors_(std::move(pivots)) {}

void GramSums::learn(const Batch& batch, Team& team) {
  MatrixMap z = summands_.matrix(batch.size(), floors_.size());
  for (Index i = 0; i < batch.size(); ++i) {
    const double root = std::sqrt(batch.weights[i]);
    double* to = &z(i, 0);
    for (const kernels::BlockIn part :
         {kernels::block_of(batch.rows), kernels::block_of(batch.targets)}) {
      to = std::transform(part.row(i), part.row(i) + part.cols, to,
                          [root](double value) { return root * value; });
    }
  }
  sums_.add_squares(z, team);
}

bool GramSums::is_certified() const {
  constexpr double kSmallestPivotShare = 3e-4;
  constexpr double kSmallestResidualShare = 1e-6;
  const Vector squares = sums_.diagonal();
  for (Index j = 0; j < squares.size(); ++j) {
    const double share = j < features_ ? kSmallestPivotShare : kSmallestResidualShare;
    if (!(floors_[j] >= share * squares[j])) return false;
  }
  return true;
}

void GramSums::restart_features(const Selection& features, const Vector& priors) {
  Matrix sums = sums_.dense();
  for (const Index j : features) {
    for (Index i = 0; i < sums.rows(); ++i) sums(std::max(i, j), std::min(i, j)) = 0;
    sums(j, j) = floors_[j] = priors[j];
  }
  sums_ = LowerPanels(sums);
}

void GramSums::select_targets(const Selection& selection) {
  const Selection kept = after_first(features_, selection);
  const Matrix old = sums_.dense();
  Matrix sums = Matrix::Zero(static_cast<Index>(kept.size()), static_cast<Index>(kept.size()));
  Vector floors = Vector::Zero(sums.rows());
  for (Index to = 0; to < sums.rows(); ++to) {
    const Index from = kept.data()[to];
    if (from < 0) continue;
    std::copy_n(&old(from, 0), features_, &sums(to, 0));
    sums(to, to) = old(from, from);
    floors[to] = floors_[from];
  }
  *this = GramSums(features_, sums, std::move(floors));
}

void GramSums::archive(Archive archive) {
  const Index d = features_, m = floors_.size() - d;
  Matrix sums = sums_.dense(), cross(m, d);
  RowVector packed(d * (d + 1) / 2);  // The features' lower triangle, row by row.
  Vector squares(m);
  // Calls copy(in the sums, in a saved array, count) for each run of numbers.
  const auto for_runs = [&](const auto& copy) {
    for (Index i = 0; i < d; ++i) copy(&sums(i, 0), &packed[i * (i + 1) / 2], i + 1);
    for (Index j = 0; j < m; ++j) {
      copy(&sums(d + j, 0), &cross(j, 0), d);
      copy(&sums(d + j, d + j), &squares[j], 1);
    }
  };
  for_runs([](double* own, double* saved, Index count) { std::copy_n(own, count, saved); });
  archive.field("features", packed);
  archive.field("cross", cross);
  archive.field("squares", squares);
  archive.field("floors", floors_);
  if (!archive.loading()) return;
  for_runs([](double* own, double* saved, Index count) { std::copy_n(saved, count, own); });
  archive.require(has_positive_diagonal(sums.topRows(d)), "features", "is not positive definite");
  sums_ = LowerPanels(sums);
}

}  // namespace kforward
