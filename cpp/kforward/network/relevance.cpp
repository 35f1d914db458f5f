#include "kforward/network/relevance.hpp"

#include <algorithm>
#include <numeric>

#include "kforward/linalg/linalg.hpp"
#include "kforward/network/screening.hpp"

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

Matrix distances_between(const Matrix& a, const Matrix& b, Team& team) {
  Matrix squares = a.rowwise().squaredNorm().replicate(1, b.rows());
  squares.rowwise() += RowVector(b.rowwise().squaredNorm());
  add_product(squares, a, b, Form::kTransposeRight, -2.0, team);
  squares = squares.cwiseMax(0.0).cwiseSqrt();
  return squares;
}

// The kernel is Matérn's (1 + r)·e⁻ʳ, whose slope in u is e⁻ʳ·(u′ − u).
class MetricTrials {
 public:
  MetricTrials(const MatrixIn& targets, const Vector& weights, const RowVector& varies,
               Random& random, Team& team)
      : targets_(targets),
        weights_(weights),
        varies_(varies),
        signs_(targets.rows(), targets.cols()),
        team_(team) {
    const Index n = targets.rows();
    // Each row takes the slope of one random sum of the targets. On average that gives the sum of
    // their outer products, for the cost of one.
    for (double& sign : signs_.reshaped()) sign = random.uniform() < 0.5 ? -1 : 1;
    Eigen::VectorX<Index> order(n);
    std::iota(order.begin(), order.end(), 0);
    for (Index i = n; i > 1; --i) {
      std::swap(order[i - 1],
                order[static_cast<Index>(random.next() % static_cast<std::uint64_t>(i))]);
    }
    const Index count = std::max<Index>(2, round_up(n, kKernelRows) / kKernelRows);
    for (Index block = 0; block < count; ++block) {
      const Index first = block * n / count;
      blocks_.emplace_back(order.segment(first, (block + 1) * n / count - first));
    }
  }

  // `importance` is M, or one row that holds its diagonal, at any positive scale.
  Trial run(const Matrix& view, Matrix importance) const {
    Trial trial{metric_of(std::move(importance)), Vector(view.rows()), 0, view};
    trial.metric.normalise(view, team_);
    const Matrix points = kKernelSharpness * trial.metric.map(view, team_);
    const auto inputs = Eigen::seqN(0, view.cols()), outputs = Eigen::seqN(0, targets_.cols());
    for (std::size_t block = 0; block < blocks_.size(); ++block) {
      const auto &own = blocks_[block], &next = blocks_[(block + 1) % blocks_.size()];
      const Matrix known = points(own, inputs), unseen = points(next, inputs);
      const Matrix dual = solve(known, targets_(own, outputs), weights_(own));

      const Matrix distances = distances_between(unseen, known, team_);
      Matrix decay = (-distances.array()).exp();
      Matrix misses = targets_(next, outputs);
      add_product(misses, Matrix((1 + distances.array()) * decay.array()), dual, Form::kPlain, -1.0,
                  team_);
      trial.errors(next) = misses.rowwise().squaredNorm();

      decay.array() *=
          product(Matrix(signs_(next, outputs)), dual, Form::kTransposeRight, team_).array();
      Matrix slopes = Vector(-decay.rowwise().sum()).asDiagonal() * unseen;
      add_product(slopes, decay, known, Form::kPlain, 1.0, team_);
      trial.slopes(next, inputs) = trial.metric.pull_back(slopes, team_);
    }
    trial.slopes = weights_.cwiseSqrt().asDiagonal() * trial.slopes * varies_.asDiagonal();
    trial.error = weights_.dot(trial.errors);
    return trial;
  }

