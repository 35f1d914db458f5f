#include "kforward/kernels/vectors.hpp"

#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {

double dot(const double* a, const double* b, Index count) {
  constexpr Index kStep = Pack::kSize;
  const auto add = [=](Index i, Pack sum) {
    return madd(load<Pack>(a + i), load<Pack>(b + i), sum);
  };
  Pack sums[] = {0.0, 0.0, 0.0, 0.0};  // Several, so that no addition waits for the last.
  Index i = 0;
  for (; i + 4 * kStep <= count; i += 4 * kStep) {
    for (Index k = 0; k < 4; ++k) sums[k] = add(i + k * kStep, sums[k]);
  }
  for (; i + kStep <= count; i += kStep) sums[0] = add(i, sums[0]);
  double sum = simd::predux(((sums[0] + sums[1]) + (sums[2] + sums[3])).packet);
  for (; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

void dots(double* out, const double* a, BlockIn rows) {
  for (Index i = 0; i < rows.rows; ++i) out[i] = dot(rows.row(i), a, rows.cols);
}

void add_multiple(double* out, double factor, const double* a, Index count) {
  for_lanes(count, [=](auto v, Index i) {
    using V = decltype(v);
    store(out + i, madd(load<V>(a + i), factor, load<V>(out + i)));
  });
}

void add_squares(double* out, const double* a, Index count) {
  for_lanes(count, [=](auto v, Index i) {
    using V = decltype(v);
    store(out + i, madd(load<V>(a + i), load<V>(a + i), load<V>(out + i)));
  });
}

void multiply(double* out, const double* a, Index count) {
  for_lanes(count, [=](auto v, Index i) {
    using V = decltype(v);
    store(out + i, load<V>(out + i) * load<V>(a + i));
  });
}

void turn(double* a, double* b, double cosine, double sine, Index count) {
  for_lanes(count, [=](auto v, Index i) {
    using V = decltype(v);
    const V x = load<V>(a + i), y = load<V>(b + i);
    store(a + i, madd(y, sine, x * cosine));
    store(b + i, nmadd(x, sine, y * cosine));
  });
}

void add_rows(double* out, const double* factors, BlockIn rows) {
  for (Index i = 0; i < rows.rows; ++i) {
    if (factors[i] != 0) add_multiple(out, factors[i], rows.row(i), rows.cols);
  }
}

}  // namespace kforward::kernels
