// The random layers of an edRVFL network. With X the scaled input,
//
//     F₁ = [g(X·W₁ + b₁), X]          F_l = [g(F_{l−1}·W_l + b_l), X]
//
// and head l learns on F_l.
#pragma once

#include <cstring>

#include "kforward/features/byte_layer.hpp"
#include "kforward/features/feature_map.hpp"
#include "kforward/linalg/random.hpp"
#include "kforward/stats/scaling.hpp"

namespace kforward {

class RandomNodes : public FeatureMap {
 public:
  RandomNodes(const FeatureSettings& settings, FeatureArrays arrays, Index inputs);
  std::unique_ptr<FeatureMap> clone() const override {
    return std::make_unique<RandomNodes>(*this);
  }

  Index heads() const override { return static_cast<Index>(layers_->size()); }
  Shape shape(Index head) const override;

  void transform(const MatrixIn& rows, Workspace& work, Team& team, Visit visit) const override;
  bool suits_bytes(const MatrixIn& rows) const override;
  void transform_to_bytes(const MatrixIn& rows, Workspace& work, Team& team,
                          VisitBytes visit) const override;

  Index warmup_rows() const override { return settings_.estimates_scale ? settings_.warmup : 0; }
  Fitting fitting(const Sample& sample) const override;
  Index estimated_inputs() const override { return settings_.estimates_scale ? first_inputs() : 0; }
  void add_inputs(Index count) override;

  Description describe(const std::string& name) const override;
  void archive(Archive archive) override;

 protected:
  // With no layer yet. It takes one that has only bytes.
  RandomNodes(const FeatureSettings& settings, Index inputs)
      : FeatureMap(inputs), settings_(settings), scale_(inputs) {}
  void set_only_layer(ByteLayer bytes);

  // A node's weight on a new input is its weight on one of the first, with a random sign, and so is
  // of the node's own scale. `first` has a row of `nodes` weights for each of those.
  template <class Weight>
  void draw_added_weights(double seed, Index row, const Weight* first, Index nodes,
                          Weight* out) const {
    std::uint64_t bits;
    std::memcpy(&bits, &seed, sizeof bits);
    Random random(bits + static_cast<std::uint64_t>(row));
    for (Index j = 0; j < nodes; ++j) {
      const Weight own = first[static_cast<Index>(random.next() / 2) % first_inputs() * nodes + j];
      out[j] = static_cast<Weight>(random.uniform() < 0.5 ? -own : own);
    }
  }
  void count_added_inputs(Index count);
  void archive_added_inputs(const Archive& archive) {
    archive.count("added_inputs", added_, inputs() - 1);
  }

  const FeatureSettings& settings() const { return settings_; }
  bool has_bytes() const { return settings_.arithmetic == FeatureSettings::Arithmetic::kBytes; }
  Index nodes(Index head) const { return layer(head).weights.cols(); }
  Index first_inputs() const { return inputs() - added_; }
  virtual void scale_inputs(const MatrixIn& rows, MatrixOut out) const;
  // The scaled inputs that reach a head directly.
  virtual Index direct_inputs() const { return inputs(); }

 private:
  struct Layer {
    Matrix weights;
    SingleMatrix rounded;  // W in single precision, where that is to be used.
    std::optional<ByteLayer> bytes;
  };

  const Layer& layer(Index head) const { return layers_->data()[head]; }
  void set_layers(std::vector<Matrix> weights);
  void write_nodes(const Layer& own, const MatrixIn& input, MatrixOut out, Team& team) const;

  FeatureSettings settings_;
  std::shared_ptr<const std::vector<Layer>> layers_;  // Clones share them.
  Scaling scale_;
  Index added_ = 0;  // The last inputs. They came mid-stream, as indicators do, and are not scaled.
};

}  // namespace kforward
