// A panel of b is packed into tiles that stay in the L2 cache, and a few rows of a, in the L1
// cache, pass by them (Goto and van de Geijn 2008). Eigen's product of matrices is as fast with
// AVX-512 only through a kernel that takes 20 s to compile, so it multiplies just the vectors.
#include "kforward/kernels/product.hpp"

#include "kforward/kernels/product_tile.hpp"

namespace kforward::kernels {
namespace {

template <class Scalar>
class Product {
 public:
  using In = Block<const Scalar>;
  using Out = Block<Scalar>;

  // Entry (i, j) is written only if j ≤ i + reach.
  static void add(Out out, In a, In b, Scalar scale, Index reach) {
    if (out.rows == 0 || out.cols == 0 || a.cols == 0) return;
    if (out.cols - 1 <= reach && out.cols == 1) return add_to_vector(out, a, b, scale);
    if (out.cols - 1 <= reach && out.rows == 1) {
      return add_to_vector(out.transposed(), b.transposed(), a.transposed(), scale);
    }
    const Index chunks = (a.cols + kDepth - 1) / kDepth, depth = (a.cols + chunks - 1) / chunks;
    Workspace<Scalar> tiles(depth * round_up(std::min(kPanel, out.cols), kLanes));
    Workspace<Scalar> band(a.step == 1 ? 0 : depth * std::min(kBand, out.rows));
    for (Index left = 0; left < out.cols; left += kPanel) {
      const Index width = std::min(kPanel, out.cols - left);
      for (Index k = 0; k < a.cols; k += depth) {
        const Index count = std::min(depth, a.cols - k);
        pack(b.part(k, left, count, width), tiles.data());
        for (Index top = std::max<Index>(0, left - reach); top < out.rows; top += kBand) {
          const Index height = std::min(kBand, out.rows - top);
          add_band(out.part(top, left, height, width),
                   gathered(a.part(top, k, height, count), band.data()), tiles.data(), scale,
                   reach + top - left);
        }
      }
    }
  }

 private:
  using V = PackOf<Scalar>;
  static constexpr Index kLanes = V::kSize;
  // A tile's sums take three quarters of the vector registers.
  static constexpr Index kRows = 6, kWidth = kTilePacks * kLanes;
  static constexpr Index kDepth = 256, kPanel = std::min<Index>(256, 16 * kWidth);
  static constexpr Index kBand = 8 * kRows;

  static void add_to_vector(Out out, In a, In x, Scalar scale) {
    using Column = Eigen::Matrix<Scalar, Eigen::Dynamic, 1>;
    using Rows = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    using Lines = Eigen::Map<const Rows, 0, Eigen::OuterStride<>>;
    Workspace<Scalar> memory(x.rows + out.rows);
    Eigen::Map<Column> given(memory.data(), x.rows), sums(memory.data() + x.rows, out.rows);
    for (Index k = 0; k < x.rows; ++k) given[k] = x(k, 0);
    std::fill_n(sums.data(), out.rows, Scalar{0});
    if (a.step == 1) {
      sums.noalias() += Lines(a.data, a.rows, a.cols, a.stride) * given;
    } else {
      sums.noalias() += Lines(a.data, a.cols, a.rows, a.step).transpose() * given;
    }
    for (Index i = 0; i < out.rows; ++i) out(i, 0) += scale * sums[i];
  }

  // Tile after tile, each row-major. The last is padded with zeros to whole packs.
  static void pack(In b, Scalar* to) {
    const Index whole = b.step == 1 ? b.cols / kWidth * kWidth : 0;
    for (Index k = 0; k < b.rows; ++k) {
      for (Index left = 0; left < whole; left += kWidth) {
        for (Index j = 0; j < kWidth; j += kLanes) {
          store(to + left * b.rows + k * kWidth + j, load<V>(b.row(k) + left + j));
        }
      }
    }
    for (Index left = whole; left < b.cols; left += kWidth) {
      const Index width = std::min(kWidth, b.cols - left);
      for (Index j = 0; j < width; j += kLanes) {
        pack_columns(b.middle_cols(left + j, std::min(kLanes, width - j)), to + left * b.rows + j,
                     round_up(width, kLanes));
      }
    }
  }

