#include "kforward/gp/process.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kforward/gp/triangles.hpp"

namespace kforward::gp {
namespace {

// A copy of an inducing point has an unexplained variance of about jitter·s.
constexpr double kLeastNovelty = 10;

// Picks the rows of a batch that the basis explains least, by a pivoted Cholesky factorisation of
// k(X, X) − AAᵀ.
class Newcomers {
 public:
  Newcomers(const Basis& basis, const Batch& batch, const Features& features)
      : basis_(basis),
        batch_(batch),
        whitened_(features.whitened),
        inverse_roots_(batch.weights.cwiseSqrt().cwiseInverse()),
        unexplained_(basis.signal() -
                     whitened_.rowwise().squaredNorm().cwiseQuotient(batch.weights).array()) {}

  double novelty() const { return unexplained_.maxCoeff(); }

  Index take(Team& team) {
    Index row = 0;
    const double pivot = unexplained_.maxCoeff(&row);
    const RowVector inverse_lengths = (-basis_.parameters().log_lengths).array().exp();
    const Matrix gaps =
        (batch_.rows.rowwise() - batch_.rows.row(row)) * inverse_lengths.asDiagonal();
    const Vector exponents = -0.5 * gaps.rowwise().squaredNorm();
    const Vector explained = product(whitened_, whitened_.row(row), Form::kTransposeRight, team);
    Vector column = basis_.signal() * exponents.array().max(-100.0).exp();
    column -= inverse_roots_[row] * explained.cwiseProduct(inverse_roots_);
    for (const Vector& earlier : columns_) column -= earlier[row] * earlier;
    columns_.push_back(column / std::sqrt(pivot));
    unexplained_ -= columns_.back().cwiseAbs2();
    unexplained_[row] = 0;
    return row;
  }

 private:
  const Basis& basis_;
  const Batch& batch_;
  const Matrix& whitened_;
  Vector inverse_roots_;
  Vector unexplained_;
  std::vector<Vector> columns_;
};

// Picks the inducing points that the others explain best. Point i adds a variance of 1/(K⁻¹)ᵢᵢ.
class Leavers {
 public:
  explicit Leavers(const Basis& basis)
      : whitener_(basis.whitener()), precisions_(RowVector::Zero(basis.size())) {
    for (Index i = 0; i < basis.size(); ++i) precisions_ += whitener_.row(i).cwiseAbs2();
  }

  double loss() const { return 1 / precisions_.maxCoeff(); }

  Index take(Team& team) {
    Index point = 0;
    const double pivot = precisions_.maxCoeff(&point);
    const Matrix own = whitener_.col(point).transpose();
    RowVector row = product(own, whitener_, Form::kPlain, team);
    for (const RowVector& earlier : rows_) row -= earlier[point] * earlier;
    rows_.push_back(row / std::sqrt(pivot));
    precisions_ -= rows_.back().cwiseAbs2();
    precisions_[point] = -HUGE_VAL;
    return point;
  }

