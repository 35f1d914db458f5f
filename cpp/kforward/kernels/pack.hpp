// The SIMD type: a number in each lane of a vector register. Much of this folder is written for a
// type V that is either a Pack or a plain double, so each operation has both forms.
//
// Only the .cpp files of this folder may include it.
#pragma once

// The rest of the library has its own Eigen, compiled for the oldest processors. Under one name the
// linker would take the two for the same, and mix them.
#define Eigen KernelEigen
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "kforward/kernels/block.hpp"

#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wignored-attributes"  // For any register type in a template.
#endif

namespace kforward::kernels {

namespace simd = Eigen::internal;

template <class Scalar>
struct PackOf {
  using Packet = typename simd::packet_traits<Scalar>::type;
  static constexpr Index kSize = simd::packet_traits<Scalar>::size;

  PackOf() = default;
  EIGEN_ALWAYS_INLINE PackOf(Scalar value) : packet(simd::pset1<Packet>(value)) {}
  static EIGEN_ALWAYS_INLINE PackOf of(Packet packet) {
    PackOf pack;
    pack.packet = packet;
    return pack;
  }

  friend EIGEN_ALWAYS_INLINE PackOf operator+(PackOf a, PackOf b) {
    return of(simd::padd(a.packet, b.packet));
  }
  friend EIGEN_ALWAYS_INLINE PackOf operator-(PackOf a, PackOf b) {
    return of(simd::psub(a.packet, b.packet));
  }
  friend EIGEN_ALWAYS_INLINE PackOf operator*(PackOf a, PackOf b) {
    return of(simd::pmul(a.packet, b.packet));
  }
  friend EIGEN_ALWAYS_INLINE PackOf operator/(PackOf a, PackOf b) {
    return of(simd::pdiv(a.packet, b.packet));
  }
  // c + a·b and c − a·b
  friend EIGEN_ALWAYS_INLINE PackOf madd(PackOf a, PackOf b, PackOf c) {
    return of(simd::pmadd(a.packet, b.packet, c.packet));
  }
  friend EIGEN_ALWAYS_INLINE PackOf nmadd(PackOf a, PackOf b, PackOf c) {
#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
    return of(simd::pnmadd(a.packet, b.packet, c.packet));
#else
    return of(simd::pmadd(simd::pnegate(a.packet), b.packet, c.packet));
#endif
  }

  Packet packet;
};

using Pack = PackOf<double>;

EIGEN_ALWAYS_INLINE double madd(double a, double b, double c) { return c + a * b; }
EIGEN_ALWAYS_INLINE double nmadd(double a, double b, double c) { return c - a * b; }

template <class V>
constexpr int kLanes = sizeof(V) / sizeof(double);

// Neither needs aligned memory.
template <class V, class Scalar>
EIGEN_ALWAYS_INLINE V load(const Scalar* from) {
  if constexpr (std::is_same_v<V, Scalar>) {
    return *from;
  } else {
    return V::of(simd::ploadu<typename V::Packet>(from));
  }
}
// As many doubles as V holds, from numbers of either precision.
template <class V, class Scalar>
EIGEN_ALWAYS_INLINE V widened(const Scalar* from) {
  if constexpr (std::is_same_v<Scalar, double>) {
    return load<V>(from);
  } else if constexpr (std::is_same_v<V, double>) {
    return *from;
  } else {
#if defined(EIGEN_VECTORIZE_AVX512)
    return V::of(_mm512_cvtps_pd(_mm256_loadu_ps(from)));
#elif defined(EIGEN_VECTORIZE_AVX)
    return V::of(_mm256_cvtps_pd(_mm_loadu_ps(from)));
#else
    double values[V::kSize];
    std::copy_n(from, V::kSize, values);
    return load<V>(values);
#endif
  }
}
template <class Scalar>
EIGEN_ALWAYS_INLINE void store(Scalar* to, PackOf<Scalar> value) {
  simd::pstoreu(to, value.packet);
}
EIGEN_ALWAYS_INLINE void store(double* to, double value) { *to = value; }

template <class V>
double& lane(V& value, Index which) {
  return reinterpret_cast<double*>(&value)[which];
}
template <class V>
double lane(const V& value, Index which) {
  return reinterpret_cast<const double*>(&value)[which];
}

// GCC drops calls of Eigen's wrapper, as having no effect. The locality is 3 for L1 and 2 for L2.
template <int kLocality = 3>
EIGEN_ALWAYS_INLINE void prefetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address, 0, kLocality);
#endif
}

