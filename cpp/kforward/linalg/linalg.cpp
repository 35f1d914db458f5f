#include "kforward/linalg/linalg.hpp"

#include <Eigen/Cholesky>
#include <Eigen/QR>
#include <algorithm>

namespace kforward {
namespace {

// Wide enough for Eigen's full rate. Products of up to two panels are halved, so that two threads
// can share them.
constexpr Index kPanel = 256;

template <class Work>
void for_panels(Index size, double flops, Team& team, const Work& work) {
  const Index panel = size > 2 * kPanel ? kPanel : std::max<Index>(64, round_up(size, 32) / 2);
  team.run((size + panel - 1) / panel, flops,
           [&](Index i) { work(i * panel, std::min(panel, size - i * panel)); });
}

Index result_rows(MatrixIn a, Form form) {
  return form == Form::kTransposeLeft ? a.cols() : a.rows();
}

Index result_cols(MatrixIn b, Form form) {
  return form == Form::kTransposeRight ? b.rows() : b.cols();
}

// The part of an operand that makes `count` rows, or columns, of the product.
MatrixIn left_part(const MatrixIn& a, Form form, Index first, Index count) {
  if (form == Form::kTransposeLeft) return a.middleCols(first, count);
  return a.middleRows(first, count);
}

MatrixIn right_part(const MatrixIn& b, Form form, Index first, Index count) {
  if (form == Form::kTransposeRight) return b.middleRows(first, count);
  return b.middleCols(first, count);
}

void accumulate(MatrixOut out, const MatrixIn& a, const MatrixIn& b, Form form, double scale) {
  switch (form) {
    case Form::kPlain:
      out.noalias() += scale * a * b;
      break;
    case Form::kTransposeLeft:
      out.noalias() += scale * a.transpose() * b;
      break;
    case Form::kTransposeRight:
      out.noalias() += scale * a * b.transpose();
      break;
  }
}

void accumulate_lower(MatrixOut out, const MatrixIn& a, const MatrixIn& b, Form form,
                      double scale) {
  if (out.rows() == 1 || a.size() == a.rows() || a.size() == a.cols()) {
    accumulate(out, a, b, form, scale);
  } else if (form == Form::kTransposeLeft) {
    out.triangularView<Eigen::Lower>() += scale * a.transpose() * b;
  } else if (form == Form::kTransposeRight) {
    out.triangularView<Eigen::Lower>() += scale * a * b.transpose();
  } else {
    out.triangularView<Eigen::Lower>() += scale * a * b;
  }
}

// Copies rows [first, first + count) of the lower triangle over the diagonal, in cached tiles.
void mirror_rows(MatrixOut out, Index first, Index count) {
  constexpr Index kTile = 8;
  for (Index column = 0; column < first + count; column += kTile) {
    for (Index i = std::max(first, column); i < first + count; ++i) {
      for (Index j = column; j < std::min(column + kTile, i); ++j) out(j, i) = out(i, j);
    }
  }
}

bool factor_in_place(MatrixOut a) {
  const Eigen::LLT<MatrixOut> factorisation(a);
  return factorisation.info() == Eigen::Success && a.diagonal().allFinite();
}

bool factor_by_panels(Matrix& a, Team& team) {
  for (Index first = 0; first < a.rows(); first += kPanel) {
    const Index width = std::min(kPanel, a.rows() - first);
    const Index rest = a.rows() - first - width;
    auto corner = a.block(first, first, width, width);
    if (!factor_in_place(corner)) return false;
    Matrix panel = a.block(first + width, first, rest, width).transpose();
    solve_lower(corner, panel, team);
    a.block(first + width, first, rest, width) = panel.transpose();
    add_lower_product(a.bottomRightCorner(rest, rest), panel, panel, Form::kTransposeLeft, -1.0,
                      team);
  }
  return true;
}

// Eigen's triangular view would walk down the columns, and miss the cache at every entry.
void clear_above_diagonal(Matrix& a) {
  for (Index i = 0; i < a.rows(); ++i) std::fill_n(&a(i, i) + 1, a.cols() - i - 1, 0.0);
}

double solve_flops(const MatrixIn& triangle, const MatrixOut& b) {
  return static_cast<double>(triangle.size()) * static_cast<double>(b.cols());
}

}  // namespace

void add_product(MatrixOut out, MatrixIn a, MatrixIn b, Form form, double scale, Team& team) {
  const double flops = 2.0 * static_cast<double>(a.size()) * static_cast<double>(out.cols());
  if (out.cols() >= out.rows()) {
    for_panels(out.cols(), flops, team, [&](Index first, Index count) {
      accumulate(out.middleCols(first, count), a, right_part(b, form, first, count), form, scale);
    });
  } else {
    for_panels(out.rows(), flops, team, [&](Index first, Index count) {
      accumulate(out.middleRows(first, count), left_part(a, form, first, count), b, form, scale);
    });
  }
}

Matrix product(MatrixIn a, MatrixIn b, Form form, Team& team) {
  Matrix out = Matrix::Zero(result_rows(a, form), result_cols(b, form));
  add_product(out, a, b, form, 1.0, team);
  return out;
}

void add_lower_product(MatrixOut out, MatrixIn a, MatrixIn b, Form form, double scale, Team& team) {
  const Index size = out.rows();
  const double flops = static_cast<double>(a.size()) * static_cast<double>(size);
  // From the bottom up: the longest panels start first.
  for_panels(size, flops, team, [&](Index below, Index count) {
    const Index first = size - below - count;
    const MatrixIn left = left_part(a, form, first, count);
    accumulate(out.block(first, 0, count, first), left, right_part(b, form, 0, first), form, scale);
    accumulate_lower(out.block(first, first, count, count), left, right_part(b, form, first, count),
                     form, scale);
  });
}

void add_symmetric_product(MatrixOut out, MatrixIn a, MatrixIn b, Form form, double scale,
                           Team& team) {
  add_lower_product(out, a, b, form, scale, team);
  for_panels(out.rows(), 30 * static_cast<double>(out.size()), team,
             [&](Index first, Index count) { mirror_rows(out, first, count); });
}

Matrix symmetric_product(MatrixIn a, MatrixIn b, Form form, Team& team) {
  Matrix out = Matrix::Zero(result_rows(a, form), result_cols(b, form));
  add_symmetric_product(out, a, b, form, 1.0, team);
  return out;
}

LowerPanels::LowerPanels(const MatrixIn& lower) {
  Team alone;
  for_panels(lower.rows(), 0, alone, [&](Index below, Index count) {
    const Index end = lower.rows() - below;
    panels_.emplace_back(lower.block(end - count, 0, count, end));
  });
}

void LowerPanels::add_squares(MatrixIn rows, Team& team) {
  const double flops = static_cast<double>(rows.size()) * static_cast<double>(rows.cols());
  team.run(static_cast<Index>(panels_.size()), flops, [&](Index i) {
    Matrix& panel = panels_[static_cast<std::size_t>(i)];
    const Index first = panel.cols() - panel.rows();
    const MatrixIn own = rows.middleCols(first, panel.rows());
    accumulate(panel.leftCols(first), own, rows.leftCols(first), Form::kTransposeLeft, 1.0);
    accumulate_lower(panel.rightCols(panel.rows()), own, own, Form::kTransposeLeft, 1.0);
  });
}

Vector LowerPanels::diagonal() const {
  Vector values(panels_.front().cols());
  for (const Matrix& panel : panels_) {
    values.segment(panel.cols() - panel.rows(), panel.rows()) =
        panel.rightCols(panel.rows()).diagonal();
  }
  return values;
}

Matrix LowerPanels::dense() const {
  Matrix lower(panels_.front().cols(), panels_.front().cols());
  for (const Matrix& panel : panels_) {
    lower.block(panel.cols() - panel.rows(), 0, panel.rows(), panel.cols()) = panel;
  }
  clear_above_diagonal(lower);
  return lower;
}

bool cholesky(Matrix& a, Team& team) {
  // Eigen's own is the faster while it is short, but cannot be shared or interrupted.
  const bool definite = a.rows() <= 2048 ? factor_in_place(a) : factor_by_panels(a, team);
  clear_above_diagonal(a);
  return definite;
}

void solve_lower(MatrixIn lower, MatrixOut b, Team& team) {
  for_panels(b.cols(), solve_flops(lower, b), team, [&](Index first, Index count) {
    lower.triangularView<Eigen::Lower>().solveInPlace(b.middleCols(first, count));
  });
}

void solve_lower_transposed(MatrixIn lower, MatrixOut b, Team& team) {
  for_panels(b.cols(), solve_flops(lower, b), team, [&](Index first, Index count) {
    lower.transpose().triangularView<Eigen::Upper>().solveInPlace(b.middleCols(first, count));
  });
}

void solve_upper(MatrixIn upper, MatrixOut b) {
  upper.triangularView<Eigen::Upper>().solveInPlace(b);
}

Matrix invert_lower(MatrixIn lower, Team& team) {
  constexpr Index kColumns = 64;
  const Index size = lower.rows();
  Matrix inverse = Matrix::Identity(size, size);
  // The inverse is lower triangular too, so each panel skips the rows above it.
  team.run((size + kColumns - 1) / kColumns, solve_flops(lower, inverse) / 3, [&](Index i) {
    const Index first = i * kColumns;
    const Index rest = size - first;
    solve_lower(lower.bottomRightCorner(rest, rest),
                inverse.block(first, first, rest, std::min(kColumns, rest)), team);
  });
  return inverse;
}

Matrix triangular_factor(MatrixIn rows, Team& team) {
  constexpr Index kReflections = 48;
  Eigen::MatrixXd work(rows.rows(), rows.cols());
  for_panels(rows.rows(), 10 * static_cast<double>(rows.size()), team,
             [&](Index first, Index count) {
               work.middleRows(first, count) = rows.middleRows(first, count);
             });
  for (Index first = 0; first < work.cols(); first += kReflections) {
    team.poll();
    const Index height = work.rows() - first, width = std::min(kReflections, work.cols() - first);
    const Index rest = work.cols() - first - width;
    Eigen::Ref<Eigen::MatrixXd> panel = work.block(first, first, height, width);
    const Eigen::HouseholderQR<Eigen::Ref<Eigen::MatrixXd>> qr(panel);
    const double flops = 4.0 * static_cast<double>(panel.size()) * static_cast<double>(rest);
    team.run((rest + kPanel - 1) / kPanel, flops, [&](Index i) {
      work.block(first, first + width + i * kPanel, height, std::min(kPanel, rest - i * kPanel))
          .applyOnTheLeft(qr.householderQ().adjoint());
    });
  }
  return work.topRows(work.cols()).triangularView<Eigen::Upper>();
}

}  // namespace kforward

#ifdef KFORWARD_SHARES_PRODUCT_KERNEL
namespace Eigen::internal {

// The variant for any scale. Its fused multiply-add by 1 rounds as the other's plain sum does.
template <class Scalar, int kTileRows>
void SharedProductKernel<Scalar, kTileRows>::operator()(const ContiguousResult<Scalar>& result,
                                                        const Scalar* left, const Scalar* right,
                                                        Index rows, Index depth, Index cols,
                                                        Scalar scale, Index left_stride,
                                                        Index right_stride, Index left_offset,
                                                        Index right_offset) {
  gemm_kern_avx512<Scalar, kTileRows, 8, false, false, true>(
      rows, cols, depth, &scale, left, right, const_cast<Scalar*>(result.data()), result.stride(),
      1, left_stride, right_stride, left_offset, right_offset);
}

template struct SharedProductKernel<double, 24>;
template struct SharedProductKernel<float, 48>;

}  // namespace Eigen::internal
#endif
