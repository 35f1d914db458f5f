#include "kforward/kernels/centring.hpp"

#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {

namespace {

// A few columns at a time, so that their means stay in registers down the rows. `means` may be
// null.
template <Index kWidth>
EIGEN_ALWAYS_INLINE void advance(Mean mean, const BlockIn& rows, const double* shares, double* out,
                                 double* means, Index column = 0) {
  using Part = Eigen::Array<double, 1, kWidth>;
  const Index count = rows.rows, width = rows.cols, stride = rows.stride;
  for (; column + kWidth <= width; column += kWidth) {
    const Part origin = Part::Map(mean.origin + column);
    Part offset = Part::Map(mean.offset + column);
    const double* from = rows.data + column;
    for (Index i = 0, at = column; i < count; ++i, from += stride, at += width) {
      if (means) Part::Map(means + at) = origin + offset;
      const Part centred = (Part::Map(from) - origin) - offset;
      Part::Map(out + at) = centred;
      offset += shares[i] * centred;
    }
    Part::Map(mean.offset + column) = offset;
  }
  if constexpr (kWidth > 1) {
    if (column < width) advance<kWidth / 2>(mean, rows, shares, out, means, column);
  }
}

template <Index kWidth>
EIGEN_ALWAYS_INLINE void centre_columns(Mean mean, const BlockIn& rows, const RunWeights& run,
                                        double* out, Index column = 0) {
  using Part = Eigen::Array<double, 1, kWidth>;
  const Index count = rows.rows, width = rows.cols, stride = rows.stride;
  const double *const weights = run.weights, *const roots = run.roots;
  const double share = run.total / (run.total + run.before);
  for (; column + kWidth <= width; column += kWidth) {
    const Part origin = Part::Map(mean.origin + column);
    Part own = Part::Zero();
    const double* const from = rows.data + column;
    for (Index i = 0; i < count; ++i) own += weights[i] * (Part::Map(from + i * stride) - origin);
    own /= run.total;
    double* const to = out + column;
    for (Index i = 0; i < count; ++i)
      Part::Map(to + i * width) = roots[i] * ((Part::Map(from + i * stride) - origin) - own);
    const Part distance = own - Part::Map(mean.offset + column);
    Part::Map(to + count * width) = std::sqrt(run.before * share) * distance;
    Part::Map(mean.offset + column) += share * distance;
  }
  if constexpr (kWidth > 1) {
    if (column < width) centre_columns<kWidth / 2>(mean, rows, run, out, column);
  }
}

}  // namespace

void centre_together(Mean mean, const BlockIn& rows, const RunWeights& weights, double* out) {
  centre_columns<std::min<Index>(32, 8 * Pack::kSize)>(mean, rows, weights, out);
}

void centre_and_move(Mean features, Mean targets, const BlockIn& x, const BlockIn& y,
                     const double* shares, bool intercept, const Centred& out) {
  // The baseline follows the same steps as the mean, never y minus the centred y, whose rounding
  // would depend on the row's own target.
  advance<8>(targets, y, shares, out.targets, out.baselines);
  if (intercept) return advance<32>(features, x, shares, out.rows, nullptr);
  std::fill_n(out.baselines, y.rows * y.cols, 0.0);
  for (Index i = 0; i < y.rows; ++i) {
    for (Index j = 0; j < y.cols; ++j) out.targets[i * y.cols + j] = y(i, j);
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

void count_zeros(const BlockIn& rows, const double* weights, double factor, double sign,
                 double* zeros) {
  // Most blocks have none, which one pass over their memory shows.
  if (factor == 1 && rows.stride == rows.cols) {
    Index found = 0;
    for (Index at = 0, end = rows.rows * rows.cols; at < end; ++at) found += rows.data[at] == 0;
    if (found == 0) return;
  }
  for (Index i = 0; i < rows.rows; ++i) {
    const double *row = rows.row(i), weight = sign * weights[i];
    for (Index j = 0; j < rows.cols; ++j) {
      const double kept = zeros[j] > 1e-200 ? factor * zeros[j] : 0.0;
      zeros[j] = kept + (row[j] == 0 ? weight : 0.0);
    }
  }
}

}  // namespace kforward::kernels
