#include "kforward/gp/basis.hpp"

#include <algorithm>
#include <cmath>

#include "kforward/linalg/linalg.hpp"

namespace kforward::gp {
namespace {

// Smaller values of k/s become 0. Their products would be subnormal, which is slow.
constexpr double kLeastExponent = -100;

constexpr Index kItemsPerTask = 64;

template <class Work>
void for_ranges(Index size, Index work_per_item, Team& team, const Work& work) {
  const double flops = 8.0 * static_cast<double>(size) * static_cast<double>(work_per_item);
  team.run((size + kItemsPerTask - 1) / kItemsPerTask, flops, [&](Index task) {
    const Index first = task * kItemsPerTask;
    work(first, std::min(kItemsPerTask, size - first));
  });
}

void exponentiate(RowVector& exponents, double signal, double* out) {
  const Index size = exponents.size();
  exponents = exponents.cwiseMax(kLeastExponent);
  Eigen::Map<RowVector>(out, size) = signal * exponents.array().exp();
  for (Index i = 0; i < size; ++i) out[i] = exponents[i] > kLeastExponent ? out[i] : 0.0;
}

Matrix squared_widths(const Parameters& parameters) {
  if (parameters.multiscale()) return (2 * parameters.log_widths).array().exp();
  return Matrix::Ones(parameters.points.rows(), parameters.points.cols());
}

// first += h·(z − x) and second += g·(z − x)².
void add_moments(Index count, const double* __restrict z, double x, const double* __restrict h,
                 const double* __restrict g, double* __restrict first, double* __restrict second) {
  for (Index i = 0; i < count; ++i) {
    const double gap = z[i] - x;
    first[i] += h[i] * gap;
    second[i] += g[i] * gap * gap;
  }
}

// Σₙ H·Δ and Σₙ G·Δ², each D × M, for Δ = z − x. `centres` is D × M, and `rows` n × D.
std::pair<Matrix, Matrix> gap_moments(const Matrix& centres, const Matrix& rows, const Matrix& h,
                                      const Matrix& g, Team& team) {
  const Index inputs = centres.rows();
  std::pair<Matrix, Matrix> moments(Matrix(inputs, h.cols()), Matrix(inputs, h.cols()));
  for_ranges(h.cols(), rows.size(), team, [&](Index start, Index count) {
    const Matrix z = centres.middleCols(start, count);
    Matrix first = Matrix::Zero(inputs, count);
    Matrix second = first;
    for (Index n = 0; n < rows.rows(); ++n) {
      for (Index d = 0; d < inputs; ++d) {
        add_moments(count, &z(d, 0), rows(n, d), &h(n, start), &g(n, start), &first(d, 0),
                    &second(d, 0));
      }
    }
    moments.first.middleCols(start, count) = first;
    moments.second.middleCols(start, count) = second;
  });
  return moments;
}

}  // namespace

bool Parameters::finite() const {
  return points.allFinite() && log_widths.allFinite() && log_lengths.allFinite() &&
         std::isfinite(log_signal) && log_noises.allFinite();
}

Parameters Parameters::zeros() const {
  return {Matrix::Zero(points.rows(), points.cols()),
          Matrix::Zero(log_widths.rows(), log_widths.cols()), RowVector::Zero(log_lengths.size()),
          0.0, RowVector::Zero(log_noises.size())};
}

Basis::Basis(Parameters parameters, double jitter)
    : parameters_(std::move(parameters)),
      jitter_(jitter),
      signal_(std::exp(parameters_.log_signal)),
      inverse_lengths_((-parameters_.log_lengths).array().exp()),
      centres_((parameters_.points * inverse_lengths_.asDiagonal()).transpose()),
      widths_(squared_widths(parameters_).transpose()),
      precisions_((widths_.array() + 1).inverse()),
      log_heights_(RowVector::Zero(size())) {
  if (!parameters_.multiscale()) return;
  const Matrix logs = (2 * widths_.array().sqrt() * precisions_.array()).log();
  log_heights_ = 0.5 * logs.colwise().sum();
}

std::optional<Basis> Basis::make(Parameters parameters, double jitter, Team& team) {
  if (!parameters.finite()) return std::nullopt;
  Basis basis(std::move(parameters), jitter);
  if (!basis.centres_.allFinite() || !basis.log_heights_.allFinite()) return std::nullopt;
  basis.gram_ = basis.covariances(basis.parameters_, team);
  basis.gram_.diagonal().array() += jitter * basis.signal_;
  Matrix lower = basis.gram_;
  if (!cholesky(lower, team)) return std::nullopt;
  basis.whitener_ = invert_lower(lower, team);
  return basis;
}

Matrix Basis::covariances(const MatrixIn& rows, Team& team) const {
  Matrix out(rows.rows(), size());
  for_ranges(rows.rows(), centres_.size(), team, [&](Index first, Index count) {
    RowVector exponents(size());
    for (Index n = first; n < first + count; ++n) {
      exponents = log_heights_;
      for (Index d = 0; d < rows.cols(); ++d) {
        const double x = rows(n, d) * inverse_lengths_[d];
        exponents.array() -= (centres_.row(d).array() - x).square() * precisions_.row(d).array();
      }
      exponentiate(exponents, signal_, &out(n, 0));
    }
  });
  return out;
}

Matrix Basis::covariances(const Parameters& other, Team& team) const {
  if (!other.multiscale()) return covariances(other.points, team);
  const Matrix other_widths = squared_widths(other);
  Matrix out(other.points.rows(), size());
  for_ranges(out.rows(), 2 * centres_.size(), team, [&](Index first, Index count) {
    RowVector exponents(size()), heights(size()), precision(size());
    for (Index n = first; n < first + count; ++n) {
      exponents.setZero();
      heights.setOnes();  // To the fourth power, which saves a root for each input.
      for (Index d = 0; d < other.points.cols(); ++d) {
        const double z = other.points(n, d) * inverse_lengths_[d];
        const double b = other_widths(n, d);
        precision = (widths_.row(d).array() + b).inverse();
        exponents.array() -= (centres_.row(d).array() - z).square() * precision.array();
        heights.array() *= 4 * b * widths_.row(d).array() * precision.array().square();
      }
      exponents.array() += 0.25 * heights.array().log();
      exponentiate(exponents, signal_, &out(n, 0));
    }
  });
  return out;
}

// ∂log k/∂zᵢ = −2Δ/V,  ∂log k/∂κᵢ = ½ − bᵢ/V + 2bᵢΔ²/V²,  ∂log k/∂log ℓ = 2Δ²/V,  Δ = zᵢ − zⱼ.
void Basis::add_row_slopes(const MatrixIn& rows, const Matrix& h, Parameters& gradient,
                           Team& team) const {
  auto [first, second] = gap_moments(centres_, rows * inverse_lengths_.asDiagonal(), h, h, team);
  RowVector totals = RowVector::Zero(size());
  for (Index n = 0; n < h.rows(); ++n) totals += h.row(n);
  second.array() *= 2 * precisions_.array();
  gradient.points -= 2 * first.cwiseProduct(precisions_).transpose();
  gradient.log_lengths += second.rowwise().sum().transpose();
  gradient.log_signal += totals.sum();
  if (!parameters_.multiscale()) return;
  const Matrix shares = widths_.cwiseProduct(precisions_);
  gradient.log_widths +=
      ((0.5 - shares.array()).matrix() * totals.asDiagonal() + shares.cwiseProduct(second))
          .transpose();
}

void Basis::add_gram_slopes(const Matrix& moving, const Matrix& shared, Parameters& gradient,
                            Team& team) const {
  gradient.log_signal += shared.sum();
  if (!parameters_.multiscale()) {
    const auto [first, second] = gap_moments(centres_, centres_.transpose(), moving, shared, team);
    gradient.points -= first.transpose();
    gradient.log_lengths += second.rowwise().sum().transpose();
    return;
  }
  team.run(centres_.rows(), 20.0 * static_cast<double>(centres_.size() * size()), [&](Index d) {
    const auto z = centres_.row(d).array();
    const auto b = widths_.row(d).array();
    Eigen::Array<double, 1, Eigen::Dynamic> precision(size()), slope(size()), spread(size());
    RowVector in_points = RowVector::Zero(size());
    RowVector in_widths = in_points;
    RowVector in_length = in_points;
    for (Index j = 0; j < size(); ++j) {
      precision = (b + b[j]).inverse();
      slope = 2 * (z - z[j]) * precision;
      spread = slope * (z - z[j]);
      in_points.array() -= moving.row(j).array() * slope;
      // ½ − bᵢ/V, in a form that is exactly 0 for equal widths.
      in_widths.array() += moving.row(j).array() * precision * (0.5 * (b[j] - b) + b * spread);
      in_length.array() += shared.row(j).array() * spread;
    }
    gradient.points.col(d) += in_points.transpose();
    gradient.log_widths.col(d) += in_widths.transpose();
    gradient.log_lengths[d] += in_length.sum();
  });
}

}  // namespace kforward::gp
