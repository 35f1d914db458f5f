#include "kforward/features/relevance.hpp"

#include <algorithm>

#include "kforward/features/screening.hpp"
#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

constexpr Index kKernelRows = 512;
constexpr double kKernelSharpness = 1.5;
constexpr double kKernelNoise = 0.05;
constexpr int kMostRounds = 5;
constexpr Index kWidestFullMetric = 256;
constexpr Index kMostScreenedTargets = 8;
// Ranks flatten beyond the sample and bend smooth functions, so they must win clearly.
constexpr double kRanksHandicap = 1.05;

// A metric, and how the kernel did under it.
struct Trial {
  Metric metric;
  Vector errors;
  double error;
  Matrix slopes;  // n × d, times √weight
};

RowVector roots_of(RowVector values) {
  kernels::sqrt(values.data(), values.size());
  return values;
}

double weighted_sum(const Vector& weights, const Vector& values) {
  return kernels::dot(values.data(), weights.data(), values.size());
}

// Matérn's kernel (1 + r)·e⁻ʳ between the rows of a and b. Its slope in u is decay·(u′ − u).
struct Matern {
  Matern(const Matrix& a, const Matrix& b, Team& team)
      : kernel(a.rows(), b.rows()), decay(a.rows(), b.rows()) {
    const Vector left = row_squares(a), right = row_squares(b);
    for (Index i = 0; i < a.rows(); ++i) {
      for (Index j = 0; j < b.rows(); ++j) kernel(i, j) = left[i] + right[j];
    }
    add_product(kernel, a, b, Form::kTransposeRight, -2.0, team);
    double *const r = kernel.data(), *const e = decay.data();
    const Index size = kernel.size();
    for (Index at = 0; at < size; ++at) r[at] = std::max(r[at], 0.0);
    kernels::sqrt(r, size);
    for (Index at = 0; at < size; ++at) e[at] = -r[at];
    kernels::exp(e, size);
    for (Index at = 0; at < size; ++at) r[at] = (1 + r[at]) * e[at];
  }

  Matrix kernel;
  Matrix decay;  // e⁻ʳ
};

class MetricTrials {
 public:
  MetricTrials(const StandardSample& sample, const RowVector& varies, Index block_rows,
               Random& random, Team& team)
      : targets_(sample.targets),
        weights_(sample.weights),
        varies_(varies),
        signs_(targets_.rows(), targets_.cols()),
        team_(team) {
    const Index n = targets_.rows();
    // Each row takes the slope of one random sum of the targets. On average that gives the sum of
    // their outer products, for the cost of one.
    for (Index at = 0; at < signs_.size(); ++at)
      signs_(at % n, at / n) = random.uniform() < 0.5 ? -1 : 1;
    Selection order = after_first(n, {});
    for (std::size_t i = order.size(); i > 1; --i)
      std::swap(order[i - 1], order[random.next() % i]);
    const Index count = std::max<Index>(2, round_up(n, block_rows) / block_rows);
    for (Index block = 0; block < count; ++block) {
      blocks_.emplace_back(order.begin() + block * n / count,
                           order.begin() + (block + 1) * n / count);
    }
  }

  // `importance` is M, or one row that holds its diagonal, at any positive scale.
  Trial run(const Matrix& inputs, Matrix importance) const {
    Trial trial{metric_of(std::move(importance)), Vector(inputs.rows()), 0, inputs};
    trial.metric.normalise(inputs, team_);
    const Matrix points = kKernelSharpness * trial.metric.map(inputs, team_);
    for (std::size_t block = 0; block < blocks_.size(); ++block) {
      const Selection &own = blocks_[block], &next = blocks_[(block + 1) % blocks_.size()];
      const Matrix known = select_rows(points, own), dual = solve(known, own);
      Matrix unseen = select_rows(points, next), misses = select_rows(targets_, next);
      Matern between(unseen, known, team_);
      add_product(misses, between.kernel, dual, Form::kPlain, -1.0, team_);
      const Vector errors = row_squares(misses);

      Matrix pulls = product(select_rows(signs_, next), dual, Form::kTransposeRight, team_);
      Vector totals = Vector::Zero(pulls.rows());
      for (Index i = 0; i < pulls.rows(); ++i) {
        for (Index j = 0; j < pulls.cols(); ++j) totals[i] -= pulls(i, j) *= between.decay(i, j);
      }
      scale_rows(unseen, totals.data());
      add_product(unseen, pulls, known, Form::kPlain, 1.0, team_);
      const Matrix slopes = trial.metric.pull_back(unseen, team_);
      for (Index i = 0; i < slopes.rows(); ++i) {
        const Index row = next.data()[i];
        const double root = std::sqrt(weights_[row]);
        trial.errors[row] = errors[i];
        for (Index j = 0; j < slopes.cols(); ++j)
          trial.slopes(row, j) = root * slopes(i, j) * varies_[j];
      }
    }
    trial.error = weighted_sum(weights_, trial.errors);
    return trial;
  }

