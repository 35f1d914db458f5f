// One number of several windows at once, each in a lane of a vector register. The code of this
// folder is written for a type V that is either a Pack or, for a single window, a double.
#pragma once

#include <cmath>

#include "kforward/base/types.hpp"

namespace kforward::rolling {

struct Pack {
  using Packet = Eigen::internal::packet_traits<double>::type;

  Pack() = default;
  Pack(double value) : packet(Eigen::internal::pset1<Packet>(value)) {}
  static Pack of(Packet packet) {
    Pack pack;
    pack.packet = packet;
    return pack;
  }

  Packet packet;
};

template <class V>
constexpr int kLanes = sizeof(V) / sizeof(double);

template <class V>
double& lane(V& value, int which) {
  return reinterpret_cast<double*>(&value)[which];
}
template <class V>
double lane(const V& value, int which) {
  return reinterpret_cast<const double*>(&value)[which];
}

// Positions and counts are held in lanes too, where they are exact.
template <class V>
Index place(const V& value, int which) {
  return static_cast<Index>(lane(value, which));
}
constexpr double real(Index whole) { return static_cast<double>(whole); }

inline Pack operator+(Pack a, Pack b) {
  return Pack::of(Eigen::internal::padd(a.packet, b.packet));
}
inline Pack operator-(Pack a, Pack b) {
  return Pack::of(Eigen::internal::psub(a.packet, b.packet));
}
inline Pack operator*(Pack a, Pack b) {
  return Pack::of(Eigen::internal::pmul(a.packet, b.packet));
}
inline Pack operator/(Pack a, Pack b) {
  return Pack::of(Eigen::internal::pdiv(a.packet, b.packet));
}

// a·b + c
inline double madd(double a, double b, double c) { return a * b + c; }
inline Pack madd(Pack a, Pack b, Pack c) {
  return Pack::of(Eigen::internal::pmadd(a.packet, b.packet, c.packet));
}

inline double root(double a) { return std::sqrt(a); }
inline Pack root(Pack a) {
#ifdef EIGEN_VECTORIZE_AVX512  // Eigen's own is an approximation, and no quicker.
  return Pack::of(_mm512_sqrt_pd(a.packet));
#else
  return Pack::of(Eigen::internal::psqrt(a.packet));
#endif
}

// a < b ? yes : no, which is `no` if either is NaN.
inline double if_less(double a, double b, double yes, double no) { return a < b ? yes : no; }
inline Pack if_less(Pack a, Pack b, Pack yes, Pack no) {
#ifdef EIGEN_VECTORIZE_AVX512  // Eigen would take the mask through a vector and back.
  return Pack::of(_mm512_mask_blend_pd(_mm512_cmp_pd_mask(a.packet, b.packet, _CMP_LT_OQ),
                                       no.packet, yes.packet));
#else
  return Pack::of(Eigen::internal::pselect(Eigen::internal::pcmp_lt(a.packet, b.packet), yes.packet,
                                           no.packet));
#endif
}

inline bool any_less(double a, double b) { return a < b; }
inline bool any_less(Pack a, Pack b) {
#ifdef EIGEN_VECTORIZE_AVX512
  return _mm512_cmp_pd_mask(a.packet, b.packet, _CMP_LT_OQ) != 0;
#else
  return Eigen::internal::predux(if_less(a, b, 1.0, 0.0).packet) > 0;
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

inline double greatest(double a) { return a; }
inline double greatest(Pack a) { return Eigen::internal::predux_max(a.packet); }

// An array that is indexed, like everything else, by a signed number.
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

}  // namespace kforward::rolling
