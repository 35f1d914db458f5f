// Left-looking, by panels of rows. A panel first loses the products of all the rows above it, which
// is nearly all the work, and is then finished four rows at a time.
#include "kforward/kernels/cholesky.hpp"

#include "kforward/kernels/product_tile.hpp"

namespace kforward::kernels {
namespace {

constexpr Index kPanelHeight = 384;
constexpr Index kStripsAtOnce = 6;  // Their part of a panel stays in the L2 cache.

// The product of a few columns with a strip, which needs no packing.
template <class Scalar>
struct Band {
  using V = PackOf<Scalar>;
  static constexpr Index kDepth = 1024 / sizeof(Scalar);  // So much of a strip stays in L1.
  static constexpr Index kPacks = std::min(kTilePacks, kStrip / V::kSize);
  static constexpr Index kRows = kPivots * kTilePacks / kPacks;

  // out −= leftᵀ·right. `left` is depth × kRows and `right` is depth × width, both contiguous.
  // `out` has that width too, which is a whole number of packs.
  static void subtract(const Scalar* left, const Scalar* right, Index width, Index depth,
                       double* out) {
    Index j = 0;
    for (; j + kPacks * V::kSize <= width; j += kPacks * V::kSize) {
      subtract_tile<kPacks>(left, right + j, width, depth, out + j);
    }
    for (; j < width; j += V::kSize) subtract_tile<1>(left, right + j, width, depth, out + j);
  }

  template <Index kCount>
  static void subtract_tile(const Scalar* left, const Scalar* right, Index width, Index depth,
                            double* out) {
    V sums[kRows][kCount];
    multiply_tile([left](Index i, Index k) { return left[k * kRows + i]; }, right, width, depth,
                  sums);
    Scalar values[kRows][kCount * V::kSize];
    for (Index i = 0; i < kRows; ++i) {
      for (Index j = 0; j < kCount; ++j) store(values[i] + j * V::kSize, sums[i][j]);
    }
    for (Index i = 0; i < kRows; ++i) {
      for (Index j = 0; j < kCount * V::kSize; ++j) out[i * width + j] -= values[i][j];
    }
  }
};

class Panel {
 public:
  Panel(const Strips& strips, Index top, Index bottom)
      : strips_(strips), top_(top), bottom_(bottom), inside_((bottom - top) * (bottom - top)) {}

  // The panel's own columns in the rows above it: for each chunk of those rows, band after band.
  template <class Scalar>
  void pack_above(Scalar* to) const {
    constexpr Index kRows = Band<Scalar>::kRows, kDepth = Band<Scalar>::kDepth;
    for (Index first = 0; first < top_; first += kDepth) {
      for (Index column = top_; column < bottom_; column += kRows) {
        const BlockOut from = strips_[column / kStrip];
        for (Index k = first; k < std::min(top_, first + kDepth); ++k) {
          const double* row = from.row(k) + column % kStrip;
          for (Index i = 0; i < kRows; ++i) *to++ = static_cast<Scalar>(row[i]);
        }
      }
    }
  }

  template <class Scalar>
  void subtract_above(const Scalar* packed, Index first_strip, Index end) const {
    constexpr Index kRows = Band<Scalar>::kRows, kDepth = Band<Scalar>::kDepth;
    alignas(64) [[maybe_unused]] float rounded[Band<float>::kDepth * kStrip];
    for (Index first = 0; first < top_; first += kDepth) {
      const Index depth = std::min(kDepth, top_ - first);
      for (Index s = first_strip; s < end; ++s) {
        const BlockOut own = strips_[s];
        const Index width = own.cols, rows = std::min(bottom_, own.rows) - top_;
        const Scalar* right;
        if constexpr (std::is_same_v<Scalar, float>) {
          std::copy_n(own.row(first), depth * width, rounded);
          right = rounded;
        } else {
          right = own.row(first);
        }
        // What comes next is fetched from memory meanwhile, a little with each band.
        const BlockOut next = strips_[s + 1 < end ? s + 1 : first_strip];
        const double* ahead = next.row(s + 1 < end ? first : first + depth);
        const Index share = std::min(depth, top_ - first - depth + kStrip) * next.cols / rows;
        for (Index row = 0; row < rows; row += kRows) {
          for (Index at = 0; at < kRows * share; at += 8) prefetch<2>(ahead + row * share + at);
          Band<Scalar>::subtract(packed + first * (bottom_ - top_) + row * depth, right, width,
                                 depth, own.row(top_ + row));
        }
      }
    }
  }

