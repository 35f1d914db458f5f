// The random layers of an edRVFL network. With X the scaled input,
//
//     F₁ = [g(X·W₁ + b₁), X]          F_l = [g(F_{l−1}·W_l + b_l), X]
//
// and head l learns on F_l.
#pragma once

#include <memory>
#include <vector>

#include "kforward/base/archive.hpp"
#include "kforward/base/team.hpp"

namespace kforward {

enum class Activation { kRelu, kTanh, kSigmoid, kSelu, kCosine, kSquare };

Activation activation_named(const std::string& name);

struct InputScale {
  RowVector centre;
  RowVector scale;

  // Weighted means and standard deviations. A constant column takes the median scale of the others.
  // The weights are positive.
  static InputScale estimate(const MatrixIn& rows, const double* weights);
};

class RandomLayers {
 public:
  // Each matrix is W with b as a last row: (d + 1) × N for the first layer, then (N + d + 1) × N.
  RandomLayers(std::vector<Matrix> weights, Activation activation, Index inputs,
               Precision precision);

  std::size_t count() const { return weights_->size(); }
  Index width(std::size_t layer) const { return (*weights_)[layer].cols() + inputs_; }
  const std::vector<Matrix>& weights() const { return *weights_; }

  // F_l for these rows, valid until the next call but one. Ask for the layers in order.
  MatrixMap features(std::size_t layer, const MatrixIn& rows, const InputScale& scale,
                     Team& team) const;

 private:
  std::shared_ptr<const std::vector<Matrix>> weights_;  // Fixed, so copies share them.
  // For each layer, W in single precision, or nothing where it is not to be used.
  std::shared_ptr<const std::vector<SingleMatrix>> rounded_;
  Activation activation_;
  Index inputs_;
  mutable Scratch buffers_[2];
};

}  // namespace kforward
