// alpha="auto": the λ that maximises the marginal likelihood of the targets, from the state alone.
// With the noise variance integrated out, and shared by the targets, that is the minimum of
//
//     n·log(Σ residual) + log det(A/λ).
//
// A factor gives both terms at once, so each trial is one factorisation: d³/3 flops at the rate of
// a matrix product, which an eigendecomposition is far from reaching.
//
// Under forgetting, n is the effective count of rows, and the state's inflation only adds a
// constant.
#pragma once

#include "kforward/ridge/ridge.hpp"

namespace kforward {

// Searches from `guess`, and never below `least`. Empty if the data cannot tell. A network has
// `nodes`, which come before its scaled inputs; a linear model has none.
std::optional<double> best_alpha(const Ridge& ridge, double guess, double least, Index nodes,
                                 Team& team);

// λ for a layer too wide to factor more than once: a share of the squared distance of a row
// from the mean, which is a Gaussian process's ratio of noise to signal. It is rounded to a power
// of two, so that it seldom changes. Empty if the rows do not differ.
std::optional<double> alpha_by_scatter(double scatter, double degrees_of_freedom);

// The counts of rows at which a stream chooses λ. They double, from a first that grows with the
// width, so that the cost is O(d²) a row from the start. A state that forgets must go on choosing,
// so its points come evenly once they are as far apart as its memory is long, and 32d rows.
class ChoicePoints {
 public:
  ChoicePoints(Index features, double forgetting);

  Index last(Index rows) const;  // At most `rows`, or 0.
  Index next(Index rows) const;  // Above `rows`.

 private:
  Index first_;
  Index widest_gap_;
};

// Whether λ, and not the data, decides coefficients that 20 rows a feature or more have shown to
// matter. It costs O(d²).
bool prior_decides(const Ridge& ridge, Team& team);

// The geometric mean of the values above `floor`, or 0 if there are none.
double typical_value(const Vector& values, double floor);

}  // namespace kforward
