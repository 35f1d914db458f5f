#include "kforward/gp/sample.hpp"

#include <utility>

namespace kforward::gp {
namespace {

constexpr Index kRowsPerTable = 1024;

}  // namespace

ColumnMoments Sample::moments(const Call& call) const {
  ColumnMoments total(width_);
  for_tables(kRowsPerTable, call,
             [&](const Matrix& rows) { total.add(weighted_moments(rows, 0)); });
  return total;
}

// All rows of a short sample. Of a long one, each column's two ends and some rows drawn at random.
Matrix Sample::sketch(const Call& call) const {
  if (size() <= kRowsPerTable) return table(0, size()).leftCols(width_);
  Matrix rows(kRowsPerTable, width_);
  Random draws;
  for (Index i = 0; i < kRowsPerTable; ++i) {
    read_(entries_[draws.next() % entries_.size()].row, &rows(i, 0));
  }
  for_tables(kRowsPerTable, call, [&](const Matrix& part) {
    for (Index i = 0; i < part.rows(); ++i) {
      for (Index j = 0; j < width_; ++j) {
        rows(0, j) = std::min(rows(0, j), part(i, j));
        rows(1, j) = std::max(rows(1, j), part(i, j));
      }
    }
  });
  return rows;
}

Sample Sample::remove_outliers(Index inputs, const Call& call) {
  const Matrix seen = sketch(call);
  std::vector<Outliers> rules;
  std::vector<Index> suspects;
  bool noisy = false;
  for (Index j = 0; j < width_; ++j) {
    const std::vector<double> values = column_values(seen, j);
    const auto [low, high] = std::minmax_element(values.begin(), values.end());
    const Outliers& rule = rules.emplace_back(values);
    noisy = noisy || rule.denoised(*high) != *high;
    if (j < inputs && (rule.contains(*low) || rule.contains(*high))) suspects.push_back(j);
  }
  Sample outliers(0, width_, nullptr, 1.0, read_);
  if (noisy) {
    read_ = [rules, read = read_](Index row, double* values) {
      read(row, values);
      for (std::size_t j = 0; j < rules.size(); ++j) values[j] = rules[j].denoised(values[j]);
    };
  }
  if (suspects.empty()) return outliers;

  Sample others(0, width_, nullptr, 1.0, read_);
  auto next = entries_.begin();
  for_tables(kRowsPerTable, call, [&](const Matrix& rows) {
    for (Index i = 0; i < rows.rows(); ++i) {
      const auto is_outlier = [&](Index j) { return rules.data()[j].contains(rows(i, j)); };
      Sample& side = std::any_of(suspects.begin(), suspects.end(), is_outlier) ? outliers : others;
      side.entries_.push_back(*next++);
    }
  });
  // The sketch overstates its ends and ignores weights, so the whole sample has the last word.
  const Scaling with(moments(call)), without(others.moments(call));
  bool inflated = false;
  for (Index j = 0; j < inputs; ++j) {
    inflated = inflated || with.scale[j] > Outliers::kLeastInflation * without.scale[j];
  }
  if (inflated && others.size() > outliers.size()) {
    entries_ = std::move(others.entries_);
  } else {
    outliers.entries_.clear();
  }
  return outliers;
}

}  // namespace kforward::gp