 private:
  const Matrix& whitener_;
  RowVector precisions_;
  std::vector<RowVector> rows_;
};

}  // namespace

Process::Process(Basis initial)
    : basis(std::move(initial)),
      evidence{Matrix::Zero(basis.size(), basis.size()),
               Matrix::Zero(basis.size(), basis.parameters().log_noises.size())} {}

// With β = 1/(ρσ²), e = y − Am, J = I − S and P = AᵀA, and summing over the targets, the
// derivatives in the kernel's values are
//   in k(X, Z):            βeαᵀ + AQ,   Q = βJL⁻¹
//   in K, moving a point:  L⁻ᵀU,        U = −βAᵀeαᵀ − PQ
//   in K, holding q(u):    L⁻ᵀ(U + ½(βP + mmᵀ − J)L⁻¹).
Parameters Process::gradient(const Batch& batch, const Features& features, double repeats,
                             double share, const std::vector<bool>& counted, Team& team) const {
  const Posterior posterior(basis, evidence, share, team);
  const Matrix& whitener = basis.whitener();
  const Matrix& gram = features.evidence.gram;
  const double weight = batch.weights.sum();
  Parameters slopes = basis.parameters().zeros();

  Matrix means = posterior.means();
  Matrix errors = features.targets - product(features.whitened, means, Form::kPlain, team);
  Matrix weighted_reduction = Matrix::Zero(basis.size(), basis.size());  // Σ βJ
  Matrix held = weighted_reduction;                                      // Σ βP + mmᵀ − J
  for (Index j = 0; j < means.cols(); ++j) {
    if (!counted[static_cast<std::size_t>(j)]) {
      means.col(j).setZero();
      errors.col(j).setZero();
      continue;
    }
    const double beta = share * repeats * std::exp(-basis.parameters().log_noises[j]);
    Matrix reduction = -posterior.covariance(j, team);
    reduction.diagonal().array() += 1;
    const double misfit =
        errors.col(j).squaredNorm() + weight * basis.signal() - reduction.cwiseProduct(gram).sum();
    slopes.log_noises[j] = (beta * misfit - share * repeats * weight) / 2;
    slopes.log_signal -= beta * weight * basis.signal() / 2;
    weighted_reduction += beta * reduction;
    held += beta * gram - reduction;
    errors.col(j) *= beta;
  }
  add_product(held, means, means, Form::kTransposeRight, 1.0, team);

  const Matrix q = times_lower(weighted_reduction, whitener, false, team);
  Matrix in_rows = product(features.whitened, q, Form::kPlain, team);
  add_product(in_rows, errors, posterior.coefficients(), Form::kTransposeRight, 1.0, team);
  in_rows.array() *= features.covariances.array();
  basis.add_row_slopes(batch.rows, in_rows, slopes, team);

  Matrix u = Matrix::Zero(basis.size(), basis.size());
  add_product(u, gram, q, Form::kPlain, -1.0, team);
  add_product(u, product(features.whitened, errors, Form::kTransposeLeft, team),
              posterior.coefficients(), Form::kTransposeRight, -1.0, team);
  Matrix moving = lower_times(whitener, true, u, team);
  u += 0.5 * times_lower(held, whitener, false, team);
  Matrix shared = lower_times(whitener, true, u, team);
  moving.array() *= basis.gram().array();
  shared.array() *= basis.gram().array();
  basis.add_gram_slopes(moving, shared, slopes, team);
  return slopes;
}

bool Process::move(Parameters to, const Origins& origins, Team& team) {
  std::optional<Basis> next = Basis::make(std::move(to), basis.jitter(), team);
  if (!next) return false;
  Matrix carry = next->covariances(basis.parameters(), team);
  // A point keeps its jitter. Otherwise even a move of zero would erode the evidence.
  for (Index i = 0; i < next->size(); ++i) {
    const Index origin = origins[static_cast<std::size_t>(i)];
    if (origin >= 0) carry(origin, i) += next->jitter() * next->signal();
  }
  carry = times_lower(carry, next->whitener(), true, team);
  carry = lower_times(basis.whitener(), false, carry, team);  // Tᵀ
  const Matrix half = product(evidence.gram, carry, Form::kPlain, team);
  Evidence carried{symmetric_product(carry, half, Form::kTransposeLeft, team),
                   product(carry, evidence.cross, Form::kTransposeLeft, team)};
  // The diagonal of a positive matrix bounds the rest.
  if (!std::isfinite(carried.gram.trace()) || !carried.cross.allFinite()) return false;
  basis = std::move(*next);
  evidence = std::move(carried);
  return true;
}

std::optional<Origins> Process::recruit(const Batch& batch, const Features& features,
                                        Index capacity, double replace, Team& team) {
  Newcomers newcomers(basis, batch, features);
  Leavers leavers(basis);
  Index size = basis.size();
  Index replacements = replace > 0 ? size / 4 : 0;
  std::vector<std::pair<Index, Index>> places;  // A point, and the row that it becomes.
  while (newcomers.novelty() > kLeastNovelty * basis.jitter() * basis.signal()) {
    if (size < capacity) {
      places.emplace_back(size++, newcomers.take(team));
    } else if (replacements-- > 0 && newcomers.novelty() > replace * leavers.loss()) {
      places.emplace_back(leavers.take(team), newcomers.take(team));
    } else {
      break;
    }
  }
  if (places.empty()) return std::nullopt;
  Parameters to = basis.parameters();
  Origins origins = same_points();
  to.points.conservativeResize(size, Eigen::NoChange);
  to.log_widths.conservativeResize(size, Eigen::NoChange);
  origins.resize(static_cast<std::size_t>(size));
  for (const auto& [point, row] : places) {
    to.points.row(point) = batch.rows.row(row);
    to.log_widths.row(point).setZero();
    origins[static_cast<std::size_t>(point)] = -1;
  }
  if (!move(std::move(to), origins, team)) return std::nullopt;
  return origins;
}

Origins Process::same_points() const {
  Origins origins(static_cast<std::size_t>(basis.size()));
  std::iota(origins.begin(), origins.end(), Index{0});
  return origins;
}

}  // namespace kforward::gp
