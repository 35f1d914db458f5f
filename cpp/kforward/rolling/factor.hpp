// The QR factor of a set of rows, to which rows and other factors are added. Nothing is ever taken
// out, and no product XᵀX is formed.
//
// With Z = √w·[1, x − x₀, y − y₀], a factor holds the first q rows of R in Z = QR, where q counts
// the coefficients, and each target's residual sum of squares. The *anchor* (x₀, y₀) is the
// heaviest row of the set, the first among equals. It removes offsets such as Unix time, and makes
// a constant column exactly zero. Without an intercept there is no 1 and the anchor is 0.
//
// Adding K rows z is one Householder reflection for each column i, about (K + 1)·q² operations:
//
//   r = √(Rᵢᵢ² + Σₖ zₖᵢ²),   R′ᵢⱼ = (Rᵢᵢ·Rᵢⱼ + Σₖ zₖᵢ·zₖⱼ) / r,   z′ₖⱼ = zₖⱼ − zₖᵢ·(Rᵢⱼ + R′ᵢⱼ) /
//   (Rᵢᵢ + r)
//
// A row of zeros changes no bit, so lanes that have fewer rows to add are padded with them.
#pragma once

#include <algorithm>

#include "kforward/rolling/lanes.hpp"

namespace kforward::rolling {

// Where things lie in a factor, which is a flat array. Live saves one, so a change needs a
// migration.
struct Shape {
  Shape(Index feature_count, Index target_count, bool has_intercept)
      : features(feature_count),
        targets(target_count),
        first(has_intercept ? 1 : 0),
        coefs(first + features),
        width(coefs + targets),
        spread(kAnchor + width),
        residual(spread + width - coefs),
        triangle(residual + width),
        size(row(coefs) + coefs) {}

  // Rᵢⱼ is at row(i) + j, for j ≥ i.
  Index row(Index i) const { return triangle + i * width - i * (i + 1) / 2; }

  static constexpr Index kCount = 0;         // Rows of positive weight.
  static constexpr Index kMass = 1;          // Σ of their decay factors,
  static constexpr Index kSquaredMass = 2;   // and of the squares of those.
  static constexpr Index kAnchorWeight = 3;  // Its square root.
  static constexpr Index kAnchor = 4;        // + j, for any column j

