#include "kforward/linalg/strip_matrix.hpp"

#include "kforward/base/pages.hpp"
#include "kforward/kernels/elementwise.hpp"

namespace kforward {

using kernels::kStrip;

StripMatrix::StripMatrix(Index features, Index targets, double diagonal) : features_(features) {
  const Index height = round_up(features, kernels::kPivots);
  const Index last = kernels::strip_count(features) - 1;
  const Index last_width = round_up(kernels::strip_columns(last, features), kernels::kPadding);
  triangle_ = large_zeros<decltype(triangle_)>(kernels::Strips::triangle_offset(last) +
                                               height * last_width);
  rectangle_.setZero(height * round_up(targets, kernels::kPadding));
  residuals_.setZero(targets);
  for (Index j = 0; j < height; ++j) (*this)(j, j) = j < features ? diagonal : 1.0;
}

Vector StripMatrix::diagonal() const {
  Vector values(features_);
  for (Index j = 0; j < features_; ++j) values[j] = (*this)(j, j);
  return values;
}

Matrix StripMatrix::target_columns() const {
  Matrix columns(features_, residuals_.size());
  for (Index left = 0; left < columns.cols(); left += kStrip) {
    const kernels::BlockOut strip = view().target_strip(left / kStrip);
    const Index width = std::min(kStrip, columns.cols() - left);
    for (Index i = 0; i < features_; ++i) std::copy_n(strip.row(i), width, &columns(i, left));
  }
  return columns;
}

bool StripMatrix::targets_are_finite() const {
  return kernels::sum_of_sizes(rectangle_.data(), rectangle_.size()) < HUGE_VAL;
}

void StripMatrix::set_target_columns(const MatrixIn& columns) {
  if (columns.cols() != residuals_.size()) residuals_.setZero(columns.cols());
  rectangle_.setZero(view().height() * round_up(columns.cols(), kernels::kPadding));
  const kernels::BlockIn from = kernels::block_of(columns);
  for (Index left = 0; left < from.cols; left += kStrip) {
    const kernels::BlockOut strip = view().target_strip(left / kStrip);
    const Index width = std::min(kStrip, from.cols - left);
    for (Index i = 0; i < from.rows; ++i) std::copy_n(from.row(i) + left, width, strip.row(i));
  }
}

void StripMatrix::fade(double factor) {
  kernels::fade(triangle_.data(), triangle_.size(), factor);
  kernels::fade(rectangle_.data(), rectangle_.size(), factor);
  kernels::fade(residuals_.data(), residuals_.size(), factor);
  for (Index j = features_; j < view().height(); ++j) (*this)(j, j) = 1.0;
}

}  // namespace kforward
