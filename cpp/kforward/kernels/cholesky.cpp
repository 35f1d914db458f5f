// Left-looking, by panels of rows. A panel first loses the products of all the rows above it, which
// is nearly all the work, and is then finished four rows at a time.
#include "kforward/kernels/cholesky.hpp"

#include "kforward/kernels/cholesky_bands.hpp"

namespace kforward::kernels {
namespace {

constexpr Index kPanelHeight = 384;
constexpr Index kStripsAtOnce = 6;  // Their part of a panel stays in the L2 cache.

class Panel {
 public:
  Panel(const Strips& strips, Index top, Index bottom)
      : strips_(strips), top_(top), bottom_(bottom), inside_((bottom - top) * (bottom - top)) {}

  // Takes off the products of the rows [from, to), which are above the panel.
  template <class Bands>
  void subtract(Bands& bands, Index from, Index to, Team& team) const {
    if (from == to) return;
    bands.pack(strips_, from, to, top_, bottom_);
    const Index first = top_ / kStrip, count = strips_.count() - first;
    team.run((count + kStripsAtOnce - 1) / kStripsAtOnce,
             2 * static_cast<double>((to - from) * (bottom_ - top_) * count * kStrip),
             [&](Index run) {
               const Index start = first + run * kStripsAtOnce;
               subtract_from_strips(bands, from, to, start,
                                    std::min(strips_.count(), start + kStripsAtOnce));
             });
  }

  template <class Bands>
  void subtract_from_strips(const Bands& bands, Index from, Index to, Index first_strip,
                            Index end) const {
    constexpr Index kRows = Bands::kRows, kDepth = Bands::kDepth;
    for (Index first = from; first < to; first += kDepth) {
      const Index depth = std::min(kDepth, to - first);
      for (Index s = first_strip; s < end; ++s) {
        const BlockOut own = strips_[s];
        const Index rows = std::min(bottom_, own.rows) - top_;
        const typename Bands::Right right(own.middle_rows(first, depth));
        // What comes next is fetched from memory meanwhile, a little with each band.
        const BlockOut next = strips_[s + 1 < end ? s + 1 : first_strip];
        const double* ahead = next.row(s + 1 < end ? first : first + depth);
        const Index share = std::min(depth, top_ - first - depth + kStrip) * next.cols / rows;
        for (Index row = 0; row < rows; row += kRows) {
          for (Index at = 0; at < kRows * share; at += 8) prefetch<2>(ahead + row * share + at);
          bands.subtract(first - from, row, right, own.middle_rows(top_ + row, kRows));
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
      subtract_band(band.data, own.middle_rows(top_, depth), own.middle_rows(row, kPivots));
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

}  // namespace

bool cholesky(const Strips& strips, Precision precision, Team& team) {
  static_assert(kPanelHeight == ShortBands::kDepth);
  if (precision == Precision::kShort && !ShortBands::are_fast()) precision = Precision::kSingle;
  const Index above = std::max<Index>(0, strips.height() - kPanelHeight);
  const Index most = round_up(above, kPanelHeight) * std::min(above, kPanelHeight);
  FloatBands<double> doubles(most);
  FloatBands<float> singles(precision == Precision::kDouble ? 0 : most);
  ShortBands shorts(precision == Precision::kShort ? most : 0);
  for (Index top = 0; top < strips.height(); top += kPanelHeight) {
    const Index bottom = std::min(strips.height(), top + kPanelHeight);
    Panel panel(strips, top, bottom);
    if (precision == Precision::kDouble || bottom % kStrip != 0) {  // Other bands are higher.
      panel.subtract(doubles, 0, top, team);
    } else {
      // The first rows are by far the largest, so rounding those would treble the error.
      const Index border = precision == Precision::kShort ? std::min(top, kPanelHeight) : top;
      panel.subtract(singles, 0, border, team);
      panel.subtract(shorts, border, top, team);
    }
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
