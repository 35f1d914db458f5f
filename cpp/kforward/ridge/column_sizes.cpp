#include "kforward/ridge/column_sizes.hpp"

#include <algorithm>

#include "kforward/kernels/vectors.hpp"
#include "kforward/ridge/sparse_columns.hpp"

namespace kforward {
namespace {

// Whether a difference is more than rounding. What should have been 0, such as sin(π), has the
// rounding error of the row's other values.
bool departs(double difference, double level, const double* row, Index width) {
  const double size = std::abs(difference);
  if (size > 1e-6) return true;
  return size > 1e-14 * std::abs(level) &&
         size > 1e-14 * std::clamp(width > 0 ? kernels::largest_size(row, width) : 0.0, 1e-60, 1.0);
}

}  // namespace

ColumnSizes::ColumnSizes(Index features, bool dormant)
    : zeros_(RowVector::Zero(features)), dormant_(after_first(dormant ? features : 0, {})) {}

void ColumnSizes::count(const Batch& batch, double factor, double sign) {
  kernels::count_zeros(kernels::block_of(batch.rows), batch.weights, factor, sign, zeros_.data());
}

RowVector ColumnSizes::count(const SparseBatch& batch) {
  const Rows::Sparse& rows = *batch.rows.sparse();
  RowVector nonzero = RowVector::Zero(zeros_.size());
  double total = 0;
  for (Index i = 0; i < batch.size(); total += batch.weights[i++]) {
    for (auto at = rows.row_starts[i]; at < rows.row_starts[i + 1]; ++at)
      nonzero[rows.columns[at]] += rows.values[at] != 0 ? batch.weights[i] : 0.0;
  }
  for (Index j = 0; j < zeros_.size(); ++j) zeros_[j] += total - nonzero[j];
  return nonzero;
}

ColumnSizes::Woken ColumnSizes::find_departures(const Ridge& ridge,
                                                const SparseBatch& batch) const {
  const Rows::Sparse& rows = *batch.rows.sparse();
  const Index width = zeros_.size();
  const Index first = first_weighted(batch.weights, batch.size());
  if (first == batch.size()) return {};
  Matrix levels = ridge.feature_mean(), scratch(1, width);
  if (ridge.settings().intercept && ridge.weight() == 0) batch.rows.read(first, levels);
  Vector units = Vector::Constant(width, -1);  // 0 while a column is dormant.
  for (const Index j : dormant_) units[j] = 0;
  // A column whose level is not 0 departs from it in a row that leaves it out.
  const SparseColumns columns(width, [&](Index j) { return units[j] == 0 && levels(0, j) != 0; });
  std::size_t left = dormant_.size();
  for (Index i = first; i < batch.size() && left > 0; ++i) {
    if (batch.weights[i] == 0) continue;
    const double* const values = rows.values + rows.row_starts[i];
    const Index count = rows.row_starts[i + 1] - rows.row_starts[i];
    columns.visit(rows, i, levels.data(), scratch.data(), [&](Index j, double difference) {
      if (units[j] != 0 || difference == 0 || !departs(difference, levels(0, j), values, count))
        return;
      units[j] = std::abs(difference);
      --left;
    });
  }
  Woken woken;
  for (const Index j : dormant_) {
    if (units[j] == 0) continue;
    woken.columns.push_back(j);
    woken.sizes.push_back(units[j] * units[j]);
  }
  return woken;
}

ColumnSizes::Woken ColumnSizes::find_departures(const Ridge& ridge, const MatrixIn& rows,
                                                const double* weights, Matrix& masked) const {
  Woken woken;
  // The means will start at the first row that has weight.
  const bool starts = ridge.settings().intercept && ridge.weight() == 0;
  const Index first = starts && weights ? first_weighted(weights, rows.rows()) : 0;
  if (first == rows.rows()) return woken;
  const kernels::BlockIn all = kernels::block_of(rows);
  Selection unlearned;
  for (const Index j : dormant_) {
    const double level = starts ? all(first, j) : ridge.feature_mean(j);
    double unit = 1;
    unlearned.clear();
    for (Index i = first; i < all.rows; ++i) {
      const double difference = all(i, j) - level;
      if (difference == 0 || !departs(difference, level, all.row(i), all.cols)) continue;
      if (!weights || weights[i] == 0) {
        unlearned.push_back(i);
        continue;
      }
      unit = std::abs(difference);
      woken.columns.push_back(j);
      woken.sizes.push_back(unit * unit);
      break;
    }
    if (!unlearned.empty() && masked.size() == 0) masked = rows;
    for (const Index i : unlearned) masked(i, j) = level + std::copysign(unit, all(i, j) - level);
  }
  return woken;
}

void ColumnSizes::wake(const Selection& columns) {
  const auto is_woken = [&](Index j) {
    return std::binary_search(columns.begin(), columns.end(), j);
  };
  dormant_.erase(std::remove_if(dormant_.begin(), dormant_.end(), is_woken), dormant_.end());
}

Vector ColumnSizes::measure(const Ridge& ridge, bool anew, Team& team) const {
  Vector sizes = ridge.feature_squares(team);
  for (Index j = 0; j < sizes.size(); ++j) {
    const double share = nonzero_share(ridge, j);
    const bool is_rounding = !(sizes[j] > (share < 1e-9 ? 1e-6 : 1e-12) * ridge.peak(j));
    // A silent column that forgetting has faded stays awake, since its mean has not quite settled.
    sizes[j] = anew && is_rounding
                   ? 0.0
                   : std::max(1e-200, sizes[j] / (ridge.inflation() * ridge.weight() *
                                                  std::max(share, 1e-12)));
  }
  for (const Index j : dormant_) sizes[j] = 0;
  return sizes;
}

void ColumnSizes::keep(const Vector& sizes) {
  dormant_.clear();
  for (Index j = 0; j < sizes.size(); ++j) {
    if (sizes[j] == 0) dormant_.push_back(j);
  }
}

void ColumnSizes::select(const Selection& places, double weight, bool dormant) {
  const Selection old = std::exchange(dormant_, {});
  zeros_ = select_columns(zeros_, places);
  for (Index j = 0; j < zeros_.size(); ++j) {
    const Index from = places.data()[j];
    if (from < 0) zeros_[j] = weight;
    if (from < 0 ? dormant : std::binary_search(old.begin(), old.end(), from))
      dormant_.push_back(j);
  }
}

void ColumnSizes::archive(Archive archive) {
  Vector awake = Vector::Ones(zeros_.size());
  for (const Index j : dormant_) awake[j] = 0;
  archive.field("zeros", zeros_);
  archive.field("awake", awake, 0);
  if (archive.loading()) keep(awake);
}

}  // namespace kforward
