#include "kforward/features/columns.hpp"

#include <algorithm>

#include "kforward/features/bins.hpp"
#include "kforward/kernels/elementwise.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

constexpr double kKneeOfDrift = 1000;  // In deviations.
constexpr double kFarthestBeyondKnee = 100;

}  // namespace

SampledColumns::SampledColumns(Index count)
    : scale_(count),
      knees_(RowVector::Constant(count, kLargestScaledInput)),
      edges_(Matrix::Zero(kBins - 1, count)),
      levels_(edges_),
      bins_(static_cast<std::size_t>(count), 1) {
  index_edges();
}

SampledColumns::SampledColumns(const StandardSample& sample,
                               const std::vector<std::vector<double>>& sorted, Index first_added)
    : SampledColumns(sample.rows.cols()) {
  Matrix repaired = sample.rows.topRows(static_cast<Index>(sorted.front().size()));
  const double* const weights = sample.weights.data();
  RowVector lows(size()), highs(size());  // But for outliers.
  for (Index j = 0; j < size(); ++j) {
    const std::vector<double>& own = sorted.data()[j];
    for (const Edge& edge : edges_of(own, kBins)) {
      edges_(bins(j) - 1, j) = edge.value;
      levels_(bins_.data()[j]++ - 1, j) = std::sqrt(12.0) * (edge.share_below - 0.5);
    }
    const Outliers outliers(own);
    for (Index i = 0; i < repaired.rows(); ++i)
      repaired(i, j) = varies(j) ? outliers.repaired(repaired(i, j)) : own.front();
    lows[j] = outliers.repaired(own.front());
    highs[j] = outliers.repaired(own.back());
  }
  const Scaling first = Scaling::estimate(repaired.leftCols(first_added), weights);
  const Scaling all(ColumnMoments(repaired, weights));
  for (Index j = 0; j < size(); ++j) {
    if (j >= first_added && !(varies(j) && all.scale[j] > 0)) continue;
    const Scaling& own = j < first_added ? first : all;
    scale_.centre[j] = own.centre[j];
    // A rare category would otherwise be far out.
    scale_.scale[j] = std::max(own.scale[j], bins(j) == 2 ? 0.3 * (highs[j] - lows[j]) : 0.0);
    const double reach =
        std::max(highs[j] - own.centre[j], own.centre[j] - lows[j]) / scale_.scale[j];
    if (varies(j))
      knees_[j] = sample.drifts[j] > 0 ? kKneeOfDrift : std::clamp(1.25 * reach, 2.0, 4.0);
  }
  index_edges();
}

void SampledColumns::index_edges() {
  padded_.setConstant(size(), kBins, HUGE_VAL);
  lines_.setZero(size(), 3 * kBins);
  for (Index j = 0; j < size(); ++j) {
    for (Index bin = 0; bin + 1 < bins(j); ++bin) {
      double* const above = &lines_(j, 3 * bin + 3);
      above[0] = padded_(j, bin) = edges_(bin, j);
      above[1] = levels_(bin, j);
      if (bin + 2 < bins(j))
        above[2] = (levels_(bin + 1, j) - levels_(bin, j)) / (edges_(bin + 1, j) - edges_(bin, j));
    }
    lines_(j, 1) = levels_(0, j);
  }
}

void SampledColumns::write_standard(const MatrixIn& rows, MatrixOut out) const {
  scale_.apply(rows, out, kLargestScaledInput);
  const double* const knees = knees_.data();
  for (Index i = 0; i < out.rows(); ++i) {
    double* const row = &out(i, 0);
    for (Index j = 0; j < out.cols(); ++j) {
      if (const double beyond = std::abs(row[j]) - knees[j]; beyond > 0)
        row[j] = std::copysign(knees[j] + std::log1p(2 * std::min(beyond, kFarthestBeyondKnee)) / 2,
                               row[j]);
    }
  }
}

void SampledColumns::write_blend(const MatrixIn& rows, const MatrixIn& standard, bool ranked,
                                 MatrixOut out) const {
  for (Index j = 0; j < out.cols(); ++j) {
    const bool has_ranks = ranked && bins(j) > 2;
    for (Index i = 0; i < out.rows(); ++i) out(i, j) = std::clamp(standard(i, j), -12.0, 12.0);
    // A constant's rounding noise must not tip a wave's byte.
    for (Index i = 0; !varies(j) && i < out.rows(); ++i)
      out(i, j) = std::round(64 * out(i, j)) / 64;
    for (Index i = 0; has_ranks && i < out.rows(); ++i) {
      const double value = rows(i, j);
      const double* const line = &lines_(j, 3 * bin_of<kBins>(&padded_(j, 0), value));
      out(i, j) = (out(i, j) + line[1] + line[2] * (value - line[0])) / 2;
    }
  }
}

void SampledColumns::add_columns(Index count) {
  scale_.add_columns(count);
  knees_ = side_by_side(knees_, Matrix::Constant(1, count, kLargestScaledInput));
  edges_ = with_zero_columns(edges_, count);
  levels_ = with_zero_columns(levels_, count);
  bins_.resize(static_cast<std::size_t>(size()), 1);
  index_edges();
}

void SampledColumns::archive(Archive archive) {
  archive.field("centre", scale_.centre);
  archive.field("scale", scale_.scale, std::numeric_limits<double>::denorm_min());
  archive.field("knees", knees_, 0);
  archive.field("edges", edges_);
  archive.field("levels", levels_);
  RowVector counts(size());
  for (Index j = 0; j < size(); ++j) counts[j] = static_cast<double>(bins(j));
  archive.field("bins", counts, 1);
  for (Index j = 0; j < size(); ++j) {
    archive.require(Archive::is_count(counts[j], kBins), "bins");
    bins_.data()[j] = static_cast<Index>(counts[j]);
    for (Index bin = 1; bin + 1 < bins(j); ++bin)
      archive.require(edges_(bin, j) > edges_(bin - 1, j), "edges", "is inconsistent");
  }
  index_edges();
}

}  // namespace kforward
