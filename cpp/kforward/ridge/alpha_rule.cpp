#include "kforward/ridge/alpha_rule.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

// Up to this width, trying every power of two is cheap. Raw columns of different sizes can give the
// cost several minima, and a wide model settles for the one downhill from its current λ.
constexpr Index kWidestFullScan = 128;

// The geometric mean of the values above `floor`, or 0 if there are none.
double typical_value(const Vector& values, double floor) {
  double logs = 0, count = 0;
  for (Index i = 0; i < values.size(); ++i) {
    if (!(values[i] > floor)) continue;
    logs += std::log(values[i]);
    ++count;
  }
  return count > 0 ? std::exp(logs / count) : 0.0;
}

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
      : ridge_(ridge), largest_column_(largest_column), team_(team) {}

  // At λ = 2^exponent.
  double cost(double exponent) {
    const auto [entry, is_new] = costs_.try_emplace(exponent);
    if (is_new)
      entry->second =
          ridge_.dual() ? cost_by_rows(std::exp2(exponent)) : cost_by_factor(std::exp2(exponent));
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
  // `pivots` are those of A/λ, each times `unit`.
  double cost_of(double residual, const Vector& pivots, double unit) const {
    if (!(residual > 0)) return HUGE_VAL;
    double cost = effective_freedom(ridge_) * std::log(residual);
    for (Index j = 0; j < pivots.size(); ++j) cost += std::log(pivots[j] / unit);
    return cost;
  }

  double cost_by_rows(double alpha) {
    const DualSolver& dual = *ridge_.dual();
    if (sums_.size() == 0) {
      sums_ = dual.kernel(team_);
      targets_ = dual.targets(team_);
    }
    const auto trial = dual.at_alpha(alpha, sums_, targets_, team_);
    return trial ? cost_of(trial->residual.sum(), diagonal_of(trial->lower).cwiseAbs2(), alpha)
                 : HUGE_VAL;
  }

  double cost_by_factor(double alpha) {
    const double prior = ridge_.prior(alpha), change = prior - ridge_.prior(ridge_.alpha());
    const Index features = ridge_.settings().features;
    std::optional<SqrtSolver> trial;
    // Factoring the sums takes half the flops of changing the factor, but squares its errors.
    if (features > 2 * kWidestFullScan && 2 * ridge_.settings().targets <= features &&
        std::max(largest_column_, -change) < 1e7 * prior) {
      if (sums_.size() == 0) sums_ = ridge_.factor(team_).moments(team_);
      trial = SqrtSolver::from_moments(features, sums_, change, team_);
    } else {
      trial = ridge_.factor(team_);
      if (change != 0) trial->shift_alpha(change, team_);
    }
    return trial && trial->is_definite() ? cost_of(trial->residual().sum(), trial->pivots(), prior)
                                         : HUGE_VAL;
  }

  const Ridge& ridge_;
  double largest_column_;
  Team& team_;
  Matrix sums_, targets_;
  std::map<double, double> costs_;
};

class EvidenceRule final : public AlphaRule {
 public:
  EvidenceRule(const AlphaSettings& given, const Context& context)
      : AlphaRule(given), context_(context) {}

  bool needs_factor() const override { return true; }

  std::optional<double> choose(const Ridge& ridge, Team& team) const override {
    const Vector columns = ridge.feature_squares(team);
    const double noise = 1e-10 * ridge.largest_alpha(), squares = typical_value(columns, noise);
    if (squares == 0 || ridge.degrees_of_freedom() <= 0 ||
        ridge.solver(team).residual().sum() <= 0) {
      return std::nullopt;
    }
    const double most =
        std::min({100 * squares, 1e6 * smallest_column(ridge, columns, noise), kLargestValue});
    const int low = std::ilogb(least(ridge)) + 1, high = std::max(low, std::ilogb(most));
    const auto guess = static_cast<int>(std::lround(std::log2(ridge.alpha() / context_.share)));
    Search search(ridge, columns.maxCoeff(), team);
    const int best = columns.size() <= kWidestFullScan
                         ? search.scan(low, high)
                         : search.descend(std::clamp(guess, low, high), low, high);
    if (!std::isfinite(search.cost(best))) return std::nullopt;
    return context_.share * std::exp2(best == low || best == high ? best : search.refine(best));
  }

