// A basis with its evidence, and the ways in which the basis may move under that evidence.
//
// One step of stochastic mirror ascent (Cheng and Boots 2016, appendix A.3) on a batch that is a
// share ρ of all rows has the closed form G ← (1 − γ)G + (γ/ρ)AᵀA, and likewise for g: that is
// Evidence::blend. The basis then climbs the batch's variational bound,
//
//   (1/ρ) Σ w·E_q log p(y | f) − KL(q‖p),
//
// and the evidence is carried into the new basis.
#pragma once

#include "kforward/gp/posterior.hpp"

namespace kforward::gp {

// For each point of a new basis, the old point that it continues, or −1 for a new point.
using Origins = std::vector<Index>;

// How the rows have moved away from the points, in a stream that forgets.
struct Drift {
  bool advances = false;      // The batch runs on beyond all points, as time does.
  std::vector<Index> remote;  // The points that lie far from the recent rows.
  double decay = 1;           // The batch discounts the evidence so far by this.
};

struct Process {
  explicit Process(Basis initial);

  // The gradient of the bound for the targets that are `counted`, with `repeats` = 1/ρ, as if all
  // rows had `share` times their weight. Derivatives in ℓ, s and σ² hold q(u) fixed. Those in Z,
  // which are scaled by ℓ, and in κ carry q as `move` does. Neither differentiates a factorisation.
  Parameters gradient(const ScaledRows& batch, const Features& features, double repeats,
                      double share, const std::vector<bool>& counted, Team& team) const;

  // Changes the basis, and re-expresses the evidence about the old f(Z) in the new one:
  //   T = L'⁻¹ k'(Z', Z) L⁻ᵀ,   G ← TGTᵀ,   g ← Tg.
  // Returns false, with nothing changed, if that fails numerically.
  bool move(Parameters to, const Origins& origins, Team& team);

  // Adds rows that the basis cannot represent to it, up to `capacity` points. With `replace`, more
  // take the places of points that their neighbours make redundant, or that the drift has left
  // behind. Returns nothing if no point changed.
  std::optional<Origins> recruit(const ScaledRows& batch, const Features& features, Index capacity,
                                 double replace, const Drift& drift, Team& team);

  Origins same_points() const;

  Basis basis;
  Evidence evidence;
};

}  // namespace kforward::gp
