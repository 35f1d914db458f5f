// An upper triangle of d columns, m further columns of full height, and a sum of squares for each
// of those, in the layout of kernels/strips.hpp.
#pragma once

#include "kforward/base/types.hpp"
#include "kforward/kernels/strips.hpp"

namespace kforward {

class StripMatrix {
 public:
  // Zeros, with this value on the diagonal.
  StripMatrix(Index features, Index targets, double diagonal);

  // Reading and learning share their kernels, so the view of a const matrix can write too.
  kernels::Strips view() const {
    return {features_, residuals_.size(), triangle_.data(), rectangle_.data(), residuals_.data()};
  }

  double& operator()(Index row, Index column) const { return view().entry(row, column); }
  // Calls visit(values, first column, count) for each contiguous run of a row of the triangle.
  template <class Visit>
  void for_runs(Index row, const Visit& visit) const {
    for (Index left = row, end; left < features_; left = end) {
      end = std::min(features_, round_up(left + 1, kernels::kStrip));
      visit(&(*this)(row, left), left, end - left);
    }
  }
  Vector diagonal() const;
  RowVector& residuals() const { return residuals_; }

  Matrix target_columns() const;
  bool targets_are_finite() const;
  // Their number may change, and the residuals are then zeros. Missing rows are zeros.
  void set_target_columns(const MatrixIn& columns);

  // Multiplies every entry and residual, and clears those that have all but vanished.
  void fade(double factor);

 private:
  Index features_;
  mutable Vector triangle_;
  mutable Vector rectangle_;
  mutable RowVector residuals_;
};

}  // namespace kforward
