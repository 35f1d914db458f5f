// Means and variances, and the standardisation of columns by them.
//
// A scale cannot change under a state that was learned with it, except for a column that has been
// constant: all its scaled values were 0. So a scale is taken once, from a sample, and only such a
// column gets its own later: from a block of rows in `Scaling`, row by row in `RunningScale`.
#pragma once

#include "kforward/stats/outliers.hpp"

namespace kforward {

// Moves a mean of `count` values, this one included: a plain mean, until `rate` fades it faster.
inline void update_mean(double& mean, double value, Index count, double rate) {
  mean += std::max(rate, 1 / static_cast<double>(count)) * (value - mean);
}

// Weighted means and variances, gathered a block at a time. A constant column has a variance of
// exactly 0.
struct ColumnMoments {
  explicit ColumnMoments(Index columns);
  // Null weights are ones.
  ColumnMoments(const MatrixIn& rows, const double* weights);

  void add(const ColumnMoments& other);
  void archive(Archive archive);

  double weight = 0;
  RowVector mean;
  RowVector variance;
};

// A column with the scale 0 has been constant. It counts in its own units, and its rounding noise
// counts as 0.
struct Scaling {
  // Changes no value.
  explicit Scaling(Index columns = 0);
  Scaling(RowVector centres, RowVector scales)
      : centre(std::move(centres)), scale(std::move(scales)) {}
  explicit Scaling(const ColumnMoments& moments);
  // For a scale that is never revised: a constant column takes the median scale of the others.
  static Scaling estimate(const MatrixIn& rows, const double* weights);

  double unit(Index column) const { return scale[column] > 0 ? scale[column] : 1.0; }

  // These are for the columns from `first` on. Scaled values are clipped at ±limit.
  void apply(const MatrixIn& values, MatrixOut out, double limit, Index first = 0) const;
  Matrix apply(const MatrixIn& values, Index first = 0) const;
  Matrix undo(Matrix scaled, Index first = 0) const;

  // Gives a scale to the columns that vary for the first time in these rows.
  void notice(const MatrixIn& values);
  void add_columns(Index count);  // They are taken as they are.

  void archive(Archive archive);

  RowVector centre;
  RowVector scale;
};

// The scale of one input of a stream, which also keeps outliers from the model. In deviations from
// the input's recent mean, a value is clipped at 10, and replaced by that mean beyond a fence
// at 50.
class RunningScale {
 public:
  // An input without units, such as an indicator, keeps the centre 0 and the scale 1 by default.
  explicit RunningScale(bool has_units = false)
      : has_centre_(!has_units), unsettled_(has_units ? kDeviationsForScale : 0) {}

  // Starts from a sample of at least one value. Returns the variance of the scaled values, which is
  // 0 for a constant.
  double start(Matrix values);

  double scale() const { return scale_; }
  double recent_mean() const { return mean_; }  // Scaled.
  double standard(double value) const {
    return unsettled_ == kDeviationsForScale ? mean_ : (value - centre_) / scale_;
  }
  // The same, unless it is an outlier.
  double scaled(double value) const {
    const double plain = standard(value);
    return std::abs(plain - mean_) <= kClip ? plain : repaired(plain);
  }

  // For an input that has been constant: whether this value ends that. The first is the constant.
  bool departs(double value);
  void update(double value);

  void archive(RecordArchive& record);

 private:
  static constexpr Index kDeviationsForScale = 256;
  static constexpr double kClip = 10;

  double reach() const { return kClip * std::sqrt(std::max(1.0, variance_)); }
  bool is_outlier(double distance) const;
  double repaired(double standard) const;

  bool has_centre_;
  double centre_ = 0;
  double scale_ = 1;
  Index unsettled_;  // The deviations that the scale has yet to count.
  double mean_ = 0;  // Recent, of the scaled values.
  double variance_ = 1;
  WideningFence<2> fence_;
};

}  // namespace kforward
