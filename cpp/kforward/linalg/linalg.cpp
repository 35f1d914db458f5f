#include "kforward/linalg/linalg.hpp"

#include <algorithm>
#include <cmath>

#include "kforward/kernels/cholesky.hpp"
#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/product.hpp"
#include "kforward/kernels/sweep.hpp"
#include "kforward/linalg/strip_matrix.hpp"

namespace kforward {
namespace {

using kernels::block_of;
using kernels::BlockIn;
using kernels::BlockOut;

// Wide enough for a product's full rate. Products of up to two panels are halved, so that two
// threads can share them.
constexpr Index kPanel = 256;

template <class Work>
void for_panels(Index size, double flops, Team& team, const Work& work) {
  const Index panel = size > 2 * kPanel ? kPanel : std::max<Index>(64, round_up(size, 64) / 2);
  team.run((size + panel - 1) / panel, flops,
           [&](Index i) { work(i * panel, std::min(panel, size - i * panel)); });
}

double entries(BlockIn block) {
  return static_cast<double>(block.rows) * static_cast<double>(block.cols);
}

BlockIn operand(const MatrixIn& matrix, bool transposed) {
  return transposed ? block_of(matrix).transposed() : block_of(matrix);
}
BlockIn left_of(const MatrixIn& a, Form form) { return operand(a, form == Form::kTransposeLeft); }
BlockIn right_of(const MatrixIn& b, Form form) { return operand(b, form == Form::kTransposeRight); }

// Calls work(first, count, from, depth) for each strip of a triangle. A strip is nonzero in [from,
// from + depth) of the other dimension: up to its own end if `leading`, and else from its start.
template <class Work>
void for_strips(Index size, Index other, bool leading, Team& team, const Work& work) {
  constexpr Index kWidth = 64;
  const Index strips = (size + kWidth - 1) / kWidth;
  team.run(strips, static_cast<double>(size * size) * static_cast<double>(other), [&](Index i) {
    const Index first = (leading ? strips - 1 - i : i) * kWidth;  // The longest start first.
    const Index count = std::min(kWidth, size - first);
    work(first, count, leading ? 0 : first, leading ? first + count : size - first);
  });
}

void solve_in_panels(BlockIn matrix, kernels::Triangle triangle, BlockOut b, Team& team) {
  for_panels(b.cols, entries(matrix) * static_cast<double>(b.cols), team,
             [&](Index first, Index count) {
               kernels::solve(matrix, triangle, b.middle_cols(first, count));
             });
}

// Calls visit(a(j, i), strips(i, j)) for i ≤ j, by squares that stay in the L1 cache.
template <class Visit>
void for_transposed(BlockOut a, const kernels::Strips& strips, const Visit& visit) {
  using kernels::kStrip;
  for (Index left = 0; left < a.rows; left += kStrip) {
    const BlockOut strip = strips.feature_strip(left / kStrip);
    for (Index top = 0; top <= left; top += kStrip) {
      for (Index j = left; j < std::min(a.rows, left + kStrip); ++j) {
        double* const own = a.row(j);
        for (Index i = top, end = std::min(j + 1, top + kStrip); i < end; ++i)
          visit(own[i], strip.row(i)[j - left]);
      }
    }
  }
}

void clear_above_diagonal(Matrix& a) {
  for (Index i = 0; i < a.rows(); ++i) std::fill_n(&a(i, i) + 1, a.cols() - i - 1, 0.0);
}

}  // namespace

void add_product(BlockOut out, BlockIn a, BlockIn b, double scale, Team& team) {
  const double flops = 2 * entries(a) * static_cast<double>(out.cols);
  const bool by_columns = out.cols >= out.rows;
  for_panels(std::max(out.rows, out.cols), flops, team, [&](Index first, Index count) {
    if (by_columns) {
      kernels::add_product(out.middle_cols(first, count), a, b.middle_cols(first, count), scale);
    } else {
      kernels::add_product(out.middle_rows(first, count), a.middle_rows(first, count), b, scale);
    }
  });
}

void add_product(MatrixOut out, const MatrixIn& a, const MatrixIn& b, Form form, double scale,
                 Team& team) {
  add_product(block_of(out), left_of(a, form), right_of(b, form), scale, team);
}

Matrix product(const MatrixIn& a, const MatrixIn& b, Form form, Team& team) {
  Matrix out = Matrix::Zero(left_of(a, form).rows, right_of(b, form).cols);
  add_product(out, a, b, form, 1.0, team);
  return out;
}

SingleMatrix product(const SingleMatrix& a, const SingleMatrix& b, Index first, Index count) {
  SingleMatrix out = SingleMatrix::Zero(a.rows(), count);
  kernels::add_product(block_of(out), block_of(a), block_of(b).middle_cols(first, count), 1.0F);
  return out;
}

void add_lower_product(MatrixOut out, const MatrixIn& a, const MatrixIn& b, Form form, double scale,
                       Team& team) {
  const BlockIn left = left_of(a, form), right = right_of(b, form);
  const Index size = out.rows();
  // From the bottom up: the longest panels start first.
  for_panels(size, entries(left) * static_cast<double>(size), team, [&](Index below, Index count) {
    const Index end = size - below;
    kernels::add_lower_product(block_of(out).part(end - count, 0, count, end),
                               left.middle_rows(end - count, count), right.middle_cols(0, end),
                               scale);
  });
}

void add_symmetric_product(MatrixOut out, const MatrixIn& a, const MatrixIn& b, Form form,
                           double scale, Team& team) {
  add_lower_product(out, a, b, form, scale, team);
  const BlockOut both = block_of(out);
  for_panels(both.rows, 30 * entries(both), team, [both](Index first, Index count) {
    constexpr Index kTile = 8;  // Columns that are mirrored at a time, within the cache.
    for (Index left = 0; left < first + count; left += kTile) {
      for (Index i = std::max(first, left); i < first + count; ++i) {
        for (Index j = left; j < std::min(left + kTile, i); ++j) both.row(j)[i] = both.row(i)[j];
      }
    }
  });
}

Matrix symmetric_product(const MatrixIn& a, const MatrixIn& b, Form form, Team& team) {
  Matrix out = Matrix::Zero(left_of(a, form).rows, right_of(b, form).cols);
  add_symmetric_product(out, a, b, form, 1.0, team);
  return out;
}

Matrix times_lower(const MatrixIn& a, const MatrixIn& lower, bool transposed, Team& team) {
  Matrix out = Matrix::Zero(a.rows(), a.cols());
  const auto multiply = [&](Index first, Index count, Index from, Index depth) {
    add_product(block_of(out).middle_cols(first, count), block_of(a).middle_cols(from, depth),
                operand(lower, transposed).part(from, first, depth, count), 1.0, team);
  };
  for_strips(a.cols(), a.rows(), transposed, team, multiply);
  return out;
}

Matrix lower_times(const MatrixIn& lower, bool transposed, const MatrixIn& b, Team& team) {
  Matrix out = Matrix::Zero(b.rows(), b.cols());
  const auto multiply = [&](Index first, Index count, Index from, Index depth) {
    add_product(block_of(out).middle_rows(first, count),
                operand(lower, transposed).part(first, from, count, depth),
                block_of(b).middle_rows(from, depth), 1.0, team);
  };
  for_strips(b.rows(), b.cols(), !transposed, team, multiply);
  return out;
}

bool cholesky(Matrix& a, Team& team, Precision precision) {
  if (a.rows() == 0) return true;
  const StripMatrix upper(a.rows(), 0, 1.0);
  for_transposed(block_of(a), upper.view(), [](double from, double& to) { to = from; });
  if (!kernels::cholesky(upper.view(), precision, team)) return false;
  for_transposed(block_of(a), upper.view(), [](double& to, double from) { to = from; });
  clear_above_diagonal(a);
  return true;
}

void solve_lower(const MatrixIn& lower, MatrixOut b, Team& team) {
  solve_in_panels(block_of(lower), kernels::Triangle::kLower, block_of(b), team);
}

void solve_lower_transposed(const MatrixIn& lower, MatrixOut b, Team& team) {
  solve_in_panels(block_of(lower).transposed(), kernels::Triangle::kUpper, block_of(b), team);
}

Matrix invert_lower(const MatrixIn& lower, Team& team) {
  const Index size = lower.rows();
  Matrix inverse = Matrix::Zero(size, size);
  for (Index i = 0; i < size; ++i) inverse(i, i) = 1;
  // The inverse is lower triangular too, so each strip skips the rows above it.
  for_strips(size, size / 3, false, team, [&](Index first, Index count, Index, Index rest) {
    kernels::solve(block_of(lower).part(first, first, rest, rest), kernels::Triangle::kLower,
                   block_of(inverse).part(first, first, rest, count));
  });
  return inverse;
}

// The ridge factor of the rows. Rotations need positive pivots to start from, so each column is
// scaled to a size near 1, by a power of two, and gets a prior far below its rounding errors.
Matrix triangular_factor(const MatrixIn& rows, Team& team) {
  constexpr double kPrior = 1e-60;
  const BlockIn all = block_of(rows);
  const Index width = all.cols;
  Vector sizes = Vector::Zero(width), scales(width);
  for (Index i = 0; i < all.rows; ++i) {
    for (Index j = 0; j < width; ++j) sizes[j] = std::max(sizes[j], std::abs(all.row(i)[j]));
  }
  for (Index j = 0; j < width; ++j) {
    sizes[j] = std::isnormal(sizes[j]) ? std::ldexp(1.0, std::ilogb(sizes[j])) : 0.0;
    scales[j] = sizes[j] > 0 ? 1 / sizes[j] : 0.0;
  }
  const StripMatrix factor(width, 0, kPrior);
  const Index most = std::min(kernels::kSweepRows, all.rows);
  Matrix scaled(most, width);
  Vector leverages(most), scratch(kernels::Sweep::scratch_size(width, most, Precision::kDouble));
  const Vector ones = Vector::Ones(most);
  for (Index first = 0; first < all.rows; first += most) {
    const BlockOut block = block_of(scaled).middle_rows(0, std::min(most, all.rows - first));
    for (Index i = 0; i < block.rows; ++i) {
      for (Index j = 0; j < width; ++j) block.row(i)[j] = all.row(first + i)[j] * scales[j];
    }
    kernels::learn_rows(factor.view(), {block, {}, leverages.data(), scratch.data()},
                        {{}, ones.data()}, team);
  }
  Matrix upper = Matrix::Zero(width, width);
  for (Index i = 0; i < width; ++i) {
    const double scale = 1 / std::sqrt(factor(i, i));  // R = D^(−1/2)·S
    for (Index j = i; j < width; ++j) upper(i, j) = factor(i, j) * scale * sizes[j];
  }
  return upper;
}

void scale_rows(MatrixOut rows, const double* scales) {
  const BlockOut all = block_of(rows);
  for (Index i = 0; i < all.rows; ++i) {
    const double scale = scales[i];
    if (scale == 1) continue;
    for (Index j = 0; j < all.cols; ++j) all.row(i)[j] *= scale;
  }
}

Matrix exp(Matrix values) {
  kernels::exp(values.data(), values.size());
  return values;
}

Matrix log(Matrix values) {
  kernels::log(values.data(), values.size());
  return values;
}

}  // namespace kforward
