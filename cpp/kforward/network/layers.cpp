#include "kforward/network/layers.hpp"

#include <algorithm>

#include "kforward/linalg/linalg.hpp"

namespace kforward {
namespace {

constexpr Index kNodesPerTask = 256;

// Sums of products of such values neither overflow nor vanish.
bool fits_single(const MatrixIn& values) {
  const double largest = values.cwiseAbs().maxCoeff();
  return largest > 1e-12 && largest < 1e12;
}

// Gives each row a mean square of 1, whatever its size. A row of zeros stays.
void to_equal_lengths(const MatrixIn& rows, MatrixOut out) {
  RowVector row(rows.cols());  // Aligned alike for every row, as the order of its sum must be.
  for (Index i = 0; i < rows.rows(); ++i) {
    const double largest = rows.row(i).cwiseAbs().maxCoeff();
    row = rows.row(i) / (largest > 0 ? largest : 1.0);
    if (largest > 0) row *= std::sqrt(static_cast<double>(row.size()) / row.squaredNorm());
    out.row(i) = row;
  }
}

}  // namespace

LayerSettings::LayerSettings(const FeatureSettings& given)
    : activation(given.activation),
      single(given.arithmetic == FeatureSettings::Arithmetic::kSingle),
      bytes(given.arithmetic == FeatureSettings::Arithmetic::kBytes),
      embeddings(given.nodes == FeatureSettings::Nodes::kEmbedding) {}

RandomLayers::RandomLayers(std::vector<Matrix> weights, const LayerSettings& settings, Index inputs)
    : settings_(settings), inputs_(inputs) {
  auto fixed = std::make_shared<Fixed>();
  fixed_ = fixed;
  fixed->weights = std::move(weights);
  require(count() > 0, "A network needs a layer.");
  require(!settings.embeddings || (settings.bytes && count() == 1),
          "Embeddings take one layer of bytes.");
  fixed->rounded.resize(count());
  for (std::size_t layer = 0; layer < count(); ++layer) {
    const Matrix& own = fixed->weights[layer];
    if (own.rows() != (layer == 0 ? inputs : width(layer - 1)) + 1 || own.cols() < 1 ||
        !own.allFinite()) {
      throw std::invalid_argument("The random layers' weights are not finite or do not fit.");
    }
    if (settings.single && fits_single(own)) {
      fixed->rounded[layer] = own.topRows(own.rows() - 1).cast<float>();
    }
    if (settings.bytes) {
      ByteLayer made(own, settings.activation, layer == 0 ? nullptr : &fixed->bytes.back());
      fixed->bytes.push_back(std::move(made));
    }
  }
}

ByteFeatures RandomLayers::byte_features(std::size_t layer, const MatrixIn& rows,
                                         const Scaling& scale, Team& team) const {
  Work& work = work_.value;
  if (layer == 0) {
    work.inputs.resize(rows.rows(), inputs_);
    if (settings_.embeddings) {
      to_equal_lengths(rows, work.inputs);
    } else {
      scale.apply(rows, work.inputs, kLargestScaledInput);
    }
    work.byte_inputs = ByteInputs::of(work.inputs);
  }
  const auto nodes_of = [&](std::size_t own) { return work.nodes[own % 2].leftCols(nodes(own)); };
  work.nodes[layer % 2].resize(rows.rows(), round_up(nodes(layer), kTileColumns));
  fixed_->bytes[layer].compute(*work.byte_inputs,
                               layer == 0 ? work.nodes[0].leftCols(0) : nodes_of(layer - 1),
                               work.nodes[layer % 2], team);
  return {nodes_of(layer), work.inputs.leftCols(linked())};
}

MatrixMap RandomLayers::features(std::size_t layer, const MatrixIn& rows, const Scaling& scale,
                                 Team& team) const {
  MatrixMap out = buffers_[layer % 2].matrix(rows.rows(), width(layer));
  if (settings_.bytes) {
    const ByteFeatures own = byte_features(layer, rows, scale, team);
    byte_scale(layer)->expand(own.nodes, out.leftCols(nodes(layer)));
    out.rightCols(linked()) = own.inputs;
    return out;
  }
  const Matrix& weights = fixed_->weights[layer];
  const Index nodes = weights.cols();
  const Index fan_in = weights.rows() - 1;
  scale.apply(rows, out.rightCols(inputs_), kLargestScaledInput);
  const MatrixIn input = layer == 0
                             ? MatrixIn(out.rightCols(inputs_))
                             : MatrixIn(buffers_[(layer - 1) % 2].matrix(rows.rows(), fan_in));
  const SingleMatrix& rounded_weights = fixed_->rounded[layer];
  const bool single = rounded_weights.size() > 0 && fits_single(input);
  const SingleMatrix rounded_input = single ? SingleMatrix(input.cast<float>()) : SingleMatrix();
  const double flops =
      static_cast<double>(rows.rows() * nodes) * static_cast<double>(2 * fan_in + 80);
  const Index step = std::min(kNodesPerTask, round_up(nodes, 16) / 2);
  team.run((nodes + step - 1) / step, flops, [&](Index task) {
    const Index first = task * step;
    const Index count = std::min(step, nodes - first);
    auto hidden = out.middleCols(first, count);
    const auto biases = weights.row(fan_in).segment(first, count);
    if (single) {
      const SingleMatrix sums = product(rounded_input, rounded_weights, first, count);
      for (Index i = 0; i < rows.rows(); ++i) hidden.row(i) = sums.row(i).cast<double>() + biases;
    } else {
      hidden.rowwise() = biases;
      Team alone;
      add_product(hidden, input, weights.block(0, first, fan_in, count), Form::kPlain, 1.0, alone);
    }
    for (Index i = 0; i < rows.rows(); ++i) activate(settings_.activation, &hidden(i, 0), count);
  });
  return out;
}

}  // namespace kforward
