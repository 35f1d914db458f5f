// The random layers of an edRVFL network. With X the scaled input,
//
//     F₁ = [g(X·W₁ + b₁), X]          F_l = [g(F_{l−1}·W_l + b_l), X]
//
// and head l learns on F_l.
#pragma once

#include <memory>
#include <vector>

#include "kforward/base/uncopied.hpp"
#include "kforward/features/settings.hpp"
#include "kforward/network/byte_layer.hpp"
#include "kforward/stats/scaling.hpp"

namespace kforward {

struct LayerSettings {
  explicit LayerSettings(const FeatureSettings& given);

  Activation activation;
  bool single;
  bool bytes;
  // Only a row's direction counts, in place of an input scale, and the head sees only the nodes.
  bool embeddings;
};

// F_l, with its nodes as bytes.
struct ByteFeatures {
  BytesIn nodes;
  MatrixIn inputs;
};

class RandomLayers {
 public:
  // Each matrix is W with b as a last row: (d + 1) × N for the first layer, then (N + d + 1) × N.
  RandomLayers(std::vector<Matrix> weights, const LayerSettings& settings, Index inputs);

  std::size_t count() const { return weights().size(); }
  Index nodes(std::size_t layer) const { return weights()[layer].cols(); }
  Index width(std::size_t layer) const { return nodes(layer) + linked(); }
  const std::vector<Matrix>& weights() const { return fixed_->weights; }
  const LayerSettings& settings() const { return settings_; }

  // F_l for these rows, valid until the next call but one. Ask for the layers in order.
  MatrixMap features(std::size_t layer, const MatrixIn& rows, const Scaling& scale,
                     Team& team) const;
  // The same, for layers of bytes.
  ByteFeatures byte_features(std::size_t layer, const MatrixIn& rows, const Scaling& scale,
                             Team& team) const;
  const std::shared_ptr<const ByteScale>& byte_scale(std::size_t layer) const {
    return fixed_->bytes[layer].scale();
  }

 private:
  struct Fixed {
    std::vector<Matrix> weights;
    std::vector<SingleMatrix> rounded;  // W in single precision, where that is to be used.
    std::vector<ByteLayer> bytes;
  };
  struct Work {
    Matrix inputs;
    std::optional<ByteInputs> byte_inputs;
    ByteMatrix nodes[2];
  };

  Index linked() const { return settings_.embeddings ? 0 : inputs_; }

  std::shared_ptr<const Fixed> fixed_;  // Copies share it.
  LayerSettings settings_;
  Index inputs_;
  mutable Scratch buffers_[2];
  mutable Uncopied<Work> work_;
};

}  // namespace kforward
