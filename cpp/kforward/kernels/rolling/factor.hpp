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

#include "kforward/kernels/pack.hpp"

namespace kforward::rolling {

// This folder is written for a type V that is either a Pack, with a window in each lane, or a
// double.
using namespace kernels;

// Positions and counts are held in lanes too, where they are exact.
template <class V>
Index place(const V& value, int which) {
  return static_cast<Index>(lane(value, which));
}
constexpr double real(Index whole) { return static_cast<double>(whole); }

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
// but each takes up to three registers.
template <class V>
constexpr int kMostRows = kLanes<V> == 1 || kLanes<V> == 8 ? 8 : 4;

// Where zₖⱼ lies. One window is vectorised along its rows, and lanes read a column at a time.
template <int K, class V>
constexpr Index z_at(Index k, Index j, Index width) {
  return kLanes<V> == 1 ? k * width + j : j * K + k;
}

// The reflection that takes one column of K rows into R's diagonal.
template <int K, class V>
struct Reflection {
  Reflection(V pivot, const V* z, Index i, Index width) {
    V added = 0.0;
    for (int k = 0; k < K; ++k) {
      lead[k] = z[z_at<K, V>(k, i, width)];
      added = madd(lead[k], lead[k], added);
    }
    const V length = root(madd(pivot, pivot, added));
    const V sum = pivot + length;
    const V scale = if_less(kLeastSquare, added, V(1.0) / (length * sum), 0.0);
    gain = scale * sum;
    const V loss = scale * (V(0.0) - length);
    kept = if_less(kLeastSquare, added, pivot * gain, 1.0);
    loss_by_dot = loss * gain;
    loss_by_entry = madd(loss, kept, loss);
    diagonal = if_less(kLeastSquare, added, length, pivot);
  }

  // From Rᵢⱼ to R′ᵢⱼ, and from column j of z to that of z′.
  V apply(V before, V (&cells)[K]) const {
    V halves[2] = {0.0, 0.0};  // One long sum would wait on itself.
    for (int k = 0; k < K; ++k) halves[k % 2] = madd(lead[k], cells[k], halves[k % 2]);
    const V dot = halves[0] + halves[1], step = madd(loss_by_dot, dot, loss_by_entry * before);
    for (int k = 0; k < K; ++k) cells[k] = madd(lead[k], step, cells[k]);
    return madd(gain, dot, kept * before);
  }

  V lead[K];
  V diagonal, kept, gain, loss_by_dot, loss_by_entry;
};

// Calls change(j, cells) on columns [begin, end) of z, each held in registers meanwhile.
template <int K, class V, class Change>
EIGEN_ALWAYS_INLINE void change_columns(V* z, Index width, Index begin, Index end,
                                        const Change& change) {
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC ivdep
#endif
  for (Index j = begin; j < end; ++j) {
    V cells[K];
    for (int k = 0; k < K; ++k) cells[k] = z[z_at<K, V>(k, j, width)];
    change(j, cells);
    for (int k = 0; k < K; ++k) z[z_at<K, V>(k, j, width)] = cells[k];
  }
}

// Reflects columns [begin, end) of z (K × width, overwritten) into R. `from` may be `to`.
template <int K, class V>
void reflect(const Shape shape, const V* from, V* to, V* z, Index begin, Index end) {
  const Index width = shape.width;
  for (Index i = begin; i < end; ++i) {
    const V* old_row = from + shape.row(i);
    V* new_row = to + shape.row(i);
    const Reflection<K, V> one(old_row[i], z, i, width);
    new_row[i] = one.diagonal;
    const auto by_one = [&](Index j, V(&cells)[K]) { new_row[j] = one.apply(old_row[j], cells); };
    // Wide rows are bound by their loads and stores, which two reflections can share.
    if (kLanes<V> < 8 || i + 1 == end || width - i < 12) {
      change_columns<K>(z, width, i + 1, width, by_one);
      continue;
    }
    ++i;
    change_columns<K>(z, width, i, i + 1, by_one);
    const V* old_next = from + shape.row(i);
    V* new_next = to + shape.row(i);
    const Reflection<K, V> two(old_next[i], z, i, width);
    new_next[i] = two.diagonal;
    change_columns<K>(z, width, i + 1, width, [&](Index j, V(&cells)[K]) {
      new_row[j] = one.apply(old_row[j], cells);
      new_next[j] = two.apply(old_next[j], cells);
    });
  }
}

template <int K, class V>
void add_squares(const Shape& shape, const V* z, Index begin, V* sums) {
  for (Index j = begin; j < shape.width; ++j) {
    V sum = sums[j];
    for (int k = 0; k < K; ++k) {
      const V cell = z[z_at<K, V>(k, j, shape.width)];
      sum = madd(cell, cell, sum);
    }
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

// Adds rows [begin, q) of a triangle. cell(i, j) is asked only for j ≥ i and past the intercept.
template <class V, class Cell>
void add_triangle(const Shape& shape, V* factor, V* z, Index begin, const Cell& cell) {
  constexpr int K = kMostRows<V>;
  for (Index top = begin; top < shape.coefs; top += K) {
    const Index left = std::max(top, shape.first);
    for (Index k = 0; k < K; ++k) {
      const Index start = top + k < shape.coefs ? std::max(top + k, left) : shape.width;
      for (Index j = left; j < shape.width; ++j) {
        z[z_at<K, V>(k, j, shape.width)] = j < start ? V(0.0) : cell(top + k, j);
      }
    }
    reflect<K>(shape, factor, factor, z, left, shape.coefs);
    add_squares<K>(shape, z, shape.coefs, factor + shape.residual);
  }
}

// The ridge penalty, as the rows √α·I. It counts in the residual sums, but not in the spreads.
template <class V>
void add_penalty(const Shape& shape, V* factor, V* z, double alpha) {
  const double diagonal = std::sqrt(alpha);
  add_triangle(shape, factor, z, shape.first,
               [&](Index i, Index j) { return V(i == j ? diagonal : 0.0); });
}

// Adds the rows of `other`, at the cost of q³/3. z is scratch, of (kMostRows + 1) × width.
template <class V>
void add_factor(const Shape& shape, V* factor, const V* other, V* z) {
  for (Index i = 0; i < Shape::kAnchorWeight; ++i) factor[i] = factor[i] + other[i];
  for (Index i = shape.spread; i < shape.triangle; ++i) factor[i] = factor[i] + other[i];
  V* apart = z + kMostRows<V> * shape.width;  // Becomes the difference of the means.
  if (shape.first > 0) {
    offer_anchor(shape, factor, other + Shape::kAnchor, other[Shape::kAnchorWeight]);
    const V* means = other + shape.row(0);
    for (Index j = 0; j < shape.width; ++j) {
      apart[j] = madd(means[0], other[Shape::kAnchor + j] - factor[Shape::kAnchor + j], means[j]);
    }
    reflect<1>(shape, factor, factor, apart, 0, 1);
    add_squares<1>(shape, apart, 1, factor + shape.spread);
  }
  add_triangle(shape, factor, z, 0, [&](Index i, Index j) {
    return i < shape.first ? apart[j] : other[shape.row(i) + j];
  });
}

}  // namespace kforward::rolling
