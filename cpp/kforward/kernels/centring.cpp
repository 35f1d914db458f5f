#include "kforward/kernels/centring.hpp"

#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {

// Rows and targets go through one loop, so that their chains of updates overlap.
void centre_and_move(Mean features, Mean targets, const BlockIn& x, const BlockIn& y,
                     const double* shares, bool intercept, const Centred& out) {
  const Index d = intercept ? x.cols : 0, m = y.cols;
  for (Index i = 0; i < y.rows; ++i) {
    const double share = shares[i];
    const auto advance = [share](Mean mean, Index j, auto value) {
      using V = decltype(value);
      const V offset = load<V>(mean.offset + j);
      const V centred = (value - load<V>(mean.origin + j)) - offset;
      store(mean.offset + j, madd(V(share), centred, offset));
      return centred;
    };
    const double *row = x.row(i), *target = y.row(i);
    double *u = out.rows + i * d, *v = out.targets + i * m, *baseline = out.baselines + i * m;
    for_lanes(d, [&](auto kind, Index j) {
      store(u + j, advance(features, j, load<decltype(kind)>(row + j)));
    });
    for_lanes(m, [&](auto kind, Index j) {
      using V = decltype(kind);
      // The baseline follows the same steps as the mean, never y minus the centred y, whose
      // rounding would depend on the row's own target.
      const V mean = load<V>(targets.origin + j) + load<V>(targets.offset + j);
      const V value = load<V>(target + j), centred = advance(targets, j, value);
      store(baseline + j, intercept ? mean : V(0.0));
      store(v + j, intercept ? centred : value);
    });
  }
}

void centre(const double* origin, const double* offset, const BlockIn& rows, double* out) {
  for (Index i = 0; i < rows.rows; ++i, out += rows.cols) {
    const double* row = rows.row(i);
    for_lanes(rows.cols, [&](auto kind, Index j) {
      using V = decltype(kind);
      store(out + j, (load<V>(row + j) - load<V>(origin + j)) - load<V>(offset + j));
    });
  }
}

}  // namespace kforward::kernels
