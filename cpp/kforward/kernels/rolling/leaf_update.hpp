// A shortcut for the last two levels of a tree, which would hold three quarters of its nodes.
//
// Four consecutive windows of rows share all but six rows, and each has three of those. With R, β₀
// the factor and solution of the shared rows, zₖ = R⁻ᵀxₖ, aₖ = R⁻¹zₖ, eₖ = yₖ − β₀·xₖ, and
// G = I + [zₖ·zₗ] over a window's own three:
//
//   β = β₀ + Σ aₖ·(G⁻¹e)ₖ,   RSS = RSS₀ + eᵀG⁻¹e,   var(βⱼ) = var₀ⱼ − a·ⱼᵀ·G⁻¹·a·ⱼ
//
// These lose as many digits as G's trace has. Where that is large, or the shared rows have no
// solution, the window is left to the tree. Both tests read the window's own rows alone.
#pragma once

#include <array>

#include "kforward/kernels/rolling/solution.hpp"

namespace kforward::rolling {

class LeafUpdate {
 public:
  static constexpr int kHeight = 2;
  static constexpr int kWindows = 1 << kHeight;
  static constexpr int kOwn = kWindows - 1;
  static constexpr int kRows = 2 * kOwn;
  // As RowAdder fetches them, oldest first. Window w has those from w on.
  using Rows = std::array<const Pack*, kRows>;

  LeafUpdate(const Shape& shape, bool with_variances)
      : shape_(shape),
        with_variances_(with_variances),
        solver_(shape),
        shared_(shape),
        anchor_(shape.width),
        z_(shape.width * kRows),
        centred_(shape.targets * kRows) {}

  void prepare(const Pack* factor, double alpha, const Rows& rows) {
    const Shape shape = shape_;
    solver_.solve(factor, alpha, with_variances_, shared_);
    // The tree may go on to change the factor.
    std::copy_n(shared_.anchor, shape.width, anchor_.data());
    shared_.anchor = anchor_.data();
    const Pack* inverses = solver_.inverse_diagonal();
    Pack* z = z_.data();
    for (Index j = 0; j < shape.width; ++j) {
      for (int k = 0; k < kRows; ++k) {
        z[j * kRows + k] = (rows[k][j] - shared_.anchor[j]) * rows[k][shape.width];
      }
    }
    Pack gram[kRows][kOwn];
    for (int k = 0; k < kRows; ++k) {
      present_[k] = if_less(0.0, rows[k][shape.width], 1.0, 0.0);
      for (int back = 0; back < kOwn; ++back) gram[k][back] = back == 0 ? 1.0 : 0.0;
      to_mean_[k] = shape.first > 0 ? z[k] * inverses[0] : Pack(0.0);
    }
    // Forward substitution, which leaves e in the targets' columns. It is bound by its stores, so
    // it takes two rows of R at a time.
    const auto solve_column = [&](Index i, Pack(&minus_solved)[kRows]) {
      Pack* column = z + i * kRows;
      for (int k = 0; k < kRows; ++k) {
        column[k] = column[k] * inverses[i];
        minus_solved[k] = Pack(0.0) - column[k];
        for (int back = 0; back < kOwn; ++back) {
          if (back <= k) gram[k][back] = madd(column[k], column[k - back], gram[k][back]);
        }
      }
    };
    for (Index i = 0; i < shape.coefs; ++i) {
      if (i == shape.first) {
        std::copy_n(z + shape.coefs * kRows, shape.targets * kRows, centred_.data());
      }
      const Pack* row = factor + shape.row(i);
      const bool paired = i >= shape.first && i + 1 < shape.coefs;
      Pack one[kRows], two[kRows];
      solve_column(i, one);
      for (Index j = i + 1; j < (paired ? i + 2 : shape.width); ++j) {
        const Pack entry = row[j];
        for (int k = 0; k < kRows; ++k) z[j * kRows + k] = madd(entry, one[k], z[j * kRows + k]);
      }
      if (!paired) continue;
      const Pack* next = factor + shape.row(++i);
      solve_column(i, two);
      for (Index j = i + 1; j < shape.width; ++j) {
        const Pack entry = row[j], next_entry = next[j];
        for (int k = 0; k < kRows; ++k) {
          z[j * kRows + k] = madd(next_entry, two[k], madd(entry, one[k], z[j * kRows + k]));
        }
      }
    }
    std::copy_n(&gram[0][0], kRows * kOwn, gram_);
    // Back substitution, from z to a.
    for (Index i = shape.coefs - 1; i >= 0; --i) {
      const Pack* row = factor + shape.row(i);
      Pack sums[kRows];
      for (int k = 0; k < kRows; ++k) sums[k] = 0.0;
      for (Index j = shape.coefs - 1; j > i; --j) {
        for (int k = 0; k < kRows; ++k) sums[k] = madd(row[j], z[j * kRows + k], sums[k]);
      }
      for (int k = 0; k < kRows; ++k) z[i * kRows + k] = (z[i * kRows + k] - sums[k]) * inverses[i];
    }
    for (int k = 0; with_variances_ && k < kRows; ++k) {
      Pack at_zero = z[k];
      for (Index j = 1; j < shape.coefs; ++j)
        at_zero = at_zero - z[j * kRows + k] * shared_.anchor[j];
      at_zero_[k] = at_zero;
    }
  }