  // Up to a pack's worth of them.
  static void pack_columns(In b, Scalar* to, Index stride) {
    Index k = 0;
    if (b.cols == kLanes && b.step == 1) {
      for (; k < b.rows; ++k) store(to + k * stride, load<V>(b.row(k)));
    } else if (b.stride == 1) {
      for (; k + kLanes <= b.rows; k += kLanes) {
        simd::PacketBlock<typename V::Packet> square;
        for (Index j = 0; j < kLanes; ++j) {
          square.packet[j] = (j < b.cols ? load<V>(&b(k, j)) : V(0)).packet;
        }
        simd::ptranspose(square);
        for (Index i = 0; i < kLanes; ++i) store(to + (k + i) * stride, V::of(square.packet[i]));
      }
    }
    for (Index i = k; i < b.rows; ++i) store(to + i * stride, V(0));
    for (Index j = 0; j < b.cols; ++j) {
      for (Index i = k; i < b.rows; ++i) to[i * stride + j] = b(i, j);
    }
  }

  // The columns of a transposed operand lie far apart, and would push each other out of the cache.
  static In gathered(In a, Scalar* to) {
    if (a.step == 1) return a;
    for (Index k = 0; k < a.cols; ++k) {
      const Scalar* from = &a(0, k);
      for (Index i = 0; i < kBand; i += 8) prefetch<2>(from + kBand + i);  // For the next band.
      Index i = 0;
      for (; i + kLanes <= a.rows; i += kLanes) store(to + k * a.rows + i, load<V>(from + i));
      for (; i < a.rows; ++i) to[k * a.rows + i] = from[i];
    }
    return {to, a.rows, a.cols, 1, a.rows};
  }

  static void add_band(Out out, In a, const Scalar* tiles, Scalar scale, Index reach) {
    for (Index top = 0; top < out.rows; top += kRows) {
      const Index height = std::min(kRows, out.rows - top);
      for (Index left = 0; left < std::min(out.cols, reach + top + height); left += kWidth) {
        add_tile<kTilePacks>(out.part(top, left, height, std::min(kWidth, out.cols - left)),
                             a.middle_rows(top, height), tiles + left * a.cols, scale,
                             reach + top - left);
      }
    }
  }

  template <Index kPacks>
  static void add_tile(const Out& out, const In& a, const Scalar* tile, Scalar scale, Index reach) {
    if constexpr (kPacks > 1) {
      if (out.cols <= (kPacks - 1) * kLanes)
        return add_tile<kPacks - 1>(out, a, tile, scale, reach);
    }
    constexpr Index kColumns = kPacks * kLanes;
    const Scalar* rows[kRows];  // A short tile repeats its last row, and drops those sums.
    for (Index i = 0; i < kRows; ++i) {
      const Index own = std::min(i, out.rows - 1);
      rows[i] = a.row(own);
      for (Index j = 0; j < kColumns; j += 64 / Index{sizeof(Scalar)}) prefetch(out.row(own) + j);
    }
    V sums[kRows][kPacks];
    const auto left = [&rows, step = a.step](Index i, Index k) { return rows[i][k * step]; };
    multiply_tile(left, tile, kColumns, a.cols, sums);
    if (out.rows == kRows && out.cols == kColumns && reach >= kColumns - 1) {
      const Index stride = out.stride;
      Scalar* to = out.data;
      for (Index i = 0; i < kRows; ++i, to += stride) {
        for (Index j = 0; j < kPacks; ++j) {
          store(to + j * kLanes, madd(scale, sums[i][j], load<V>(to + j * kLanes)));
        }
      }
      return;
    }
    Scalar values[kRows * kColumns];
    for (Index i = 0; i < kRows; ++i) {
      for (Index j = 0; j < kPacks; ++j) store(values + i * kColumns + j * kLanes, sums[i][j]);
    }
    add_edge(out, values, kColumns, scale, reach);
  }

