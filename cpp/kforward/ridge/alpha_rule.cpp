#include "kforward/ridge/alpha_rule.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

constexpr double kPriorBelow = 0.5, kPriorAbove = 4;  // See Search::cost.

// Rows that fade by f tell as much as (Σw)²/Σw² whole ones, which is up to twice their weight.
// Counting only their weight made a short memory take a weak signal for none, and shrink it to 0.
double effective_freedom(const Ridge& ridge) {
  const double f = ridge.forgetting_factor(), rows = ridge.observations();
  const double filled = std::min(1.0, (1 - f) * rows);  // 1 − fⁿ
  return ridge.degrees_of_freedom() + rows * ((1 + f) / (2 - filled) - 1);
}

// Steps are powers of 4: step s is λ = 4ˢ times the weight of one observation.
class Search {
 public:
  // With `sizes`, the penalty is λ times those.
  Search(const Ridge& ridge, const Vector& sizes, Team& team)
      : ridge_(ridge), sizes_(sizes), squares_(ridge.feature_squares(team)), team_(team) {
    for (Index j = 0; j < squares_.size(); ++j) {
      const double size = sizes.size() > 0 ? sizes[j] : 1.0;
      if (size > 0) typical_ += std::max(0.0, squares_[j]) / size;
    }
    typical_ /= ridge.inflation() * ridge.observations();
  }

  const Vector& squares() const { return squares_; }
  // The rows' mean squared length. At this λ, the prior has as much signal as noise.
  double typical() const { return typical_; }
  int step_below(double alpha) const {
    return static_cast<int>(std::floor(std::log2(alpha / ridge_.unit_weight()) / 2));
  }

  std::optional<double> best(double guess, int low, int high) {
    // Correlated columns can give the cost several minima. Where trying every step is dear beside
    // the rows, the search settles for the one downhill from its guess.
    const auto width = static_cast<double>(squares_.size());
    int best = std::clamp(step_below(2 * guess), low, high);
    if (width <= 16 ||
        (width <= 128 && (sizes_.size() == 0 || ridge_.observations() > 500 * width))) {
      for (int step = high; step >= low; --step) best = cost(step) < cost(best) ? step : best;
    }
    best = descend(best, low, high);
    if (!std::isfinite(cost(best))) return std::nullopt;
    return best == low || best == high ? alpha_at(best) : refine(best);
  }

  double alpha_at(double step) const { return ridge_.unit_weight() * std::exp2(2 * step); }

  // The logarithm of the ratio between the cost's falling and rising slopes at the ridge's own λ.
  // Where the rows are many, it is that of the factor by which λ should change.
  double pull() const {
    const RunningSolution& solution = ridge_.running_solution(team_);
    const double penalty = row_squares(solution.theta()).dot(ridge_.penalties());
    const double above = ridge_.alpha() / (ridge_.alpha() + typical_);
    const double freedom = std::max(0.0, static_cast<double>(squares_.size()) - solution.trace());
    const double residual = ridge_.solver(team_).residual().sum();
    return std::log((freedom + kPriorBelow * (1 - above)) /
                    (effective_freedom(ridge_) * penalty / residual + kPriorAbove * above));
  }

 private:
  double cost(double step) {
    const auto [entry, is_new] = costs_.try_emplace(step);
    if (!is_new) return entry->second;
    const double alpha = alpha_at(step);
    entry->second = ridge_.dual() ? cost_by_rows(alpha) : cost_by_factor(alpha);
    // A few rows can be fitted exactly by chance, or show nothing by chance. So λ has a prior,
    // worth a few rows, that falls off below the typical λ and, in a linear model, above an eighth
    // of it.
    entry->second += kPriorBelow * std::log1p(typical_ / alpha);
    if (sizes_.size() > 0) entry->second += kPriorAbove * std::log1p(alpha / typical_);
    return entry->second;
  }

  // Strides double while they help, and halve when they overshoot.
  int descend(int best, int low, int high) {
    for (int stride = 1, direction = -1, misses = 0; stride > 1 || misses < 2;) {
      const int next = std::clamp(best + direction * stride, low, high);
      if (cost(next) < cost(best)) {
        best = next;
        stride *= 2;
        misses = 0;
      } else if (stride > 1) {
        stride /= 2;
      } else {
        direction = -direction;
        ++misses;
      }
    }
    return best;
  }

  // With many rows the cost is a·λ − b·log λ + c. This is the minimum of such a curve through the
  // best step, its better neighbour and the point between them.
  double refine(int best) {
    const int low = cost(best - 1) < cost(best + 1) ? best - 1 : best;
    const double rise = cost(low + 0.5) - cost(low), bend = cost(low + 1) - cost(low + 0.5) - rise;
    const double multiple = (1 - rise / bend) / std::log(2.0);
    return bend > 0 && std::isfinite(multiple) ? alpha_at(low) * std::clamp(multiple, 0.7, 5.0)
                                               : alpha_at(best);
  }