 private:
  // With fewer rows than features, duplicate rows would draw the evidence to λ = 0. Only a
  // regressor's targets can be smooth enough to want a very small one.
  double least(const Ridge& ridge) const {
    const double own = (context_.classifier ? 0.03 : 1e-5) * given().value.value_or(0);
    return std::max({own * ridge.unit_weight(), ridge.lowest_alpha(), kSmallestAlpha});
  }

  // λ can fall only so far, so it must not rise to where it buries the smallest column for good.
  // One that has not varied yet is taken to be of size 1. So is a network's input that, in scaled
  // units, varies only as rounding does.
  double smallest_column(const Ridge& ridge, const Vector& columns, double noise) const {
    double smallest = HUGE_VAL;
    for (Index j = 0; j < columns.size(); ++j) {
      const bool scaled = context_.nodes > 0 && j >= context_.nodes;
      const double floor = std::max(noise, scaled ? 1e-10 * ridge.weight() : 0.0);
      smallest = std::min(smallest, columns[j] > floor ? columns[j] : 1.0);
    }
    return smallest;
  }

  Context context_;
};

class ScatterRule final : public AlphaRule {
 public:
  using AlphaRule::AlphaRule;

  // A power of two, so that it seldom changes.
  std::optional<double> choose_by_scatter(const Scatter& scatter) const override {
    const auto [squares, freedom] = scatter;
    if (!(freedom > 0 && squares > 1e-6 * freedom)) return std::nullopt;
    // Held-out accuracy is flat within a factor of four of this. Many rows can bear a smaller
    // share.
    const double share = std::clamp(20 / std::sqrt(freedom), 0.0625, 0.5);
    return std::exp2(std::round(std::log2(share * squares / freedom)));
  }
};

}  // namespace

std::shared_ptr<const AlphaRule> AlphaRule::make(const AlphaSettings& given,
                                                 const Context& context) {
  using Rule = AlphaSettings::Rule;
  if (given.rule == Rule::kEvidence) return std::make_shared<EvidenceRule>(given, context);
  if (given.rule == Rule::kScatter) return std::make_shared<ScatterRule>(given);
  require(given.value.has_value(), "A fixed alpha needs a value.");
  return std::make_shared<AlphaRule>(given);
}

Scatter Scatter::of(const Ridge& ridge, Team& team) {
  return {ridge.feature_squares(team).sum(), ridge.degrees_of_freedom()};
}

std::optional<double> alpha_for_rows(const Matrix& centred, const double* weights) {
  Vector squares(centred.cols());
  for (Index i = 0; i < centred.rows(); ++i) {
    for (Index j = 0; j < squares.size(); ++j)
      squares[j] = weights[i] * (centred(i, j) * centred(i, j));
    if (const double size = typical_value(squares, 0); size > 0) {
      return std::clamp(size, kSmallestAlpha, 1.0);
    }
  }
  return std::nullopt;
}

// With G = A − λI, the errors r of ridge have Xᵀr = λθ. So without the penalty, moving θ along v
// would take (λ·vᵀθ)² / vᵀGv off their squares. Two kinds of v are tried, where the penalty
// outweighs the data: θ itself, and single columns. The gain must be far beyond what noise gives.
bool prior_decides(const Ridge& ridge, Team& team) {
  const auto d = static_cast<double>(ridge.settings().features);
  if (ridge.observations() < std::max(100.0, 20 * d)) return false;
  const double prior = ridge.prior(ridge.alpha()), freedom = ridge.degrees_of_freedom();
  const Matrix& theta = ridge.coefficients(team);
  const Vector explained = diagonal_of(ridge.solver(team).explained(team));
  const RowVector squares = column_squares(theta);
  Vector columns;
  if (ridge.settings().solver == SolverKind::kSquareRoot) columns = ridge.feature_squares(team);
  for (Index target = 0; target < theta.cols(); ++target) {
    const double penalty = prior * squares[target];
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
