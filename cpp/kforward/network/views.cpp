#include "kforward/network/views.hpp"

#include <algorithm>

#include "kforward/linalg/linalg.hpp"
#include "kforward/network/layers.hpp"

namespace kforward {
namespace {

constexpr Index kRankKnots = 33;
constexpr double kMostDeviations = 8;
constexpr double kRankSpan = 3.4641016151377544;  // √12 gives evenly spread ranks a variance of 1.

// Values that differ only by rounding become ties, such as the sines of two hours. Ranks would
// otherwise set them as far apart as any others, and turn on the last bit of a row.
Vector sorted_with_ties(Vector values) {
  const Index n = values.size();
  Vector sizes = values.cwiseAbs();
  std::sort(sizes.begin(), sizes.end());
  std::sort(values.begin(), values.end());
  for (Index i = 1; i < n; ++i) {
    // What should have been 0 has the rounding error of a typical value.
    const double size = std::max(std::abs(values[i]), sizes[n / 2]);
    if (values[i] - values[i - 1] <= 1e-12 * size) values[i] = values[i - 1];
  }
  return values;
}

}  // namespace

Views::Views(Index inputs)
    : centre_(inputs),
      scale_(inputs),
      clip_(kMostDeviations),
      knots_(inputs, kRankKnots),
      levels_(inputs, kRankKnots) {}

Views::Views(const MatrixIn& sample, const double* weights) : Views(sample.cols()) {
  const Scaling moments = Scaling::estimate(sample, weights);
  centre_ = moments.centre;
  scale_ = moments.scale;
  const Index n = sample.rows();
  for (Index j = 0; j < sample.cols(); ++j) {
    const Vector sorted = sorted_with_ties(sample.col(j));
    if (sorted[0] == sorted[n - 1]) {  // It may vary later, and must then be seen to.
      const RowVector steps = RowVector::LinSpaced(kRankKnots, -1, 1);
      knots_.row(j) = sorted[0] + scale_[j] * steps.array();
      levels_.row(j) = 0.5 * kRankSpan * steps;
      continue;
    }
    for (Index at = 0; at < kRankKnots; ++at) {
      knots_(j, at) = sorted[(at * (n - 1) + kRankKnots / 2) / (kRankKnots - 1)];
      const auto [first, last] = std::equal_range(sorted.begin(), sorted.end(), knots_(j, at));
      const auto twice_below = (first - sorted.begin()) + (last - sorted.begin());
      levels_(j, at) =
          kRankSpan * static_cast<double>(twice_below - n) / static_cast<double>(2 * n);
    }
  }
}

double Views::rank(Index column, double value) const {
  const double* knots = knots_.row(column).data();
  const double* levels = levels_.row(column).data();
  const Index count = knots_.cols();
  const Index above = std::upper_bound(knots, knots + count, value) - knots;
  if (above == 0) return levels[0];
  if (above == count) return levels[count - 1];
  const double part = (value - knots[above - 1]) / (knots[above] - knots[above - 1]);
  return levels[above - 1] + part * (levels[above] - levels[above - 1]);
}

void Views::write(View view, const MatrixIn& rows, MatrixOut out) const {
  if (view == View::kStandard) {
    out = ((rows.rowwise() - centre_).array().rowwise() / scale_.array()).min(clip_).max(-clip_);
    return;
  }
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.cols(); ++j) out(i, j) = rank(j, rows(i, j));
  }
}

Matrix Views::of(View view, const MatrixIn& rows) const {
  Matrix out(rows.rows(), rows.cols());
  write(view, rows, out);
  return out;
}

void Views::archive(Archive archive) {
  archive.field("centre", centre_);
  archive.field("scale", scale_);
  archive.require((scale_.array() > 0).all(), "scale", "is not positive");
  archive.number("clip", clip_, 0.0);
  // Saved with a column for each input, so that the number of knots is part of the state.
  for (const auto& [name, table] : {std::pair{"knots", &knots_}, std::pair{"levels", &levels_}}) {
    Matrix by_column = table->transpose();
    archive.rows(name, by_column);
    if (archive.loading()) *table = by_column.transpose();
  }
  const Index steps = knots_.cols() - 1;
  archive.require(steps > 0 && levels_.cols() == knots_.cols() &&
                      (knots_.rightCols(steps).array() >= knots_.leftCols(steps).array()).all(),
                  "knots", "is inconsistent");
}

Matrix Metric::map(const MatrixIn& rows, Team& team) const {
  if (root.rows() > 1) return product(rows, root, Form::kPlain, team);
  return rows.array().rowwise() * root.row(0).array();
}

Matrix Metric::pull_back(const MatrixIn& rows, Team& team) const {
  return root.rows() > 1 ? product(rows, root, Form::kTransposeRight, team) : map(rows, team);
}

void Metric::normalise(const MatrixIn& rows, Team& team) {
  const Matrix mapped = map(rows, team);
  const RowVector mean = mapped.colwise().mean();
  const double variance =
      (mapped.rowwise() - mean).squaredNorm() / static_cast<double>(rows.rows());
  if (variance > 0) root /= std::sqrt(variance);
}

void Metric::archive(Archive archive, const std::string& name) {
  archive.rows(name, root);
  archive.require(root.rows() == 1 || root.rows() == root.cols(), name, "has the wrong shape");
}

}  // namespace kforward
