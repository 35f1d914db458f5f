#include "kforward/network/byte_layer.hpp"

#include <algorithm>
#include <map>

namespace kforward {
namespace {

constexpr int kTableSize = 2048;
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

ByteMatrix rounded_to_bytes(const Matrix& values) {
  return values.array().rint().cast<std::int8_t>();
}

}  // namespace

ByteInputs ByteInputs::of(const MatrixIn& inputs) {
  ByteMatrix high(inputs.rows(), inputs.cols()), low(inputs.rows(), inputs.cols());
  Eigen::ArrayXf units(inputs.rows());
  for (Index i = 0; i < inputs.rows(); ++i) {
    const int exponent = std::ilogb(std::max(inputs.row(i).cwiseAbs().maxCoeff(), 0x1p-40)) - 13;
    const double factor = std::ldexp(1.0, -exponent);
    units[i] = std::ldexp(1.0f, std::min(exponent, 30));
    const double* from = inputs.row(i).data();
    std::int8_t *to_high = high.row(i).data(), *to_low = low.row(i).data();
    for (Index j = 0, count = inputs.cols(); j < count; ++j) {
      const int raised = static_cast<int>(from[j] * factor + (0x4080 + 0.5));
      to_high[j] = static_cast<std::int8_t>((raised >> 8) - 0x40);
      to_low[j] = static_cast<std::int8_t>((raised & 0xff) - 0x80);
    }
  }
  const ByteKernel& kernel = byte_kernels().front();
  return {LeftBytes(high, kernel), LeftBytes(low, kernel), std::move(units)};
}

ByteLayer::ByteLayer(const Matrix& weights, Activation activation, const ByteLayer* below)
    : periodic_(activation == Activation::kCosine) {
  const Index nodes = weights.cols(), lower = below ? below->mean_squares_.size() : 0;
  const Index inputs = weights.rows() - 1 - lower;
  require(std::max(inputs, lower) <= 100'000, "Eight-bit nodes take at most 100,000 columns.");
  const ByteKernel& kernel = byte_kernels().front();

  // Row by row, which is how the weights lie in memory.
  RowVector variances = RowVector::Zero(nodes), largest = variances, largest_below = variances;
  for (Index i = 0; i < lower + inputs; ++i) {
    variances += (i < lower ? below->mean_squares_[i] : 1.0) * weights.row(i).cwiseAbs2();
    RowVector& peak = i < lower ? largest_below : largest;
    peak = peak.cwiseMax((i < lower ? below->scale_->steps[i] : 1.0) * weights.row(i).cwiseAbs());
  }
  const RowVector units = largest.cwiseMax(1e-15) / kLargestByte;
  const RowVector units_below = largest_below.binaryExpr(units, [](double peak, double unit) {
    return std::ldexp(unit, std::ilogb(std::max(peak / (kLargestByte * unit), 0x1p-40)) + 1);
  });
  on_inputs_.emplace(
      rounded_to_bytes(weights.middleRows(lower, inputs).array().rowwise() / units.array()),
      kernel);
  const RowVector given_biases = weights.bottomRows<1>();
  RowVector biases = given_biases;
  if (below) {
    // The bytes below stand for zero + step·byte.
    ByteMatrix bytes(lower, nodes);
    const RowVector reciprocals = units_below.cwiseInverse();
    for (Index i = 0; i < lower; ++i) {
      const double step = below->scale_->steps[i];
      const RowVector row = (step * weights.row(i).cwiseProduct(reciprocals)).array().rint();
      bytes.row(i) = row.cast<std::int8_t>();
      biases += below->scale_->zeros[i] / step * row.cwiseProduct(units_below);
    }
    on_below_.emplace(bytes, kernel);
  }

  const RowVector deviations = variances.cwiseSqrt();
  const RowVector reaches = given_biases.binaryExpr(deviations, [&](double bias, double deviation) {
    return reach_of(activation, bias, deviation);
  });
  make_tables(activation, reaches);
  Matrix ends(2, nodes);
  ends << given_biases - deviations, given_biases + deviations;
  activate(activation, ends.data(), ends.size());
  mean_squares_ = ends.cwiseAbs2().colwise().mean();

  const auto padded = [&](const RowVector& values) -> Eigen::ArrayXf {
    return with_zero_columns(values, round_up(nodes, kTileColumns) - nodes)
        .transpose()
        .cast<float>();
  };
  ratios_ = padded(units_below.cwiseQuotient(units));
  biases_ = padded((biases + reaches).cwiseQuotient(units));
  gains_ = padded(kTableSize / 2 * units.cwiseQuotient(reaches));
}

void ByteLayer::make_tables(Activation activation, const RowVector& reaches) {
  struct Table {
    int start;
    double zero, step;
  };
  std::map<double, Table> made;
  ByteScale scale{RowVector(reaches.size()), RowVector(reaches.size())};
  table_starts_.setZero(round_up(reaches.size(), kTileColumns));
  for (Index j = 0; j < reaches.size(); ++j) {
    const auto [entry, is_new] = made.try_emplace(reaches[j]);
    Table& table = entry->second;
    if (is_new) {
      Vector values(kTableSize);
      for (int i = 0; i < kTableSize; ++i) values[i] = (2 * i + 1 - kTableSize) * reaches[j];
      values /= kTableSize;
      activate(activation, values.data(), kTableSize);
      // To seven digits, in which the processors' functions agree.
      const double low = values.minCoeff(), high = values.maxCoeff();
      table.step = static_cast<float>((high - low) / (2 * kLargestByte));
      table.zero = table.step * std::round((high + low) / 2 / table.step * 16) / 16;
      table.start = static_cast<int>(tables_.size());
      for (const double value : values) {
        tables_.push_back(static_cast<std::int8_t>(std::lround((value - table.zero) / table.step)));
      }
    }
    table_starts_[j] = table.start;
    scale.zeros[j] = table.zero;
    scale.steps[j] = table.step;
  }
  scale_ = std::make_shared<const ByteScale>(std::move(scale));
}

void ByteLayer::compute(const ByteInputs& inputs, const BytesIn& below,
                        Eigen::Ref<ByteMatrix> nodes, Team& team) const {
  constexpr Index kRowsAtOnce = 16;
  constexpr int kCells = kRowsAtOnce * kTileColumns;
  const LeftBytes from_below(below, byte_kernels().front());
  const float least = periodic_ ? -0x1p30f : 0, most = periodic_ ? 0x1p30f : kTableSize - 1;
  const Index depth = 4 * (2 * on_inputs_->steps()) + below.cols() + 200;
  const double flops = kByteFlops * static_cast<double>(nodes.size() * depth);
  team.run(nodes.cols() / kTileColumns, flops, [&](Index strip) {
    using Strip = Eigen::Array<float, kTileColumns, 1>;
    using Whole = Eigen::Array<int, kTileColumns, 1>;
    const Index left = strip * kTileColumns;
    const Strip ratios = ratios_.segment<kTileColumns>(left);
    const Strip biases = biases_.segment<kTileColumns>(left);
    const Strip gains = gains_.segment<kTileColumns>(left);
    const int* starts = table_starts_.data() + left;
    const std::int8_t* tables = tables_.data();
    for (Index first = 0; first < nodes.rows(); first += kRowsAtOnce) {
      const Index count = std::min(kRowsAtOnce, nodes.rows() - first);
      const Index last = first + round_up(count, kTileRows);
      alignas(64) Word sums[3][kCells] = {};
      inputs.high.add_product(first, last, *on_inputs_, strip, sums[0]);
      inputs.low.add_product(first, last, *on_inputs_, strip, sums[1]);
      if (on_below_) from_below.add_product(first, last, *on_below_, strip, sums[2]);
      alignas(64) int places[kCells];
      for (Index i = 0; i < count; ++i) {
        const auto sum = [&](int part) {
          return Whole::Map(reinterpret_cast<const int*>(sums[part]) + i * kTileColumns)
              .cast<float>();
        };
        const Strip input = (sum(0) * 256 + sum(1)) * inputs.units[first + i] + biases;
        Whole::Map(places + i * kTileColumns) =
            ((input + sum(2) * ratios) * gains).max(least).min(most).cast<int>();
      }
      for (Index i = 0; i < count; ++i) {
        int* place = places + i * kTileColumns;
        for (int j = 0; j < kTileColumns; ++j) place[j] = (place[j] & (kTableSize - 1)) + starts[j];
      }
      for (Index i = 0; i < count; ++i) {
        const int* place = places + i * kTileColumns;
        std::int8_t* to = nodes.row(first + i).data() + left;
        for (int j = 0; j < kTileColumns; ++j) to[j] = tables[place[j]];
      }
    }
  });
}

}  // namespace kforward
