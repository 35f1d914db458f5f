#include "kforward/gp/calibration.hpp"

#include "kforward/linalg/matrices.hpp"
#include "kforward/stats/quantiles.hpp"

namespace kforward::gp {

HeldOutErrors::HeldOutErrors(const Learner& learner, const Table& table, Team& team)
    : scores(table.rows(), learner.process().evidence.cross.cols() + 1) {
  const Process& process = learner.process();
  const ScaledRows batch = learner.scaled(table);
  const Posterior posterior(process.basis, process.evidence, 1.0, team);
  const RowVector& log_noises = process.basis.parameters().log_noises;
  scaled = batch.targets;
  scores.col(log_noises.size()) = batch.weights;
  for_slabs(table.rows(), process.basis.size(), [&](Index first, Index count) {
    const Matrix k = process.basis.covariances(batch.rows.middleRows(first, count), team);
    add_product(scaled.middleRows(first, count), k, posterior.coefficients(), Form::kPlain, -1.0,
                team);
    const Matrix variances = posterior.variances(process.basis, k, team);
    for (Index j = 0; j < log_noises.size(); ++j) {
      const double noise = std::exp(log_noises[j]);
      const bool has_scale = learner.scaling().scale[batch.rows.cols() + j] > 0;
      for (Index i = 0; i < count; ++i) {
        scores(first + i, j) =
            has_scale ? std::abs(scaled(first + i, j)) / std::sqrt(variances(i, j) + noise) : -1;
      }
    }
  });
}

double serial_correlation(const Matrix& errors, Index target) {
  double size = 0, change = 0;
  for (Index i = 0; i < errors.rows(); ++i) {
    size += std::pow(errors(i, target), 2);
    if (i > 0) change += std::pow(errors(i, target) - errors(i - 1, target), 2);
  }
  return size > 0 && errors.rows() > 1 ? std::max(0.0, 1 - change / size / 2) : 0.0;
}

namespace {

constexpr Index kScoresPerHalf = DeviationFactors::kMostScores / 2;

bool is_sorted(const std::vector<double>& values) {
  return std::is_sorted(values.begin(), values.end()) !=
         std::is_sorted(values.rbegin(), values.rend());
}

// Whether neighbouring rows are alike, in their inputs or in their errors. Sorting a table, or
// grouping it by a category, has that effect too, but says nothing about new rows.
bool is_serial(const Learner& fitted, const Sample& rows, Team& team) {
  const Index count = std::min(rows.size(), kScoresPerHalf);
  const Matrix last = rows.table(rows.size() - count, count), spaced = rows.spaced(count);
  const Matrix errors = HeldOutErrors(fitted, last, team).scaled;
  ScaledRows batch = fitted.scaled(last);
  const Index inputs = batch.rows.cols();
  for (Index j = 0; j < inputs + errors.cols(); ++j) {
    const std::vector<double> values = column_values(spaced, j);
    if (j >= inputs && is_sorted(values)) return false;
    if (j < inputs && (is_sorted(values) || share_at_median(values) >= 0.5))
      batch.rows.col(j).setZero();
  }
  double largest = batch.serial_correlation();
  for (Index j = 0; j < errors.cols(); ++j)
    largest = std::max(largest, serial_correlation(errors, j));
  return largest > 0.1 + 2 / std::sqrt(static_cast<double>(count));
}

}  // namespace

DeviationFactors cross_validated_factors(const Settings& settings, const Learner& fitted,
                                         const Sample& rows, const Call& call) {
  DeviationFactors worst(settings.targets);
  if (rows.size() < 2) return worst;
  // With only a few rows for each length scale, the kernel overfits, and each half needs its own.
  const bool refits = settings.learn_basis && rows.effective_size() < 32 + 6 * settings.inputs;
  for (const bool consecutive : {false, true}) {
    if (consecutive && !is_serial(fitted, rows, call.team)) break;
    const std::array<Sample, 2> halves = rows.halves(consecutive);
    for (const std::size_t half : {0u, 1u}) {
      std::optional<Learner> others = fitted.blank_copy();
      refits ? Learner::fit(settings, halves[1 - half], others, nullptr, call)
             : others->gather(halves[1 - half], call);
      worst.keep_worse(
          HeldOutErrors(*others, halves[half].spaced(kScoresPerHalf), call.team).scores);
    }
  }
  return worst;
}

}  // namespace kforward::gp
