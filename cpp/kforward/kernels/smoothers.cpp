#include "kforward/kernels/smoothers.hpp"

#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {

void smooth(const Smoothers& shape, const double* gains, Index phase, double value, double* state) {
  const Index count = shape.count, seasonal = shape.seasonal, season = shape.season;
  const double damping = shape.damping, memory = shape.memory;
  double* const seasons = state + kSmootherRows * count;
  const double* const season_gains = gains + kSmootherRows * count;
  const auto step = [=](auto v, Index k, auto expected) {
    using V = decltype(v);
    const auto own = [=](Index row) { return load<V>(state + row * count + k); };
    const auto gain = [=](Index row) { return load<V>(gains + row * count + k); };
    const V level = own(kLevel), slope = own(kSlope), drift = own(kDrift);
    const V error = V(value) - level - expected;
    store(state + kSquares * count + k,
          madd(error * error, gain(kSquares), own(kSquares) * memory));
    store(state + kLevel * count + k, madd(gain(kLevel), error, level + slope + drift));
    store(state + kSlope * count + k, madd(gain(kSlope), error, slope));
    store(state + kDrift * count + k, madd(gain(kDrift), error, drift * damping));
    return error;
  };
  for_lanes(seasonal, [=](auto v, Index k) {
    using V = decltype(v);
    const V error = step(v, k, load<V>(seasons + phase * seasonal + k));
    const double* gain = season_gains + k;
    for (const auto& [first, end] : {std::pair{phase, season}, {Index{0}, phase}}) {
      for (Index j = first; j < end; ++j, gain += seasonal) {
        double* const own = seasons + j * seasonal + k;
        store(own, madd(load<V>(gain), error, load<V>(own)));
      }
    }
  });
  for_lanes(count - seasonal, [=](auto v, Index k) { step(v, seasonal + k, decltype(v)(0.0)); });
}

}  // namespace kforward::kernels
