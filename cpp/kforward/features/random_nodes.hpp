// The random layers of an edRVFL network. With X the scaled input,
//
//     F₁ = [g(X·W₁ + b₁), X]          F_l = [g(F_{l−1}·W_l + b_l), X]
//
// and head l learns on F_l.
#pragma once

#include "kforward/features/byte_layer.hpp"
#include "kforward/features/feature_map.hpp"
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
