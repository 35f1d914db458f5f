#include "kforward/kernels/gaussians.hpp"

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {
namespace {

// Smaller values of k/s become 0. Their products would be subnormal, which is slow.
constexpr double kLeastExponent = -100;

}  // namespace

void covariances(const Gaussians& basis, BlockIn rows, BlockIn widths, BlockOut out) {
  const Index size = out.cols;
  Workspace<double> memory(2 * size);
  double *const exponents = memory.data(), *const heights = exponents + size;
  for (Index n = 0; n < rows.rows; ++n) {
    if (widths.cols > 0) {
      std::fill_n(exponents, size, 0.0);
      std::fill_n(heights, size, 1.0);  // To the fourth power, which saves a root for each input.
    } else {
      std::copy_n(basis.log_heights, size, exponents);
    }
    for (Index d = 0; d < rows.cols; ++d) {
      const double x = rows(n, d) * basis.inverse_lengths[d];
      const double *z = basis.centres.row(d), *b = basis.widths.row(d);
      const auto add_gap = [=](auto precision, Index i) {
        using V = decltype(precision);
        const V gap = load<V>(z + i) - x;
        store(exponents + i, nmadd(gap * gap, precision, load<V>(exponents + i)));
      };
      if (widths.cols == 0) {
        const double* precisions = basis.precisions.row(d);
        for_lanes(size, [=](auto v, Index i) { add_gap(load<decltype(v)>(precisions + i), i); });
        continue;
      }
      for_lanes(size, [=, own = widths(n, d)](auto v, Index i) {
        using V = decltype(v);
        const V width = load<V>(b + i), precision = V(1.0) / (width + own);
        add_gap(precision, i);
        store(heights + i, load<V>(heights + i) * (width * (4 * own) * (precision * precision)));
      });
    }
    if (widths.cols > 0) {
      log(heights, size);
      for (Index i = 0; i < size; ++i) exponents[i] += 0.25 * heights[i];
    }
    double* values = out.row(n);
    for_lanes(size, [=](auto v, Index i) {
      store(values + i, greater<decltype(v)>(kLeastExponent, load<decltype(v)>(exponents + i)));
    });
    exp(values, size);
    for_lanes(size, [=, signal = basis.signal](auto v, Index i) {
      using V = decltype(v);
      store(values + i,
            if_less(kLeastExponent, load<V>(exponents + i), load<V>(values + i) * signal, 0.0));
    });
  }
}

void add_gap_moments(const Gaussians& basis, BlockIn rows, BlockIn h, BlockIn g, BlockOut first,
                     BlockOut second) {
  for (Index n = 0; n < rows.rows; ++n) {
    const double *once = h.row(n), *twice = g.row(n);
    for (Index d = 0; d < rows.cols; ++d) {
      const double x = rows(n, d), *z = basis.centres.row(d);
      double *gaps = first.row(d), *squares = second.row(d);
      for_lanes(h.cols, [=](auto v, Index i) {
        using V = decltype(v);
        const V gap = load<V>(z + i) - x;
        store(gaps + i, madd(load<V>(once + i), gap, load<V>(gaps + i)));
        store(squares + i, madd(load<V>(twice + i) * gap, gap, load<V>(squares + i)));
      });
    }
  }
}

void add_multiscale_slopes(const Gaussians& basis, Index d, BlockIn moving, BlockIn shared,
                           BlockOut slopes) {
  const double *z = basis.centres.row(d), *b = basis.widths.row(d);
  double *in_points = slopes.row(0), *in_widths = slopes.row(1), *in_length = slopes.row(2);
  for (Index j = 0; j < moving.rows; ++j) {
    const double other_centre = z[j], other_width = b[j];
    const double *own = moving.row(j), *common = shared.row(j);
    for_lanes(moving.cols, [=](auto v, Index i) {
      using V = decltype(v);
      const V width = load<V>(b + i), precision = V(1.0) / (width + other_width);
      const V gap = load<V>(z + i) - other_centre, slope = gap * 2.0 * precision;
      const V spread = slope * gap, weight = load<V>(own + i);
      store(in_points + i, nmadd(weight, slope, load<V>(in_points + i)));
      // ½ − bᵢ/V, in a form that is exactly 0 for equal widths.
      const V widening = madd(width, spread, (V(other_width) - width) * 0.5);
      store(in_widths + i, madd(weight * precision, widening, load<V>(in_widths + i)));
      store(in_length + i, madd(load<V>(common + i), spread, load<V>(in_length + i)));
    });
  }
}

}  // namespace kforward::kernels
