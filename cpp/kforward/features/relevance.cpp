#include "kforward/features/relevance.hpp"

#include <algorithm>

#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

class Pilots {
 public:
  Pilots(const StandardSample& sample, const Matrix& standard, const SampledColumns& columns,
         Index waves, Random& random, Team& team)
      : sample_(sample), seen_(sample.seen), waves_(waves), seed_(random.next()), team_(team) {
    for (const bool ranked : {false, true}) {
      Matrix& own = inputs_[ranked] = standard;
      columns.write_blend(sample.rows, standard, ranked, own);
      bytes_[ranked] = ByteInputs::of(own);
    }
  }

  const Relevance& best() const { return best_; }

  // Returns whether it is the best so far, with its error times `handicap`. All pilots take the
  // same random numbers, so that luck has less of a say.
  bool run(Relevance trial, double handicap = 1) {
    Random random(seed_);
    Waves waves = trial.draw_waves(waves_, true, random);
    waves.write(*bytes_[trial.ranked], nodes_, team_);
    const Index m = sample_.targets.cols(), unseen = sample_.unseen();
    const Matrix none(seen_ + unseen, 0);
    ByteSums sums(waves.scale(), 0, m, false);
    sums.add(
        {nodes_.topLeftCorner(seen_, waves_), none.topRows(seen_), sample_.targets.topRows(seen_)},
        team_);
    Matrix features(unseen, waves_), theta;
    waves.scale()->expand(nodes_.bottomLeftCorner(unseen, waves_), none.topRows(unseen), features);

    // Few waves have little variance to fear, so a smaller λ must gain more than luck would give.
    const double clear_gain = 1.05 + 1 / std::sqrt(static_cast<double>(unseen));
    trial.error = HUGE_VAL;
    const auto gains_at = [&](double penalty) {
      if (penalty < 1e-7 || penalty > 30) return false;
      const Ridge::Settings settings{
          waves_, m, penalty * waves.scatter(), true, SolverKind::kSquareRoot, Precision::kDouble};
      const std::optional<Ridge> ridge = sums.solved(settings, Precision::kDouble, team_);
      const double error = ridge ? sample_.error_of(*ridge, features, team_) : HUGE_VAL;
      if (!((penalty < trial.penalty ? clear_gain : 1) * error < trial.error)) return false;
      trial.error = error;
      trial.penalty = penalty;
      theta = ridge->coefficients(team_);
      return true;
    };
    gains_at(trial.penalty);
    const double step = gains_at(trial.penalty / 5) ? 0.2 : 5;
    while (gains_at(trial.penalty * step)) {
    }
    if (!(handicap * trial.error < best_.error)) return false;
    best_ = std::move(trial);
    best_waves_ = std::move(waves);
    theta_ = std::move(theta);
    return true;
  }

  // The best, under the metric of its own slopes. Each row takes the slope of one random sum of the
  // targets. On average that gives the sum of their outer products, for the cost of one.
  Relevance refined(Random& random) const {
    constexpr Index kMostSlopes = 256;
    Matrix signs(std::min(kMostSlopes, seen_), theta_.cols());
    for (Index at = 0; at < signs.size(); ++at) signs.data()[at] = random.uniform() < 0.5 ? -1 : 1;
    Matrix slopes = best_waves_.slopes(inputs_[best_.ranked].topRows(signs.rows()),
                                       product(signs, theta_, Form::kTransposeRight, team_), team_);
    Relevance next = best_;
    const RowVector squares = column_squares(slopes);
    if (!(squares.sum() > 1e-200)) return next;
    next.shares = (next.shares + squares / squares.sum()) / 2;
    Vector factors = row_squares(slopes);  // Long slopes would crowd out the rest.
    const double mean = factors.sum() / static_cast<double>(factors.size());
    for (double& own : factors) own = std::pow(own / mean + 1e-9, -0.25);
    scale_rows(slopes, factors.data());
    next.slopes = slopes / std::sqrt(sum_of_squares(slopes) / static_cast<double>(slopes.rows()));
    return next;
  }

 private:
  const StandardSample& sample_;
  Index seen_, waves_;
  std::uint64_t seed_;
  Team& team_;
  Matrix inputs_[2];  // Without ranks, and with them.
  std::optional<ByteInputs> bytes_[2];
  ByteMatrix nodes_;

  Relevance best_;
  Waves best_waves_{0};
  Matrix theta_;
};

}  // namespace

Waves Relevance::draw_waves(Index count, bool as_bytes, Random& random) const {
  constexpr Index kSlopesInSum = 4;
  const Index d = shares.size();
  const double diagonal = slopes.rows() > 0 ? 0.3 : 1;
  Selection used;
  for (Index j = 0; j < d; ++j) {
    if (shares[j] > 0) used.push_back(j);
  }
  Matrix directions = Matrix::Zero(count, d);
  const Matrix normal = random.normal(count, static_cast<Index>(used.size()));
  for (Index at = 0; at < normal.cols(); ++at) {
    const Index j = used.data()[at];
    const double root = std::sqrt(diagonal * shares[j]);
    for (Index i = 0; i < count; ++i) directions(i, j) = root * normal(i, at);
  }
  const Matrix factors = random.normal(slopes.rows() > 0 ? count : 0, kSlopesInSum);
  const double root = std::sqrt((1 - diagonal) / kSlopesInSum);
  for (Index at = 0; at < factors.size(); ++at) {
    const auto row = static_cast<Index>(random.uniform() * static_cast<double>(slopes.rows()));
    kernels::add_multiple(&directions(at / kSlopesInSum, 0), root * factors.data()[at],
                          &slopes(row, 0), d);
  }
  return Waves(directions, frequency, as_bytes, random);
}

Relevance learn_relevance(const StandardSample& sample, const Matrix& standard,
                          const SampledColumns& columns, RowVector shares, const PilotPlan& plan,
                          Random& random, Team& team) {
  Pilots pilots(sample, standard, columns, plan.waves, random, team);
  const Relevance first{std::move(shares)};
  if (!pilots.run(first)) return first;
  // Among many columns, the chance gains of the idle ones add up to a large share.
  Relevance sharper = pilots.best();
  if ((sharper.shares.array() > 0).count() > 24) {
    sharper.shares = sharper.shares.cwiseMin(0.02).cwiseProduct(sharper.shares);
    sharper.shares /= sharper.shares.sum();
    pilots.run(sharper, 1.02);
  }
  // Ranks and quick waves do worse beyond the sample, so they must win clearly.
  Relevance trial = pilots.best();
  trial.ranked = true;
  pilots.run(trial, 1.02);
  for (Index round = plan.rounds; round > 0 && pilots.run(pilots.refined(random)); --round) {
  }
  for (bool gains = plan.tries_quicker; gains && pilots.best().frequency < 8;) {
    trial = pilots.best();
    trial.frequency *= 2;
    gains = pilots.run(trial, 1.05);
  }
  return pilots.best();
}

}  // namespace kforward
