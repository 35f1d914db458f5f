#include "kforward/stats/scaling.hpp"

#include "kforward/stats/quantiles.hpp"

namespace kforward {

ColumnMoments::ColumnMoments(Index columns)
    : mean(RowVector::Zero(columns)), variance(RowVector::Zero(columns)) {}

ColumnMoments::ColumnMoments(const MatrixIn& rows, const double* weights)
    : ColumnMoments(rows.cols()) {
  const auto weight_of = [&](Index i) { return weights ? weights[i] : 1.0; };
  Index heaviest = 0;
  for (Index i = 0; i < rows.rows(); ++i) {
    weight += weight_of(i);
    if (weight_of(i) > weight_of(heaviest)) heaviest = i;
  }
  // Relative to one of the rows, so that a constant column gives exactly zero.
  for (Index i = 0; i < rows.rows(); ++i) {
    const double share = weight_of(i) / weight;
    for (Index j = 0; j < rows.cols(); ++j) mean[j] += share * (rows(i, j) - rows(heaviest, j));
  }
  for (Index j = 0; j < rows.cols(); ++j) mean[j] += rows(heaviest, j);
  for (Index i = 0; i < rows.rows(); ++i) {
    const double share = weight_of(i) / weight;
    for (Index j = 0; j < rows.cols(); ++j) {
      const double gap = rows(i, j) - mean[j];
      variance[j] += share * (gap * gap);
    }
  }
}

void ColumnMoments::add(const ColumnMoments& other) {
  weight += other.weight;
  const double share = other.weight / weight;
  for (Index j = 0; j < mean.size(); ++j) {
    const double gap = other.mean[j] - mean[j];
    variance[j] = (1 - share) * (variance[j] + share * (gap * gap)) + share * other.variance[j];
    mean[j] = share == 1 ? other.mean[j] : mean[j] + share * gap;
  }
}

void ColumnMoments::archive(Archive archive) {
  archive.number("weight", weight, 0.0);
  archive.field("mean", mean);
  archive.field("variance", variance, 0.0);
}

Scaling::Scaling(Index columns)
    : centre(RowVector::Zero(columns)), scale(RowVector::Ones(columns)) {}

Scaling::Scaling(const ColumnMoments& moments) : centre(moments.mean), scale(moments.variance) {
  for (double& value : scale) value = std::sqrt(value);
}

Scaling Scaling::estimate(const MatrixIn& rows, const double* weights) {
  Scaling found(ColumnMoments(rows, weights));
  const auto varies = [&](Index j) { return found.scale[j] > 1e-14 * std::abs(found.centre[j]); };
  std::vector<double> scales;
  for (Index j = 0; j < rows.cols(); ++j) {
    if (varies(j)) scales.push_back(found.scale[j]);
  }
  const double typical = scales.empty() ? 1.0 : median(std::move(scales));
  for (Index j = 0; j < rows.cols(); ++j) {
    if (!varies(j)) found.scale[j] = typical;
  }
  return found;
}

void Scaling::add_columns(Index count) {
  centre = with_zero_columns(centre, count);
  scale = with_zero_columns(scale, count);
  std::fill_n(scale.data() + scale.size() - count, count, 1.0);
}

void Scaling::apply(const MatrixIn& values, MatrixOut out, double limit, Index first) const {
  const Index width = values.cols();
  const double* const centres = centre.data() + first;
  const double* const scales = scale.data() + first;
  for (Index i = 0; i < values.rows(); ++i) {
    const double* const row = values.data() + i * values.outerStride();
    double* const scaled = out.data() + i * out.outerStride();
    for (Index j = 0; j < width; ++j) {
      const double value = (row[j] - centres[j]) / (scales[j] + (scales[j] == 0 ? 1.0 : 0.0));
      const double capped = value < limit ? value : limit;
      scaled[j] = value > -limit ? capped : -limit;
    }
  }
  for (Index j = 0; j < width; ++j) {
    for (Index i = 0; scales[j] == 0 && i < values.rows(); ++i) {
      if (differ_by_rounding(values(i, j), centres[j])) out(i, j) = 0;
    }
  }
}

Matrix Scaling::apply(const MatrixIn& values, Index first) const {
  Matrix scaled(values.rows(), values.cols());
  apply(values, scaled, kLargestValue, first);
  return scaled;
}

Matrix Scaling::undo(Matrix scaled, Index first) const {
  for (Index i = 0; i < scaled.rows(); ++i) {
    for (Index j = 0; j < scaled.cols(); ++j) {
      scaled(i, j) = scaled(i, j) * unit(first + j) + centre[first + j];
    }
  }
  return scaled;
}

void Scaling::notice(const MatrixIn& values) {
  for (Index j = 0; j < scale.size(); ++j) {
    if (scale[j] > 0) continue;
    Matrix moved(values.rows(), 1);
    Index count = 0;
    for (Index i = 0; i < values.rows(); ++i) {
      const double value = values(i, j);
      if (value != centre[j] && !differ_by_rounding(value, centre[j])) moved(count++, 0) = value;
    }
    if (count == 0) continue;
    moved.conservativeResize(count, 1);
    const ColumnMoments found(without_outliers(std::move(moved)), nullptr);
    scale[j] = std::hypot(found.mean[0] - centre[j], std::sqrt(found.variance[0]));
  }
}

void Scaling::archive(Archive archive) {
  archive.field("centre", centre);
  archive.field("scale", scale, 0.0);
}

double RunningScale::start(Matrix values) {
  const bool has_units = unsettled_ > 0;
  const ColumnMoments found(has_units ? without_outliers(std::move(values)) : values, nullptr);
  has_centre_ = true;
  centre_ = found.mean[0];
  if (found.variance[0] == 0) return 0;
  unsettled_ = 0;
  if (!has_units) return found.variance[0];
  scale_ = std::sqrt(found.variance[0]);
  return 1;
}

bool RunningScale::is_outlier(double distance) const {
  constexpr double kFence = 50;
  return unsettled_ == 0 && distance > fence_.widened(kFence / kClip * reach());
}

double RunningScale::repaired(double standard) const {
  if (is_outlier(std::abs(standard - mean_))) return mean_;
  return std::clamp(standard, mean_ - reach(), mean_ + reach());
}

bool RunningScale::departs(double value) {
  if (!std::exchange(has_centre_, true)) centre_ = value;
  return value != centre_ && !differ_by_rounding(value, centre_);
}

void RunningScale::update(double value) {
  constexpr double kRate = 0.002;
  if (unsettled_ > 0 && value != centre_) {
    // A geometric mean, which one outlier hardly moves.
    const double share = 1 / static_cast<double>(kDeviationsForScale - --unsettled_);
    scale_ = std::pow(scale_, 1 - share) * std::pow(2 * std::abs(value - centre_), share);
  }
  const double distance = std::abs((value - centre_) / scale_ - mean_);
  const bool outlier = distance > kClip && is_outlier(distance);
  // A run of outliers that the fence has grown to admit is a shift, which the clip must admit too.
  if (!outlier && fence_.in_run()) {
    variance_ = std::max(variance_, std::min(kLargestOrdinary, std::pow(distance / kClip, 2)));
  }
  fence_.note(outlier);
  if (outlier) return;
  const double step = scaled(value) - mean_;
  mean_ += kRate * step;
  variance_ = std::min(kLargestOrdinary, variance_ + kRate * (step * step - variance_));
}

void RunningScale::archive(RecordArchive& record) {
  record(has_centre_, centre_, scale_, unsettled_, mean_, variance_, fence_);
  record.require(scale_ > 0 && unsettled_ <= kDeviationsForScale);
}

}  // namespace kforward
