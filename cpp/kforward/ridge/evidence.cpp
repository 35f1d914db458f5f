#include "kforward/ridge/evidence.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace kforward {
namespace {

// Up to this width, trying every power of two is cheap. Raw columns of different sizes can give the
// cost several minima, and a wide model settles for the one downhill from its current λ.
constexpr Index kWidestFullScan = 128;

// Σ residual and log det(A/λ) at another λ, by the cheapest route that keeps their digits.
class Trials {
 public:
  struct Result {
    double residual;
    double log_determinant;
  };

  Trials(const Ridge& ridge, double largest_column, Team& team)
      : ridge_(ridge), largest_column_(largest_column), team_(team) {}

  std::optional<Result> at(double alpha) {
    const double prior = ridge_.prior(alpha), change = prior - ridge_.prior(ridge_.alpha());
    const Index features = ridge_.settings().features;
    if (const DualSolver* dual = ridge_.dual()) {
      if (sums_.size() == 0) {
        sums_ = dual->kernel(team_);
        targets_ = dual->targets(team_);
      }
      const auto trial = dual->at_alpha(alpha, sums_, targets_, team_);
      if (!trial) return std::nullopt;
      return Result{trial->residual.sum(),
                    (trial->lower.diagonal().array().square() / alpha).log().sum()};
    }
    // Factoring the sums takes half the flops of changing the factor, but squares its errors.
    const bool by_sums = features > 2 * kWidestFullScan &&
                         2 * ridge_.settings().targets <= features &&
                         std::max(largest_column_, -change) < 1e7 * prior;
    std::optional<SqrtSolver> trial;
    if (by_sums) {
      if (sums_.size() == 0) sums_ = ridge_.factor(team_).moments(team_);
      trial = SqrtSolver::from_moments(features, sums_, change, team_);
    } else {
      trial = ridge_.factor(team_);
      if (change != 0) trial->shift_alpha(change, team_);
    }
    if (!trial || !trial->is_definite()) return std::nullopt;
    return Result{trial->residual().sum(), (trial->pivots() / prior).array().log().sum()};
  }

 private:
  const Ridge& ridge_;
  double largest_column_;
  Team& team_;
  Matrix sums_, targets_;
};

// Rows that fade by f tell as much as (Σw)²/Σw² whole ones, which is up to twice their weight.
// Counting only their weight made a short memory take a weak signal for none, and shrink it to 0.
double effective_freedom(const Ridge& ridge) {
  const double f = ridge.forgetting_factor(), rows = ridge.observations();
  const double filled = std::min(1.0, (1 - f) * rows);  // 1 − fⁿ
  return ridge.degrees_of_freedom() + rows * ((1 + f) / (2 - filled) - 1);
}

class Search {
 public:
  Search(const Ridge& ridge, double largest_column, Team& team)
      : freedom_(effective_freedom(ridge)), trials_(ridge, largest_column, team) {}

  // At λ = 2^exponent.
  double cost(double exponent) {
    const auto [entry, is_new] = costs_.try_emplace(exponent, HUGE_VAL);
    if (!is_new) return entry->second;
    if (const auto trial = trials_.at(std::exp2(exponent)); trial && trial->residual > 0) {
      entry->second = freedom_ * std::log(trial->residual) + trial->log_determinant;
    }
    return entry->second;
  }

  int scan(int low, int high) {
    int best = high;
    for (int exponent = high; exponent >= low; --exponent) {
      if (cost(exponent) < cost(best)) best = exponent;
    }
    return best;
  }

  // Steps double while they help, and halve when they overshoot.
  int descend(int best, int low, int high) {
    for (int step = 1, direction = 1, misses = 0; step > 1 || misses < 2;) {
      const int next = std::clamp(best + direction * step, low, high);
      if (cost(next) < cost(best)) {
        best = next;
        step *= 2;
        misses = 0;
      } else if (step > 1) {
        step /= 2;
      } else {
        direction = -direction;
        ++misses;
      }
    }
    return best;
  }

  // The vertex of a parabola through the best power of two, its better neighbour and the point
  // between them. That is within a few percent of the minimum.
  double refine(int best) {
    const double half = cost(best - 1) < cost(best + 1) ? -0.5 : 0.5;
    const double inner = cost(best) - cost(best + half);
    const double outer = cost(best + 2 * half) - cost(best + half);
    const double steps = 1 + 0.5 * (inner - outer) / (inner + outer);
    return inner + outer > 0 && std::isfinite(steps) ? best + half * std::clamp(steps, -1.0, 2.0)
                                                     : best;
  }

 private:
  double freedom_;
  Trials trials_;
  std::map<double, double> costs_;
};

}  // namespace

double typical_value(const Vector& values, double floor) {
  double logs = 0;
  double count = 0;
  for (const double value : values) {
    if (value > floor) {
      logs += std::log(value);
      ++count;
    }
  }
  return count > 0 ? std::exp(logs / count) : 0.0;
}

