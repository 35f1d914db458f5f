#include "kforward/gp/process.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward::gp {
namespace {

// A copy of an inducing point has an unexplained variance of about jitter·s.
constexpr double kLeastNovelty = 10;

// A point's support is Σ w·k(x, z)², over that of the best supported point. One that the stream has
// left behind is worth this share of s times its support.
constexpr double kWorthOfSupport = 0.03;
constexpr double kForgottenSupport = 1e-4;

// out ← out∘a, for contiguous rows of the same width.
void multiply(Matrix& out, const double* a) { kernels::multiply(out.data(), a, out.size()); }

// A pivoted Cholesky factorisation, of which only the diagonal of the rest is kept up.
class PivotedCholesky {
 public:
  explicit PivotedCholesky(Vector diagonal) : rest_(std::move(diagonal)) {}

  Index pivot() const {
    return std::max_element(rest_.data(), rest_.data() + rest_.size()) - rest_.data();
  }
  double largest() const { return rest_[pivot()]; }

  // `column` is that of the whole matrix.
  void eliminate(Index at, Matrix column) {
    for (const Matrix& earlier : columns_) add_scaled(column, earlier, -earlier.data()[at]);
    column /= std::sqrt(rest_[at]);
    for (Index i = 0; i < rest_.size(); ++i) rest_[i] -= column.data()[i] * column.data()[i];
    rest_[at] = -HUGE_VAL;
    columns_.push_back(std::move(column));
  }

 private:
  Vector rest_;
  std::vector<Matrix> columns_;
};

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
  Vector support(basis.size());
  for (Index i = 0; i < basis.size(); ++i) {
    support[i] = drift.decay * std::max(0.0, kernels::dot(&half(i, 0), &lower(i, 0), basis.size()));
  }
  support += column_squares(features.covariances).transpose();
  const double best = support.maxCoeff();
  Vector worth(basis.size());
  for (Index i = 0; i < basis.size(); ++i) {
    if (best > 0) support[i] /= best;
    worth[i] = kWorthOfSupport * basis.signal() * support[i];
  }
  if (drift.advances) return worth;
  std::vector<Index> forgotten;
  for (const Index point : drift.remote) {
    if (support[point] < kForgottenSupport) forgotten.push_back(point);
  }
  if (!are_many(forgotten)) return out;
  for (const Index point : forgotten) out[point] = worth[point];
  return out;
}

// Picks the rows of a batch that the basis explains least: the pivots of k(X, X) − AAᵀ.
class Additions {
 public:
  Additions(const Basis& basis, const ScaledRows& batch, const Features& features)
      : basis_(basis), batch_(batch), whitened_(features.whitened), factor_(unexplained()) {}

  double novelty() const { return factor_.largest(); }

  Index take(Team& team) {
    const Index row = factor_.pivot();
    Matrix gaps = batch_.rows;
    add_to_rows(gaps, &batch_.rows(row, 0), -1);
    Matrix column = row_squares(basis_.scaled(std::move(gaps)));
    for (Index i = 0; i < column.rows(); ++i) column(i, 0) = std::max(-100.0, -0.5 * column(i, 0));
    column = exp(std::move(column));
    const Matrix explained =
        product(whitened_, whitened_.middleRows(row, 1), Form::kTransposeRight, team);
    for (Index i = 0; i < column.rows(); ++i) {
      const double roots = std::sqrt(batch_.weights[row] * batch_.weights[i]);
      column(i, 0) = basis_.signal() * column(i, 0) - explained(i, 0) / roots;
    }
    factor_.eliminate(row, std::move(column));
    return row;
  }

 private:
  Vector unexplained() const {
    Vector variances = row_squares(whitened_);
    for (Index i = 0; i < variances.size(); ++i)
      variances[i] = basis_.signal() - variances[i] / batch_.weights[i];
    return variances;
  }

  const Basis& basis_;
  const ScaledRows& batch_;
  const Matrix& whitened_;
  PivotedCholesky factor_;
};

