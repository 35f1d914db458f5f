// Cholesky's factorisation A = RᵀR, in place, since a wide state has no room for a second copy.
#pragma once

#include "kforward/base/team.hpp"
#include "kforward/kernels/strips.hpp"

namespace kforward::kernels {

// The features' strips hold A's upper triangle, and the targets' any further columns B, which
// become R⁻ᵀB. Below the diagonal they are not read, and end as zeros.
//
// In single precision the products of distant rows keep seven digits, and take half the time. As
// shorts they keep four, and take half of that, on processors that multiply such integers quickly.
// Returns false, with the strips spoiled, if A is not positive definite.
[[nodiscard]] bool cholesky(const Strips& strips, Precision precision, Team& team);

}  // namespace kforward::kernels
