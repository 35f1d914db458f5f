#include "kforward/gp/recent.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "kforward/gp/scaling.hpp"
#include "kforward/gp/table.hpp"
#include "kforward/linalg/linalg.hpp"
#include "kforward/stats/outliers.hpp"

namespace kforward::gp {
namespace {

// The means reach back about this many rows.
constexpr double kMemory = 1000;
// A row this much lighter than the heaviest of the recent ones says nothing.
constexpr double kLargestNugget = 1e12;

// From smooth and noiseless to rough and noisy.
Matrix first_candidates() {
  constexpr double kFading = 1 / 15.0;
  Matrix candidates(0, 4);
  const auto add = [&](double length, double fading, double nugget, double direct) {
    candidates.conservativeResize(candidates.rows() + 1, Eigen::NoChange);
    candidates.bottomRows(1) << length, fading, nugget, direct;
  };
  for (const double length : {4.0, 8.0}) {
    for (const double fading : {0.0, kFading}) {
      for (const double nugget : {1e-6, 1e-4, 1e-2, 0.3}) add(length, fading, nugget, 0);
    }
  }
  add(8, 0, 1e-8, 1);
  add(8, 0, 1e-5, 1);
  add(8, kFading, 1e-6, 1);
  return candidates;
}

// Moves a mean of squares by a share of the way. Once it has settled, a row can at most double it,
// so that one wild value is soon forgotten.
void follow(double& mean, double square, double share) {
  const double largest = mean > 0 ? kMemory * mean : kLargestValue * kLargestValue;
  mean += share * (std::min(square, largest) - mean);
}

// 1/(a·u) − 1/(a·(1 + η)): what the rows add to the precision.
double gained_precision(double amplitude, double unknown, double nugget) {
  return std::max(0.0, 1 / unknown - 1 / (1 + nugget)) / std::max(amplitude, 1e-290);
}

// variance/(a·u), but never above 1.
double trust(double amplitude, double unknown, double nugget, double spread) {
  const double known = spread * (1 - unknown / (1 + nugget)) + amplitude * unknown;
  return known > spread ? spread / known : 1.0;
}

}  // namespace

Recent::Recent(const Settings& settings)
    : inputs_(settings.inputs),
      capacity_(settings.recent_rows),
      candidates_(first_candidates()),
      rows_(0, settings.inputs + settings.targets + 1),
      strides_(RowVector::Zero(settings.inputs)),
      spreads_(RowVector::Zero(settings.targets)),
      losses_(Matrix::Zero(candidates_.rows(), settings.targets)),
      amplitudes_(losses_) {}

Matrix Recent::distances(const MatrixIn& inputs) const {
  const auto varying = static_cast<double>((strides_.array() > 0).count());
  const Index gaps = rows_.rows() - 1;
  RowVector scales(inputs_);
  for (Index d = 0; d < inputs_; ++d) {
    // After a rest, the long mean would take hundreds of rows to catch up. A median ignores a jump.
    const auto values = rows_.col(d);
    const double latest =
        gaps < 4 ? 0.0 : quantile((values.tail(gaps) - values.head(gaps)).cwiseAbs2(), 0.5);
    scales[d] = strides_[d] > 0 ? 1 / std::sqrt(varying * std::max(strides_[d], latest / 2)) : 0.0;
  }
  Matrix squares(inputs.rows(), rows_.rows());
  for (Index n = 0; n < inputs.rows(); ++n) {
    for (Index i = 0; i < rows_.rows(); ++i) {
      squares(n, i) =
          (inputs.row(n) - rows_.row(i).head(inputs_)).cwiseProduct(scales).squaredNorm();
    }
  }
  return squares;
}

Recent::Forecast Recent::forecast(Index candidate, const Matrix& among_rows, const Matrix& to_rows,
                                  const Matrix& errors, const Matrix& predicted, Team& team) const {
  const double length = candidates_(candidate, 0), nugget = candidates_(candidate, 2);
  const Index count = rows_.rows();
  const auto in_space = [&](const Matrix& squares) -> Matrix {
    return (squares / (-2 * length * length)).array().max(-100.0).exp();
  };
  Vector in_time(count + 1);
  for (Index apart = 0; apart <= count; ++apart) {
    const double age = candidates_(candidate, 1) * static_cast<double>(apart);
    in_time[apart] = (1 + age) * std::exp(-age);
  }

  Matrix factor = in_space(among_rows), links = in_space(to_rows);
  const auto weights = rows_.col(rows_.cols() - 1);
  const double heaviest = weights.maxCoeff();
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < i; ++j) factor(i, j) *= in_time[i - j];
    factor(i, i) += std::min(kLargestNugget, nugget * heaviest / weights[i]);
    links.col(i) *= in_time[count - i];
  }
  if (!cholesky(factor, team)) {
    return {Matrix::Zero(links.rows(), errors.cols()), Vector::Constant(links.rows(), 1 + nugget)};
  }
  const Matrix whitener = invert_lower(factor, team);
  const Matrix whitened = product(links, whitener, Form::kTransposeRight, team);
  const Vector unknown = (1 + nugget - whitened.rowwise().squaredNorm().array()).max(nugget);
  const Matrix shares = product(whitened, whitener, Form::kPlain, team);
  if (candidates_(candidate, 3) == 0) return {product(shares, errors, Form::kPlain, team), unknown};

  const auto targets = rows_.middleCols(inputs_, errors.cols());
  const RowVector centre = ColumnMoments(targets, weights).mean;
  Matrix means = product(shares, targets.rowwise() - centre, Form::kPlain, team);
  for (Index n = 0; n < means.rows(); ++n) {
    means.row(n) = (1 - unknown[n] / (1 + nugget)) * (means.row(n) + (centre - predicted.row(n)));
  }
  return {means, unknown};
}

