// From ranges of positions to factors: fetches each lane's rows, weighs them and adds them.
#pragma once

#include "kforward/kernels/rolling/factor.hpp"
#include "kforward/kernels/rolling/series.hpp"

namespace kforward::rolling {

// The positions that each lane's factor holds. Decay is reckoned to the last of them.
template <class V>
struct Ranges {
  V begin = 0.0;
  V end = 0.0;
};

// The position of a lane that has no row to add.
constexpr double kNone = -1;

template <class V>
V gather(const Column column, V rows) {
#ifdef EIGEN_VECTORIZE_AVX512DQ
  if constexpr (kLanes<V> == 8) {
    const __m512i offsets = _mm512_cvttpd_epi64((rows * real(column.stride)).packet);
    return V::of(column.single ? _mm512_cvtps_pd(_mm512_i64gather_ps(offsets, column.data, 1))
                               : _mm512_i64gather_pd(offsets, column.data, 1));
  }
#endif
  V values;
  for (int l = 0; l < kLanes<V>; ++l) lane(values, l) = column[place(rows, l)];
  return values;
}

// A lane with no position gets a row that exists.
template <class V>
V rows_at(const Series& series, V positions) {
  V rows = greater(positions - real(series.origin), V(0.0));
  if (!series.order) return rows;
  return gather({reinterpret_cast<const char*>(series.order), sizeof(double)}, rows);
}

template <class V>
class RowAdder {
 public:
  explicit RowAdder(const Shape& shape)
      : shape_(shape),
        slots_(L > 1 && shape.width <= kWidestKept ? kKept : K),
        fetched_(2 * slots_ * (shape.width + 1)),
        tags_(2 * slots_),
        z_((K + 1) * shape.width) {
    std::fill_n(tags_.data(), 2 * slots_, V(kNone - 1));
  }

  // Makes `to` the factor of `wanted`, given in `from` that of `held`. In each lane, `held` lies
  // within `wanted`, or is empty and ends with it. `from` may be `to`.
  void extend(const Series& series, const V* from, const Ranges<V>& held, V* to,
              const Ranges<V>& wanted) {
    const V older = held.begin - wanted.begin, total = older + wanted.end - held.end;
    const auto most = static_cast<Index>(greatest(total));
    const bool decays = series.settings.half_life > 0;
    if (decays && most > 0) {
      fade(shape_, from, to, fading(series, held, wanted));
      from = to;
    }
    if (from != to) {
      // The first reflections copy the rest of the triangle on their way.
      const Index copied = most == 0 ? shape_.size : shape_.row(shape_.first) + shape_.first;
      for (Index i = 0; i < copied; ++i) to[i] = from[i];
    }
    for (Index done = 0; done < most; done += K, from = to) {
      const int count = static_cast<int>(std::min<Index>(K, most - done));
      const V* rows[K];
      V roots[K];
      for (int k = 0; k < count; ++k) {
        const double step = real(done + k);
        const V at = if_less(step, older, wanted.begin, held.end - older) + step;
        rows[k] =
            fetch(series, if_less(step, total, at, kNone), step < lane(older, 0), place(at, 0));
        roots[k] = rows[k][shape_.width];
        const V present = if_less(0.0, roots[k], 1.0, 0.0);
        to[Shape::kCount] = to[Shape::kCount] + present;
        if (decays) roots[k] = roots[k] * count_decay(series, at, wanted, present, to);
        offer_anchor(shape_, to, rows[k], roots[k]);
      }
      if (count == 1) {
        add<1>(from, to, rows, roots, count);
      } else if (L > 1 && count <= 4) {
        add<4>(from, to, rows, roots, count);
      } else {
        add<K>(from, to, rows, roots, count);
      }
    }
  }

  // The columns of Z before anchor and weight, then √w. A row with a gap is all zeros. It stays
  // valid while the next few rows of the same end of the window are fetched, if `turn` counts them.
  const V* fetch(const Series& series, V at, bool is_older, Index turn) {
    const Index slot = (turn & (slots_ - 1)) + (is_older ? slots_ : 0);
    V* out = fetched_.data() + slot * (shape_.width + 1);
    if (!any_less(tags_[slot], at) && !any_less(at, tags_[slot])) return out;
    tags_[slot] = at;

    const V rows = rows_at(series, at);
    V weight = if_less(kNone, at, 1.0, 0.0);
    V* cell = out + shape_.first;
    for (const Column& column : series.columns) *cell++ = gather<V>(column, rows);
    if (series.weights.data) {
      const V given = gather<V>(series.weights, rows);
      weight = root(if_less(kSmallestWeight, given, given * weight, 0.0));
    }
    V sum = 0.0;
    for (Index j = shape_.first; j < shape_.width; ++j) sum = sum + out[j];
    weight = if_less(sum, HUGE_VAL, weight, 0.0);
    if (shape_.first > 0) out[0] = 1.0;
    if (any_less(weight, kSmallestWeight)) {
      for (Index j = 0; j < shape_.width; ++j) out[j] = if_less(0.0, weight, out[j], 0.0);
    }
    out[shape_.width] = weight;
    return out;
  }

  V* scratch() { return z_.data(); }

 private:
  static constexpr int L = kLanes<V>;
  static constexpr int K = kMostRows<V>;
  // A tree asks for the same rows at each level. Narrow ones are kept as they lie in the lanes.
  static constexpr Index kKept = 128;
  static constexpr Index kWidestKept = 40;

  static V fading(const Series& series, const Ranges<V>& held, const Ranges<V>& wanted) {
    V factor = 1.0;
    for (int l = 0; l < L; ++l) {
      if (place(held.begin, l) == place(held.end, l)) continue;
      lane(factor, l) = series.fading(place(held.end, l) - 1, place(wanted.end, l) - 1);
    }
    return factor;
  }

  // Returns the roots of the rows' decay factors.
  static V count_decay(const Series& series, V at, const Ranges<V>& wanted, V present, V* factor) {
    V roots = 1.0;
    for (int l = 0; l < L; ++l) {
      if (lane(present, l) == 0) continue;
      lane(roots, l) = series.fading(place(at, l), place(wanted.end, l) - 1);
    }
    const V decay = present * roots * roots;
    factor[Shape::kMass] = factor[Shape::kMass] + decay;
    factor[Shape::kSquaredMass] = madd(decay, decay, factor[Shape::kSquaredMass]);
    return roots;
  }

  template <int Rows>
  void add(const V* from, V* to, const V* const* rows, const V* roots, int count) {
    const Shape shape = shape_;
    V* z = z_.data();
    for (int k = 0; k < Rows; ++k) {
      const V* row = rows[k < count ? k : 0];
      const V weight = k < count ? roots[k] : V(0.0);
      for (Index j = 0; j < shape.width; ++j) {
        z[z_at<Rows, V>(k, j, shape.width)] = (row[j] - to[Shape::kAnchor + j]) * weight;
      }
    }
    reflect<Rows>(shape, to, to, z, 0, shape.first);
    add_squares<Rows>(shape, z, shape.first, to + shape.spread);
    reflect<Rows>(shape, from, to, z, shape.first, shape.coefs);
    add_squares<Rows>(shape, z, shape.coefs, to + shape.residual);
  }

  Shape shape_;
  Index slots_;
  Buffer<V> fetched_;
  Buffer<V> tags_;
  Buffer<V> z_;
};

}  // namespace kforward::rolling