  // `ratios` are the pivots of A, each divided by its penalty.
  double cost_of(double residual, const Vector& ratios) const {
    if (!(residual > 0)) return HUGE_VAL;
    return effective_freedom(ridge_) * std::log(residual) + log(Matrix(ratios)).sum();
  }

  double cost_by_rows(double alpha) {
    const DualSolver& dual = *ridge_.dual();
    if (kernel_.size() == 0) {
      kernel_ = dual.kernel(team_);
      targets_ = dual.targets(team_);
    }
    const auto trial = dual.at_alpha(alpha, kernel_, targets_, team_);
    return trial ? cost_of(trial->residual.sum(), diagonal_of(trial->lower).cwiseAbs2() / alpha)
                 : HUGE_VAL;
  }

  double cost_by_factor(double alpha) {
    const Vector priors = ridge_.prior() * ridge_.penalties_for(alpha, sizes_);
    const Vector changes = priors - ridge_.prior() * ridge_.penalties();
    const Index features = priors.size();
    // Factoring the sums takes half the flops of changing the factor, but squares its errors.
    bool by_sums = features > 128;
    for (Index j = 0; j < features; ++j)
      by_sums &= std::max(squares_[j], -changes[j]) < 1e7 * priors[j];
    std::optional<SqrtSolver> trial;
    if (ridge_.sums()) {
      trial = ridge_.sums()->factored(changes.data(), team_);
    } else if (by_sums) {
      if (!sums_) sums_.emplace(ridge_.factor(team_), team_);
      trial = sums_->factored(changes.data(), team_);
    } else {
      trial = ridge_.factor(team_);
      trial->shift_prior(changes, team_);
    }
    return trial && trial->is_definite()
               ? cost_of(trial->residual().sum(), trial->pivots().cwiseQuotient(priors))
               : HUGE_VAL;
  }

  const Ridge& ridge_;
  const Vector& sizes_;
  Vector squares_;
  double typical_ = 0;
  Team& team_;
  Matrix kernel_, targets_;
  std::optional<GramSums> sums_;
  std::map<double, double> costs_;
};

bool has_evidence(const Ridge& ridge, Team& team) {
  return ridge.degrees_of_freedom() > 0 &&
         (ridge.sums() ? ridge.sums()->target_squares() : ridge.solver(team).residual()).sum() > 0;
}

class EvidenceRule final : public AlphaRule {
 public:
  EvidenceRule(const AlphaSettings& given, const Context& context)
      : AlphaRule(given), context_(context) {}

  bool needs_factor() const override { return true; }

  std::optional<double> choose(const Ridge& ridge, const Vector& sizes, bool,
                               Team& team) const override {
    Search search(ridge, sizes, team);
    const double unit = ridge.unit_weight(), noise = 1e-10 * ridge.largest_penalty();
    // λ can fall only so far, so it must not rise to where it buries the smallest column for good.
    // One that has not varied yet is taken to be of size 1. So is a network's input that, in scaled
    // units, varies only as rounding does.
    double logs = 0, count = 0, smallest = HUGE_VAL;
    for (Index j = 0; j < search.squares().size(); ++j) {
      const double squares = search.squares()[j];
      const bool scaled = context_.nodes > 0 && j >= context_.nodes;
      const double floor = std::max(noise, scaled ? 1e-10 * ridge.weight() : 0.0);
      smallest = std::min(smallest, squares > floor ? squares : unit);
      if (squares > noise) logs += std::log(squares), ++count;
    }
    if (count == 0 || !has_evidence(ridge, team)) return std::nullopt;
    const double most = std::min({100 * std::exp(logs / count), 1e6 * smallest, kLargestValue});
    // With fewer rows than features, duplicate rows would draw the evidence to λ = 0. Only a
    // regressor's targets can be smooth enough to want a very small one.
    const double least = std::max((context_.classifier ? 0.03 : 1e-5) * given().value * unit,
                                  ridge.lowest_share() * ridge.largest_penalty());
    const int low = search.step_below(least) + 1;
    const std::optional<double> best =
        search.best(ridge.alpha() / context_.share, low, std::max(low, search.step_below(most)));
    return best ? std::optional(context_.share * *best) : std::nullopt;
  }

 private:
  Context context_;
};

class SizedRule final : public AlphaRule {
 public:
  SizedRule(const AlphaSettings& given, bool classifier)
      : AlphaRule(given), classifier_(classifier) {}

  bool needs_factor() const override { return true; }

  // A size from one difference may be far too small, and the next row's prediction as much too
  // large. That costs a classifier only a miss.
  double first(Index features) const override {
    return classifier_ ? 1 : static_cast<double>(std::max<Index>(256, 4 * features));
  }