std::optional<double> best_alpha(const Ridge& ridge, double guess, double least, Index nodes,
                                 Team& team) {
  const Vector columns = ridge.diagonal(team).array() - ridge.prior(ridge.alpha());
  const double noise = 1e-10 * ridge.largest_alpha();
  const double squares = typical_value(columns, noise);
  if (squares == 0 || ridge.degrees_of_freedom() <= 0 || ridge.solver(team).residual().sum() <= 0) {
    return std::nullopt;
  }
  least = std::max({least * ridge.unit_weight(), ridge.lowest_alpha(), kSmallestAlpha});
  // It can fall only so far, so λ must not rise to where it buries the smallest column for good.
  // One that has not varied yet is taken to be of size 1. So is a network's input that, in scaled
  // units, varies only as rounding does.
  Eigen::ArrayXd floors = Eigen::ArrayXd::Constant(columns.size(), noise);
  if (nodes > 0) floors.tail(columns.size() - nodes) = std::max(noise, 1e-10 * ridge.weight());
  const double smallest = (columns.array() > floors).select(columns.array(), 1.0).minCoeff();
  const double most = std::min({100 * squares, 1e6 * smallest, kLargestValue});
  const int low = std::ilogb(least) + 1;
  const int high = std::max(low, std::ilogb(most));
  Search search(ridge, columns.maxCoeff(), team);
  const int start = std::clamp(static_cast<int>(std::lround(std::log2(guess))), low, high);
  const int best = ridge.settings().features <= kWidestFullScan ? search.scan(low, high)
                                                                : search.descend(start, low, high);
  const double middle = search.cost(best);
  if (!std::isfinite(middle)) return std::nullopt;
  if (best == low || best == high) return std::ldexp(1.0, best);
  return std::exp2(search.refine(best));
}

std::optional<double> alpha_by_scatter(double scatter, double degrees_of_freedom) {
  if (!(degrees_of_freedom > 0 && scatter > 1e-6 * degrees_of_freedom)) return std::nullopt;
  // Held-out accuracy is flat within a factor of four of this. Many rows can bear a smaller share.
  const double share = std::clamp(20 / std::sqrt(degrees_of_freedom), 0.0625, 0.5);
  return std::exp2(std::round(std::log2(share * scatter / degrees_of_freedom)));
}

ChoicePoints::ChoicePoints(Index features, double forgetting)
    : first_(std::max<Index>(8, features / 32)), widest_gap_(Archive::kLargestCount) {
  if (forgetting == 1) return;
  const double least = std::max(1 / (1 - forgetting), 32 * static_cast<double>(features));
  for (widest_gap_ = first_; static_cast<double>(widest_gap_) < least;) widest_gap_ *= 2;
}

Index ChoicePoints::next(Index rows) const {
  if (rows >= widest_gap_) return last(rows) + widest_gap_;
  Index point = first_;
  while (point <= rows) point *= 2;
  return point;
}

Index ChoicePoints::last(Index rows) const {
  if (rows >= widest_gap_) return rows / widest_gap_ * widest_gap_;
  return rows < first_ ? 0 : next(rows) / 2;
}

// With G = A − λI, the errors r of ridge have Xᵀr = λθ. So without the penalty, moving θ along v
// would take (λ·vᵀθ)² / vᵀGv off their squares. Two kinds of v are tried, where the penalty
// outweighs the data: θ itself, and single columns. The gain must be far beyond what noise gives.
bool prior_decides(const Ridge& ridge, Team& team) {
  const auto d = static_cast<double>(ridge.settings().features);
  if (ridge.observations() < std::max(100.0, 20 * d)) return false;
  const double prior = ridge.prior(ridge.alpha()), freedom = ridge.degrees_of_freedom();
  const Matrix& theta = ridge.coefficients(team);
  const Vector explained = ridge.solver(team).explained(team).diagonal();
  Vector columns;
  if (ridge.settings().solver == SolverKind::kSquareRoot) {
    columns = ridge.diagonal(team).array() - prior;
  }
  for (Index target = 0; target < theta.cols(); ++target) {
    const double penalty = prior * theta.col(target).squaredNorm();
    const double errors = ridge.solver(team).residual()[target] - penalty;
    const double data = explained[target] - penalty;
    if (data > 1e-12 * penalty && data < penalty &&
        penalty / data * penalty > (25 + 3 * d) * errors / freedom) {
      return true;
    }
    for (Index j = 0; j < columns.size(); ++j) {
      // An indicator that was 1 just once stays clear of this under λ = 1.
      if (columns[j] < 1e-12 * prior || columns[j] > prior / 2) continue;
      const double pull = prior * theta(j, target);
      if (pull / columns[j] * pull > std::max(50 / freedom, 0.02) * errors) return true;
    }
  }
  return false;
}

}  // namespace kforward
