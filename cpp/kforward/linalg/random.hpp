// SplitMix64 (Steele, Lea and Flood 2014), because the standard library's distributions differ
// between compilers.
#pragma once

#include <cstdint>
#include <utility>

#include "kforward/base/types.hpp"
#include "kforward/kernels/elementwise.hpp"

namespace kforward {

class Random {
 public:
  explicit Random(std::uint64_t seed = 0) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  // Strictly between 0 and 1.
  double uniform() { return (static_cast<double>(next() >> 12) + 0.5) * 0x1p-52; }

  void shuffle(Selection& order) {
    for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[next() % (i + 1)]);
  }

  // By Box and Muller's transform.
  Matrix normal(Index rows, Index cols) {
    Matrix radii(rows, cols), values(rows, cols);
    double *const r = radii.data(), *const v = values.data();
    const Index count = rows * cols;
    for (Index i = 0; i < count; ++i) r[i] = uniform();
    for (Index i = 0; i < count; ++i) v[i] = 2 * static_cast<double>(EIGEN_PI) * uniform();
    kernels::log(r, count);
    kernels::cos(v, count);
    for (Index i = 0; i < count; ++i) v[i] *= std::sqrt(-2 * r[i]);
    return values;
  }

 private:
  std::uint64_t state_;
};

}  // namespace kforward
