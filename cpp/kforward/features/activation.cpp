#include "kforward/features/activation.hpp"

namespace kforward {

void activate(Activation activation, double* values, Index count) {
  Eigen::Map<Eigen::ArrayXd> z(values, count);
  switch (activation) {
    case Activation::kRelu:
      z = z.max(0.0);
      break;
    case Activation::kTanh:
      z = z.tanh();
      break;
    case Activation::kSigmoid:
      z = 0.5 + 0.5 * (0.5 * z).tanh();
      break;
    case Activation::kSelu:  // Klambauer et al. 2017
      z = 1.0507009873554805 * (z.max(0.0) + 1.6732632423543772 * (z.min(0.0).exp() - 1));
      break;
    case Activation::kCosine:
      z = z.cos();
      break;
    case Activation::kSquare:  // Capped, because each layer would square the last one's range.
      z = (0.25 * z.square()).min(kLargestScaledInput);
      break;
  }
}

}  // namespace kforward
