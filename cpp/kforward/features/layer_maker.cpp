// The numbers here were chosen on validation rows of some 30 tables. The error is flat around them.
#include "kforward/features/layer_maker.hpp"

#include <algorithm>

#include "kforward/features/screening.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

using Sample = FeatureMap::Sample;

constexpr Index kLeaves = 16, kFewestTrees = 8;
constexpr Index kRowsForColumns = 2048, kRowsForPilots = 4096;

std::vector<std::vector<double>> sorted_columns(const MatrixIn& rows) {
  std::vector<std::vector<double>> all;
  for (Index j = 0; j < rows.cols(); ++j) all.push_back(sorted_column(rows, j));
  return all;
}

LearnedLayer wave_layer(const FeatureSettings& settings, const Relevance& relevance, Index count,
                        Random& random) {
  const bool as_bytes = settings.arithmetic == FeatureSettings::Arithmetic::kBytes;
  return {relevance.draw_waves(count, as_bytes, random), {}, relevance.ranked, 0, relevance.shares};
}

// The noise over the signal, where `error` is the noise's share.
double odds_of(double error) {
  const double own = std::clamp(error, 1e-6, 0.9);
  return own / (1 - own);
}

}  // namespace

std::vector<LearnedLayer> first_layers(const FeatureSettings& settings, Index inputs) {
  Random random;
  const Relevance plain{RowVector::Constant(inputs, 1 / static_cast<double>(inputs))};
  return std::vector(static_cast<std::size_t>(settings.layers),
                     wave_layer(settings, plain, 1, random));
}

LayerMaker::LayerMaker(const FeatureSettings& settings, const Sample& sample, Index first_added,
                       bool classifier)
    : settings_(settings),
      kind_(sample.kind),
      sample_(sample.batch, classifier, sample.kind == Sample::kLast),
      sorted_(sorted_columns(sample_.rows.topRows(std::min(sample_.seen, kRowsForColumns)))),
      columns_(sample_, sorted_, first_added),
      binned_(sample_.rows, sorted_),
      used_(columns_.size()),
      random_(static_cast<std::uint64_t>(settings.seed)),
      rows_(static_cast<double>(sample_.size())),
      classes_(std::max(1.0, static_cast<double>(sample_.classes) / 2)),
      waves_(nodes_for(rows_ * classes_)),
      steps_(nodes_for(12 * std::pow(rows_, 0.7) * std::sqrt(classes_))) {
  for (Index j = 0; j < used_.size(); ++j) used_[j] = j < first_added || columns_.varies(j);
}

// For a sample that is worth `demand` rows of a regression. The nodes' cost grows with their
// square, so a row then costs in proportion to the rows. A stream, which pays that for each of its
// rows and at each of its fits, has fewer at most.
Index LayerMaker::nodes_for(double demand) const {
  const Index given = settings_.layer_nodes;
  const bool whole = kind_ == Sample::kWhole;
  if (given > 0 && kind_ != Sample::kEarly) return given;
  const Index most = given > 0 ? given : kMostAutomaticNodes / (whole ? 1 : 2);
  if (kind_ == Sample::kLast) return most;
  const Index wanted =
      std::min<Index>(std::lround(16 * std::sqrt(demand)), sample_.size() * (whole ? 3 : 1));
  return std::min(most, round_up(std::max<Index>(64, wanted), 32));
}

