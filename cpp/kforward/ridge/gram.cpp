#include "kforward/ridge/gram.hpp"

namespace kforward {

GramSums::GramSums(Index features, const MatrixIn& sums, Vector pivots)
    : features_(features), sums_(sums), floors_(std::move(pivots)) {}

void GramSums::learn(const MatrixIn& rows, const MatrixIn& targets, const double* weights,
                     Team& team) {
  MatrixMap z = summands_.matrix(rows.rows(), floors_.size());
  for (Index i = 0; i < rows.rows(); ++i) {
    const double root = std::sqrt(weights[i]);
    z.row(i).head(rows.cols()) = root * rows.row(i);
    z.row(i).tail(targets.cols()) = root * targets.row(i);
  }
  sums_.add_squares(z, team);
}

bool GramSums::is_certified() const {
  constexpr double kSmallestPivotShare = 3e-4;
  constexpr double kSmallestResidualShare = 1e-6;
  Vector needed = sums_.diagonal();
  needed.head(features_) *= kSmallestPivotShare;
  needed.tail(needed.size() - features_) *= kSmallestResidualShare;
  return (floors_.array() >= needed.array()).all();
}

void GramSums::select_targets(const Selection& selection) {
  const Matrix old = sums_.dense();
  const Index size = features_ + static_cast<Index>(selection.size());
  Matrix sums = Matrix::Zero(size, size);
  Vector floors = Vector::Zero(size);
  sums.topLeftCorner(features_, features_) = old.topLeftCorner(features_, features_);
  floors.head(features_) = floors_.head(features_);
  for (Index to = features_; to < size; ++to) {
    const Index from = features_ + selection[static_cast<std::size_t>(to - features_)];
    if (from < features_) continue;
    sums.row(to).head(features_) = old.row(from).head(features_);
    sums(to, to) = old(from, from);
    floors[to] = floors_[from];
  }
  *this = GramSums(features_, sums, std::move(floors));
}

void GramSums::archive(Archive archive) {
  const Index targets = floors_.size() - features_;
  Matrix sums = sums_.dense();
  // The features' lower triangle, row by row.
  RowVector packed(features_ * (features_ + 1) / 2);
  const auto packed_row = [&](Index i) { return packed.segment(i * (i + 1) / 2, i + 1); };
  for (Index i = 0; i < features_; ++i) packed_row(i) = sums.row(i).head(i + 1);
  auto cross = sums.bottomLeftCorner(targets, features_);
  Vector squares = sums.diagonal().tail(targets);
  archive.field("features", packed);
  archive.field("cross", cross);
  archive.field("squares", squares);
  archive.field("floors", floors_);
  if (!archive.loading()) return;
  for (Index i = 0; i < features_; ++i) sums.row(i).head(i + 1) = packed_row(i);
  sums.diagonal().tail(targets) = squares;
  archive.require((sums.diagonal().head(features_).array() > 0).all(), "features",
                  "is not positive definite");
  sums_ = LowerPanels(sums);
}

}  // namespace kforward