  static EIGEN_DONT_INLINE void add_edge(Out out, const Scalar* values, Index stride, Scalar scale,
                                         Index reach) {
    for (Index i = 0; i < out.rows; ++i, values += stride) {
      Scalar* __restrict to = out.row(i);
      const Index count = std::min(out.cols, reach + i + 1);
      for (Index j = 0; j < count; ++j) to[j] += scale * values[j];
    }
  }
};

// A triangle of up to this size is solved by substitution, and a larger one is halved.
constexpr Index kSmallTriangle = 24;

// For as many columns of b, from `left` on, as fill kCount values of the type V.
template <class V, Index kCount>
Index substitute(BlockIn lower, const double* reciprocals, BlockOut b, Index left) {
  for (; left + kCount * kLanes<V> <= b.cols; left += kCount * kLanes<V>) {
    V solved[kSmallTriangle][kCount];
    for (Index i = 0; i < b.rows; ++i) {
      V rest[kCount];
      for (Index j = 0; j < kCount; ++j) rest[j] = load<V>(b.row(i) + left + j * kLanes<V>);
      for (Index k = 0; k < i; ++k) {
        const V factor = lower(i, k);
        for (Index j = 0; j < kCount; ++j) rest[j] = nmadd(factor, solved[k][j], rest[j]);
      }
      for (Index j = 0; j < kCount; ++j) {
        solved[i][j] = rest[j] * V(reciprocals[i]);
        store(b.row(i) + left + j * kLanes<V>, solved[i][j]);
      }
    }
  }
  return left;
}

void solve_small(BlockIn matrix, Triangle triangle, BlockOut b) {
  const Index size = matrix.rows;
  if (triangle == Triangle::kUpper) {  // Read from its last corner, it is a lower one.
    matrix = {&matrix(size - 1, size - 1), size, size, -matrix.stride, -matrix.step};
    b = {b.row(size - 1), size, b.cols, -b.stride};
  }
  double reciprocals[kSmallTriangle];
  for (Index i = 0; i < size; ++i) reciprocals[i] = 1 / matrix(i, i);
  Index left = substitute<Pack, 4>(matrix, reciprocals, b, 0);
  left = substitute<Pack, 1>(matrix, reciprocals, b, left);
  substitute<double, 1>(matrix, reciprocals, b, left);
}

}  // namespace

void add_product(BlockOut out, BlockIn a, BlockIn b, double scale) {
  Product<double>::add(out, a, b, scale, out.cols);
}

void add_product(Block<float> out, Block<const float> a, Block<const float> b, float scale) {
  Product<float>::add(out, a, b, scale, out.cols);
}

void add_lower_product(BlockOut out, BlockIn a, BlockIn b, double scale) {
  Product<double>::add(out, a, b, scale, out.cols - out.rows);
}

void solve(BlockIn matrix, Triangle triangle, BlockOut b) {
  const Index size = matrix.rows;
  if (size == 0) return;
  if (size <= kSmallTriangle) return solve_small(matrix, triangle, b);
  const Index later = round_up(size / 2, 6), earlier = size - later;  // Whole tiles of a product.
  const Index first = triangle == Triangle::kLower ? 0 : later;
  const Index second = triangle == Triangle::kLower ? earlier : 0;
  solve(matrix.part(first, first, earlier, earlier), triangle, b.middle_rows(first, earlier));
  add_product(b.middle_rows(second, later), matrix.part(second, first, later, earlier),
              b.middle_rows(first, earlier), -1.0);
  solve(matrix.part(second, second, later, later), triangle, b.middle_rows(second, later));
}

}  // namespace kforward::kernels
