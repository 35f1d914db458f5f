// Two transforms of a table's columns, both fixed by a sample of rows, and a metric on either.
#pragma once

#include "kforward/linalg/matrices.hpp"
#include "kforward/stats/scaling.hpp"

namespace kforward {

enum class Transform { kStandard, kRanks };

// Both are bounded and of about unit size, whatever a column's units and tails.
//
//   standard   (x − mean) / deviation, clipped
//   ranks      √12·(the share of the sample below x − ½), with ties counted half
class Transforms {
 public:
  explicit Transforms(Index inputs);  // To load into.
  // The weights are positive.
  Transforms(const MatrixIn& sample, const double* weights);

  void write(Transform transform, const MatrixIn& rows, MatrixOut out) const;
  Matrix of(Transform transform, const MatrixIn& rows) const;

  // Whether a knot is a cell of one of these rows, and of no other in a sample of this size.
  bool has_knot_in(const MatrixIn& rows, Index sample) const;

  void add_inputs(Index count);
  void archive(Archive archive);

 private:
  double rank(Index column, double value) const;

  Scaling standard_;
  double clip_;
  // A row for each column: quantiles that never fall, and the ranks between which to interpolate.
  Matrix knots_;
  Matrix levels_;
};

// Distances ‖(x − x′)·L‖. The root L is d × d, or one row that holds its diagonal.
struct Metric {
  Matrix map(const MatrixIn& rows, Team& team) const;  // rows·L
  // rows·Lᵀ: a slope in the mapped space, as a slope on the inputs.
  Matrix pull_back(const MatrixIn& rows, Team& team) const;
  // Scales L so that the variances of these rows, once mapped, add up to 1.
  void normalise(const MatrixIn& rows, Team& team);

  void add_inputs(Index count) {
    enlarge(root, root.rows() > 1 ? root.rows() + count : 1, root.cols() + count);
  }
  void archive(const Archive& archive, const std::string& name);

  Matrix root;
};

}  // namespace kforward
