// alpha="auto": the λ that maximises the marginal likelihood of the targets, from the state alone.
// With the noise variance integrated out, and shared by the targets, that is the minimum of
//
//     n·log(Σ residual) + log det(A/λ).
//
// A factor gives both terms at once, so each trial is one change of λ: 2d³/3 flops at the rate of
// a matrix product, which an eigendecomposition is far from reaching.
#pragma once

#include "kforward/ridge/ridge.hpp"

namespace kforward {

// Searches from `guess`, and never below `least`. Empty if the data cannot tell. A network has
// `nodes`, which come before its scaled inputs; a linear model has none.
std::optional<double> best_alpha(const Ridge& ridge, double guess, double least, Index nodes,
                                 Team& team);

// A stream chooses λ when its row count reaches these values, which double. The first grows with
// the width, so that the cost is O(d²) a row from the start.
Index last_choice_point(Index rows, Index features);  // At most `rows`, or 0.
Index next_choice_point(Index rows, Index features);  // Above `rows`.

// The geometric mean of the values above `floor`, or 0 if there are none.
double typical_value(const Vector& values, double floor);

}  // namespace kforward