  // Strips that hold a part of the panel's diagonal must come first, and in order.
  bool finish(Index s, bool in_triangle) {
    const BlockOut own = strips_[s];
    const Index width = own.cols;
    for (Index row = top_; row < std::min(bottom_, own.rows); row += kPivots) {
      const Index depth = row - top_, column = in_triangle ? row - s * kStrip : -1;
      // These rows' own columns, from the top of the panel to their corner.
      const BlockOut band{inside_.data() + depth * (bottom_ - top_), depth + kPivots, kPivots,
                          kPivots};
      const auto keep = [&](Index first, Index end) {
        for (Index k = first; column >= 0 && k < end; ++k) {
          std::copy_n(own.row(top_ + k) + column, kPivots, band.row(k));
        }
      };
      keep(0, depth);
      Band<double>::subtract(band.data, own.row(top_), width, depth, own.row(row));
      for (Index i = 0; i < kPivots; ++i) {
        double* values = own.row(row + i);
        const auto entry = [&](Index k) {
          return column >= 0 ? own(row + k, column + i) : band(depth + k, i);
        };
        for (Index k = 0; k < i; ++k) {
          const Pack factor = entry(k);
          const double* above = own.row(row + k);
          for (Index j = 0; j < width; j += Pack::kSize) {
            store(values + j, nmadd(factor, load<Pack>(above + j), load<Pack>(values + j)));
          }
        }
        if (column >= 0 && !(entry(i) > 0 && entry(i) < HUGE_VAL)) return false;
        const Pack reciprocal = 1 / (column >= 0 ? std::sqrt(entry(i)) : entry(i));
        for (Index j = 0; j < width; j += Pack::kSize) {
          store(values + j, load<Pack>(values + j) * reciprocal);
        }
        if (column >= 0) std::fill_n(values, column + i, 0.0);
      }
      keep(depth, depth + kPivots);
    }
    return true;
  }

 private:
  Strips strips_;
  Index top_;
  Index bottom_;
  Workspace<double> inside_;
};

void subtract_above(const Strips& strips, const Panel& panel, Index top, Index bottom, bool single,
                    Team& team) {
  const Index first = top / kStrip, count = strips.count(), size = top * (bottom - top);
  // A strip that is cut short has no whole tiles in single precision.
  const auto is_narrow = [&](Index s) { return strips[s].cols < kStrip; };
  const bool doubled =
      !single || is_narrow(strip_count(strips.features) - 1) || is_narrow(count - 1);
  Workspace<float> singles(single ? size : 0);
  Workspace<double> doubles(doubled ? size : 0);
  if (single) panel.pack_above(singles.data());
  if (doubled) panel.pack_above(doubles.data());

  Buffer<Index> starts(count + 1);  // Of runs of strips, in which a narrow one stands alone.
  Index runs = 0;
  for (Index s = first; s < count; ++s) {
    if (s == first || s - starts[runs - 1] == kStripsAtOnce || is_narrow(s) || is_narrow(s - 1)) {
      starts[runs++] = s;
    }
  }
  starts[runs] = count;
  team.run(runs, 2 * static_cast<double>(size * (count - first) * kStrip), [&](Index run) {
    if (single && !is_narrow(starts[run])) {
      panel.subtract_above(singles.data(), starts[run], starts[run + 1]);
    } else {
      panel.subtract_above(doubles.data(), starts[run], starts[run + 1]);
    }
  });
}

}  // namespace

bool cholesky(const Strips& strips, Precision precision, Team& team) {
  for (Index top = 0; top < strips.height(); top += kPanelHeight) {
    const Index bottom = std::min(strips.height(), top + kPanelHeight);
    Panel panel(strips, top, bottom);
    const bool single = precision == Precision::kSingle && bottom % kStrip == 0;
    if (top > 0) subtract_above(strips, panel, top, bottom, single, team);
    const Index beside = strip_count(bottom), rest = strips.count() - beside;
    for (Index s = top / kStrip; s < beside; ++s) {
      if (!panel.finish(s, true)) return false;
    }
    team.run(rest, static_cast<double>((bottom - top) * (bottom - top) * rest * kStrip),
             [&](Index task) { panel.finish(beside + task, false); });
  }
  return true;
}

}  // namespace kforward::kernels
