#include "kforward/kernels/rolling/sandwich.hpp"

namespace kforward::rolling {
namespace {

constexpr Index kSandwichBlock = 256;
// Influences enter squared, so a row this old counts for 10⁻¹²⁰ of a new one.
constexpr double kOldestHalfLives = 200;

using Line = Eigen::Map<Eigen::ArrayXd>;

Index lags_for(const Settings& settings, double rows) {
  if (settings.covariance == Covariance::kWhite) return 0;
  if (settings.lags >= 0) return settings.lags;
  return static_cast<Index>(4 * std::pow(rows / 100, 2.0 / 9));
}

}  // namespace

Sandwich::Sandwich(const Shape& shape)
    : shape_(shape),
      factor_(shape.size),
      coefs_(shape.coefs),
      block_((shape.coefs + 2) * kSandwichBlock),
      rows_(kSandwichBlock) {}

// Returns the number of whole rows, which are moved to the front: lags pass over gaps.
Index Sandwich::read_block(const Series& series, Range block, Index last, Index target) {
  const Index size = block.size(), q = shape_.coefs;
  const auto line = [&](Index j) { return block_.data() + j * kSandwichBlock; };
  for (Index i = 0; i < size; ++i) rows_[i] = series.row(block.begin + i);
  const auto read = [&](const Column column, double anchor, double* out) {
    for (Index i = 0; i < size; ++i) out[i] = column[rows_[i]] - anchor;
  };
  if (shape_.first > 0) std::fill_n(line(0), size, 1.0);
  for (Index j = shape_.first; j <= q; ++j) {
    const Index source = j < q ? j : q + target;
    read(series.columns[static_cast<std::size_t>(source - shape_.first)],
         factor_[Shape::kAnchor + source], line(j));
  }
  double* residuals = line(q);
  double* weights = line(q + 1);
  if (series.weights.data) {
    read(series.weights, 0, weights);
  } else {
    std::fill_n(weights, size, 1.0);
  }
  for (Index j = 0; j < q; ++j) Line(residuals, size) -= coefs_[j] * Line(line(j), size);
  const bool decays = series.settings.half_life > 0;
  Index count = 0;
  for (Index i = 0; i < size; ++i) {
    if (std::isnan(residuals[i]) || !(weights[i] > kSmallestWeight)) continue;
    for (Index j = 0; count < i && j < q; ++j) line(j)[count] = line(j)[i];
    const double decay = decays ? std::exp2(-series.age(block.begin + i, last)) : 1;
    residuals[count++] = residuals[i] * weights[i] * decay;
  }
  return count;
}

// Turns the block's lines into u, by two triangular solves: (RᵀR)⁻¹ itself would lose more digits.
void Sandwich::find_influences(Index count) {
  const Index q = shape_.coefs;
  const auto line = [&](Index j) { return Line(block_.data() + j * kSandwichBlock, count); };
  const auto r = [&](Index i, Index j) { return factor_[shape_.row(i) + j]; };
  for (Index j = 0; j < q; ++j) {
    for (Index i = 0; i < j; ++i) line(j) -= r(i, j) * line(i);
    line(j) *= 1 / r(j, j);
  }
  for (Index i = q - 1; i >= 0; --i) {
    for (Index j = i + 1; j < q; ++j) line(i) -= r(i, j) * line(j);
    line(i) *= 1 / r(i, i);
  }
  for (Index j = 1; shape_.first > 0 && j < q; ++j)
    line(0) -= factor_[Shape::kAnchor + j] * line(j);
  for (Index j = 0; j < q; ++j) line(j) *= line(q);
}

void Sandwich::find_errors(const Series& series, Range window, Index target, double* errors) {
  const Index q = shape_.coefs, last = window.end - 1;
  double rows = factor_[Shape::kCount];
  if (series.settings.half_life > 0) {
    rows = factor_[Shape::kMass] * factor_[Shape::kMass] / factor_[Shape::kSquaredMass];
    // From the last whole row, since gaps may have followed it.
    const double newest = -2 * std::log2(factor_[Shape::kMass]);
    Index kept = 1;
    while (kept < window.size() &&
           series.age(last - kept, last) < kOldestHalfLives + std::max(0.0, newest)) {
      kept += kSandwichBlock;
    }
    window.begin = std::max(window.begin, window.end - kept);
  }
  // Each lag beyond the window's length adds the square of the sum of all influences.
  const Index all_lags = lags_for(series.settings, rows), lags = std::min(all_lags, window.size());
  const Index stride = lags + kSandwichBlock;
  lagged_.assign(static_cast<std::size_t>(q * stride), 0.0);
  std::fill_n(errors, q, 0.0);
  double* sums = block_.data() + q * kSandwichBlock;
  const auto add = [&](Index count) {
    for (Index j = 0; j < q && count > 0; ++j) {
      double* history = lagged_.data() + j * stride;
      std::copy_n(block_.data() + j * kSandwichBlock, count, history + lags);
      std::copy_n(history, count, sums);
      for (Index lag = 1; lag <= lags; ++lag) Line(sums, count) += Line(history + lag, count);
      for (Index i = 0; i < count; ++i) errors[j] += sums[i] * sums[i];
      std::copy(history + count, history + count + lags, history);
    }
  };
  for (Index begin = window.begin; begin < window.end; begin += kSandwichBlock) {
    const Range block{begin, std::min(window.end, begin + kSandwichBlock)};
    const Index count = read_block(series, block, last, target);
    find_influences(count);
    add(count);
  }
  for (Index j = 0; j < q; ++j) {
    double tail = 0;  // The sums that reach past the window's end.
    for (Index i = lags - 1; i >= 0; --i) {
      tail += lagged_.data()[j * stride + i];
      errors[j] += tail * tail;
    }
    errors[j] += static_cast<double>(all_lags - lags) * tail * tail;
    errors[j] = std::sqrt(errors[j] / static_cast<double>(all_lags + 1));
  }
}

}  // namespace kforward::rolling
