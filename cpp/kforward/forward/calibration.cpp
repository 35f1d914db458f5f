#include "kforward/forward/calibration.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

struct Moments {
  Matrix means;       // Row c holds the mean scores of class c.
  Matrix covariance;  // Within classes.
};

// Of a row's error when it is left out, if every row had the mean leverage.
double error_inflation(const Ridge& ridge, const RunningSolution& solution) {
  const double unfitted = ridge.inflation() * solution.trace();
  const double freedom = std::max(0.0, static_cast<double>(solution.theta().rows()) - unfitted) +
                         (ridge.settings().intercept ? 1 : 0);
  return 1 / std::max(0.05, 1 - freedom / ridge.observations());
}

Moments held_out_moments(const Ridge& ridge, const RunningSolution& solution,
                         const RowVector& shares, Team& team) {
  const Matrix& theta = solution.theta();
  const Matrix explained = explained_share(ridge, team);
  Matrix means = class_means(shares, explained), within = explained;
  add_product(within, means, explained, Form::kTransposeLeft, -1.0, team);
  Matrix pulls = theta;
  scale_rows(pulls, ridge.penalties().data());
  add_product(within, theta, pulls, Form::kTransposeLeft, -1 / ridge.weight(), team);

  const double inflation = error_inflation(ridge, solution);
  // The errors, which are I − means, grow by that factor.
  add_to_rows(means, ridge.baseline().data());
  means *= inflation;
  add_to_diagonal(means, 1 - inflation);
  return {std::move(means), inflation * inflation * within};
}

Matrix select_both(const Matrix& square, const Selection& order) {
  return select_rows(select_columns(square, order), order);
}

ScoreDistribution distribution_of(const RowVector& shares, Moments mean, const Decoder* decoder,
                                  Team& team) {
  // The simulation must not depend on the order in which classes arrived, nor on empty ones.
  Selection order;
  for (Index c = 0; c < shares.size(); ++c) {
    if (shares[c] > 0) order.push_back(c);
  }
  if (order.size() < 2 || !is_within(mean.means, -kLargestValue, kLargestValue)) return {};
  std::sort(order.begin(), order.end(),
            [&](Index a, Index b) { return mean.means(a, a) < mean.means(b, b); });
  if (decoder) decoder->decode(mean.means, team);
  const Matrix means = select_both(mean.means, order);
  const Matrix covariance = select_both(mean.covariance, order);

  // The scores sum to 1, so their covariance is singular.
  Matrix root;
  for (double lift = 1e-9;; lift *= 100) {
    if (lift > 1) return {};
    root = covariance;
    add_to_diagonal(root, lift);
    if (cholesky(root, team)) break;
  }
  if (decoder) root = product(select_both(decoder->directions(), order), root, Form::kPlain, team);
  RowVector own = select_columns(shares, order);
  if (decoder && decoder->rebalances()) own.setConstant(1 / static_cast<double>(own.size()));
  return {std::move(own), means, std::move(root)};
}

Index label_of(const Batch& rows, Index i) {
  const double* const targets = kernels::block_of(rows.targets).row(i);
  return std::max_element(targets, targets + rows.targets.cols()) - targets;
}

}  // namespace

ScoreDistribution score_distribution(const std::vector<Head>& heads, const RowVector& factors,
                                     const Decoder* decoder, Team& team) {
  const RowVector shares = class_shares(heads.front().leader());
  if ((shares.array() > 0).count() < 2) return {};  // Which needs no solving.
  const Index m = shares.size();
  Moments mean{Matrix::Zero(m, m), Matrix::Zero(m, m)};
  for (std::size_t head = 0; head < heads.size(); ++head) {
    const Ridge& ridge = heads[head].leader();
    const Moments own = held_out_moments(ridge, ridge.running_solution(team), shares, team);
    const double share = factors[static_cast<Index>(head)] / factors.sum();
    add_scaled(mean.means, own.means, share);
    add_scaled(mean.covariance, own.covariance, share);
  }
  return distribution_of(shares, std::move(mean), decoder, team);
}

TagLevels tag_levels(const std::vector<Head>& heads, const RowVector& factors, Team& team) {
  const RowVector shares = heads.front().leader().target_mean(), none = 0 * shares;
  TagLevels levels{none, none, shares};
  for (std::size_t head = 0; heads.front().state().has_rows() && head < heads.size(); ++head) {
    const Ridge& ridge = heads[head].leader();
    const RowVector explained = explained_share(ridge, team, Solver::Entries::kDiagonal);
    const double inflation = error_inflation(ridge, ridge.running_solution(team));
    const double part = factors.data()[head] / factors.sum();
    for (Index t = 0; t < shares.size(); ++t) {
      const double share = std::clamp(shares[t], 1e-12, 1 - 1e-12);
      const double fitted = ridge.baseline()(0, t) + explained[t] / share;
      const double present = std::clamp(1 - inflation * (1 - fitted), share, 1.0);
      levels.present[t] += part * present;
      levels.absent[t] += part * share * (1 - present) / (1 - share);
    }
  }
  return levels;
}

double KeptScores::sharpness(SimulatedSharpness& simulation, Team& team) const {
  if (!sharpness_) sharpness_ = simulation.find(scores_, team);
  return *sharpness_;
}

Index KeptScores::steady_rows(const Batch& rows) const {
  const Index most = std::clamp<Index>(rows_left_, 1, rows.size());
  RowVector room = room_;
  for (Index i = 0; i < most; ++i) {
    if (rows.weights[i] > 0 && --room[label_of(rows, i)] < 0) return i + 1;
  }
  return most;
}

void KeptScores::follow(const Batch& rows, const Head& head, const RowVector& class_counts,
                        Team& team) {
  age_ += rows.size();
  rows_left_ = std::max<Index>(0, rows_left_ - rows.size());
  for (Index i = 0; holds() && i < rows.size(); ++i) {
    if (rows.weights[i] > 0 && --room_[label_of(rows, i)] < 0) rows_left_ = 0;
  }
  if (holds()) return;
  sharpness_.reset();
  // Keeping them must cost less than the rows since have, which rules out many classes at first.
  const Ridge& ridge = head.leader();
  const auto d = static_cast<double>(ridge.settings().features);
  const auto m = static_cast<double>((class_counts.array() > 0).count());
  if (ridge.observations() < 8 || static_cast<double>(age_) * d < m * m / 4) return;
  RunningSolution solution;  // A new one, whose rounding owes nothing to earlier questions.
  solution.update(ridge.solver(team), ridge.penalties(), false, team);
  const RowVector shares = class_shares(ridge);
  scores_ = distribution_of(shares, held_out_moments(ridge, solution, shares, team), nullptr, team);
  room_ = class_counts;
  rows_left_ = static_cast<Index>(std::min(ridge.observations() / 4 + 1e-6, 1e15));
  age_ = 0;
}

void KeptScores::select_targets(const Selection& selection) {
  room_ = select_columns(room_, selection);
}

void KeptScores::archive(Archive archive) {
  Index classes = scores_.shares.size();
  archive.count("age", age_);
  archive.count("rows_left", rows_left_);
  if (!holds()) return;
  archive.count("classes", classes, room_.size());
  scores_.shares.resize(classes);
  scores_.means.resize(classes, classes);
  scores_.root.resize(classes, classes);
  archive.field("room", room_, 0);
  if (classes == 0) return;
  archive.field("shares", scores_.shares, 1e-12);
  archive.field("means", scores_.means);
  archive.field("root", scores_.root);
  archive.require(scores_.shares.maxCoeff() < 2, "shares");
}

}  // namespace kforward
