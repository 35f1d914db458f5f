#include "kforward/features/transforms.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"
#include "kforward/stats/quantiles.hpp"

namespace kforward {
namespace {

constexpr Index kRankKnots = 33;
constexpr double kMostDeviations = 8;
constexpr double kRankSpan = 3.4641016151377544;  // √12 gives evenly spread ranks a variance of 1.

Index knot_place(Index at, Index n) { return (at * (n - 1) + kRankKnots / 2) / (kRankKnots - 1); }

// Values that differ only by rounding become ties, such as the sines of two hours. Ranks would
// otherwise set them as far apart as any others, and turn on the last bit of a row.
std::vector<double> sorted_with_ties(const MatrixIn& sample, Index column) {
  std::vector<double> values, sizes;
  for (Index i = 0; i < sample.rows(); ++i)
    sizes.push_back(std::abs(values.emplace_back(sample(i, column))));
  const double typical = median(std::move(sizes));
  std::sort(values.begin(), values.end());
  for (std::size_t i = 1; i < values.size(); ++i) {
    // What should have been 0 has the rounding error of a typical value.
    const double size = std::max(std::abs(values[i]), typical);
    if (values[i] - values[i - 1] <= 1e-12 * size) values[i] = values[i - 1];
  }
  return values;
}

}  // namespace

Transforms::Transforms(Index inputs)
    : standard_(inputs),
      clip_(kMostDeviations),
      knots_(inputs, kRankKnots),
      levels_(inputs, kRankKnots) {}

Transforms::Transforms(const MatrixIn& sample, const double* weights) : Transforms(sample.cols()) {
  standard_ = Scaling::estimate(sample, weights);
  const Index n = sample.rows();
  for (Index j = 0; j < sample.cols(); ++j) {
    const std::vector<double> sorted = sorted_with_ties(sample, j);
    for (Index at = 0; at < kRankKnots; ++at) {
      if (sorted.front() == sorted.back()) {  // It may vary later, and must then be seen to.
        const double step = static_cast<double>(2 * at) / (kRankKnots - 1) - 1;
        knots_(j, at) = sorted.front() + standard_.scale[j] * step;
        levels_(j, at) = 0.5 * kRankSpan * step;
        continue;
      }
      knots_(j, at) = sorted.data()[knot_place(at, n)];
      const auto [first, last] = std::equal_range(sorted.begin(), sorted.end(), knots_(j, at));
      const auto twice_below = (first - sorted.begin()) + (last - sorted.begin());
      levels_(j, at) =
          kRankSpan * static_cast<double>(twice_below - n) / static_cast<double>(2 * n);
    }
  }
}

double Transforms::rank(Index column, double value) const {
  const double* knots = knots_.row(column).data();
  const double* levels = levels_.row(column).data();
  const Index count = knots_.cols();
  const Index above = std::upper_bound(knots, knots + count, value) - knots;
  if (above == 0) return levels[0];
  if (above == count) return levels[count - 1];
  const double part = (value - knots[above - 1]) / (knots[above] - knots[above - 1]);
  return levels[above - 1] + part * (levels[above] - levels[above - 1]);
}

void Transforms::write(Transform transform, const MatrixIn& rows, MatrixOut out) const {
  if (transform == Transform::kStandard) return standard_.apply(rows, out, clip_);
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.cols(); ++j) out(i, j) = rank(j, rows(i, j));
  }
}

Matrix Transforms::of(Transform transform, const MatrixIn& rows) const {
  Matrix out(rows.rows(), rows.cols());
  write(transform, rows, out);
  return out;
}

bool Transforms::has_knot_in(const MatrixIn& rows, Index sample) const {
  const auto n = static_cast<double>(sample);
  for (Index at = 0; at < knots_.cols(); ++at) {
    const auto place = static_cast<double>(knot_place(at, sample));
    const double untied = kRankSpan * (2 * place + 1 - n) / (2 * n);
    for (Index j = 0; j < rows.cols(); ++j) {
      for (Index i = 0; i < rows.rows() && std::abs(levels_(j, at) - untied) < 0.1 / n; ++i) {
        if (rows(i, j) == knots_(j, at)) return true;
      }
    }
  }
  return false;
}

void Transforms::add_inputs(Index count) {
  standard_ = {with_zero_columns(standard_.centre, count),
               side_by_side(standard_.scale, Matrix::Ones(1, count))};
  for (Matrix* table : {&knots_, &levels_}) enlarge(*table, table->rows() + count, table->cols());
}

void Transforms::archive(Archive archive) {
  archive.field("centre", standard_.centre);
  archive.field("scale", standard_.scale);
  archive.require(standard_.scale.minCoeff() > 0, "scale", "is not positive");
  archive.number("clip", clip_, 0.0);
  // Saved with a column for each input, so that the number of knots is part of the state.
  for (const auto& [name, table] : {std::pair{"knots", &knots_}, std::pair{"levels", &levels_}}) {
    Matrix by_column = transposed(*table);
    archive.rows(name, by_column);
    if (archive.loading()) *table = transposed(by_column);
  }
  bool consistent = knots_.cols() > 1 && levels_.cols() == knots_.cols();
  for (Index j = 0; consistent && j < knots_.rows(); ++j)
    consistent = std::is_sorted(&knots_(j, 0), &knots_(j, 0) + knots_.cols());
  archive.require(consistent, "knots", "is inconsistent");
}

Matrix Metric::map(const MatrixIn& rows, Team& team) const {
  if (root.rows() > 1) return product(rows, root, Form::kPlain, team);
  Matrix mapped = rows;
  scale_columns(mapped, root.data());
  return mapped;
}

Matrix Metric::pull_back(const MatrixIn& rows, Team& team) const {
  return root.rows() > 1 ? product(rows, root, Form::kTransposeRight, team) : map(rows, team);
}

void Metric::normalise(const MatrixIn& rows, Team& team) {
  const double variance = ColumnMoments(map(rows, team), nullptr).variance.sum();
  if (variance > 0) root /= std::sqrt(variance);
}

void Metric::archive(const Archive& archive, const std::string& name) {
  archive.rows(name, root);
  archive.require(root.rows() == 1 || root.rows() == root.cols(), name, "has the wrong shape");
}

}  // namespace kforward
