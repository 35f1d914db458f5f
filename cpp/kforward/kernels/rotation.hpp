// The square-root-free Givens rotation (Gentleman 1973), by which every ridge factor learns a row.
//
// Write A = UᵀDU with U unit upper triangular, and store S = DU, so S_jj = D_j. The targets are
// further columns of S. Pivot j takes in a row x of weight w by
//
//     p = x_j      q = p / S_jj      g = w·p
//     (x_k, S_jk) ← (x_k − q·S_jk,  S_jk + g·x_k)    for k ≥ j, both from the old values
//     w ← w · S_jj(old) / S_jj(new)
//
// That is two fused multiply-adds an entry, 2d² flops a row. On the way, Σ_j p·q is the row's
// leverage and Σ_j q·S_jy its prediction, both from before the row was learned.
//
// With kLearn false, S is only read, and what remains is forward substitution.
//
// Three kernels run these operations in loops of their own: sweep.hpp for blocks of rows, and
// narrow.hpp for a lone row and for several states side by side.
#pragma once

#include "kforward/kernels/pack.hpp"

namespace kforward::kernels {

template <bool kLearn, class V>
struct Rotation {
  EIGEN_ALWAYS_INLINE void apply(V& x, V& s) const {
    const V old = x;
    x = nmadd(q, s, old);
    if constexpr (kLearn) s = madd(g, old, s);
  }

  // In a target's column, y is left alone and the prediction is gathered. Forming it as y minus the
  // error would let the rounding of a row's own target into its prediction.
  EIGEN_ALWAYS_INLINE void apply_to_target(V y, V& prediction, V& s) const {
    const V old = prediction;
    prediction = madd(q, s, old);
    if constexpr (kLearn) s = madd(g, y - old, s);
  }

  V q, g;
};

// S_jj, as one row after another meets it.
template <class V>
struct Pivot {
  EIGEN_ALWAYS_INLINE explicit Pivot(V stored) : value(stored), reciprocal(V(1.0) / stored) {}
  EIGEN_ALWAYS_INLINE Pivot(V stored, V inverse) : value(stored), reciprocal(inverse) {}

  // The rotation for a row whose entry here is p. Learning also moves the pivot and the weight.
  template <bool kLearn, bool kPipelined = false>
  EIGEN_ALWAYS_INLINE Rotation<kLearn, V> meet(V p, V& weight) {
    const Rotation<kLearn, V> rotation{p * reciprocal, kLearn ? weight * p : V(0.0)};
    if constexpr (kLearn) {
      const V old = value;
      value = madd(rotation.g, p, old);
      if constexpr (kPipelined) {
        reciprocal = pipelined_reciprocal(value);
      } else {
        reciprocal = V(1.0) / value;
      }
      weight = weight * (old * reciprocal);
    }
    return rotation;
  }

  V value, reciprocal;
};

}  // namespace kforward::kernels
