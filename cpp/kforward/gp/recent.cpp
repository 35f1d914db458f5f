#include "kforward/gp/recent.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "kforward/gp/table.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"
#include "kforward/stats/quantiles.hpp"

namespace kforward::gp {
namespace {

// The means reach back about this many rows.
constexpr double kMemory = 1000;
// A row this much lighter than the heaviest of the recent ones says nothing.
constexpr double kLargestNugget = 1e12;

// Moves a mean of squares by a share of the way. Once it has settled, a row can at most double it,
// so that one outlier is soon forgotten.
void follow(double& mean, double square, double share) {
  const double largest = mean > 0 ? kMemory * mean : kLargestValue * kLargestValue;
  mean += share * (std::min(square, largest) - mean);
}

// 1/(a·u) − 1/(a·(1 + η)): what the rows add to the precision.
double gained_precision(double amplitude, double unknown, double nugget) {
  return std::max(0.0, 1 / unknown - 1 / (1 + nugget)) / std::max(amplitude, 1e-290);
}

// variance/(a·u), but never above 1.
double shrinkage(double amplitude, double unknown, double nugget, double spread) {
  const double known = spread * (1 - unknown / (1 + nugget)) + amplitude * unknown;
  return known > spread ? spread / known : 1.0;
}

}  // namespace

// From smooth and noiseless to rough and noisy.
std::vector<Recent::Candidate> Recent::first_candidates() {
  constexpr double kFading = 1 / 15.0;
  std::vector<Candidate> candidates;
  for (const double length : {4.0, 8.0}) {
    for (const double fading : {0.0, kFading}) {
      for (const double nugget : {1e-6, 1e-4, 1e-2, 0.3}) {
        candidates.push_back({length, fading, nugget, false});
      }
    }
  }
  candidates.insert(candidates.end(),
                    {{8, 0, 1e-8, true}, {8, 0, 1e-5, true}, {8, kFading, 1e-6, true}});
  return candidates;
}

Recent::Recent(const Settings& settings)
    : inputs_(settings.inputs),
      capacity_(settings.recent_rows),
      candidates_(first_candidates()),
      rows_(0, settings.inputs + settings.targets + 1),
      strides_(RowVector::Zero(settings.inputs)),
      spreads_(RowVector::Zero(settings.targets)),
      losses_(Matrix::Zero(candidate_count(), settings.targets)),
      amplitudes_(losses_),
      linear_(std::in_place, settings.inputs, settings.targets) {}

Index Recent::best(Index target) const {
  Index least = 0;
  for (Index c = 1; c < candidate_count(); ++c) {
    if (losses_(c, target) < losses_(least, target)) least = c;
  }
  return losses_(least, target) < spreads_[target] ? least : -1;
}

Matrix Recent::distances(const MatrixIn& inputs) const {
  const Index count = rows_.rows();
  double varying = 0;
  for (const double stride : strides_) varying += stride > 0;
  Matrix squares = Matrix::Zero(inputs.rows(), count);
  for (Index d = 0; d < inputs_; ++d) {
    if (strides_[d] == 0) continue;
    const std::vector<double> values = column_values(rows_, d);
    std::vector<double> steps(values.size() - 1);
    for (std::size_t i = 0; i < steps.size(); ++i)
      steps[i] = std::pow(values[i + 1] - values[i], 2);
    // After a rest, the long mean would take hundreds of rows to catch up. A median ignores a jump.
    const double latest = steps.size() < 4 ? 0.0 : median(std::move(steps));
    const double scale = 1 / std::sqrt(varying * std::max(strides_[d], latest / 2));
    for (Index n = 0; n < inputs.rows(); ++n) {
      const double input = inputs(n, d);
      double* const out = &squares(n, 0);
      for (Index i = 0; i < count; ++i) out[i] += std::pow((input - values.data()[i]) * scale, 2);
    }
  }
  return squares;
}

Recent::Forecast Recent::forecast(const Candidate& candidate, const Matrix& among_rows,
                                  const Matrix& to_rows, const Matrix& errors,
                                  const Matrix& predicted, Team& team) const {
  const double nugget = candidate.nugget;
  const Index count = rows_.rows(), queries = to_rows.rows(), weight = rows_.cols() - 1;
  const auto in_space = [&](Matrix squares) {
    const double factor = -0.5 / (candidate.length * candidate.length);
    double* const values = squares.data();
    for (Index i = 0; i < squares.size(); ++i) values[i] = std::max(-100.0, factor * values[i]);
    return exp(std::move(squares));
  };
  Vector in_time(count + 1);  // For a gap of count, count − 1, …, 0 rows.
  double heaviest = 0;
  for (Index i = 0; i <= count; ++i) {
    const double age = candidate.fading * static_cast<double>(count - i);
    in_time[i] = (1 + age) * std::exp(-age);
    if (i < count) heaviest = std::max(heaviest, rows_(i, weight));
  }

  Matrix factor = in_space(among_rows), links = in_space(to_rows);
  for (Index i = 0; i < count; ++i) {
    kernels::multiply(&factor(i, 0), &in_time[count - i], i);
    factor(i, i) += std::min(kLargestNugget, nugget * heaviest / rows_(i, weight));
  }
  for (Index n = 0; n < queries; ++n) kernels::multiply(&links(n, 0), in_time.data(), count);
  Forecast made{Matrix::Zero(queries, errors.cols()), Vector::Constant(queries, 1 + nugget)};
  if (!cholesky(factor, team)) return made;
  const Matrix whitener = invert_lower(factor, team);
  const Matrix whitened = product(links, whitener, Form::kTransposeRight, team);
  for (Index n = 0; n < queries; ++n) {
    const double explained = kernels::dot(&whitened(n, 0), &whitened(n, 0), count);
    made.unknown[n] = std::max(nugget, 1 + nugget - explained);
  }
  const Matrix shares = product(whitened, whitener, Form::kPlain, team);
  if (!candidate.direct) {
    add_product(made.means, shares, errors, Form::kPlain, 1.0, team);
    return made;
  }

  const Scaling centring(weighted_moments(rows_, inputs_).mean, RowVector::Ones(errors.cols()));
  add_product(made.means, shares, centring.apply(rows_.middleCols(inputs_, errors.cols())),
              Form::kPlain, 1.0, team);
  for (Index n = 0; n < queries; ++n) {
    for (Index j = 0; j < errors.cols(); ++j) {
      made.means(n, j) += centring.centre[j] - predicted(n, j);
      made.means(n, j) *= 1 - made.unknown[n] / (1 + nugget);
    }
  }
  return made;
}

void Recent::correct(const MatrixIn& inputs, const Matrix& errors, bool noisy, Matrix& means,
                     Matrix& deviations, Team& team) const {
  if (rows_.rows() == 0) return;
  const Matrix among_rows = distances(rows_.leftCols(inputs_)), to_rows = distances(inputs);
  const Matrix predicted = means;
  std::vector<std::optional<Forecast>> forecasts(candidates_.size());
  for (Index j = 0; j < means.cols(); ++j) {
    const Index c = best(j);
    if (c < 0) continue;
    std::optional<Forecast>& made = forecasts[static_cast<std::size_t>(c)];
    if (!made) made = forecast(candidate(c), among_rows, to_rows, errors, predicted, team);
    const double amplitude = amplitudes_(c, j), nugget = candidate(c).nugget;
    for (Index n = 0; n < means.rows(); ++n) {
      const double unknown = made->unknown[n];
      means(n, j) += shrinkage(amplitude, unknown, nugget, spreads_[j]) * made->means(n, j);
      if (deviations.size() == 0 || deviations(n, j) == 0) continue;
      const double precision = 1 / (deviations(n, j) * deviations(n, j));
      const double gained =
          noisy ? gained_precision(amplitude, unknown, nugget)
                : gained_precision(amplitude, std::max(unknown - nugget, 1e-3 * nugget), 0);
      deviations(n, j) = 1 / std::sqrt(precision + gained);
    }
  }
  if (linear_) linear_->mix(inputs, to_rows.rowwise().minCoeff(), noisy, means, deviations, team);
}

void Recent::record(const RowVector& inputs, const Matrix& errors, const Matrix& predicted,
                    double* out, Team& team) const {
  const Index targets = spreads_.size();
  out = std::copy_n(predicted.data(), targets, out);
  const Matrix among_rows = distances(rows_.leftCols(inputs_)), to_rows = distances(inputs);
  const bool has_rows = rows_.rows() > 0;
  RowVector corrected = predicted;
  Selection followed;
  for (Index j = 0; j < targets; ++j) followed.push_back(best(j));
  for (Index c = 0; c < candidate_count(); ++c) {
    const double nugget = candidate(c).nugget;
    const Forecast made = has_rows
                              ? forecast(candidate(c), among_rows, to_rows, errors, predicted, team)
                              : Forecast{Matrix::Zero(1, targets), Vector::Constant(1, 1 + nugget)};
    *out++ = made.unknown[0];
    out = std::copy_n(made.means.data(), targets, out);
    for (Index j = 0; j < targets; ++j) {
      if (followed.data()[j] != c) continue;
      corrected[j] +=
          shrinkage(amplitudes_(c, j), made.unknown[0], nugget, spreads_[j]) * made.means(0, j);
    }
  }
  if (linear_) linear_->record(inputs, has_rows ? to_rows.minCoeff() : 0, corrected, out, team);
}

void Recent::learn(const RowVector& row, const double* record) {
  const Index count = rows_.rows(), targets = spreads_.size();
  if (count > 0) {
    const double weight = row[row.size() - 1];
    weight_ = (1 - 1 / kMemory) * weight_ + weight;
    const double share = weight / weight_;
    RowVector error(targets);
    for (Index j = 0; j < targets; ++j) error[j] = row[inputs_ + j] - record[j];
    const Eigen::Map<const Matrix> forecasts(record + targets, candidate_count(), 1 + targets);
    for (Index c = 0; c < candidate_count(); ++c) {
      const double nugget = candidate(c).nugget, unknown = std::max(forecasts(c, 0), nugget);
      for (Index j = 0; j < targets; ++j) {
        const double mean = forecasts(c, 1 + j);
        const double kept = shrinkage(amplitudes_(c, j), unknown, nugget, spreads_[j]);
        follow(losses_(c, j), std::pow(error[j] - kept * mean, 2), share);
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
  if (linear_) linear_->learn(row, record + own_record_size());
  append_latest(rows_, row, capacity_);
}

void Recent::add_features(Index count, Team& team) {
  if (linear_) linear_->add_features(count, team);
  insert_zero_columns(rows_, inputs_, count);
  strides_ = with_zero_columns(strides_, count);
  inputs_ += count;
}

void Recent::Candidate::archive(RecordArchive& record) {
  record(length, fading, nugget, direct);
  record.require(length >= 1e-6 && fading >= 0 && nugget >= 1e-12 &&
                 std::max({length, fading, nugget}) <= 1e6);
}

void Recent::archive(Archive archive) {
  RecordArchive::list(archive, "candidates", candidates_);
  archive.require(!candidates_.empty(), "candidates");
  archive.rows("rows", rows_);
  archive.require(rows_.rows() <= capacity_ && holds_rows(rows_), "rows");
  losses_.resize(candidate_count(), spreads_.size());
  amplitudes_.resize(candidate_count(), spreads_.size());
  archive.field("strides", strides_, 0.0);
  archive.field("spreads", spreads_, 0.0);
  archive.field("losses", losses_, 0.0);
  archive.field("amplitudes", amplitudes_, 0.0);
  archive.number("weight", weight_, 0.0);
  bool blends = linear_.has_value();
  archive.flag("blends", blends);
  blends ? linear_->archive(archive.section("linear")) : linear_.reset();
}

}  // namespace kforward::gp
