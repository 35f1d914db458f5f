#include "kforward/network/layers.hpp"

#include <algorithm>

#include "kforward/base/linalg.hpp"

namespace kforward {
namespace {

constexpr Index kNodesPerTask = 256;

// Leaves the unbounded activations room below kLargestValue.
constexpr double kLargestScaledInput = 1e60;

// Sums of products of such values neither overflow nor vanish.
bool fits_single(const MatrixIn& values) {
  const double largest = values.cwiseAbs().maxCoeff();
  return largest > 1e-12 && largest < 1e12;
}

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

}  // namespace

Activation activation_named(const std::string& name) {
  static const std::map<std::string, Activation> activations{
      {"relu", Activation::kRelu},       {"tanh", Activation::kTanh},
      {"sigmoid", Activation::kSigmoid}, {"selu", Activation::kSelu},
      {"cosine", Activation::kCosine},   {"square", Activation::kSquare}};
  return activations.at(name);
}

InputScale InputScale::estimate(const MatrixIn& rows, const double* weights) {
  const RowVector w = Eigen::Map<const RowVector>(weights, rows.rows());
  InputScale result;
  // Relative to one of the rows, so that a constant column gives exactly zero.
  Index heaviest;
  w.maxCoeff(&heaviest);
  Matrix deviations = rows.rowwise() - rows.row(heaviest);
  const RowVector shares = w / w.sum();
  const RowVector offset = shares * deviations;
  deviations = (deviations.rowwise() - offset).cwiseAbs2();
  result.centre = rows.row(heaviest) + offset;
  result.scale = (shares * deviations).cwiseSqrt();

  const RowVector noise = 1e-14 * result.centre.cwiseAbs();
  std::vector<double> varying;
  for (Index j = 0; j < rows.cols(); ++j) {
    if (result.scale[j] > noise[j]) varying.push_back(result.scale[j]);
  }
  std::sort(varying.begin(), varying.end());
  const double typical = varying.empty() ? 1.0 : varying[varying.size() / 2];
  result.scale = (result.scale.array() > noise.array()).select(result.scale, typical);
  return result;
}

RandomLayers::RandomLayers(std::vector<Matrix> weights, Activation activation, Index inputs,
                           Precision precision)
    : weights_(std::make_shared<const std::vector<Matrix>>(std::move(weights))),
      activation_(activation),
      inputs_(inputs) {
  require(count() > 0, "A network needs a layer.");
  std::vector<SingleMatrix> rounded(count());
  for (std::size_t layer = 0; layer < count(); ++layer) {
    const Matrix& own = (*weights_)[layer];
    if (own.rows() != (layer == 0 ? inputs : width(layer - 1)) + 1 || own.cols() < 1 ||
        !own.allFinite()) {
      throw std::invalid_argument("The random layers' weights are not finite or do not fit.");
    }
    if (precision == Precision::kSingle && fits_single(own)) {
      rounded[layer] = own.topRows(own.rows() - 1).cast<float>();
    }
  }
  rounded_ = std::make_shared<const std::vector<SingleMatrix>>(std::move(rounded));
}

MatrixMap RandomLayers::features(std::size_t layer, const MatrixIn& rows, const InputScale& scale,
                                 Team& team) const {
  const Matrix& weights = (*weights_)[layer];
  const Index nodes = weights.cols();
  const Index fan_in = weights.rows() - 1;
  MatrixMap out = buffers_[layer % 2].matrix(rows.rows(), width(layer));
  out.rightCols(inputs_) = ((rows.rowwise() - scale.centre).array().rowwise() / scale.scale.array())
                               .min(kLargestScaledInput)
                               .max(-kLargestScaledInput);
  const MatrixIn input = layer == 0
                             ? MatrixIn(out.rightCols(inputs_))
                             : MatrixIn(buffers_[(layer - 1) % 2].matrix(rows.rows(), fan_in));
  const SingleMatrix& rounded_weights = (*rounded_)[layer];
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
      const SingleMatrix sums = rounded_input * rounded_weights.middleCols(first, count);
      for (Index i = 0; i < rows.rows(); ++i) hidden.row(i) = sums.row(i).cast<double>() + biases;
    } else {
      hidden.rowwise() = biases;
      Team alone;
      add_product(hidden, input, weights.block(0, first, fan_in, count), Form::kPlain, 1.0, alone);
    }
    for (Index i = 0; i < rows.rows(); ++i) activate(activation_, &hidden(i, 0), count);
  });
  return out;
}

}  // namespace kforward