inline double size_of(double a) { return std::abs(a); }
inline Pack size_of(Pack a) { return Pack::of(simd::pabs(a.packet)); }

inline double root(double a) { return std::sqrt(a); }
inline Pack root(Pack a) {
#ifdef EIGEN_VECTORIZE_AVX512  // Eigen's own is an approximation, and no quicker.
  return Pack::of(_mm512_sqrt_pd(a.packet));
#else
  return Pack::of(simd::psqrt(a.packet));
#endif
}

// 1/a where many are wanted at once, since a divider takes 16 cycles for each. Two of Newton's
// steps reach the last bit, and a third rounds it as division would.
EIGEN_ALWAYS_INLINE Pack pipelined_reciprocal(Pack a) {
#ifdef EIGEN_VECTORIZE_AVX512
  Pack guess = Pack::of(_mm512_rcp14_pd(a.packet));
  for (int step = 0; step < 3; ++step) guess = madd(guess, nmadd(a, guess, 1.0), guess);
  return guess;
#else
  return Pack(1.0) / a;
#endif
}

// a < b ? yes : no, which is `no` if either is NaN.
inline double if_less(double a, double b, double yes, double no) { return a < b ? yes : no; }
inline Pack if_less(Pack a, Pack b, Pack yes, Pack no) {
#ifdef EIGEN_VECTORIZE_AVX512  // Eigen would take the mask through a vector and back.
  return Pack::of(_mm512_mask_blend_pd(_mm512_cmp_pd_mask(a.packet, b.packet, _CMP_LT_OQ),
                                       no.packet, yes.packet));
#else
  return Pack::of(simd::pselect(simd::pcmp_lt(a.packet, b.packet), yes.packet, no.packet));
#endif
}

inline bool any_less(double a, double b) { return a < b; }
inline bool any_less(Pack a, Pack b) {
#ifdef EIGEN_VECTORIZE_AVX512
  return _mm512_cmp_pd_mask(a.packet, b.packet, _CMP_LT_OQ) != 0;
#else
  return simd::predux(if_less(a, b, 1.0, 0.0).packet) > 0;
#endif
}

template <class V>
V lesser(V a, V b) {
  return if_less(a, b, a, b);
}
template <class V>
V greater(V a, V b) {
  return if_less(a, b, b, a);
}

inline double total(double a) { return a; }
inline double total(Pack a) { return simd::predux(a.packet); }

inline double greatest(double a) { return a; }
inline double greatest(Pack a) { return simd::predux_max(a.packet); }

// Calls work(V(), i) for i = 0, …, count − 1: a Pack at a time, and then one by one.
template <class Work>
EIGEN_ALWAYS_INLINE void for_lanes(Index count, const Work& work) {
  Index i = 0;
  for (; i + Pack::kSize <= count; i += Pack::kSize) work(Pack(), i);
  for (; i < count; ++i) work(0.0, i);
}

// An array of zeros that is indexed, like everything else, by a signed number.
template <class Value>
class Buffer {
 public:
  explicit Buffer(Index size = 0) : values_(static_cast<std::size_t>(size), Value{}) {}

  Value* data() { return values_.data(); }
  const Value* data() const { return values_.data(); }
  Value& operator[](Index at) { return data()[at]; }
  const Value& operator[](Index at) const { return data()[at]; }

 private:
  std::vector<Value> values_;
};

// Aligned memory with no initial values, which is on the stack if it is small.
template <class Scalar>
class Workspace {
 public:
  explicit Workspace(Index size)
      : heap_(size > kSmall ? new Line[static_cast<std::size_t>(size / kInLine + 1)] : nullptr) {}

  Scalar* data() { return heap_ ? reinterpret_cast<Scalar*>(heap_.get()) : stack_; }
  const Scalar* data() const { return const_cast<Workspace*>(this)->data(); }

 private:
  static constexpr Index kSmall = 2048;
  static constexpr Index kInLine = 64 / sizeof(Scalar);
  struct alignas(64) Line {
    Scalar values[kInLine];
  };

  alignas(64) Scalar stack_[kSmall];
  std::unique_ptr<Line[]> heap_;
};

}  // namespace kforward::kernels
