#include "kforward/kernels/elementwise.hpp"

#include "kforward/kernels/pack.hpp"

namespace kforward {
namespace kernels {
namespace {

using Piece = Eigen::Array<double, Pack::kSize, 1>;

// The last values are padded to a whole pack, since Eigen's scalar functions round differently.
template <class Function>
void transform(double* values, Index count, const Function& function) {
  const Index whole = count / Pack::kSize * Pack::kSize;
  double rest[Pack::kSize];
  for (Index i = 0; i < Pack::kSize; ++i) rest[i] = whole + i < count ? values[whole + i] : 1.0;
  for (Index at = 0; at < count; at += Pack::kSize) {
    Eigen::Map<Piece> piece(at < whole ? values + at : rest);
    piece = function(piece);
  }
  std::copy_n(rest, count - whole, values + whole);
}

}  // namespace

void exp(double* values, Index count) {
  transform(values, count, [](const auto& z) { return z.exp(); });
}

void log(double* values, Index count) {
  transform(values, count, [](const auto& z) { return z.log(); });
}

void sqrt(double* values, Index count) {
  for (Index i = 0; i < count; ++i) values[i] = std::sqrt(values[i]);
}

void cos(double* values, Index count) {
  transform(values, count, [](const auto& z) { return z.cos(); });
}

void squash(double* values, Index count, double knee) {
  transform(values, count, [=](const auto& z) -> Piece {
    const Piece size = (z.abs() * (1 / knee)).min(1e100);
    const Piece result = knee * (size + (size * size + 1).sqrt()).log();
    return (z < 0).select(-result, result);
  });
}

void unsquash(double* values, Index count, double knee) {
  transform(values, count, [=](const auto& z) -> Piece {
    const Piece power = (z * (1 / knee)).exp();
    return 0.5 * knee * (power - power.inverse());
  });
}

void fade(double* values, Index count, double factor) {
  for_lanes(count, [=](auto v, Index i) {
    const auto value = load<decltype(v)>(values + i);
    store(values + i, if_less(size_of(value), kFaintest, 0.0, value * factor));
  });
}

double sum_of_sizes(const double* values, Index count) {
  return Eigen::Map<const Eigen::ArrayXd>(values, count).abs().sum();
}

double largest_size(const double* values, Index count) {
  return Eigen::Map<const Eigen::ArrayXd>(values, count).abs().maxCoeff();
}

}  // namespace kernels

void activate(Activation activation, double* values, Index count) {
  const auto each = [&](const auto& function) {
    for (Index i = 0; i < count; ++i) values[i] = function(values[i]);
  };
  const auto vectorised = [&](const auto& function) {
    kernels::transform(values, count, function);
  };
  switch (activation) {
    case Activation::kRelu:
      return each([](double z) { return z < 0 ? 0.0 : z; });
    case Activation::kTanh:
      return vectorised([](const auto& z) { return z.tanh(); });
    case Activation::kSigmoid:
      return vectorised([](const auto& z) { return 0.5 + 0.5 * (0.5 * z).tanh(); });
    case Activation::kSelu:  // Klambauer et al. 2017
      return vectorised([](const auto& z) {
        return 1.0507009873554805 * (z.max(0.0) + 1.6732632423543772 * (z.min(0.0).exp() - 1));
      });
    case Activation::kCosine:
      return kernels::cos(values, count);
    case Activation::kSquare:  // Capped, because each layer would square the last one's range.
      return each([](double z) { return std::min(0.25 * z * z, kLargestScaledInput); });
  }
}

}  // namespace kforward
