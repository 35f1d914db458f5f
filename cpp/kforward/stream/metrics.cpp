#include "kforward/stream/metrics.hpp"

namespace kforward::stream {

// A role that the design leaves empty has the mixture's error.
Metrics::Metrics(const Ensemble& ensemble, const Forecast& forecast, const Moment& at,
                 bool classifier)
    : has_label(forecast.weight > 0), moment(at) {
  constexpr double kReportedLevel = 0.9;
  if (!forecast.is_judged() || forecast.weight == 0) return;
  const Index outputs = ensemble.outputs();
  const double label = forecast.label;
  const auto miss = [&](double answer) {
    return classifier ? answer != label : std::abs(label - answer);
  };
  const auto error_of = [&](const double* scores) {
    return miss(classifier
                    ? static_cast<double>(std::max_element(scores, scores + outputs) - scores)
                    : *scores);
  };
  rows = 1;
  error = error_of(forecast.mixed.data());
  baseline_error = miss(forecast.row.given);
  seasonal_error = miss(forecast.row.seasonal);
  member_errors.fill(error);
  for (Index m = 0; m < ensemble.member_count(); ++m) {
    if (ensemble.takes_part(m, forecast.row))
      member_errors[ensemble.role(m)] = error_of(forecast.scores.data() + m * outputs);
  }
  if (classifier) return;
  const auto [low, high] = ensemble.band(forecast, kReportedLevel);
  bands = std::isfinite(high);
  covered = std::isfinite(high) && low <= label && label <= high;
}

void Metrics::add(const Metrics& other) {
  rows += other.rows;
  error += other.error;
  baseline_error += other.baseline_error;
  seasonal_error += other.seasonal_error;
  bands += other.bands;
  covered += other.covered;
  for (std::size_t role = 0; role < kRoles; ++role)
    member_errors[role] += other.member_errors[role];
}

void Metrics::archive(RecordArchive& record) {
  record(rows, error, baseline_error, bands, covered);
  for (double& own : member_errors) record(own);
  record(seasonal_error, has_label, moment);
}

}  // namespace kforward::stream
