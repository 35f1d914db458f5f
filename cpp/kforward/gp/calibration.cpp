#include "kforward/gp/calibration.hpp"

#include <algorithm>
#include <utility>

#include "kforward/linalg/linalg.hpp"

namespace kforward::gp {
namespace {

constexpr Index kMostScores = 2048;
// Fewer have no 95th percentile.
constexpr Index kFewestScores = 20;
// Targets that have come to rest are predicted exactly, which need not last.
constexpr double kLeastFactor = 1e-3;

// The score below which 95% of the weight lies, over the normal distribution's.
double factor_for(const Matrix& scores, Index target) {
  std::vector<std::pair<double, double>> known;
  double total = 0;
  for (Index i = 0; i < scores.rows(); ++i) {
    if (scores(i, target) < 0) continue;
    known.emplace_back(scores(i, target), scores(i, scores.cols() - 1));
    total += known.back().second;
  }
  if (static_cast<Index>(known.size()) < kFewestScores) return 1;
  std::make_heap(known.begin(), known.end());
  for (double above = known.front().second; above < 0.05 * total; above += known.front().second) {
    std::pop_heap(known.begin(), known.end());
    known.pop_back();
  }
  return std::max(kLeastFactor, known.front().first / 1.96);
}

}  // namespace

Errors::Errors(const Learner& learner, const Table& table, Team& team)
    : scores(table.rightCols(table.cols() - learner.process().basis.parameters().points.cols())) {
  const Process& process = learner.process();
  const ScaledRows batch = learner.scaled(table);
  const Posterior posterior(process.basis, process.evidence, 1.0, team);
  const RowVector noises = process.basis.parameters().log_noises.array().exp();
  scaled = batch.targets;
  for_slabs(table.rows(), process.basis.size(), [&](Index first, Index count) {
    const Matrix k = process.basis.covariances(batch.rows.middleRows(first, count), team);
    add_product(scaled.middleRows(first, count), k, posterior.coefficients(), Form::kPlain, -1.0,
                team);
    const Matrix variances = posterior.variances(process.basis, k, team).rowwise() + noises;
    scores.block(first, 0, count, noises.size()) =
        scaled.middleRows(first, count).cwiseAbs().cwiseQuotient(variances.cwiseSqrt());
  });
  for (Index j = 0; j < noises.size(); ++j) {
    if (learner.scaling().scale[batch.rows.cols() + j] == 0) scores.col(j).setConstant(-1);
  }
}

Calibration Calibration::of_fit(const Settings& settings, const Stream& stream, const Call& call) {
  std::vector<Index> rows;
  for (Index row = 0; row < stream.rows.rows(); ++row) {
    if (weight_of(stream, row) > 0) rows.push_back(row);
  }
  Calibration calibration(settings.targets);
  const auto half = static_cast<Index>(rows.size()) / 2;
  if (2 * half < kFewestScores) return calibration;
  // Each half stands for all rows, so neither may be forgotten.
  Settings lasting = settings;
  lasting.forgetting = 1;
  for (const Index first : {Index{0}, half}) {
    const Index* const held_out = rows.data() + first;
    Vector weights = Vector::Zero(stream.rows.rows());
    for (const Index row : rows) weights[row] = weight_of(stream, row);
    for (Index i = 0; i < half; ++i) weights[held_out[i]] = 0;
    std::optional<Learner> scout;
    Learner::fit(lasting, {stream.rows, stream.targets, weights.data()}, scout, nullptr, call);

    const Index count = std::min(half, kMostScores / 2);
    Matrix table(count, settings.inputs + settings.targets + 1);
    for (Index i = 0; i < count; ++i) {
      const Index row = held_out[i * half / count];
      read_row(stream, row, &table(i, 0));
      table(i, table.cols() - 1) = weight_of(stream, row);
    }
    calibration.add(Errors(*scout, table, call.team).scores);
  }
  return calibration;
}

void Calibration::add(const Matrix& scores) {
  scores_ = with_latest(scores_, scores, kMostScores);
  for (Index j = 0; j < factors_.size(); ++j) factors_[j] = factor_for(scores_, j);
}

void Calibration::archive(Archive archive) {
  archive.rows("scores", scores_);
  const auto weights = scores_.rightCols(1).array();
  archive.require((weights > 0).all() && (weights <= kLargestValue).all(), "scores",
                  "is out of range");
  archive.field("factors", factors_);
  archive.require((factors_.array() > 0).all(), "factors", "is out of range");
}

}  // namespace kforward::gp