// Picks the inducing points that are cheapest to lose: the pivots of K⁻¹. Point i adds a variance
// of 1/(K⁻¹)ᵢᵢ to the others, and costs `gain` times that, unless its price is lower.
class Removals {
 public:
  Removals(const Basis& basis, double gain, Vector prices)
      : whitener_(basis.whitener()),
        gain_(gain),
        prices_(std::move(prices)),
        factor_(column_squares(whitener_).transpose()) {}

  double cost() const { return std::min(gain_ / factor_.largest(), prices_[cheapest()]); }

  Index take(Team& team) {
    const Index point =
        gain_ / factor_.largest() > prices_[cheapest()] ? cheapest() : factor_.pivot();
    prices_[point] = HUGE_VAL;
    factor_.eliminate(point, product(whitener_.block(0, point, whitener_.rows(), 1), whitener_,
                                     Form::kTransposeLeft, team));
    return point;
  }

 private:
  Index cheapest() const {
    return std::min_element(prices_.data(), prices_.data() + prices_.size()) - prices_.data();
  }

  const Matrix& whitener_;
  double gain_;
  Vector prices_;
  PivotedCholesky factor_;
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
  Matrix errors = features.targets;
  add_product(errors, features.whitened, means, Form::kPlain, -1.0, team);
  Matrix weighted_reduction = Matrix::Zero(basis.size(), basis.size());  // Σ βJ
  Matrix held = weighted_reduction;                                      // Σ βP + mmᵀ − J
  for (Index j = 0; j < means.cols(); ++j) {
    const bool counts = counted[static_cast<std::size_t>(j)];
    const double beta = counts ? share * repeats * std::exp(-basis.parameters().log_noises[j]) : 0;
    double squares = 0;
    for (Index n = 0; n < errors.rows(); ++n) {
      squares += errors(n, j) * errors(n, j);
      errors(n, j) *= beta;
    }
    if (!counts) {
      for (Index i = 0; i < basis.size(); ++i) means(i, j) = 0;
      continue;
    }
    Matrix excess = posterior.covariance(j, team);  // −J
    add_to_diagonal(excess, -1);
    const double misfit =
        squares + weight * basis.signal() + kernels::dot(excess.data(), gram.data(), gram.size());
    slopes.log_noises[j] = (beta * misfit - share * repeats * weight) / 2;
    slopes.log_signal -= beta * weight * basis.signal() / 2;
    add_scaled(weighted_reduction, excess, -beta);
    add_scaled(excess, gram, beta);
    add_scaled(held, excess, 1);
  }
  add_product(held, means, means, Form::kTransposeRight, 1.0, team);

  const Matrix q = times_lower(weighted_reduction, whitener, false, team);
  for_slabs(batch.rows.rows(), basis.size(), [&](Index first, Index count) {
    Matrix in_rows = product(features.whitened.middleRows(first, count), q, Form::kPlain, team);
    add_product(in_rows, errors.middleRows(first, count), posterior.coefficients(),
                Form::kTransposeRight, 1.0, team);
    multiply(in_rows, &features.covariances(first, 0));
    basis.add_row_slopes(batch.rows.middleRows(first, count), in_rows, slopes, team);
  });

  Matrix u = Matrix::Zero(basis.size(), basis.size());
  add_product(u, gram, q, Form::kPlain, -1.0, team);
  add_product(u, product(features.whitened, errors, Form::kTransposeLeft, team),
              posterior.coefficients(), Form::kTransposeRight, -1.0, team);
  Matrix moving = lower_times(whitener, true, u, team);
  add_scaled(u, times_lower(held, whitener, false, team), 0.5);
  Matrix shared = lower_times(whitener, true, u, team);
  multiply(moving, basis.gram().data());
  multiply(shared, basis.gram().data());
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
  Additions additions(basis, batch, features);
  Removals removals(basis, replace, prices(*this, features, drift, team));
  Index size = basis.size();
  Index replacements = replace > 0 ? std::max<Index>(size / 4, drift.advances) : 0;
  std::vector<std::pair<Index, Index>> places;  // A point, and the row that it becomes.
  while (additions.novelty() > kLeastNovelty * basis.jitter() * basis.signal()) {
    if (size < capacity) {
      places.emplace_back(size++, additions.take(team));
    } else if (replacements-- > 0 && additions.novelty() > removals.cost()) {
      places.emplace_back(removals.take(team), additions.take(team));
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
