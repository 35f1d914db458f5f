#include "kforward/stats/outliers.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kforward {
namespace {

// Among fewer rows, chance alone leaves such gaps.
constexpr Index kFewestRowsToJudge = 32;
// At most one value in this many, at each end, can be wild.
constexpr Index kRowsPerWildValue = 50;
// In widths of the bulk, beyond its ends.
constexpr double kWildReach = 40;
// A clean gap is better evidence than distance, so it may be shorter, in widths of all the rest,
// and may cut off more values of a short column.
// Chance leaves wider gaps among few rows, so below this many the gap must be longer in proportion.
constexpr double kRowsForShortGap = 128;
constexpr double kWildGap = 8;
constexpr Index kRowsPerValueBeyondGap = 12;
constexpr Index kMostBeyondGap = 8;

double deviation(const Vector& values) {
  return (values.array() - values.mean()).matrix().stableNorm();
}

// The width from `low` to `high` in sorted values, stretched if they have a long tail. A normal
// bulk is five of its mean deviations wide. A wider one may be expected to go on: with the cube,
// the heavy-tailed UCI columns keep their plain moments.
double stride(const Vector& values, double low, double high) {
  if (high <= low) return 0;
  const double typical =
      (values.cwiseMax(low).cwiseMin(high).array() - values[values.size() / 2]).abs().mean();
  return (high - low) * std::pow(std::max(1.0, (high - low) / typical / 6), 3);
}

// Of sorted values.
bool is_rounding(const Eigen::Ref<const Vector>& values) {
  const double size = values.cwiseAbs().maxCoeff();
  const double spread = values[values.size() - 1] - values[0];
  // Whole numbers are exact, as far as they go.
  if (size < 0x1p53 && (values.array() == values.array().floor()).all()) return false;
  if (spread <= 1e-14 * size) return true;
  if (spread > 4 * std::numeric_limits<float>::epsilon() * size) return false;
  if (size > std::numeric_limits<float>::max()) return false;
  // So small a spread is single precision's doing only if the other values agree.
  double first = HUGE_VAL, last = -HUGE_VAL;
  for (const double value : values) {
    if (static_cast<double>(static_cast<float>(value)) == value) continue;
    first = std::min(first, value);
    last = value;
  }
  return last - first <= 1e-14 * size;
}

}  // namespace

double Outliers::Column::repaired(double value) const {
  return is_outlier(value) ? std::clamp(value, low, high) : denoised(value);
}

Outliers::Column Outliers::judge(Vector values) {
  std::sort(values.begin(), values.end());
  const Index count = values.size();
  if (count < 2 || values[0] == values[count - 1]) return {};
  if (is_rounding(values)) {
    return {values[0], values[0], -HUGE_VAL, HUGE_VAL, values[count - 1] - values[0]};
  }
  if (count < kFewestRowsToJudge) return {};

  const Index few = std::max<Index>(1, count / kRowsPerWildValue);
  // Where nearly all values are one and the same, the rest are the signal.
  if (10 * (values.array() != values[count / 2]).count() < count + 20 * few ||
      is_rounding(values.segment(few, count - 2 * few))) {
    return {};
  }
  Column column{values[few], values[count - 1 - few]};
  const double reach = kWildReach * stride(values, column.low, column.high);
  column.least = column.low - reach;
  column.most = column.high + reach;
  const Index outer = std::max(few, std::min(count / kRowsPerValueBeyondGap, kMostBeyondGap));
  const double gap = kWildGap * std::max(1.0, kRowsForShortGap / static_cast<double>(count));
  for (Index cut = 1; cut <= outer; ++cut) {
    const double low = values[cut], high = values[count - 1 - cut];
    const double widest = std::max(low - values[cut - 1], values[count - cut] - high);
    if (widest <= gap * (values[count - 1 - outer] - values[outer])) continue;
    const double least = low - gap * stride(values, low, values[count - 1 - outer]);
    const double most = high + gap * stride(values, values[outer], high);
    if (least < low && values[cut - 1] < least) {
      column.low = std::max(column.low, low);
      column.least = std::max(column.least, least);
    }
    if (most > high && values[count - cut] > most) {
      column.high = std::min(column.high, high);
      column.most = std::min(column.most, most);
    }
  }
  const Vector tamed = values.unaryExpr([&](double value) { return column.repaired(value); });
  return deviation(values) > kLeastInflation * deviation(tamed) ? column : Column();
}

Outliers::Outliers(const MatrixIn& sample) {
  for (Index j = 0; j < sample.cols(); ++j) columns_.push_back(judge(sample.col(j)));
}

void Outliers::repair(MatrixOut rows) const {
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.cols(); ++j) {
      rows(i, j) = at(j).repaired(rows(i, j));
    }
  }
}

bool differ_by_rounding(double a, double b) {
  return a != b && is_rounding(Eigen::Vector2d(std::min(a, b), std::max(a, b)));
}

Matrix without_outliers(Matrix rows) {
  Outliers(rows).repair(rows);
  return rows;
}

}  // namespace kforward