bool LayerMaker::step(Team& team) {
  // After a change, what the sample taught may be of no use, so one layer takes no notice of it.
  const bool is_reserve = settings_.expects_drift && !settings_.hurried && !layers_.empty() &&
                          static_cast<Index>(layers_.size()) + 1 == settings_.layers;
  if (is_reserve || !sample_.teaches() || binned_.columns.empty()) {
    const bool widens = is_reserve && settings_.layer_nodes == 0 && kind_ != Sample::kEarly;
    const Index count = std::max(waves_, widens ? kMostAutomaticNodes / 2 : 0);
    layers_.push_back(wave_layer(settings_, {used_ / used_.sum()}, count, random_));
    if (relevance_) layers_.back().shares = relevance_->shares;
  } else if (!first_) {
    first_ = small_trees(std::max(steps_ / kLeaves, kFewestTrees), team);
  } else if (!relevance_) {
    run_pilots(team);
  } else {
    layers_.push_back(next_layer(team));
  }
  if (static_cast<Index>(layers_.size()) < settings_.layers) return false;
  for (LearnedLayer& own : layers_) {  // A constant has a share in the waves, but has not mattered.
    for (Index j = 0; j < used_.size(); ++j) own.shares[j] *= columns_.varies(j);
    own.shares /= own.shares.sum() + 1e-300;
  }
  return true;
}

Index LayerMaker::draw_of(double share, double most) const {
  return std::lround(std::min(share * static_cast<double>(sample_.seen), most));
}

Boosted LayerMaker::small_trees(Index count, Team& team) {
  BoostingPlan plan{count, kLeaves, draw_of(0.7, 4000)};
  plan.least_rows = std::clamp(rows_ / 100, 2.0, 5.0);
  plan.rate = std::min(0.5, 0.56 * std::pow(static_cast<double>(count), -0.3));
  plan.column_share = 0.7;
  if (may_shrink()) plan.patience = 16;
  return boost(sample_, binned_, plan, random_, team);
}

Boosted LayerMaker::deep_trees(Team& team) {
  const Index nodes = nodes_for(rows_ * std::pow(classes_, 1.5));
  const Index leaves = std::clamp<Index>(std::min(nodes / 20, sample_.seen / 8), 2, 64);
  BoostingPlan plan{nodes / leaves, leaves, draw_of(classes_ > 1 ? 1 : 0.8, 6000)};
  plan.rate = classes_ > 1 ? 0.45 : 0.3;
  plan.column_share = 0.5;
  plan.jitter = 0.8;
  if (may_shrink()) plan.patience = 6;
  return boost(sample_, binned_, plan, random_, team);
}

void LayerMaker::run_pilots(Team& team) {
  StandardSample even = sample_.evened(kRowsForPilots);
  // One impossible value among the unseen rows would decide between the pilots.
  const Scaling& scale = columns_.scale();
  for (Index i = even.seen; i < even.size(); ++i) {
    for (Index j = 0; j < columns_.size(); ++j) {
      if (columns_.varies(j) && std::abs(even.rows(i, j) - scale.centre[j]) > 100 * scale.scale[j])
        even.weights[i] = 0;
    }
  }
  Matrix standard(even.size(), columns_.size());
  columns_.write_standard(even.rows, standard);
  linear_error_ = linear_error(even, standard, team);
  PilotPlan plan{64, 1, false};
  if (!settings_.hurried) {
    const Index waves = round_up(std::lround(8 * std::sqrt(rows_ * classes_)), 32);
    plan = {std::clamp<Index>(std::min(waves, sample_.size()), 64, 256), 3, false};
    plan.tries_quicker = waves_ >= plan.waves;  // Fewer quick waves would leave gaps.
  }
  relevance_ = learn_relevance(even, standard, columns_, first_shares(team), plan, random_, team);
}

// Of a ridge regression on the standard inputs alone.
double LayerMaker::linear_error(const StandardSample& even, const Matrix& rows, Team& team) const {
  constexpr Index kWidest = 1024;
  const Index d = rows.cols(), seen = even.seen;
  if (d > kWidest || settings_.hurried) return HUGE_VAL;
  Ridge ridge({d, sample_.targets.cols(), 0.1 * static_cast<double>(binned_.columns.size()), true,
               SolverKind::kSquareRoot, Precision::kDouble},
              Forgetting(1, 0));
  ridge.sum({rows.topRows(seen), even.targets.topRows(seen), even.weights.data()}, team);
  return sample_.error_of(ridge, rows.bottomRows(sample_.unseen()), team);
}