 private:
  // Every direction keeps a share, which is larger the fewer the rows are. Nothing is known about a
  // column that has not varied, so it gets the mean of the others.
  Metric metric_of(Matrix importance) const {
    const bool full = importance.rows() > 1;
    const double kept = std::clamp(20 / static_cast<double>(targets_.rows()), 0.02, 1.0);
    importance /= full ? diagonal_of(importance).sum() : importance.sum();
    for (Index j = 0; j < importance.cols(); ++j) {
      importance(full ? j : 0, j) += (1 - (1 - kept) * varies_[j]) / varies_.sum();
    }
    if (!full) return {roots_of(importance)};
    if (!cholesky(importance, team_)) throw NumericalError("The inputs' metric is indefinite.");
    return {std::move(importance)};
  }

  // The dual coefficients of these rows, whose mapped inputs are `points`.
  Matrix solve(const Matrix& points, const Selection& rows) const {
    Matrix kernel = Matern(points, points, team_).kernel, targets = select_rows(targets_, rows);
    for (Index i = 0; i < kernel.rows(); ++i)
      kernel(i, i) += kKernelNoise / std::max(weights_[rows.data()[i]], 1e-12);
    if (!cholesky(kernel, team_)) throw NumericalError("The warm-up's kernel is indefinite.");
    solve_lower(kernel, targets, team_);
    solve_lower_transposed(kernel, targets, team_);
    return targets;
  }

  const Matrix& targets_;
  const Vector& weights_;
  const RowVector& varies_;
  Matrix signs_;
  std::vector<Selection> blocks_;
  Team& team_;
};

RowVector screened_importance(const Matrix& ranks, const StandardSample& sample, Random& random,
                              Team& team) {
  Matrix targets = sample.targets;
  if (targets.cols() > kMostScreenedTargets) {
    targets =
        product(targets, random.normal(targets.cols(), kMostScreenedTargets), Form::kPlain, team);
    targets /= std::sqrt(weighted_sum(sample.weights, row_squares(targets)) / sample.weights.sum());
  }
  return roots_of(screen_inputs(ranks, targets, sample.weights, team));
}

void keep_better(Trial& best, Trial other) {
  if (other.error < best.error) best = std::move(other);
}

}  // namespace

Relevance learn_relevance(const Transforms& transforms, const StandardSample& sample, bool hurried,
                          Random& random, Team& team) {
  const RowVector varies = varying_columns(sample.rows);
  const Matrix standard = transforms.of(Transform::kStandard, sample.rows),
               ranks = transforms.of(Transform::kRanks, sample.rows);
  const Index shorter = !hurried ? 1 : sample.rows.rows() > kKernelRows ? 4 : 8;
  const MetricTrials trials(sample, varies, kKernelRows / shorter, random, team);
  const RowVector screened = screened_importance(ranks, sample, random, team);
  const auto start_on = [&](const Matrix& inputs) {
    Trial first = trials.run(inputs, varies);
    if (screened.sum() > 0) keep_better(first, trials.run(inputs, screened));
    return first;
  };
  Trial best = start_on(standard), on_ranks = start_on(ranks);
  const bool ranked = kRanksHandicap * on_ranks.error < best.error;
  if (ranked) best = std::move(on_ranks);

  const Matrix& inputs = ranked ? ranks : standard;
  const auto has_slopes = [&] { return sum_of_squares(best.slopes) > 1e-200; };
  for (int round = 0; round < (hurried ? 2 : kMostRounds) && has_slopes(); ++round) {
    const double before = best.error;
    // The diagonal alone is the safer estimate, and the only one that wide tables can afford.
    Trial next = trials.run(inputs, column_squares(best.slopes));
    if (inputs.cols() > 1 && inputs.cols() <= kWidestFullMetric) {
      keep_better(next, trials.run(inputs, symmetric_product(best.slopes, best.slopes,
                                                             Form::kTransposeLeft, team)));
    }
    keep_better(best, std::move(next));
    if (best.error > 0.995 * before) break;
  }
  const RowVector squares = has_slopes() ? column_squares(best.slopes) : varies;
  return {ranked ? Transform::kRanks : Transform::kStandard, std::move(best.metric),
          squares / squares.sum(), varies, std::move(best.errors)};
}

}  // namespace kforward
