// SplitMix64 (Steele, Lea and Flood 2014), because the standard library's distributions differ
// between compilers.
#pragma once

#include <cstdint>

#include "kforward/base/types.hpp"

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

  Eigen::ArrayXd uniform(Index count) {
    Eigen::ArrayXd values(count);
    for (double& value : values) value = uniform();
    return values;
  }

  Matrix normal(Index rows, Index cols) {
    const Eigen::ArrayXd radii = (-2 * uniform(rows * cols).log()).sqrt();
    Eigen::ArrayXd values =
        radii * (2 * static_cast<double>(EIGEN_PI) * uniform(rows * cols)).cos();
    return MatrixMap(values.data(), rows, cols);
  }

 private:
  std::uint64_t state_;
};

}  // namespace kforward