 private:
  // Every direction keeps a share, which is larger the fewer the rows are. Nothing is known about a
  // column that has not varied, so it gets the mean of the others.
  Metric metric_of(Matrix importance) const {
    const bool full = importance.rows() > 1;
    const double kept = std::clamp(20 / static_cast<double>(targets_.rows()), 0.02, 1.0);
    const RowVector floor = (1 - (1 - kept) * varies_.array()) / varies_.sum();
    importance /= full ? importance.trace() : importance.sum();
    if (!full) return {(importance + floor).cwiseSqrt()};
    importance.diagonal() += floor;
    if (!cholesky(importance, team_)) throw NumericalError("The inputs' metric is indefinite.");
    return {std::move(importance)};
  }

  Matrix solve(const Matrix& points, Matrix targets, const Vector& weights) const {
    Matrix kernel = distances_between(points, points, team_);
    kernel = (1 + kernel.array()) * (-kernel.array()).exp();
    kernel.diagonal() += kKernelNoise * weights.cwiseMax(1e-12).cwiseInverse();
    if (!cholesky(kernel, team_)) throw NumericalError("The warm-up's kernel is indefinite.");
    solve_lower(kernel, targets, team_);
    solve_lower_transposed(kernel, targets, team_);
    return targets;
  }

  const MatrixIn& targets_;
  const Vector& weights_;
  const RowVector& varies_;
  Matrix signs_;
  std::vector<Eigen::VectorX<Index>> blocks_;
  Team& team_;
};

RowVector screened_importance(const Matrix& ranks, const MatrixIn& targets, const Vector& weights,
                              Random& random, Team& team) {
  if (targets.cols() <= kMostScreenedTargets) {
    return screen_inputs(ranks, targets, weights, team).cwiseSqrt();
  }
  Matrix few =
      product(targets, random.normal(targets.cols(), kMostScreenedTargets), Form::kPlain, team);
  few /= std::sqrt(weights.dot(few.rowwise().squaredNorm()) / weights.sum());
  return screen_inputs(ranks, few, weights, team).cwiseSqrt();
}

void keep_better(Trial& best, Trial other) {
  if (other.error < best.error) best = std::move(other);
}

}  // namespace

Relevance learn_relevance(const Views& views, const MatrixIn& rows, const MatrixIn& targets,
                          const Vector& weights, Random& random, Team& team) {
  const RowVector varies =
      (rows.colwise().maxCoeff().array() > rows.colwise().minCoeff().array()).cast<double>();
  const Matrix standard = views.of(View::kStandard, rows), ranks = views.of(View::kRanks, rows);
  const MetricTrials trials(targets, weights, varies, random, team);
  const RowVector screened = screened_importance(ranks, targets, weights, random, team);
  const auto start_on = [&](const Matrix& view) {
    Trial first = trials.run(view, varies);
    if (screened.sum() > 0) keep_better(first, trials.run(view, screened));
    return first;
  };
  Trial best = start_on(standard), on_ranks = start_on(ranks);
  const bool ranked = kRanksHandicap * on_ranks.error < best.error;
  if (ranked) best = std::move(on_ranks);

  const Matrix& view = ranked ? ranks : standard;
  const auto has_slopes = [&] { return best.slopes.squaredNorm() > 1e-200; };
  for (int round = 0; round < kMostRounds && has_slopes(); ++round) {
    const double before = best.error;
    // The diagonal alone is the safer estimate, and the only one that wide tables can afford.
    Trial next = trials.run(view, best.slopes.colwise().squaredNorm());
    if (view.cols() > 1 && view.cols() <= kWidestFullMetric) {
      keep_better(next, trials.run(view, symmetric_product(best.slopes, best.slopes,
                                                           Form::kTransposeLeft, team)));
    }
    keep_better(best, std::move(next));
    if (best.error > 0.995 * before) break;
  }
  const RowVector squares = has_slopes() ? RowVector(best.slopes.colwise().squaredNorm()) : varies;
  return {ranked ? View::kRanks : View::kStandard, std::move(best.metric), squares / squares.sum(),
          varies, std::move(best.errors)};
}

}  // namespace kforward
