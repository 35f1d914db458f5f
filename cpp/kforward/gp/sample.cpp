#include "kforward/gp/sample.hpp"

#include <utility>

namespace kforward::gp {
namespace {

constexpr Index kRowsPerTable = 1024;

}  // namespace

Sample::Sample(const Stream& stream, double forgetting)
    : Sample(stream.rows.cols() + stream.targets.cols(),
             [&stream](Index row, double* values) { read_row(stream, row, values); }) {
  std::vector<double> weights;
  for (Index row = stream.rows.rows() - 1; row >= 0; --row) {
    if (weight_of(stream, row) == 0) continue;
    const double factor = discount(forgetting, size());
    if (factor < kForgotten) break;
    entries_.push_back({row, weight_of(stream, row) * factor});
    discounted_rows_ += factor;
    weights.push_back(weight_of(stream, row));
  }
  if (size() == 0) throw std::invalid_argument("Every sample_weight is zero.");
  unit_weight_ = kforward::unit_weight(weights);
  std::reverse(entries_.begin(), entries_.end());
}

Sample::Sample(const Table& table, double unit_weight)
    : Sample(table.cols() - 1, [&table](Index row, double* values) {
        std::copy_n(table.row(row).data(), table.cols() - 1, values);
      }) {
  for (Index row = 0; row < table.rows(); ++row) entries_.push_back({row, table(row, width_)});
  unit_weight_ = unit_weight;
}

double Sample::total_weight() const {
  double total = 0;
  for (const Entry& own : entries_) total += own.weight;
  return total;
}

Index Sample::effective_size() const {
  const double total = total_weight();
  double squares = 0;
  for (const Entry& own : entries_) squares += std::pow(own.weight / total, 2);
  return std::llround(1 / squares);
}

std::array<Sample, 2> Sample::halves(bool consecutive) const {
  Index cut = 1;
  for (double left = total_weight() / 2 - entry(0).weight; left > 0 && cut + 1 < size(); ++cut) {
    left -= entry(cut).weight;
  }
  std::array<Sample, 2> both{*this, *this};
  for (Sample& half : both) half.entries_.clear();
  for (Index i = 0; i < size(); ++i)
    both[consecutive ? i >= cut : i % 2 == 1].entries_.push_back(entry(i));
  return both;
}

void Sample::thin(Index most) {
  if (size() <= most) return;
  for (Index i = 0; i < most; ++i) entries_.data()[i] = entry(i * size() / most);
  entries_.resize(static_cast<std::size_t>(most));
}

Matrix Sample::spaced(Index most) const {
  Sample kept = *this;
  kept.thin(most);
  return kept.table(0, kept.size());
}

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

Sample Sample::remove_outliers(const Settings& settings, const Call& call) {
  Sample outliers(width_, read_);
  if (!settings.normalize) return outliers;
  const Index inputs = settings.inputs;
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
  if (noisy) {
    read_ = [rules, read = read_](Index row, double* values) {
      read(row, values);
      for (std::size_t j = 0; j < rules.size(); ++j) values[j] = rules[j].denoised(values[j]);
    };
  }
  if (suspects.empty()) return outliers;

  Sample others(width_, read_);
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
