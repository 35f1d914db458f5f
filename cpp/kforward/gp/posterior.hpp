// What the rows say about the inducing values u = f(Z), and the distribution q that follows.
//
// A row's features are a = L⁻¹k(Z, x). With G = Σ w·aaᵀ and g = Σ w·a·y, each target has
//
//   q(L⁻¹u) = N(m, S),   S = (I + G/σ²)⁻¹,   m = Sg/σ²,
//   mean f(x) = aᵀm = k(x, Z)·α,   var f(x) = s − aᵀa + aᵀSa.
#pragma once

#include <algorithm>

#include "kforward/gp/basis.hpp"

namespace kforward::gp {

// Scaled rows, each of positive weight.
struct ScaledRows {
  // Between the inputs of neighbouring rows, from von Neumann's ratio: random pairs have a mean
  // squared gap of twice the variance.
  double serial_correlation() const;

  Matrix rows;     // n × D
  Matrix targets;  // n × m
  Vector weights;  // n
};

struct Evidence {
  Matrix gram;   // G, M × M
  Matrix cross;  // g, M × m

  // this ← keep·this + gain·other.
  void blend(double keep, double gain, const Evidence& other) {
    gram = keep * gram + gain * other.gram;
    cross = keep * cross + gain * other.cross;
  }
};

// Calls work(first, count) on a batch's rows, so few at a time that no task of a product with this
// many points runs long. A call can be interrupted only between tasks.
template <class Work>
void for_slabs(Index rows, Index points, const Work& work) {
  const Index slab = std::max<Index>(1024, (Index{1} << 22) / points);
  for (Index first = 0; first < rows; first += slab) work(first, std::min(slab, rows - first));
}

// A batch in a basis. Each row is multiplied by the root of its weight.
struct Features {
  Features(const Basis& basis, const ScaledRows& batch, Team& team);

  Matrix covariances;  // k(X, Z), n × M
  Matrix whitened;     // A, n × M
  Matrix targets;      // n × m
  Evidence evidence;   // AᵀA and Aᵀy
};

class Posterior {
 public:
  // Counts the evidence `share` times. O(M³) for each distinct noise.
  Posterior(const Basis& basis, const Evidence& evidence, double share, Team& team);

  // Conditions on one more row, a batch of one, in O(M²).
  void observe(const Basis& basis, const ScaledRows& row, Team& team);

  const Matrix& means() const { return means_; }                // m, M × m
  const Matrix& coefficients() const { return coefficients_; }  // α = L⁻ᵀm
  Matrix covariance(Index target, Team& team) const;            // S

  // var f for rows with these k(X, Z), n × m.
  Matrix variances(const Basis& basis, const Matrix& covariances, Team& team) const;

  // KL(q‖p), summed over the targets.
  double divergence() const;

 private:
  // Neighbouring targets with equal noise share S = RᵀR.
  struct Group {
    Index first;
    Index count;
    double noise;
    Matrix root;             // R
    double log_determinant;  // of S
  };

  std::vector<Group> groups_;
  bool triangular_ = true;  // Whether each R still is lower triangular.
  Matrix means_;
  Matrix coefficients_;
};

}  // namespace kforward::gp
