#include "kforward/features/byte_layer.hpp"

#include <algorithm>
#include <map>

#include "kforward/kernels/nodes.hpp"

namespace kforward {
namespace {

using kernels::nearest_byte;

constexpr int kTableSize = kernels::NodeStrip::kTableSize;
// A node that has no bounds stops at so many deviations of its input.
constexpr double kDeviationsReached = 4.5;

// A node's table covers inputs from −reach to reach. Few reaches occur, so that nodes share tables.
double reach_of(Activation activation, double bias, double deviation) {
  if (activation == Activation::kCosine) return static_cast<double>(EIGEN_PI);
  if (activation == Activation::kTanh) return 4;
  if (activation == Activation::kSigmoid) return 8;
  const double needed = std::clamp(std::abs(bias) + kDeviationsReached * deviation, 1e-9, 1e20);
  const double power = std::ldexp(1.0, std::ilogb(needed));
  return needed <= 1.5 * power ? 1.5 * power : 2 * power;
}

double unit_of(double largest_weight) { return std::max(largest_weight, 1e-15) / kLargestByte; }

}  // namespace

ByteInputs ByteInputs::of(const MatrixIn& inputs) {
  ByteMatrix high(inputs.rows(), inputs.cols()), low(inputs.rows(), inputs.cols());
  std::vector<float> units;
  for (Index i = 0; i < inputs.rows(); ++i) {
    const double* row = kernels::block_of(inputs).row(i);
    const int exponent =
        std::ilogb(std::max(kernels::largest_size(row, inputs.cols()), 0x1p-40)) - 13;
    units.push_back(std::ldexp(1.0f, std::min(exponent, 30)));
    kernels::split_into_bytes(row, inputs.cols(), std::ldexp(1.0, -exponent), &high(i, 0),
                              &low(i, 0));
  }
  if (inputs.rows() <= kTileRows / 2) {
    ByteMatrix both = ByteMatrix::Zero(kTileRows, inputs.cols());
    both.topRows(inputs.rows()) = high;
    both.middleRows(kTileRows / 2, inputs.rows()) = low;
    high = std::move(both);
    low.resize(0, 0);
  }
  const ByteKernel& kernel = byte_kernels().front();
  return {LeftBytes(high, kernel), LeftBytes(low, kernel), std::move(units)};
}

CompactLayer::CompactLayer(Index inputs, Index nodes)
    : bytes(static_cast<std::size_t>(inputs * nodes)),
      units(RowVector::Ones(nodes)),
      biases(RowVector::Zero(nodes)),
      reaches(units) {}

void CompactLayer::set_nodes(Index first, const MatrixIn& weights, const double* own_biases,
                             Activation activation) {
  const Index count = weights.cols();
  RowVector largest = RowVector::Zero(count), variances = largest;
  kernels::add_column_sizes(kernels::block_of(weights), largest.data(), variances.data());
  for (Index j = 0; j < count; ++j) {
    units[first + j] = unit_of(largest[j]);
    biases[first + j] = own_biases[j];
    reaches[first + j] = reach_of(activation, own_biases[j], std::sqrt(variances[j]));
  }
  kernels::round_to_bytes(kernels::block_of(weights), &units[first],
                          {bytes.data() + first, weights.rows(), count, units.size()});
}

void CompactLayer::archive(const Archive& archive) {
  archive_bytes(archive, "weights", bytes);
  archive.field("units", units, 1e-20);
  archive.field("biases", biases, -1e6);
  archive.field("reaches", reaches, 1e-9);
  // Each reach has a table, and those of a true layer are a few powers of two, or 1.5 times those.
  for (const double reach : reaches) {
    const double mantissa = std::ldexp(reach, -std::ilogb(reach));
    archive.require(reach < 1e6 && (mantissa == 1 || mantissa == 1.5), "reaches");
  }
  archive.require(units.maxCoeff() < 1e6 && biases.maxCoeff() < 1e6, "units");
}

ByteLayer::ByteLayer(const Matrix& weights, Index added, Activation activation,
                     const ByteLayer* below)
    : periodic_(activation == Activation::kCosine) {
  const Index nodes = weights.cols(), lower = below ? below->mean_squares_.size() : 0;
  const Index inputs = weights.rows() - 1 - lower;
  require(std::max(inputs, lower) <= kMostInputs, "Eight-bit nodes take at most 100,000 columns.");
  const double* const given_biases = &weights(lower + inputs, 0);

  // Row by row, which is how the weights lie in memory. A unit is first a node's largest weight.
  RowVector variances = RowVector::Zero(nodes), units = variances, units_below = variances;
  for (Index i = 0; i < lower + inputs - added; ++i) {
    const double square = i < lower ? below->mean_squares_[i] : 1.0,
                 step = i < lower ? below->scale_->steps[i] : 1.0;
    const double* row = &weights(i, 0);
    double* largest = i < lower ? units_below.data() : units.data();
    for (Index j = 0; j < nodes; ++j) {
      variances[j] += square * (row[j] * row[j]);
      largest[j] = std::max(largest[j], step * std::abs(row[j]));
    }
  }
  RowVector biases(nodes), reaches(nodes), reciprocals(nodes);
  mean_squares_.resize(nodes);
  for (Index j = 0; j < nodes; ++j) {
    units[j] = unit_of(units[j]);
    const double ratio = std::max(units_below[j] / (kLargestByte * units[j]), 0x1p-40);
    units_below[j] = std::ldexp(units[j], std::ilogb(ratio) + 1);
    reciprocals[j] = 1 / units_below[j];
    const double bias = biases[j] = given_biases[j], deviation = std::sqrt(variances[j]);
    reaches[j] = reach_of(activation, bias, deviation);
    double ends[] = {bias - deviation, bias + deviation};
    activate(activation, ends, 2);
    mean_squares_[j] = (ends[0] * ends[0] + ends[1] * ends[1]) / 2;
  }

  ByteMatrix bytes(lower + inputs, nodes);
  for (Index i = 0; i < lower; ++i) {
    // The bytes below stand for zero + step·byte.
    const double step = below->scale_->steps[i], zero = below->scale_->zeros[i] / step;
    for (Index j = 0; j < nodes; ++j) {
      bytes(i, j) = nearest_byte(step * (weights(i, j) * reciprocals[j]));
      biases[j] += zero * (bytes(i, j) * units_below[j]);
    }
  }
  for (Index i = lower; i < lower + inputs; ++i) {
    std::transform(&weights(i, 0), &weights(i, 0) + nodes, units.data(), &bytes(i, 0),
                   [](double weight, double unit) {
                     return nearest_byte(std::clamp(weight / unit, -127.0, 127.0));
                   });
  }
  if (below) on_below_.emplace(bytes.topRows(lower), byte_kernels().front());
  on_inputs_.emplace(bytes.bottomRows(inputs), byte_kernels().front());

  finish(activation, units, units_below, biases, reaches);
}

ByteLayer::ByteLayer(const CompactLayer& compact, Activation activation)
    : periodic_(activation == Activation::kCosine) {
  const Index nodes = compact.units.size();
  on_inputs_.emplace(ByteMatrix::Map(compact.bytes.data(),
                                     static_cast<Index>(compact.bytes.size()) / nodes, nodes),
                     byte_kernels().front());
  finish(activation, compact.units, compact.units, compact.biases, compact.reaches);
}

void ByteLayer::finish(Activation activation, const RowVector& units, const RowVector& units_below,
                       const RowVector& biases, const RowVector& reaches) {
  const Index nodes = units.size();
  make_tables(activation, reaches);
  for (Index j = 0; j < nodes; ++j) {
    ratios_.push_back(static_cast<float>(units_below[j] / units[j]));
    biases_.push_back(static_cast<float>((biases[j] + reaches[j]) / units[j]));
    gains_.push_back(static_cast<float>(kTableSize / 2 * (units[j] / reaches[j])));
  }
  const auto padded = static_cast<std::size_t>(round_up(nodes, kTileColumns));
  for (std::vector<float>* part : {&ratios_, &biases_, &gains_}) part->resize(padded);
  table_starts_.resize(padded);
}

void ByteLayer::make_tables(Activation activation, const RowVector& reaches) {
  struct Table {
    int start;
    double zero, step;
  };
  std::map<double, Table> made;
  ByteScale scale{RowVector(reaches.size()), RowVector(reaches.size())};
  for (Index j = 0; j < reaches.size(); ++j) {
    const auto [entry, is_new] = made.try_emplace(reaches[j]);
    Table& table = entry->second;
    if (is_new) {
      double values[kTableSize];
      for (int i = 0; i < kTableSize; ++i)
        values[i] = (2 * i + 1 - kTableSize) * reaches[j] / kTableSize;
      activate(activation, values, kTableSize);
      // To seven digits, in which the processors' functions agree.
      const auto [low, high] = std::minmax_element(values, values + kTableSize);
      table.step = static_cast<float>((*high - *low) / (2 * kLargestByte));
      table.zero = table.step * std::round((*high + *low) / 2 / table.step * 16) / 16;
      table.start = static_cast<int>(tables_.size());
      for (const double value : values) {
        tables_.push_back(static_cast<std::int8_t>(std::lround((value - table.zero) / table.step)));
      }
    }
    table_starts_.push_back(table.start);
    scale.zeros[j] = table.zero;
    scale.steps[j] = table.step;
  }
  scale_ = std::make_shared<const ByteScale>(std::move(scale));
}

void ByteLayer::compute(const ByteInputs& inputs, const BytesIn& below, ByteMatrix& nodes,
                        Team& team) const {
  using kernels::NodeStrip;
  const LeftBytes from_below(below, byte_kernels().front());
  const Index depth = 4 * (2 * on_inputs_->steps()) + below.cols() + 200;
  const double flops = kByteFlops * static_cast<double>(nodes.size() * depth);
  team.run(nodes.cols() / kTileColumns, flops, [&](Index strip) {
    const Index left = strip * kTileColumns;
    const NodeStrip own{ratios_.data() + left,       biases_.data() + left, gains_.data() + left,
                        table_starts_.data() + left, tables_.data(),        periodic_};
    for (Index first = 0; first < nodes.rows(); first += NodeStrip::kMostRows) {
      const Index count = std::min(NodeStrip::kMostRows, nodes.rows() - first);
      const Index last = first + round_up(count, kTileRows);
      alignas(64) NodeStrip::Sums sums = {};
      inputs.high.add_product(first, last, *on_inputs_, strip, sums[0]);
      inputs.low.add_product(first, last, *on_inputs_, strip, sums[1]);
      if (constexpr Index kHalf = kTileRows / 2 * kTileColumns; nodes.rows() <= kTileRows / 2)
        std::copy_n(sums[0] + kHalf, kHalf, sums[1]);
      if (on_below_) from_below.add_product(first, last, *on_below_, strip, sums[2]);
      kernels::look_up(own, sums, inputs.units.data() + first,
                       kernels::block_of(nodes).part(first, left, count, kTileColumns));
    }
  });
}

}  // namespace kforward
