#include "kforward/kernels/nodes.hpp"

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/pack.hpp"
#include "kforward/kernels/vectors.hpp"

namespace kforward::kernels {

void bumps(double* values, Index count) {
  for_lanes(count, [=](auto kind, Index j) {
    using V = decltype(kind);
    store(values + j, V(0.0) - lesser(root(greater(load<V>(values + j), V(0.0))), V(50.0)));
  });
  exp(values, count);
  for (Index j = 0; j < count; ++j) values[j] = 2 * values[j] - 1;
}

void round_to_bytes(double* __restrict values, Index count, std::int8_t* __restrict bytes) {
  for (Index j = 0; j < count; ++j) {
    const int whole = static_cast<int>(127 * values[j] + 127.5) - 127;
    bytes[j] = static_cast<std::int8_t>(whole);
    values[j] = whole * (1.0 / 127);
  }
}

void expand_bytes(const std::int8_t* bytes, Index count, const double* zeros, const double* steps,
                  double* values) {
  for (Index j = 0; j < count; ++j) values[j] = zeros[j] + steps[j] * bytes[j];
}

void split_into_bytes(const double* values, Index count, double factor, std::int8_t* high,
                      std::int8_t* low) {
  for (Index j = 0; j < count; ++j) {
    const int raised = static_cast<int>(values[j] * factor + (0x4080 + 0.5));
    high[j] = static_cast<std::int8_t>((raised >> 8) - 0x40);
    low[j] = static_cast<std::int8_t>((raised & 0xff) - 0x80);
  }
}

void split_into_digits(const double* values, double unit, Block<std::int8_t> digits) {
  constexpr Index kAtOnce = 256;
  double rests[kAtOnce];
  for (Index first = 0; first < digits.cols; first += kAtOnce) {
    const Index count = std::min(kAtOnce, digits.cols - first);
    for (Index j = 0; j < count; ++j) rests[j] = values[first + j] / unit;
    for (Index d = 0; d < digits.rows; ++d) {
      std::int8_t* __restrict const to = digits.row(d) + first;
      for (Index j = 0; j < count; ++j)
        rests[j] = 128 * (rests[j] - (to[j] = nearest_byte(rests[j])));
    }
  }
}

void look_up(const NodeStrip& strip, const NodeStrip::Sums& sums, const float* units,
             Block<std::int8_t> nodes) {
  using Floats = Eigen::Array<float, kTileColumns, 1>;
  using Whole = Eigen::Array<int, kTileColumns, 1>;
  constexpr int kLast = NodeStrip::kTableSize - 1;
  const Floats ratios = Floats::Map(strip.ratios), biases = Floats::Map(strip.biases),
               gains = Floats::Map(strip.gains);
  const float least = strip.periodic ? -0x1p30f : 0, most = strip.periodic ? 0x1p30f : kLast;
  const int* const starts = strip.starts;
  const std::int8_t* const tables = strip.tables;
  alignas(64) int places[NodeStrip::kMostRows][kTileColumns];
  for (Index i = 0; i < nodes.rows; ++i) {
    const auto sum = [&](int part) {
      return Whole::Map(reinterpret_cast<const int*>(sums[part]) + i * kTileColumns).cast<float>();
    };
    const Floats input = (sum(0) * 256 + sum(1)) * units[i] + biases;
    Whole::Map(places[i]) = ((input + sum(2) * ratios) * gains).max(least).min(most).cast<int>();
  }
  for (Index i = 0; i < nodes.rows; ++i) {
    for (int j = 0; j < kTileColumns; ++j) places[i][j] = (places[i][j] & kLast) + starts[j];
  }
  for (Index i = 0; i < nodes.rows; ++i) {
    std::int8_t found[kTileColumns];  // One store, since the row may not be in the cache.
#ifdef __GNUC__
#pragma GCC unroll 32
#endif
    for (int j = 0; j < kTileColumns; ++j) found[j] = tables[places[i][j]];
    std::copy_n(found, kTileColumns, nodes.row(i));
  }
}

void add_column_sums(ByteBlock bytes, double sign, double* sums, double* squares) {
  const Index width = bytes.cols;
  Buffer<int> both(2 * width);
  int *const sum = both.data(), *const square = sum + width;
  for (Index i = 0; i < bytes.rows; ++i) {
    const std::int8_t* row = bytes.row(i);
    for (Index j = 0; j < width; ++j) {
      const int value = row[j];
      sum[j] += value;
      square[j] += value * value;
    }
  }
  for (Index j = 0; j < width; ++j) {
    sums[j] += sign * sum[j];
    squares[j] += sign * square[j];
  }
}

void add_bytes(const std::int8_t* bytes, Index count, double factor, double* to) {
  for (Index j = 0; j < count; ++j) to[j] += factor * bytes[j];
}

void add_byte_dots(ByteBlock bytes, BlockIn weights, BlockOut out) {
  Workspace<double> memory(bytes.cols + weights.rows);
  double *const widened = memory.data(), *const sums = widened + bytes.cols;
  for (Index i = 0; i < bytes.rows; ++i) {
    std::copy_n(bytes.row(i), bytes.cols, widened);
    dots(sums, widened, weights);
    for (Index t = 0; t < out.cols; ++t) out(i, t) += sums[t];
  }
}

void centre_sums(double* row, Index count, double a, const double* as, double b, const double* bs,
                 double c, const double* cs) {
  for (Index j = 0; j < count; ++j) row[j] = (row[j] - a * as[j]) * (b * bs[j]) + c * cs[j];
}

void add_column_sizes(BlockIn values, double* __restrict largest, double* __restrict squares) {
  for (Index i = 0; i < values.rows; ++i) {
    const double* const row = values.row(i);
    for (Index j = 0; j < values.cols; ++j) {
      const double size = std::abs(row[j]);
      largest[j] = size > largest[j] ? size : largest[j];
      squares[j] += size * size;
    }
  }
}

void round_to_bytes(BlockIn values, const double* __restrict units, Block<std::int8_t> out) {
  for (Index i = 0, count = values.cols; i < values.rows; ++i) {
    const double* __restrict const row = values.row(i);
    std::int8_t* __restrict const to = out.row(i);
    for (Index j = 0; j < count; ++j) to[j] = nearest_byte(row[j] / units[j]);
  }
}

}  // namespace kforward::kernels