  Index features, targets;
  Index first;     // The column of the first feature.
  Index coefs;     // q
  Index width;     // The columns of Z.
  Index spread;    // + j: the column's sum of squares, about its mean if there is an intercept
  Index residual;  // + j, for a target's column j
  Index triangle;
  Index size;
};

// A sum of squares below this has lost digits to underflow, and counts as 0.
constexpr double kLeastSquare = 1e-290;

// The most rows of one reflection. More would hide the latency of its root and its quotient better,
// but each takes three registers.
template <class V>
constexpr int kMostRows = kLanes<V> == 1 || kLanes<V> == 8 ? 8 : 4;

// Reflects columns [begin, end) of z (K × width, overwritten) into R. `from` may be `to`.
template <int K, class V>
void reflect(const Shape& shape, const V* from, V* to, V* z, Index begin, Index end) {
  const Index width = shape.width;
  for (Index i = begin; i < end; ++i) {
    const V* old_row = from + shape.row(i);
    V* new_row = to + shape.row(i);
    const V pivot = old_row[i];
    V lead[K], gain[K], loss[K];
    V added = 0.0;
    for (int k = 0; k < K; ++k) {
      lead[k] = z[k * width + i];
      added = madd(lead[k], lead[k], added);
    }
    const V length = root(madd(pivot, pivot, added));
    const V sum = pivot + length;
    const V scale = if_less(kLeastSquare, added, V(1.0) / (length * sum), 0.0);
    const V over_length = scale * sum, minus_over_sum = scale * (V(0.0) - length);
    const V kept = if_less(kLeastSquare, added, pivot * over_length, 1.0);
    new_row[i] = if_less(kLeastSquare, added, length, pivot);
    for (int k = 0; k < K; ++k) {
      gain[k] = lead[k] * over_length;
      loss[k] = lead[k] * minus_over_sum;
    }
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#elif defined(__GNUC__)
#pragma GCC ivdep
#endif
    for (Index j = i + 1; j < width; ++j) {
      const V before = old_row[j];
      V cell[K];
      V after = kept * before;
      for (int k = 0; k < K; ++k) {
        cell[k] = z[k * width + j];
        after = madd(gain[k], cell[k], after);
      }
      new_row[j] = after;
      const V both = before + after;
      for (int k = 0; k < K; ++k) z[k * width + j] = madd(loss[k], both, cell[k]);
    }
  }
}

template <int K, class V>
void add_squares(const Shape& shape, const V* z, Index begin, V* sums) {
  for (Index j = begin; j < shape.width; ++j) {
    V sum = sums[j];
    for (int k = 0; k < K; ++k) sum = madd(z[k * shape.width + j], z[k * shape.width + j], sum);
    sums[j] = sum;
  }
}

// Makes `row` the anchor in the lanes where it is heavier. Only R's first row depends on that.
template <class V>
void offer_anchor(const Shape& shape, V* factor, const V* row, V root_weight) {
  const V held = factor[Shape::kAnchorWeight];
  if (shape.first == 0 || !any_less(held, root_weight)) return;
  V* anchor = factor + Shape::kAnchor;
  V* means = factor + shape.row(0);
  for (Index j = 1; j < shape.width; ++j) {
    const V next = if_less(held, root_weight, row[j], anchor[j]);
    means[j] = madd(means[0], anchor[j] - next, means[j]);
    anchor[j] = next;
  }
  factor[Shape::kAnchorWeight] = if_less(held, root_weight, root_weight, held);
}

// Multiplies every row's weight by fading².
template <class V>
void fade(const Shape& shape, const V* from, V* to, V fading) {
  const V decay = fading * fading;
  // What has all but underflowed is dropped, or it would linger as a slow subnormal number.
  const auto flushed = [](V value) { return if_less(value, kLeastSquare, 0.0, value); };
  to[Shape::kCount] = from[Shape::kCount];
  to[Shape::kMass] = from[Shape::kMass] * decay;
  to[Shape::kSquaredMass] = from[Shape::kSquaredMass] * decay * decay;
  to[Shape::kAnchorWeight] = from[Shape::kAnchorWeight] * fading;
  for (Index i = Shape::kAnchor; i < shape.spread; ++i) to[i] = from[i];
  for (Index i = shape.spread; i < shape.triangle; ++i) to[i] = flushed(from[i] * decay);
  for (Index i = shape.triangle; i < shape.size; ++i) to[i] = from[i] * fading;
}

// Adds the rows of a triangle, from the first feature's on. cell(i, j) is asked only for j ≥ i.
template <class V, class Cell>
void add_triangle(const Shape& shape, V* factor, V* z, const Cell& cell) {
  constexpr int K = kMostRows<V>;
  for (Index top = shape.first; top < shape.coefs; top += K) {
    for (Index k = 0; k < K; ++k) {
      V* row = z + k * shape.width;
      const Index start = top + k < shape.coefs ? top + k : shape.width;
      for (Index j = top; j < start; ++j) row[j] = 0.0;
      for (Index j = start; j < shape.width; ++j) row[j] = cell(top + k, j);
    }
    reflect<K>(shape, factor, factor, z, top, shape.coefs);
    add_squares<K>(shape, z, shape.coefs, factor + shape.residual);
  }
}

// The ridge penalty, as the rows √α·I. It counts in the residual sums, but not in the spreads.
template <class V>
void add_penalty(const Shape& shape, V* factor, V* z, double alpha) {
  const double diagonal = std::sqrt(alpha);
  add_triangle(shape, factor, z, [&](Index i, Index j) { return V(i == j ? diagonal : 0.0); });
}

// Adds the rows of `other`, at the cost of q³/3. z is scratch, of kMostRows × width.
inline void add_factor(const Shape& shape, double* factor, const double* other, double* z) {
  for (Index i = 0; i < Shape::kAnchorWeight; ++i) factor[i] += other[i];
  for (Index i = shape.spread; i < shape.triangle; ++i) factor[i] += other[i];
  if (shape.first > 0) {
    offer_anchor(shape, factor, other + Shape::kAnchor, other[Shape::kAnchorWeight]);
    const double* means = other + shape.row(0);
    for (Index j = 0; j < shape.width; ++j) {
      z[j] = means[j] + means[0] * (other[Shape::kAnchor + j] - factor[Shape::kAnchor + j]);
    }
    reflect<1>(shape, factor, factor, z, 0, 1);
    add_squares<1>(shape, z, 1, factor + shape.spread);
    reflect<1>(shape, factor, factor, z, 1, shape.coefs);
    add_squares<1>(shape, z, shape.coefs, factor + shape.residual);
  }
  add_triangle(shape, factor, z, [&](Index i, Index j) { return other[shape.row(i) + j]; });
}

}  // namespace kforward::rolling
