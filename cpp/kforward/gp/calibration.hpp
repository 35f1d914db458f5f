// The errors of a Gaussian process on rows that it had not learned, by which its deviations are
// calibrated (stats/intervals.hpp).
#pragma once

#include "kforward/gp/learner.hpp"
#include "kforward/stats/intervals.hpp"

namespace kforward::gp {

// What a learner gets wrong on a table, in its scaled units.
struct HeldOutErrors {
  HeldOutErrors(const Learner& learner, const Table& table, Team& team);

  Matrix scaled;  // n × m
  // [scores, weight]. A target that has no scale has no meaningful deviation, and scores −1.
  Matrix scores;
};

// Scores each half of the rows under a fit to the other. Each half is consecutive rows, so that a
// row of a trajectory is not judged by its neighbours.
DeviationFactors cross_validated_factors(const Settings& settings, const Stream& stream,
                                         const Call& call);

}  // namespace kforward::gp
