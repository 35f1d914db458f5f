#include "kforward/base/accidents.hpp"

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
constexpr double kLeastInflation = 3;

double deviation(const Vector& values) {
  return (values.array() - values.mean()).matrix().stableNorm();
}

// Of sorted values that are not all equal.
bool is_rounding(const Vector& values) {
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

double Accidents::Column::repaired(double value) const {
  if (std::abs(value - low) <= noise || value < low - reach) return low;
  return value > high + reach ? high : value;
}

Accidents::Column Accidents::judge(Vector values) {
  std::sort(values.begin(), values.end());
  const Index count = values.size();
  if (count < 2 || values[0] == values[count - 1]) return {};
  if (is_rounding(values)) return {values[0], values[0], HUGE_VAL, values[count - 1] - values[0]};
  if (count < kFewestRowsToJudge) return {};

  const Index few = std::max<Index>(1, count / kRowsPerWildValue);
  Column column{values[few], values[count - 1 - few]};
  // Where nearly all values are one and the same, the rest are the signal.
  if (10 * (values.array() != values[count / 2]).count() < count + 20 * few) return {};
  // A normal bulk is five of its mean deviations wide. A wider one has a long tail, and may be
  // expected to go on: with the cube, the heavy-tailed UCI columns keep their plain moments.
  const double width = column.high - column.low;
  const double typical =
      (values.cwiseMax(column.low).cwiseMin(column.high).array() - values[count / 2]).abs().mean();
  column.reach = kWildReach * width * std::pow(std::max(1.0, width / typical / 6), 3);
  const Vector tamed = values.unaryExpr([&](double value) { return column.repaired(value); });
  return deviation(values) > kLeastInflation * deviation(tamed) ? column : Column();
}

Accidents::Accidents(const MatrixIn& sample) {
  for (Index j = 0; j < sample.cols(); ++j) columns_.push_back(judge(sample.col(j)));
}

void Accidents::repair(MatrixOut rows) const {
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.cols(); ++j) {
      rows(i, j) = columns_[static_cast<std::size_t>(j)].repaired(rows(i, j));
    }
  }
}

Matrix without_accidents(Matrix rows) {
  Accidents(rows).repair(rows);
  return rows;
}

}  // namespace kforward
