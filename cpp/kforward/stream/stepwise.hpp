// Forward selection by least squares: what a group of columns would explain beyond those taken.
#pragma once

#include "kforward/base/types.hpp"

namespace kforward::stream {

using Columns = Eigen::MatrixXd;

class Stepwise {
 public:
  struct Gain {
    double statistic = 0;  // n·log(RSS before / RSS after), which by chance is χ² ...
    double freedom = 0;    // ... with these degrees of freedom.
    double share = 0;      // Of the residual.

    // Above 0 if chance is no explanation, even among a hundred candidates.
    double merit() const { return statistic - 2 * freedom - 14; }
  };

  // The targets (n × m) vary in `free` directions: one-hot classes in one fewer than m.
  Stepwise(Columns targets, Index free)
      : residual_(std::move(targets)),
        basis_(residual_.rows(), 0),
        free_(static_cast<double>(free)) {
    take(Columns::Ones(residual_.rows(), 1));
    floor_ = 1e-9 * residual_.squaredNorm();
  }

  Gain gain(Columns group) const {
    const Columns added = new_directions(std::move(group));
    const double before = residual_.squaredNorm() + floor_;
    const Index left = residual_.rows() - basis_.cols() - added.cols();
    if (added.cols() == 0 || left < 4 || !(floor_ > 0)) return {};
    const double share = std::min(product(added, residual_).squaredNorm() / before, 1 - 1e-9);
    return {-static_cast<double>(left) * free_ * std::log1p(-share),
            free_ * static_cast<double>(added.cols()), share};
  }

  void take(Columns group) {
    const Columns added = new_directions(std::move(group));
    remove(added, residual_);
    basis_.conservativeResize(Eigen::NoChange, basis_.cols() + added.cols());
    basis_.rightCols(added.cols()) = added;
  }

 private:
  static Columns product(const Columns& left, const Columns& right) {
    return left.transpose() * right;
  }
  static void remove(const Columns& directions, Columns& from) {
    from.noalias() -= directions * product(directions, from);
  }

  // Gram–Schmidt, which drops a column that the others hold already.
  Columns new_directions(Columns group) const {
    const Eigen::RowVectorXd sizes = group.colwise().norm();
    remove(basis_, group);
    Index kept = 0;
    for (Index j = 0; j < group.cols(); ++j) {
      for (Index k = 0; k < kept; ++k)
        group.col(j) -= group.col(k).dot(group.col(j)) * group.col(k);
      const double size = group.col(j).norm();
      if (size > 1e-5 * sizes[j] && size > 1e-9) group.col(kept++) = group.col(j) / size;
    }
    group.conservativeResize(Eigen::NoChange, kept);
    return group;
  }

  Columns residual_;
  Columns basis_;  // Orthonormal.
  double free_;
  double floor_ = 0;  // What is left below this is rounding.
};

}  // namespace kforward::stream
