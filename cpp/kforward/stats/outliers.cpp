#include "kforward/stats/outliers.hpp"

#include <limits>

#include "kforward/stats/quantiles.hpp"

namespace kforward {
namespace {

// Among fewer rows, chance alone leaves such gaps.
constexpr std::size_t kFewestRowsToJudge = 32;
// At most one value in this many, at each end, can be an outlier.
constexpr std::size_t kRowsPerOutlier = 50;
// In widths of the bulk, beyond its ends.
constexpr double kOutlierReach = 40;
// A clean gap is better evidence than distance, so it may be shorter, in widths of all the rest,
// and may cut off more values of a short column.
// Chance leaves wider gaps among few rows, so below this many the gap must be longer in proportion.
constexpr double kRowsForShortGap = 128;
constexpr double kOutlierGap = 8;
constexpr std::size_t kRowsPerValueBeyondGap = 12;
constexpr std::size_t kMostBeyondGap = 8;

// In multiples of `unit`, which keeps the squares of tiny values from vanishing.
double sum_of_squares(const std::vector<double>& values, double unit) {
  double mean = 0, squares = 0;
  for (const double value : values) mean += value;
  mean /= static_cast<double>(values.size());
  for (const double value : values) squares += std::pow((value - mean) / unit, 2);
  return squares;
}

// The width from `low` to `high` in sorted values, stretched if they have a long tail. A normal
// bulk is five of its mean deviations wide. A wider one may be expected to go on: with the cube,
// the heavy-tailed UCI columns keep their plain moments.
double bulk_width(const std::vector<double>& sorted, double low, double high) {
  if (high <= low) return 0;
  const double middle = sorted[sorted.size() / 2];
  double typical = 0;
  for (const double value : sorted) typical += std::abs(std::clamp(value, low, high) - middle);
  typical /= static_cast<double>(sorted.size());
  return (high - low) * std::pow(std::max(1.0, (high - low) / typical / 6), 3);
}

bool is_rounding(const double* sorted, std::size_t count) {
  const double* const end = sorted + count;
  const double size = std::max(-sorted[0], end[-1]), spread = end[-1] - sorted[0];
  if (spread > 4 * std::numeric_limits<float>::epsilon() * size) return false;
  // Whole numbers are exact, as far as they go.
  const auto is_whole = [](double value) { return value == std::floor(value); };
  if (size < 0x1p53 && std::all_of(sorted, end, is_whole)) return false;
  if (spread <= 1e-14 * size) return true;
  if (size > std::numeric_limits<float>::max()) return false;
  // So small a spread is single precision's doing only if the other values agree.
  double first = HUGE_VAL, last = -HUGE_VAL;
  for (const double* value = sorted; value != end; ++value) {
    if (static_cast<double>(static_cast<float>(*value)) == *value) continue;
    first = std::min(first, *value);
    last = *value;
  }
  return last - first <= 1e-14 * size;
}

}  // namespace

Outliers::Outliers(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  const std::size_t count = values.size();
  if (count < 2 || values.front() == values.back()) return;
  const double range = values.back() - values.front();
  if (is_rounding(values.data(), count)) {
    low_ = high_ = values.front();
    noise_ = range;
    return;
  }
  if (count < kFewestRowsToJudge) return;

  const std::size_t few = std::max<std::size_t>(1, count / kRowsPerOutlier);
  // Where nearly all values are one and the same, the rest are the signal.
  const auto same = std::count(values.begin(), values.end(), values[count / 2]);
  if (10 * (count - static_cast<std::size_t>(same)) < count + 20 * few ||
      is_rounding(values.data() + few, count - 2 * few)) {
    return;
  }
  find_fences(values, few);
  const double before = sum_of_squares(values, range);
  for (double& value : values) value = repaired(value);
  if (before > kLeastInflation * kLeastInflation * sum_of_squares(values, range)) return;
  least_ = -HUGE_VAL;
  most_ = HUGE_VAL;
}

// The bulk is all but `few` values at each end, or what lies within a clean gap.
void Outliers::find_fences(const std::vector<double>& sorted, std::size_t few) {
  const std::size_t count = sorted.size();
  low_ = sorted[few];
  high_ = sorted[count - 1 - few];
  const double reach = kOutlierReach * bulk_width(sorted, low_, high_);
  least_ = low_ - reach;
  most_ = high_ + reach;
  const std::size_t outer = std::max(few, std::min(count / kRowsPerValueBeyondGap, kMostBeyondGap));
  const double gap = kOutlierGap * std::max(1.0, kRowsForShortGap / static_cast<double>(count));
  for (std::size_t cut = 1; cut <= outer; ++cut) {
    const double low = sorted[cut], high = sorted[count - 1 - cut];
    const double widest = std::max(low - sorted[cut - 1], sorted[count - cut] - high);
    if (widest <= gap * (sorted[count - 1 - outer] - sorted[outer])) continue;
    const double least = low - gap * bulk_width(sorted, low, sorted[count - 1 - outer]);
    const double most = high + gap * bulk_width(sorted, sorted[outer], high);
    if (least < low && sorted[cut - 1] < least) {
      low_ = std::max(low_, low);
      least_ = std::max(least_, least);
    }
    if (most > high && sorted[count - cut] > most) {
      high_ = std::min(high_, high);
      most_ = std::min(most_, most);
    }
  }
}

std::vector<double> column_values(const MatrixIn& rows, Index column) {
  std::vector<double> values(static_cast<std::size_t>(rows.rows()));
  for (Index i = 0; i < rows.rows(); ++i) values.data()[i] = rows(i, column);
  return values;
}

Matrix without_outliers(Matrix rows) {
  for (Index j = 0; j < rows.cols(); ++j) {
    const Outliers outliers(column_values(rows, j));
    for (Index i = 0; i < rows.rows(); ++i) rows(i, j) = outliers.repaired(rows(i, j));
  }
  return rows;
}

bool differ_by_rounding(double a, double b) {
  const double sorted[] = {std::min(a, b), std::max(a, b)};
  return a != b && is_rounding(sorted, 2);
}

MedianFence::MedianFence(std::vector<double> values, double share, double times) {
  if (values.size() < 5) return;
  median_ = median(values);
  for (double& value : values) value = std::abs(value - median_);
  if (const double usual = quantile(std::move(values), share); usual > 0) reach_ = times * usual;
}

// Infinite while the errors have no scale.
double RobustWeight::limit() const {
  constexpr double kLimit = 8;
  constexpr Index kFewestErrors = 4;
  if (count_ < kFewestErrors || scale_ < kSmallestWeight) return HUGE_VAL;
  return (count_ < kWindow ? 3 : 1) * kLimit * scale_;  // A few errors give a loose scale.
}

// The largest in the window has the rank 1.
double RobustWeight::largest(Index rank) const {
  return quantile({recent_.begin(), recent_.end()}, 1 - static_cast<double>(rank) / kWindow);
}

double RobustWeight::weigh(double error) {
  constexpr Index kMemory = 64;
  // This many outliers in the window are a lasting change, and set the scale. With one row in five
  // an outlier at random, that happens once in 400,000 rows.
  constexpr Index kLasting = 12;
  // An outlier counts as this many scales. So the scale grows without end, until it takes them in,
  // only if they are more than a third of the rows.
  constexpr double kOutlierCounts = 3;

  const double size = std::min(std::abs(error), kLargestValue);
  recent_.data()[count_ % kWindow] = size;
  if (size > limit() && largest(kLasting) > limit()) scale_ = largest(kLasting);
  const double factor = robust_factor(size, limit());
  if (++count_ <= kWindow) {
    scale_ = largest((count_ + 1) / 2);
  } else {
    const double counted = factor == 1 ? size : std::max(factor * size, kOutlierCounts * scale_);
    scale_ += (counted - scale_) / static_cast<double>(std::min(count_, kMemory));
  }
  return factor;
}

void RobustWeight::archive(Archive archive) {
  MatrixMap recent(recent_.data(), 1, kWindow);
  archive.field("recent", recent, 0.0);
  archive.count("count", count_);
  archive.number("scale", scale_, 0.0);
}

}  // namespace kforward
