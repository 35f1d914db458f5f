#include "kforward/kernels/logits.hpp"

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {

void to_relative_logits(BlockOut scores, double factor) {
  const Index count = scores.cols;
  Workspace<double> memory(2 * count);
  double *const sizes = memory.data(), *const tops = sizes + count;
  std::fill_n(tops, count, -HUGE_VAL);
  for (Index c = 0; c < scores.rows; ++c) {
    double* const row = scores.row(c);
    for_lanes(count, [=](auto v, Index i) {
      const auto size = size_of(load<decltype(v)>(row + i) * factor);
      store(sizes + i, size + root(madd(size, size, 1.0)));
    });
    log(sizes, count);
    for_lanes(count, [=](auto v, Index i) {
      using V = decltype(v);
      const V size = load<V>(sizes + i), logit = if_less(load<V>(row + i), 0.0, 0.0 - size, size);
      store(row + i, logit);
      store(tops + i, greater(load<V>(tops + i), logit));
    });
  }
  for (Index c = 0; c < scores.rows; ++c) {
    for (Index i = 0; i < count; ++i) scores.row(c)[i] -= tops[i];
  }
}

double sum_of_expected_logits(BlockIn logits, double sharpness) {
  const Index count = logits.cols;
  Workspace<double> memory(3 * count);
  double *const odds = memory.data(), *const totals = odds + count, *const means = totals + count;
  std::fill_n(totals, 2 * count, 0.0);
  for (Index c = 0; c < logits.rows; ++c) {
    const double* const row = logits.row(c);
    for (Index i = 0; i < count; ++i) odds[i] = sharpness * row[i];
    exp(odds, count);
    for_lanes(count, [=](auto v, Index i) {
      using V = decltype(v);
      store(totals + i, load<V>(totals + i) + load<V>(odds + i));
      store(means + i, madd(load<V>(odds + i), load<V>(row + i), load<V>(means + i)));
    });
  }
  for (Index i = 0; i < count; ++i) means[i] /= totals[i];
  return -sum_of_sizes(means, count);
}

}  // namespace kforward::kernels
