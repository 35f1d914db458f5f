#include "kforward/kernels/hedge.hpp"

#include <utility>

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {
namespace {

// Of one row's squared error to the recent one.
constexpr double kLargestRatio = 25;
// A candidate is never more than this far behind, so it can take over soon after a change.
constexpr double kLargestLag = 20;
// The exponentials cost more than a narrow row does, so they are taken at every row only while the
// weights still move fast.
constexpr Index kEarlyRows = 256;

// Σ term(column), a pack of columns at a time.
template <class Term>
EIGEN_ALWAYS_INLINE double sum_columns(const Term& term, Index count = kMostKs) {
  Pack sum = term(0);
  for (Index c = Pack::kSize; c < count; c += Pack::kSize) sum = sum + term(c);
  return simd::predux(sum.packet);
}

// V is a Pack for the ks of the grid, and a double for one k. With a target, it fills the losses.
template <class V, bool kScores>
EIGEN_ALWAYS_INLINE void mix_row(const HedgeTables& tables, const double* ks,
                                 const Forecast* forecasts, Index i, Index m, const double* target,
                                 double weight, double* out) {
  constexpr bool kOneK = std::is_same_v<V, double>;
  constexpr Index kCount = kOneK ? 1 : kMostKs / Pack::kSize;
  for (Index s = 0; s < tables.variants; ++s) {
    const double* const weights = tables.weights + s * kMostKs;
    const double *baseline = forecasts[s].baseline + i * m, *signal = forecasts[s].signal + i * m;
    const V leverage = forecasts[s].leverage[i], one = 1.0;
    V shrinks[kCount];
    for (Index c = 0; c < kCount; ++c) {
      shrinks[c] = one / madd(leverage, load<V>(ks + c * Pack::kSize), one);
    }
    const auto weights_at = [&](Index c) { return load<Pack>(weights + c); };
    const double share = tables.variants == 1 ? 1.0 : sum_columns(weights_at);
    double shrink;
    if constexpr (kOneK) {
      shrink = share * shrinks[0];
    } else {
      shrink = sum_columns([&](Index c) { return weights_at(c) * shrinks[c / Pack::kSize]; });
    }
    // A candidate's error is ridge's plus (1 − its shrinkage)·signal.
    double errors = 0, crossed = 0, signals = 0;
    for (Index j = 0; j < m; ++j) {
      const double part = share * baseline[j] + shrink * signal[j];
      out[j] = s == 0 ? part : out[j] + part;
      if constexpr (kScores) {
        const double error = target[j] - baseline[j] - signal[j];
        errors += error * error;
        crossed += error * signal[j];
        signals += signal[j] * signal[j];
      }
    }
    for (Index c = 0; kScores && c < kMostKs / Pack::kSize; ++c) {
      const V cut = one - shrinks[kOneK ? 0 : c];
      const V loss = V(weight) * madd(cut, madd(cut, V(signals), V(2 * crossed)), V(errors));
      store(tables.losses + s * kMostKs + c * Pack::kSize, Pack(loss));
    }
  }
}

template <class V>
void mix_and_charge_rows(const HedgeTables& tables, HedgeCounts& counts, double k,
                         const Forecast* forecasts, const ScoredRows& rows, double* out,
                         double* ks) {
  const Index m = rows.targets.cols;
  for (Index i = 0; i < rows.targets.rows; ++i, out += m) {
    const double *target = rows.targets.row(i), weight = rows.weights[i];
    mix_row<V, true>(tables, k == kAnyK ? tables.ks : &k, forecasts, i, m, target, weight, out);
    ks[i] = k == kAnyK ? counts.mean_k : k;
    if (weight == 0 || i < rows.unscored || (counts.rests && k == kAnyK)) continue;
    const double* answer = rows.answers ? rows.answers + i * m : out;
    double loss = 0;
    for (Index j = 0; j < m; ++j) loss += (target[j] - answer[j]) * (target[j] - answer[j]);
    charge(tables, counts, weight * loss, tables.losses);
    if (counts.rows >= counts.next_refresh) refresh(tables, counts);
  }
}

// A trial is the later half of the rows so far, since the first rows gain most. It passes if the
// mean gain and its standard error together are under 1% of the squared error.
bool gains_nothing(const HedgeTables& tables, HedgeCounts& counts) {
  if (counts.trial_rows < std::clamp<Index>(counts.rows / 2, 128, 4096)) return false;
  const auto rows = static_cast<double>(std::exchange(counts.trial_rows, 0));
  const double gains = std::exchange(counts.gains, 0),
               squares = std::exchange(counts.gain_squares, 0);
  return counts.rows >= tables.rest_from &&
         gains + std::sqrt(std::max(0.0, squares - gains * gains / rows)) < 0.01 * rows;
}

}  // namespace

void mix(const HedgeTables& tables, double k, const Forecast* forecasts, BlockOut out) {
  const Index m = out.cols;
  if (k != kAnyK && tables.variants == 1) {  // One candidate.
    const auto [baseline, signal, leverage] = *forecasts;
    for (Index i = 0; i < out.rows; ++i) {
      const double shrink = 1 / (1 + leverage[i] * k);
      for (Index at = i * m; at < (i + 1) * m; ++at)
        out.data[at] = baseline[at] + shrink * signal[at];
    }
    return;
  }
  for (Index i = 0; i < out.rows; ++i) {
    if (k != kAnyK) {
      mix_row<double, false>(tables, &k, forecasts, i, m, nullptr, 0, out.row(i));
    } else {
      mix_row<Pack, false>(tables, tables.ks, forecasts, i, m, nullptr, 0, out.row(i));
    }
  }
}

void mix_and_charge(const HedgeTables& tables, HedgeCounts& counts, double k,
                    const Forecast* forecasts, const ScoredRows& rows, double* out, double* ks) {
  const auto run = k != kAnyK ? mix_and_charge_rows<double> : mix_and_charge_rows<Pack>;
  run(tables, counts, k, forecasts, rows, out, ks);
}

void charge(const HedgeTables& tables, HedgeCounts& counts, double mixture_loss,
            const double* losses) {
  double scale = counts.scale;
  const double cap = scale > 0 ? kLargestRatio * scale : 1e300;
  mixture_loss = std::min(mixture_loss, cap);
  counts.observed = std::min(counts.observed + 1, counts.memory);
  scale += (std::min(mixture_loss, 1e300) - scale) * (1.0 / static_cast<double>(counts.observed));
  counts.scale = scale;
  ++counts.rows;
  ++counts.trial_rows;
  if (!(scale > 1e-290)) return;
  const Pack rate = 0.5 / scale, most = 0.5 * kLargestRatio;
  const double gain = (std::min(*losses, cap) - mixture_loss) * (2 * lane(rate, 0));
  counts.gains += gain;
  counts.gain_squares += gain * gain;
  double* const penalties = tables.penalties;
  for (Index at = 0, end = tables.variants * kMostKs; at < end; at += Pack::kSize) {
    store(penalties + at,
          load<Pack>(penalties + at) + lesser(rate * load<Pack>(losses + at), most));
  }
}

void prefer_ridge(const HedgeTables& tables, HedgeCounts& counts) {
  for (Index at = 0; at < tables.variants * kMostKs; ++at) {
    tables.penalties[at] = at == 0 ? 0.0 : tables.handicaps[at] + kLargestLag;
    tables.weights[at] = at == 0 ? 1.0 : 0.0;
  }
  counts.mean_k = 0;
}

void refresh(const HedgeTables& tables, HedgeCounts& counts) {
  counts.rests = gains_nothing(tables, counts) || counts.rests;
  if (counts.rests) return prefer_ridge(tables, counts);
  const Index size = tables.variants * kMostKs;
  double *const penalties = tables.penalties, *const weights = tables.weights;
  const auto fill_unused = [&](double* table, double value) {
    for (Index at = 0; at < size; at += kMostKs) {
      std::fill(table + at + tables.columns, table + at + kMostKs, value);
    }
  };
  fill_unused(penalties, kLargestValue);
  Pack least = kLargestValue;
  for (Index at = 0; at < size; at += Pack::kSize)
    least = lesser(least, load<Pack>(penalties + at));
  least = simd::predux_min(least.packet);
  for (Index at = 0; at < size; at += Pack::kSize) {
    const Pack own =
        lesser(load<Pack>(penalties + at) - least, load<Pack>(tables.handicaps + at) + kLargestLag);
    store(penalties + at, own);
    store(weights + at, Pack(0.0) - own);
  }
  exp(weights, size);
  fill_unused(weights, 0);
  const Pack share = 1 / sum_columns([&](Index at) { return load<Pack>(weights + at); }, size);
  counts.mean_k = sum_columns(
      [&](Index at) {
        const Pack weight = load<Pack>(weights + at) * share;
        store(weights + at, weight);
        return weight * load<Pack>(tables.ks + at % kMostKs);
      },
      size);
  counts.next_refresh = counts.rows + (counts.rows < kEarlyRows ? 1 : tables.variants > 1 ? 8 : 32);
}

}  // namespace kforward::kernels
