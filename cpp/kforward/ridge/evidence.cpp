#include "kforward/ridge/evidence.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace kforward {
namespace {

// Up to this width, trying every power of two is cheap. Raw columns of different sizes can give the
// cost several minima, and a wide model settles for the one downhill from its current λ.
constexpr Index kWidestFullScan = 128;

class Search {
 public:
  Search(const Ridge& ridge, Team& team) : ridge_(ridge), team_(team), trial_(ridge.factor(team)) {}

  // At λ = 2^exponent.
  double cost(double exponent) {
    const auto [entry, is_new] = costs_.try_emplace(exponent, HUGE_VAL);
    if (!is_new) return entry->second;
    const double alpha = std::exp2(exponent);
    trial_ = ridge_.factor(team_);
    const double prior = ridge_.prior(alpha);
    if (alpha != ridge_.alpha()) trial_.shift_alpha(prior - ridge_.prior(ridge_.alpha()), team_);
    const double residual = trial_.residual().sum();
    if (trial_.is_definite() && residual > 0) {
      entry->second = ridge_.degrees_of_freedom() * std::log(residual) +
                      (trial_.pivots() / prior).array().log().sum();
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
  const Ridge& ridge_;
  Team& team_;
  SqrtSolver trial_;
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
  const Vector columns = ridge.factor(team).diagonal().array() - ridge.prior(ridge.alpha());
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
  Search search(ridge, team);
  const int start = std::clamp(static_cast<int>(std::lround(std::log2(guess))), low, high);
  const int best = ridge.settings().features <= kWidestFullScan ? search.scan(low, high)
                                                                : search.descend(start, low, high);
  const double middle = search.cost(best);
  if (!std::isfinite(middle)) return std::nullopt;
  if (best == low || best == high) return std::ldexp(1.0, best);
  return std::exp2(search.refine(best));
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
    columns = ridge.factor(team).diagonal().array() - prior;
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
