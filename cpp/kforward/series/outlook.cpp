#include "kforward/series/outlook.hpp"

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/stats/scaling.hpp"

namespace kforward::series {

InputLevels::InputLevels(Index count)
    : first(Vector::Zero(count)), last(first), means(first), variances(first), counts(first) {}

void InputLevels::learn(const double* row) {
  for (Index j = 0; row && j < last.size(); ++j) {
    if (row[j] != row[j]) continue;
    const auto seen = static_cast<Index>(++counts[j]);
    if (seen == 1) first[j] = means[j] = row[j];
    last[j] = row[j];
    update_mean(variances[j], std::pow(row[j] - means[j], 2), seen, 0.0005);
    update_mean(means[j], row[j], seen, 0.002);
  }
}

// A square is centred on the first value, which never changes. It does not grow beyond the usual
// range, where a parabola would be a guess.
void InputLevels::write(const FilterDesign& design, const double* row, double* out) const {
  for (Index j = 0; j < design.inputs; ++j) out[j] = row && row[j] == row[j] ? row[j] : last[j];
  for (Index n = 0; n < design.curves; ++n) {
    const Index j = design.numbers.data()[n];
    const double reach = 3.5 * deviation(j);
    const double distance = std::clamp(out[j], means[j] - reach, means[j] + reach) - first[j];
    out[design.inputs + n] = std::min(kLargestValue, distance * distance);
  }
}

Outlook::Outlook(const FilterDesign& design, Index steps)
    : paths(Vector::Zero(4 * steps)),
      unrest(Vector::Ones(steps)),
      effects(Vector::Zero(2 * design.given())),
      inputs(design.inputs) {}

void Outlook::resolve(const FilterDesign& design, const Timeline& known, double* values,
                      double* deviations) const {
  const Index count = design.given(), H = steps();
  double logs[kLongestHorizon], row[kMostRegressors];
  std::copy_n(paths.data(), H, values);
  std::copy_n(paths.data() + 2 * H, H, logs);
  for (Index h = 0; h < H && count > 0; ++h) {
    inputs.write(design, known.row(origin + 1 + h), row);
    values[h] += kernels::dot(effects.data(), row, count);
    logs[h] += kernels::dot(effects.data() + count, row, count);
  }
  if (log_share > 0) {
    const double largest = std::log(most);
    for (Index h = 0; h < H; ++h) logs[h] = std::clamp(logs[h], -700.0, largest);
    kernels::exp(logs, H);
  }
  // Hours share one unit, or the ridges would see the day in every error.
  const double typical = kernels::sum_of_sizes(logs, H) / static_cast<double>(H);
  for (Index h = 0; h < H; ++h) {
    const double plain = std::clamp(values[h], least, most);
    values[h] = plain + log_share * (logs[h] - plain);
    deviations[h] =
        counts ? std::sqrt(unit * (values[h] + unit))
               : (1 - log_share) * paths[H + h] +
                     log_share * (design.bank.is_quick() ? typical : logs[h]) * paths[3 * H + h];
    deviations[h] = std::clamp(deviations[h], 1e-9 * std::abs(values[h]) + 1e-150, 1e120);
  }
}

void Outlook::archive(RecordArchive& record) {
  for (Index* period : {&origin, &level_since})
    record.within(*period, Frequency::kOff / 2, -Frequency::kOff / 2);
  record(age, pause, whole, counts, has_varied, least, most, log_share, highest, mean, last_value,
         lump, unit, last_error, recent_error, paths, unrest, effects, inputs);
  record.require(least <= most && (log_share == 0 || most > 0) && lump > 0);
}

}  // namespace kforward::series
