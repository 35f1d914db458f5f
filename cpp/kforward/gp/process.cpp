#include "kforward/gp/process.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kforward/linalg/linalg.hpp"

namespace kforward::gp {
namespace {

// A copy of an inducing point has an unexplained variance of about jitter·s.
constexpr double kLeastNovelty = 10;

// A point's support is Σ w·k(x, z)², over that of the best supported point. One that the stream has
// left behind is worth this share of s times its support.
constexpr double kWorthOfSupport = 0.03;
constexpr double kForgottenSupport = 1e-4;

// The variance that a row must add to take each point's place, however little the other points
// explain it: infinite unless the stream has left the point behind.
Vector prices(const Process& process, const Features& features, const Drift& drift, Team& team) {
  const Basis& basis = process.basis;
  Vector out = Vector::Constant(basis.size(), HUGE_VAL);
  // A few forgotten points are only the tails of rows that have not moved.
  const auto are_many = [&](const std::vector<Index>& points) {
    return 2 * static_cast<Index>(points.size()) >= basis.size();
  };
  if (!drift.advances && !are_many(drift.remote)) return out;

  // Σ w·kkᵀ = LGLᵀ, with L = KL⁻ᵀ.
  const Matrix lower = times_lower(basis.gram(), basis.whitener(), true, team);
  const Matrix half = product(lower, process.evidence.gram, Form::kPlain, team);
  Vector support = drift.decay * half.cwiseProduct(lower).rowwise().sum().cwiseMax(0.0);
  for (Index n = 0; n < features.covariances.rows(); ++n) {
    support += features.covariances.row(n).cwiseAbs2().transpose();
  }
  if (support.maxCoeff() > 0) support /= support.maxCoeff();
  const Vector worth = kWorthOfSupport * basis.signal() * support;
  if (drift.advances) return worth;
  std::vector<Index> forgotten;
  for (const Index point : drift.remote) {
    if (support[point] < kForgottenSupport) forgotten.push_back(point);
  }
  if (!are_many(forgotten)) return out;
  for (const Index point : forgotten) out[point] = worth[point];
  return out;
}

// Picks the rows of a batch that the basis explains least, by a pivoted Cholesky factorisation of
// k(X, X) − AAᵀ.
class Newcomers {
 public:
  Newcomers(const Basis& basis, const ScaledRows& batch, const Features& features)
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
  const ScaledRows& batch_;
  const Matrix& whitened_;
  Vector inverse_roots_;
  Vector unexplained_;
  std::vector<Vector> columns_;
};

// Picks the inducing points that are cheapest to lose. Point i adds a variance of 1/(K⁻¹)ᵢᵢ to the
// others, and costs `gain` times that, unless its price is lower.
class Leavers {
 public:
  Leavers(const Basis& basis, double gain, Vector prices)
      : whitener_(basis.whitener()),
        gain_(gain),
        prices_(std::move(prices)),
        precisions_(RowVector::Zero(basis.size())) {
    for (Index i = 0; i < basis.size(); ++i) precisions_ += whitener_.row(i).cwiseAbs2();
  }

  double cost() const { return std::min(gain_ * (1 / precisions_.maxCoeff()), prices_.minCoeff()); }

  Index take(Team& team) {
    Index point = 0, cheapest = 0;
    if (gain_ / precisions_.maxCoeff(&point) > prices_.minCoeff(&cheapest)) point = cheapest;
    const double pivot = precisions_[point];
    prices_[point] = HUGE_VAL;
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
  double gain_;
  Vector prices_;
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
Parameters Process::gradient(const ScaledRows& batch, const Features& features, double repeats,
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
  for_slabs(batch.rows.rows(), basis.size(), [&](Index first, Index count) {
    Matrix in_rows = product(features.whitened.middleRows(first, count), q, Form::kPlain, team);
    add_product(in_rows, errors.middleRows(first, count), posterior.coefficients(),
                Form::kTransposeRight, 1.0, team);
    in_rows.array() *= features.covariances.middleRows(first, count).array();
    basis.add_row_slopes(batch.rows.middleRows(first, count), in_rows, slopes, team);
  });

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

std::optional<Origins> Process::recruit(const ScaledRows& batch, const Features& features,
                                        Index capacity, double replace, const Drift& drift,
                                        Team& team) {
  Newcomers newcomers(basis, batch, features);
  Leavers leavers(basis, replace, prices(*this, features, drift, team));
  Index size = basis.size();
  Index replacements = replace > 0 ? std::max<Index>(size / 4, drift.advances) : 0;
  std::vector<std::pair<Index, Index>> places;  // A point, and the row that it becomes.
  while (newcomers.novelty() > kLeastNovelty * basis.jitter() * basis.signal()) {
    if (size < capacity) {
      places.emplace_back(size++, newcomers.take(team));
    } else if (replacements-- > 0 && newcomers.novelty() > leavers.cost()) {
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
