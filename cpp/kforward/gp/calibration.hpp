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

// Between the errors of neighbouring rows, from 0 to 1.
double serial_correlation(const Matrix& errors, Index target);

// Scores each half of a fit's rows under the evidence of the other. The halves take the rows by
// turns. Where neighbouring rows are alike, as along a trajectory, that says little about
// new rows, so the first and the last half are tried as well. The worst half decides, because the
// basis has mostly been fitted to the scored rows, which flatters it.
DeviationFactors cross_validated_factors(const Settings& settings, const Learner& fitted,
                                         const Sample& rows, const Call& call);

}  // namespace kforward::gp
