// Left-looking, by blocks of rows. A block first loses the products of all the rows above it, which
// is nearly all the work, and is then finished four rows at a time.
#include "kforward/ridge/cholesky.hpp"

#include <algorithm>

#include "kforward/ridge/tiles.hpp"

namespace kforward {
namespace {
namespace strip_factor {

using sweep::kPivots;
using sweep::kStrip;
using tiles::kBand;
using tiles::kDepth;
using tiles::subtract_band;

constexpr Index kHeight = 384;      // Of a block.
constexpr Index kStripsAtOnce = 6;  // Their part of a block stays in the L2 cache.

void prefetch([[maybe_unused]] const double* values, [[maybe_unused]] Index count) {
#ifdef __GNUC__
  for (Index at = 0; at < count; at += 8) __builtin_prefetch(values + at, 0, 2);
#endif
}

class Block {
 public:
  Block(std::vector<MatrixMap>& strips, Index top, Index bottom)
      : strips_(strips), top_(top), bottom_(bottom), inside_((bottom - top) * (bottom - top)) {}

  // The block's own columns in the rows above it: for each chunk of those rows, band after band.
  template <class Scalar>
  void pack_above(Eigen::VectorX<Scalar>& packed) const {
    constexpr Index kRows = kBand<Scalar>;
    packed.resize(top_ * (bottom_ - top_));
    Scalar* to = packed.data();
    for (Index first = 0; first < top_; first += kDepth<Scalar>) {
      for (Index column = top_; column < bottom_; column += kRows) {
        const MatrixMap& from = strip(column / kStrip);
        for (Index k = first; k < std::min(top_, first + kDepth<Scalar>); ++k) {
          const double* row = from.data() + k * from.cols() + column % kStrip;
          for (Index i = 0; i < kRows; ++i) *to++ = static_cast<Scalar>(row[i]);
        }
      }
    }
  }

  template <class Scalar>
  void subtract_above(const Eigen::VectorX<Scalar>& packed, Index first_strip, Index end) const {
    constexpr Index kRows = kBand<Scalar>;
    alignas(64) [[maybe_unused]] float rounded[kDepth<float> * kStrip];
    for (Index first = 0; first < top_; first += kDepth<Scalar>) {
      const Index depth = std::min(kDepth<Scalar>, top_ - first);
      for (Index s = first_strip; s < end; ++s) {
        MatrixMap& own = strip(s);
        const Index width = own.cols(), rows = std::min(bottom_, own.rows()) - top_;
        const Scalar* right;
        if constexpr (std::is_same_v<Scalar, float>) {
          std::transform(&own(first, 0), &own(first, 0) + depth * width, rounded,
                         [](double value) { return static_cast<float>(value); });
          right = rounded;
        } else {
          right = &own(first, 0);
        }
        // What comes next is fetched from memory meanwhile, a little with each band.
        const MatrixMap& next = strip(s + 1 < end ? s + 1 : first_strip);
        const double* ahead = next.data() + (s + 1 < end ? first : first + depth) * next.cols();
        const Index share = std::min(depth, top_ - first - depth + kStrip) * next.cols() / rows;
        for (Index row = 0; row < rows; row += kRows) {
          prefetch(ahead + row * share, kRows * share);
          subtract_band(packed.data() + first * (bottom_ - top_) + row * depth, right, width, depth,
                        &own(top_ + row, 0), width);
        }
      }
    }
  }

  // Strips that hold a part of the block's diagonal must come first, and in order.
  bool finish(Index s, bool in_triangle) {
    MatrixMap& own = strip(s);
    const Index width = own.cols();
    for (Index row = top_; row < std::min(bottom_, own.rows()); row += kPivots) {
      const Index depth = row - top_, column = in_triangle ? row - s * kStrip : -1;
      // These rows' own columns, from the top of the block to their corner.
      Eigen::Map<Band> band(inside_.data() + depth * (bottom_ - top_), depth + kPivots, kPivots);
      if (column >= 0) band.topRows(depth) = own.block(top_, column, depth, kPivots);
      subtract_band<double>(band.data(), &own(top_, 0), width, depth, &own(row, 0), width);
      for (Index i = 0; i < kPivots; ++i) {
        double* values = &own(row + i, 0);
        for (Index k = 0; k < i; ++k) {
          const double factor = column >= 0 ? own(row + k, column + i) : band(depth + k, i);
          const double* above = &own(row + k, 0);
          for (Index j = 0; j < width; ++j) values[j] -= factor * above[j];
        }
        if (column >= 0) {
          if (!(values[column + i] > 0 && values[column + i] < HUGE_VAL)) return false;
          std::fill_n(values, column + i, 0.0);
        }
        const double root = column >= 0 ? std::sqrt(values[column + i]) : band(depth + i, i);
        const double reciprocal = 1 / root;
        for (Index j = 0; j < width; ++j) values[j] *= reciprocal;
      }
      if (column >= 0) band.bottomRows(kPivots) = own.block(row, column, kPivots, kPivots);
    }
    return true;
  }

 private:
  using Band = Eigen::Matrix<double, Eigen::Dynamic, kPivots, Eigen::RowMajor>;

  MatrixMap& strip(Index s) const { return strips_[static_cast<std::size_t>(s)]; }

  std::vector<MatrixMap>& strips_;
  Index top_;
  Index bottom_;
  Vector inside_;
};

}  // namespace strip_factor
}  // namespace

bool factor_strips(std::vector<MatrixMap>& strips, Index triangle, Precision precision,
                   Team& team) {
  using namespace strip_factor;
  const auto count = static_cast<Index>(strips.size());
  const Index side = strips[static_cast<std::size_t>(triangle - 1)].rows();
  Eigen::VectorXd doubles;
  Eigen::VectorXf singles;
  for (Index top = 0; top < side; top += kHeight) {
    const Index bottom = std::min(side, top + kHeight);
    Block block(strips, top, bottom);
    const Index first = top / kStrip, beside = (bottom + kStrip - 1) / kStrip;
    // A block or a strip that is cut short has no whole tiles in single precision.
    const bool single = precision == Precision::kSingle && bottom % kStrip == 0;
    const auto is_narrow = [&](Index s) {
      return strips[static_cast<std::size_t>(s)].cols() < kStrip;
    };
    const bool any_narrow = is_narrow(triangle - 1) || is_narrow(count - 1);
    if (single) block.pack_above(singles);
    if (!single || any_narrow) block.pack_above(doubles);

    std::vector<Index> starts;  // Of runs of strips, in which a narrow one stands alone.
    for (Index s = first; s < count; ++s) {
      if (s == first || s - starts.back() == kStripsAtOnce || is_narrow(s) || is_narrow(s - 1)) {
        starts.push_back(s);
      }
    }
    const auto runs = static_cast<Index>(starts.size());
    starts.push_back(count);
    const auto area = static_cast<double>((bottom - top) * (count - first) * kStrip);
    team.run(runs, 2 * area * static_cast<double>(top), [&](Index run) {
      const Index* ends = starts.data() + run;
      if (single && !is_narrow(ends[0])) return block.subtract_above(singles, ends[0], ends[1]);
      block.subtract_above(doubles, ends[0], ends[1]);
    });
    for (Index s = first; s < beside; ++s) {
      if (!block.finish(s, true)) return false;
    }
    team.run(count - beside, area * static_cast<double>(bottom - top),
             [&](Index task) { block.finish(beside + task, false); });
  }
  return true;
}

}  // namespace kforward