void Recent::correct(const MatrixIn& inputs, const Matrix& errors, Matrix& means,
                     Matrix& deviations, Team& team) const {
  if (rows_.rows() == 0) return;
  const Matrix among_rows = distances(rows_.leftCols(inputs_)), to_rows = distances(inputs);
  const Matrix predicted = means;
  std::vector<std::optional<Forecast>> forecasts(static_cast<std::size_t>(candidates_.rows()));
  for (Index j = 0; j < means.cols(); ++j) {
    Index best = 0;
    if (losses_.col(j).minCoeff(&best) >= spreads_[j]) continue;
    std::optional<Forecast>& made = forecasts[static_cast<std::size_t>(best)];
    if (!made) made = forecast(best, among_rows, to_rows, errors, predicted, team);
    const double amplitude = amplitudes_(best, j), nugget = candidates_(best, 2);
    for (Index n = 0; n < means.rows(); ++n) {
      const double unknown = made->unknown[n];
      means(n, j) += trust(amplitude, unknown, nugget, spreads_[j]) * made->means(n, j);
      if (deviations.size() == 0 || deviations(n, j) == 0) continue;
      const double precision = 1 / (deviations(n, j) * deviations(n, j));
      deviations(n, j) = 1 / std::sqrt(precision + gained_precision(amplitude, unknown, nugget));
    }
  }
}

RowVector Recent::record(const RowVector& inputs, const Matrix& errors, const Matrix& predicted,
                         Team& team) const {
  const Index targets = spreads_.size();
  RowVector said = RowVector::Zero(record_size());
  said.head(targets) = predicted;
  MatrixMap forecasts(said.data() + targets, candidates_.rows(), 1 + targets);
  forecasts.col(0).array() = 1 + candidates_.col(2).array();
  if (rows_.rows() == 0) return said;
  const Matrix among_rows = distances(rows_.leftCols(inputs_)), to_rows = distances(inputs);
  for (Index c = 0; c < candidates_.rows(); ++c) {
    const Forecast made = forecast(c, among_rows, to_rows, errors, predicted, team);
    forecasts(c, 0) = made.unknown[0];
    forecasts.row(c).tail(targets) = made.means;
  }
  return said;
}

void Recent::learn(const RowVector& row, const double* record) {
  const Index count = rows_.rows(), targets = spreads_.size();
  if (count > 0) {
    const double weight = row[row.size() - 1];
    weight_ = (1 - 1 / kMemory) * weight_ + weight;
    const double share = weight / weight_;
    const RowVector error =
        row.segment(inputs_, targets) - Eigen::Map<const RowVector>(record, targets);
    const Eigen::Map<const Matrix> forecasts(record + targets, candidates_.rows(), 1 + targets);
    for (Index c = 0; c < candidates_.rows(); ++c) {
      const double nugget = candidates_(c, 2), unknown = std::max(forecasts(c, 0), nugget);
      for (Index j = 0; j < targets; ++j) {
        const double mean = forecasts(c, 1 + j);
        const double trusted = trust(amplitudes_(c, j), unknown, nugget, spreads_[j]);
        follow(losses_(c, j), std::pow(error[j] - trusted * mean, 2), share);
        follow(amplitudes_(c, j), std::pow(error[j] - mean, 2) / unknown, share);
      }
    }
    for (Index j = 0; j < error.size(); ++j) follow(spreads_[j], error[j] * error[j], share);
    for (Index d = 0; d < inputs_; ++d) {
      const double last = rows_(count - 1, d);
      // An input at rest keeps its stride for when it moves again.
      if (row[d] == last || differ_by_rounding(row[d], last)) continue;
      follow(strides_[d], std::pow(row[d] - last, 2), share);
    }
  }
  rows_ = with_latest(rows_, row, capacity_);
}

void Recent::archive(Archive archive) {
  archive.rows("candidates", candidates_);
  archive.require(candidates_.rows() > 0 && (candidates_.array() >= 0).all() &&
                      (candidates_.array() <= 1e6).all() &&
                      (candidates_.col(0).array() >= 1e-6).all() &&
                      (candidates_.col(2).array() >= 1e-12).all(),
                  "candidates", "is out of range");
  archive.rows("rows", rows_);
  archive.require(rows_.rows() <= capacity_ && holds_rows(rows_), "rows", "is out of range");
  losses_.conservativeResize(candidates_.rows(), Eigen::NoChange);
  amplitudes_.conservativeResize(candidates_.rows(), Eigen::NoChange);
  const auto squares = [&](const char* name, auto& values) {
    archive.field(name, values);
    archive.require((values.array() >= 0).all(), name, "is negative");
  };
  squares("strides", strides_);
  squares("spreads", spreads_);
  squares("losses", losses_);
  squares("amplitudes", amplitudes_);
  archive.number("weight", weight_, 0.0);
}

}  // namespace kforward::gp
