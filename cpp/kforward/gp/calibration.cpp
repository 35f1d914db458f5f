#include "kforward/gp/calibration.hpp"

#include "kforward/linalg/linalg.hpp"

namespace kforward::gp {

HeldOutErrors::HeldOutErrors(const Learner& learner, const Table& table, Team& team)
    : scores(table.rightCols(table.cols() - learner.process().basis.parameters().points.cols())) {
  const Process& process = learner.process();
  const ScaledRows batch = learner.scaled(table);
  const Posterior posterior(process.basis, process.evidence, 1.0, team);
  const RowVector& log_noises = process.basis.parameters().log_noises;
  scaled = batch.targets;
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

DeviationFactors cross_validated_factors(const Settings& settings, const Stream& stream,
                                         const Call& call) {
  std::vector<Index> rows;
  for (Index row = 0; row < stream.rows.rows(); ++row) {
    if (weight_of(stream, row) > 0) rows.push_back(row);
  }
  DeviationFactors calibration(settings.targets);
  const auto half = static_cast<Index>(rows.size()) / 2;
  if (2 * half < DeviationFactors::kFewestScores) return calibration;
  // Each half stands for all rows, so neither may be forgotten.
  Settings lasting = settings;
  lasting.forgetting = 1;
  for (const Index first : {Index{0}, half}) {
    const Index* const held_out = rows.data() + first;
    Vector weights = Vector::Zero(stream.rows.rows());
    for (const Index row : rows) weights[row] = weight_of(stream, row);
    for (Index i = 0; i < half; ++i) weights[held_out[i]] = 0;
    std::optional<Learner> fitted;
    Learner::fit(lasting, {stream.rows, stream.targets, weights.data()}, fitted, nullptr, call);

    const Index count = std::min(half, DeviationFactors::kMostScores / 2);
    Matrix table(count, settings.inputs + settings.targets + 1);
    for (Index i = 0; i < count; ++i) {
      const Index row = held_out[i * half / count];
      read_row(stream, row, &table(i, 0));
      table(i, table.cols() - 1) = weight_of(stream, row);
    }
    calibration.add(HeldOutErrors(*fitted, table, call.team).scores);
  }
  return calibration;
}

}  // namespace kforward::gp