  std::optional<double> choose(const Ridge& ridge, const Vector& sizes, bool hurried,
                               Team& team) const override {
    Search search(ridge, sizes, team);
    const double typical = search.typical();
    if (!(typical > 0)) return std::nullopt;
    // So few rows say too little to repay a wide search.
    const auto width = static_cast<double>(sizes.size());
    if (!has_evidence(ridge, team) || (hurried && width > 128 && 8 * ridge.observations() < width))
      return typical / 8;
    const auto [low, high] = range(search, ridge);
    const auto best = search.best(std::min(typical / 8, ridge.alpha()), low, high);
    return best ? std::optional(share(ridge) * *best) : std::nullopt;
  }

  bool takes_steps(const Ridge& ridge) const override {
    const Index width = ridge.settings().features;
    return width > 128 && ridge.forgetting_factor() == 1 && !ridge.dual() &&
           ridge.observations() >= static_cast<double>(width);
  }

  // The start does not depend on earlier choices, so a merged model chooses as a fitted one does.
  void step(const Ridge& ridge, const Vector& sizes, FunctionRef<double> set,
            Team& team) const override {
    // In log λ: a step too short to take, and one so short that it must land near enough.
    constexpr double kNegligible = 0.04, kLast = 0.25;
    const Search search(ridge, sizes, team);
    if (!(search.typical() > 0)) return set(ridge.alpha());
    const auto [low, high] = range(search, ridge);
    double next = search.typical() / 8, stride = 0, last_pull = 0;
    for (int steps = 0; steps < 12; ++steps) {
      set(next);
      const double pull = has_evidence(ridge, team) ? search.pull() : NAN;
      if (!std::isfinite(pull)) return;
      // A weak signal makes the plain steps short, so a secant lengthens them.
      const double slope = steps == 0 ? 1 : std::clamp((last_pull - pull) / stride, 0.25, 2.0);
      next = std::clamp(next * std::exp(pull / slope), search.alpha_at(low), search.alpha_at(high));
      stride = std::log(next / ridge.alpha());
      last_pull = pull;
      if (std::abs(stride) < (steps == 0 ? kNegligible / 4 : kLast)) break;
    }
    next *= share(ridge);
    if (std::abs(std::log(next / ridge.alpha())) > kNegligible) set(next);
  }

 private:
  // The evidence suits squared errors. With few rows a class, the scores that it shrinks are
  // overruled by the classes' shares, which are then mostly chance.
  double share(const Ridge& ridge) const {
    if (!classifier_) return 1;
    const Matrix shares = ridge.target_mean();
    const auto classes = std::count_if(shares.data(), shares.data() + shares.size(),
                                       [](double own) { return own > 1e-9; });
    return std::max(0.5, 1 / (1 + 4 * static_cast<double>(classes) / ridge.observations()));
  }

  std::pair<int, int> range(const Search& search, const Ridge& ridge) const {
    const int low = classifier_ ? -4 : -11;
    return {low, std::max(low, search.step_below(100 * search.typical() * ridge.observations()))};
  }

  bool classifier_;
};

class ScatterRule final : public AlphaRule {
 public:
  using AlphaRule::AlphaRule;

  // A power of two, so that it seldom changes.
  std::optional<double> choose_by_scatter(const Scatter& scatter) const override {
    const auto [squares, freedom] = scatter;
    if (!(freedom > 0 && squares > 1e-6 * freedom)) return std::nullopt;
    return std::exp2(std::round(std::log2(scatter.suitable_alpha())));
  }
};

class KnownRule final : public AlphaRule {
 public:
  KnownRule(const AlphaSettings& given, double alpha) : AlphaRule(given), alpha_(alpha) {}

  double first(Index) const override { return alpha_; }
  std::optional<double> choose_by_scatter(const Scatter&) const override { return alpha_; }

 private:
  double alpha_;
};

}  // namespace

std::shared_ptr<const AlphaRule> AlphaRule::make(const AlphaSettings& given,
                                                 const Context& context) {
  using Rule = AlphaSettings::Rule;
  if (given.rule == Rule::kEvidence && context.known > 0)
    return std::make_shared<KnownRule>(given, context.known);
  if (given.rule == Rule::kEvidence) return std::make_shared<EvidenceRule>(given, context);
  if (given.rule == Rule::kSized) return std::make_shared<SizedRule>(given, context.classifier);
  if (given.rule == Rule::kScatter) return std::make_shared<ScatterRule>(given);
  return std::make_shared<AlphaRule>(given);
}

std::optional<double> AlphaRule::choose(const Ridge& ridge, const Vector&, bool, Team& team) const {
  const std::optional<double> alpha = choose_by_scatter(Scatter::of(ridge, team));
  return alpha ? std::optional(*alpha * ridge.unit_weight()) : std::nullopt;
}

// Held-out accuracy is flat within a factor of four of this. Many rows can bear a smaller share.
double Scatter::suitable_alpha() const {
  return std::clamp(20 / std::sqrt(freedom), 0.0625, 0.5) * squares / freedom;
}

Scatter Scatter::of(const Ridge& ridge, Team& team) {
  return {ridge.feature_squares(team).sum() / ridge.unit_weight(), ridge.degrees_of_freedom()};
}

}  // namespace kforward