  // Returns 1 in the lanes that are left to the tree, and otherwise 0.
  Pack solve(int window, double least_rows, Solution<Pack>& out) const {
    static_assert(kOwn == 3);
    const Shape shape = shape_;
    // G = L·D·Lᵀ, where d holds the inverses of D.
    const auto g = [&](int k, int l) { return gram_[(window + k) * kOwn + k - l]; };
    const Pack d0 = Pack(1.0) / g(0, 0), l10 = g(1, 0) * d0, l20 = g(2, 0) * d0;
    const Pack d1 = Pack(1.0) / (g(1, 1) - l10 * g(1, 0)), g21 = g(2, 1) - l20 * g(1, 0);
    const Pack l21 = g21 * d1, d2 = Pack(1.0) / (g(2, 2) - l20 * g(2, 0) - l21 * g21);
    const auto lowered = [&](const Pack* v) {
      const Pack second = v[1] - l10 * v[0];
      return std::array<Pack, kOwn>{v[0], second, v[2] - l20 * v[0] - l21 * second};
    };
    const auto squares = [&](const std::array<Pack, kOwn>& f) {
      return f[0] * f[0] * d0 + f[1] * f[1] * d1 + f[2] * f[2] * d2;
    };
    const auto dot = [](const Pack* a, const Pack* b) {
      return madd(a[2], b[2], madd(a[1], b[1], a[0] * b[0]));
    };

    const Pack* a = z_.data() + window;
    const Pack* to_mean = to_mean_ + window;
    for (Index target = 0; target < shape.targets; ++target) {
      const auto f = lowered(a + (shape.coefs + target) * kRows);
      Pack u[kOwn];
      u[2] = f[2] * d2;
      u[1] = f[1] * d1 - l21 * u[2];
      u[0] = f[0] * d0 - l10 * u[1] - l20 * u[2];
      const Pack* before = shared_.coefs.data() + target * shape.coefs;
      Pack* after = out.coefs.data() + target * shape.coefs;
      for (Index j = 0; j < shape.coefs; ++j) after[j] = before[j] + dot(u, a + j * kRows);
      out.residuals[target] = shared_.residuals[target] + squares(f);
      // The same update, for a model that is an intercept alone.
      const Pack* centred = centred_.data() + target * kRows + window;
      const Pack shift = dot(centred, to_mean);
      out.totals[target] = shared_.totals[target] + dot(centred, centred) -
                           shift * shift / (dot(to_mean, to_mean) + 1.0);
      out.roundings[target] = shared_.roundings[target];
    }
    for (Index j = 0; with_variances_ && j < shape.coefs; ++j) {
      const Pack* moved = j < shape.first ? at_zero_ + window : a + j * kRows;
      out.variances[j] = shared_.variances[j] - squares(lowered(moved));
    }
    out.count = shared_.count + present_[window] + present_[window + 1] + present_[window + 2];
    out.dependence = 0.0;
    out.anchor = shared_.anchor;
    const Pack trace = g(0, 0) + g(1, 1) + g(2, 2);
    const Pack unsafe =
        if_less(trace, kLargestTrace, if_less(shared_.dependence, 0.5, 0.0, 1.0), 1.0);
    return if_less(out.count, least_rows, 0.0, unsafe);
  }

 private:
  static constexpr double kLargestTrace = 32;

  Shape shape_;
  bool with_variances_;
  Solver<Pack> solver_;
  Solution<Pack> shared_;
  Buffer<Pack> anchor_;
  Buffer<Pack> z_;           // width × kRows: a in the coefficients' columns, e in the targets'.
  Buffer<Pack> centred_;     // targets × kRows: y less the mean of the shared rows.
  Pack gram_[kRows * kOwn];  // Gₖₗ is at k·kOwn + k − l.
  Pack to_mean_[kRows];      // The intercept's entry of z.
  Pack at_zero_[kRows];      // [1, −x₀]·a
  Pack present_[kRows];
};

}  // namespace kforward::rolling
