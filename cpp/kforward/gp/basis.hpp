// The inducing functions of a sparse Gaussian process, and their kernel.
//
// With z = Z/ℓ, squared relative widths b = exp(2κ) and V = bᵢ + bⱼ, two functions covary by
//
//   k = s · Π_d (2√(bᵢbⱼ)/V)^½ · exp(−(zᵢ − zⱼ)²/V).
//
// A data row has b = 1. So has every inducing point unless the basis is multi-scale, and k is then
// the squared-exponential ARD kernel. Distances are summed directly: the usual |x|² + |z|² − 2xz
// would lose its digits on rows far from the centre.
#pragma once

#include <optional>

#include "kforward/base/team.hpp"
#include "kforward/base/types.hpp"
#include "kforward/kernels/gaussians.hpp"

namespace kforward::gp {

// For M inducing points, D inputs and m targets. A gradient has the same shape.
struct Parameters {
  Matrix points;          // Z, M × D
  Matrix log_widths;      // κ, M × D; M × 0 unless the basis is multi-scale
  RowVector log_lengths;  // log ℓ, D
  double log_signal = 0;  // log s
  RowVector log_noises;   // log σ², m

  bool multiscale() const { return log_widths.cols() > 0; }
  bool finite() const;
  Parameters zeros() const;
  void add_features(Index count);  // With zeros.
};

class Basis {
 public:
  // Nothing if K = k(Z, Z) + jitter·s·I = LLᵀ cannot be factored.
  static std::optional<Basis> make(Parameters parameters, double jitter, Team& team);

  const Parameters& parameters() const { return parameters_; }
  Index size() const { return parameters_.points.rows(); }
  double signal() const { return signal_; }
  double jitter() const { return jitter_; }
  const Matrix& gram() const { return gram_; }          // K
  const Matrix& whitener() const { return whitener_; }  // L⁻¹

  Matrix scaled(Matrix rows) const;  // By 1/ℓ.
  // k(X, Z), n × M.
  Matrix covariances(const MatrixIn& rows, Team& team) const;
  // The same for the inducing functions of `other`, under this basis's ℓ and s.
  Matrix covariances(const Parameters& other, Team& team) const;

  // Adds Σ H∘∂log k(X, Z) to `gradient`, for H of n × M. The derivative in Z is scaled by ℓ.
  void add_row_slopes(const MatrixIn& rows, const Matrix& h, Parameters& gradient,
                      Team& team) const;
  // The same for k(Z, Z). Column i of `moving` weighs the derivatives in Zᵢ and κᵢ, with the other
  // argument held still; `shared` weighs those in log ℓ and log s.
  void add_gram_slopes(const Matrix& moving, const Matrix& shared, Parameters& gradient,
                       Team& team) const;

 private:
  Basis(Parameters parameters, double jitter);

  kernels::Gaussians functions() const;
  Matrix covariances(const MatrixIn& rows, kernels::BlockIn widths, Team& team) const;
  std::pair<Matrix, Matrix> gap_moments(const Matrix& rows, const Matrix& h, const Matrix& g,
                                        Team& team) const;

  Parameters parameters_;
  double jitter_;
  double signal_;
  RowVector inverse_lengths_;
  // D × M, so that the loops over inducing points are contiguous.
  Matrix centres_;         // z
  Matrix widths_;          // b
  Matrix precisions_;      // 1/(b + 1)
  RowVector log_heights_;  // log of the product in k, against a data row
  Matrix gram_;
  Matrix whitener_;
};

}  // namespace kforward::gp
