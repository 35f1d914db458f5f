#include "kforward/kernels/logits.hpp"

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {
namespace {

constexpr double kLowestLogit = -1e10;  // That of −∞.

void to_logits(double* scores, Index count, double factor) {
  constexpr Index kAtOnce = 512;
  double sizes[kAtOnce];
  for (Index first = 0; first < count; first += kAtOnce, scores += kAtOnce) {
    const Index part = std::min(kAtOnce, count - first);
    for_lanes(part, [&](auto v, Index i) {
      using V = decltype(v);
      const V size = lesser<V>(1e150, size_of(load<V>(scores + i) * factor));
      store(sizes + i, size + root(madd(size, size, 1.0)));
    });
    log(sizes, part);
    for_lanes(part, [&](auto v, Index i) {
      using V = decltype(v);
      const V size = load<V>(sizes + i), score = load<V>(scores + i);
      store(scores + i,
            if_less(score, -1.7e308, kLowestLogit, if_less(score, 0.0, 0.0 - size, size)));
    });
  }
}

}  // namespace

void to_probabilities(BlockOut scores, double factor, double sharpness) {
  constexpr double kUnderflow = -700;
  const Index classes = scores.cols, count = scores.rows * classes;
  to_logits(scores.data, count, factor);
  for (Index i = 0; i < scores.rows; ++i) {
    double* const row = scores.row(i);
    double top = row[0];
    for (Index c = 1; c < classes; ++c) top = std::max(top, row[c]);
    for (Index c = 0; c < classes; ++c) row[c] = std::max(sharpness * (row[c] - top), kUnderflow);
  }
  exp(scores.data, count);
  for (Index i = 0; i < scores.rows; ++i) {
    double* const row = scores.row(i);
    double sum = 0;
    for (Index c = 0; c < classes; ++c) sum += row[c];
    for (Index c = 0; c < classes; ++c) row[c] = (row[c] < 1e-300 ? 0.0 : row[c]) * (1 / sum);
  }
}

void to_relative_logits(BlockOut scores, double factor) {
  const Index count = scores.cols;
  Workspace<double> memory(count);
  double* const tops = memory.data();
  std::fill_n(tops, count, -HUGE_VAL);
  for (Index c = 0; c < scores.rows; ++c) {
    double* const row = scores.row(c);
    to_logits(row, count, factor);
    for (Index i = 0; i < count; ++i) tops[i] = std::max(tops[i], row[i]);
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
