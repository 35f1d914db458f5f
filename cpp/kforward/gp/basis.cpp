#include "kforward/gp/basis.hpp"

#include <algorithm>
#include <cmath>

#include "kforward/linalg/matrices.hpp"

namespace kforward::gp {
namespace {

using kernels::block_of;

constexpr Index kItemsPerTask = 64;

template <class Work>
void for_ranges(Index size, Index work_per_item, Team& team, const Work& work) {
  const double flops = 8.0 * static_cast<double>(size) * static_cast<double>(work_per_item);
  team.run((size + kItemsPerTask - 1) / kItemsPerTask, flops, [&](Index task) {
    const Index first = task * kItemsPerTask;
    work(first, std::min(kItemsPerTask, size - first));
  });
}

// b = exp(2κ), which is 1 unless the basis is multi-scale.
Matrix squared_widths(const Parameters& parameters) {
  if (parameters.multiscale()) return exp(2 * parameters.log_widths);
  return Matrix::Ones(parameters.points.rows(), parameters.points.cols());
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

void Parameters::add_features(Index count) {
  if (multiscale()) log_widths = with_zero_columns(log_widths, count);
  points = with_zero_columns(points, count);
  log_lengths = with_zero_columns(log_lengths, count);
}

Basis::Basis(Parameters parameters, double jitter)
    : parameters_(std::move(parameters)),
      jitter_(jitter),
      signal_(std::exp(parameters_.log_signal)),
      inverse_lengths_(exp(-parameters_.log_lengths)),
      centres_(scaled(parameters_.points).transpose()),
      widths_(squared_widths(parameters_).transpose()),
      precisions_((widths_.array() + 1).inverse()),
      log_heights_(RowVector::Zero(size())) {
  if (!parameters_.multiscale()) return;
  const Matrix logs = log(4 * widths_.cwiseProduct(precisions_).cwiseProduct(precisions_));
  for (Index d = 0; d < logs.rows(); ++d) {
    for (Index i = 0; i < size(); ++i) log_heights_[i] += 0.25 * logs(d, i);
  }
}

Matrix Basis::scaled(Matrix rows) const {
  scale_columns(rows, inverse_lengths_.data());
  return rows;
}

kernels::Gaussians Basis::functions() const {
  return {block_of(centres_),  block_of(widths_),       block_of(precisions_),
          log_heights_.data(), inverse_lengths_.data(), signal_};
}

std::optional<Basis> Basis::make(Parameters parameters, double jitter, Team& team) {
  if (!parameters.finite()) return std::nullopt;
  Basis basis(std::move(parameters), jitter);
  if (!basis.centres_.allFinite() || !basis.log_heights_.allFinite()) return std::nullopt;
  basis.gram_ = basis.covariances(basis.parameters_, team);
  add_to_diagonal(basis.gram_, jitter * basis.signal_);
  Matrix lower = basis.gram_;
  if (!cholesky(lower, team)) return std::nullopt;
  basis.whitener_ = invert_lower(lower, team);
  return basis;
}

Matrix Basis::covariances(const MatrixIn& rows, Team& team) const {
  return covariances(rows, {}, team);
}

Matrix Basis::covariances(const Parameters& other, Team& team) const {
  const Matrix widths = other.multiscale() ? squared_widths(other) : Matrix();
  return covariances(other.points, block_of(widths), team);
}

Matrix Basis::covariances(const MatrixIn& rows, kernels::BlockIn widths, Team& team) const {
  Matrix out(rows.rows(), size());
  for_ranges(rows.rows(), centres_.size(), team, [&](Index first, Index count) {
    kernels::covariances(functions(), block_of(rows).middle_rows(first, count),
                         widths.middle_rows(first, count), block_of(out).middle_rows(first, count));
  });
  return out;
}

// Σₙ H·Δ and Σₙ G·Δ², each D × M, for Δ = z − x and scaled rows x.
std::pair<Matrix, Matrix> Basis::gap_moments(const Matrix& rows, const Matrix& h, const Matrix& g,
                                             Team& team) const {
  const Index inputs = centres_.rows();
  std::pair<Matrix, Matrix> moments(Matrix(inputs, size()), Matrix(inputs, size()));
  for_ranges(size(), rows.size(), team, [&](Index start, Index count) {
    // Sums of its own are aligned, and share no cache line with another task's.
    Matrix sums = Matrix::Zero(2 * inputs, kItemsPerTask);
    kernels::add_gap_moments(functions().middle(start, count), block_of(rows),
                             block_of(h).middle_cols(start, count),
                             block_of(g).middle_cols(start, count), block_of(sums),
                             block_of(sums).middle_rows(inputs, inputs));
    for (Index d = 0; d < inputs; ++d) {
      std::copy_n(&sums(d, 0), count, &moments.first(d, start));
      std::copy_n(&sums(inputs + d, 0), count, &moments.second(d, start));
    }
  });
  return moments;
}

// ∂log k/∂zᵢ = −2Δ/V,  ∂log k/∂κᵢ = ½ − bᵢ/V + 2bᵢΔ²/V²,  ∂log k/∂log ℓ = 2Δ²/V,  Δ = zᵢ − zⱼ.
void Basis::add_row_slopes(const MatrixIn& rows, const Matrix& h, Parameters& gradient,
                           Team& team) const {
  const auto [first, second] = gap_moments(scaled(rows), h, h, team);
  const Matrix totals = product(Matrix(Matrix::Ones(1, h.rows())), h, Form::kPlain, team);
  gradient.log_signal += totals.sum();
  for (Index i = 0; i < size(); ++i) {
    for (Index d = 0; d < centres_.rows(); ++d) {
      const double precision = precisions_(d, i), share = widths_(d, i) * precision;
      const double spread = 2 * precision * second(d, i);
      gradient.points(i, d) -= 2 * precision * first(d, i);
      gradient.log_lengths[d] += spread;
      if (parameters_.multiscale()) {
        gradient.log_widths(i, d) += (0.5 - share) * totals(0, i) + share * spread;
      }
    }
  }
}

void Basis::add_gram_slopes(const Matrix& moving, const Matrix& shared, Parameters& gradient,
                            Team& team) const {
  gradient.log_signal += shared.sum();
  if (!parameters_.multiscale()) {
    const auto [first, second] = gap_moments(scaled(parameters_.points), moving, shared, team);
    for (Index i = 0; i < size(); ++i) {
      for (Index d = 0; d < centres_.rows(); ++d) {
        gradient.points(i, d) -= first(d, i);
        gradient.log_lengths[d] += second(d, i);
      }
    }
    return;
  }
  team.run(centres_.rows(), 20.0 * static_cast<double>(centres_.size() * size()), [&](Index d) {
    Matrix slopes = Matrix::Zero(3, size());
    kernels::add_multiscale_slopes(functions(), d, block_of(moving), block_of(shared),
                                   block_of(slopes));
    for (Index i = 0; i < size(); ++i) {
      gradient.points(i, d) += slopes(0, i);
      gradient.log_widths(i, d) += slopes(1, i);
      gradient.log_lengths[d] += slopes(2, i);
    }
  });
}

}  // namespace kforward::gp