// Where the forest has found little, pairs of columns may show more. It is then grown again on
// those, and on the columns that it has used most.
RowVector LayerMaker::gains_with_pairs(Team& team) {
  RowVector gains = first_->gains / (first_->gains.sum() + 1e-300);
  if (std::min(first_->error, linear_error_) < 0.5 || settings_.hurried) return gains;
  const RowVector pairs = screen_pairs(sample_, binned_, random_, team);
  gains += 8 / (pairs.sum() + 0.05 * rows_) * pairs;
  if (gains.sum() < 5) return gains;
  const BinnedRows all = binned_;
  const double least = 0.01 * gains.maxCoeff();
  const auto is_idle = [&](const BinnedRows::Column& own) { return gains[own.place] < least; };
  binned_.columns.erase(std::remove_if(binned_.columns.begin(), binned_.columns.end(), is_idle),
                        binned_.columns.end());
  Boosted narrow = small_trees(first_->forest.trees(), team);
  if (narrow.error < first_->error) {
    first_ = std::move(narrow);
  } else {
    binned_ = all;
  }
  return gains;
}

// Every input keeps a share, which is larger the fewer the rows are. Nothing is known about one
// that has not varied, so it gets the mean of the others.
RowVector LayerMaker::first_shares(Team& team) {
  RowVector shares = gains_with_pairs(team);
  const double kept = std::clamp(20 / rows_, 0.03, 1.0);
  for (Index j = 0; j < shares.size(); ++j)
    shares[j] += used_[j] * (columns_.varies(j) ? kept : 1) / used_.sum();
  return shares / shares.sum();
}

LearnedLayer LayerMaker::next_layer(Team& team) {
  const std::size_t head = layers_.size();
  if (head % 3 == 0 || steps_ < kLeaves) return waves();
  if (head % 3 == 1) {
    const bool is_first = head == 1 && steps_ >= kFewestTrees * kLeaves;
    return steps(is_first ? *first_ : small_trees(steps_ / kLeaves, team));
  }
  return head == 2 && linear_error_ < least_error() ? line(team) : steps(deep_trees(team));
}

// A pilot's λ also answers for what its few waves cannot fit. With many rows, and with many
// classes, that is most of its error, and all the waves do better with less.
LearnedLayer LayerMaker::waves() {
  // Where a pilot's few waves already need a large λ, more would only fit the noise.
  const Index most = may_shrink() && relevance_->penalty > 0.3 ? 512 : waves_;
  LearnedLayer own = wave_layer(settings_, *relevance_, std::min(waves_, most), random_);
  if (settings_.hurried) return own;  // Its pilots are too rough to tell.
  own.alpha = 0.04 * (1 + 5000 / rows_) * std::pow(relevance_->penalty, 0.6) *
              std::pow(odds_of(least_error()) / classes_, 0.7) * own.waves.scatter();
  return own;
}

// With many classes the forest's error is more its own than noise, and so tells less.
LearnedLayer LayerMaker::steps(const Boosted& found) const {
  const double odds = odds_of(first_->error);
  const double alpha =
      static_cast<double>(found.forest.trees()) *
      (classes_ > 1 ? 0.8 * std::pow(odds, 0.4) / classes_ : 1.75 * std::pow(odds, 0.9));
  const double total = found.gains.sum();
  return {Waves(found.gains.size()), found.forest, false, alpha,
          total > 0 ? RowVector(found.gains / total) : relevance_->shares};
}

// The inputs, all but alone: a layer must have nodes, so it has one split.
LearnedLayer LayerMaker::line(Team& team) {
  LearnedLayer own = steps(boost(sample_, binned_, {1, 2, sample_.seen}, random_, team));
  own.alpha = odds_of(linear_error_) * static_cast<double>(binned_.columns.size());
  own.shares = relevance_->shares;
  return own;
}

}  // namespace kforward
