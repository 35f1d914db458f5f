// Forward selection by least squares: what a group of variables would explain beyond those taken.
// Each matrix here has a row for each variable, and a column for each of the n observations.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>

#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward::stream {

class Stepwise {
 public:
  struct Gain {
    double statistic = 0;  // n·log(RSS before / RSS after), which by chance is χ² ...
    double freedom = 0;    // ... with these degrees of freedom.
    double share = 0;      // Of the residual.

    // Above 0 if chance is no explanation, even among a hundred candidates.
    double merit() const { return statistic - 2 * freedom - 14; }
  };

  // The m targets vary in `free` directions: one-hot classes in one fewer than m.
  Stepwise(Matrix targets, Index free, Team& team)
      : residual_(std::move(targets)),
        basis_(0, residual_.cols()),
        free_(static_cast<double>(free)),
        team_(team) {
    take(Matrix::Ones(1, residual_.cols()));
    floor_ = 1e-9 * sum_of_squares(residual_);
  }

  // Observations that share their errors count as fewer: by Kish's design effect for these
  // clusters.
  void cluster(const std::vector<std::size_t>& clusters, double most) {
    std::map<std::size_t, double> sums;
    double squares = floor_, together = floor_;
    for (Index i = 0; i < residual_.cols(); ++i) {
      sums[clusters.data()[i]] += residual_(0, i);
      squares += residual_(0, i) * residual_(0, i);
    }
    for (const auto& own : sums) together += own.second * own.second;
    if (squares > 0) echo_ = std::clamp(together / squares, 1.0, most);
  }

  Gain gain(Matrix group) const {
    const Matrix added = new_directions(std::move(group));
    const double before = sum_of_squares(residual_) + floor_;
    const Index left = residual_.cols() - basis_.rows() - added.rows();
    if (added.rows() == 0 || left < 4 || !(floor_ > 0)) return {};
    const double share = std::min(sum_of_squares(inner(residual_, added)) / before, 1 - 1e-9);
    return {-static_cast<double>(left) * free_ * std::log1p(-share) / echo_,
            free_ * static_cast<double>(added.rows()), share};
  }

  void take(Matrix group) {
    const Matrix added = new_directions(std::move(group));
    project_out(added, residual_);
    append_rows(basis_, added);
  }

 private:
  Matrix inner(const Matrix& one, const Matrix& other) const {
    return product(one, other, Form::kTransposeRight, team_);
  }
  void project_out(const Matrix& directions, Matrix& from) const {
    if (directions.rows() == 0 || from.rows() == 0) return;
    add_product(from, inner(from, directions), directions, Form::kPlain, -1.0, team_);
  }

  // Gram–Schmidt, which drops a variable that the others hold already.
  Matrix new_directions(Matrix group) const {
    const Index n = group.cols();
    const auto dot = [&](Index j, Index k) { return kernels::dot(&group(j, 0), &group(k, 0), n); };
    const Vector squares = row_squares(group);
    project_out(basis_, group);
    Index kept = 0;
    for (Index j = 0; j < group.rows(); ++j) {
      for (Index k = 0; k < kept; ++k) {
        kernels::add_multiple(&group(j, 0), -dot(k, j), &group(k, 0), n);
      }
      const double size = std::sqrt(dot(j, j));
      if (!(size > 1e-5 * std::sqrt(squares[j]) && size > 1e-9)) continue;
      const double inverse = 1 / size;
      for (Index i = 0; i < n; ++i) group(kept, i) = group(j, i) * inverse;
      ++kept;
    }
    group.conservativeResize(kept, n);
    return group;
  }

  Matrix residual_;
  Matrix basis_;  // Orthonormal.
  double free_;
  Team& team_;
  double echo_ = 1;
  double floor_ = 0;  // What is left below this is rounding.
};

}  // namespace kforward::stream
