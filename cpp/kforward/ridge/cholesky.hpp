// Cholesky's factorisation A = RᵀR, in place in the strips in which SqrtSolver keeps its factor. A
// strip is already laid out as a matrix product wants its operand, and a wide state has no room for
// a second copy.
#pragma once

#include "kforward/base/team.hpp"

namespace kforward {

// `strips` are A's upper triangle, `triangle` of them, and then any further columns B, which become
// R⁻ᵀB. Each but the last of its kind has 32 columns; heights are multiples of 4, and widths of 8.
// Below the diagonal they are not read, and end as zeros.
//
// In single precision the products of distant rows keep seven digits, and take half the time.
// Returns false, with the strips spoiled, if A is not positive definite.
[[nodiscard]] bool factor_strips(std::vector<MatrixMap>& strips, Index triangle,
                                 Precision precision, Team& team);

}  // namespace kforward
