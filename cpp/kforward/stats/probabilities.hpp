// Class probabilities from least-squares scores: a softmax, with one number, its sharpness γ, to
// calibrate. There are three ways to γ, for three kinds of evidence.
//
//   SimulatedSharpness     the moments of the scores. A ridge state gives them, even if its rows
//                          were summed, merged or unlearned and never predicted.
//   sharpness_from_brier   an estimate of the error on new rows. It is for nodes that all but
//                          interpolate their rows, whose moments would make γ far too large.
//   OnlineSharpness        forecasts and their labels. It alone follows drift, but it needs every
//                          row to have been predicted.
//
// The first two are for apply_link().
#pragma once

#include "kforward/base/records.hpp"
#include "kforward/base/team.hpp"

namespace kforward {

// p ∝ exp(γ·score), in place. A score of −∞ marks a class not yet seen, which gets probability 0.
void softmax(double* scores, Index classes, double sharpness = 1);
// Likewise p ∝ positive(score)^γ in each row, where positive() is near the score itself if that is
// large.
void apply_link(MatrixMap scores, double sharpness);

// Class c has shares[c] of the rows, with scores of the mean means.row(c) and the covariance
// root·rootᵀ. It is empty if nothing is known.
struct ScoreDistribution {
  RowVector shares;
  Matrix means, root;
};

// It keeps what the last call can spare the next, which changes no result.
class SimulatedSharpness {
 public:
  // The γ on a fixed grid under which simulated rows are likeliest.
  double find(const ScoreDistribution& scores, Team& team);

 private:
  const Matrix& noise(Index classes);
  double likeliest(const Matrix& logits, double own);

  Matrix noise_;          // A column for each simulated row.
  int last_cell_ = 2400;  // Where γ is about 2.
};

// γ = 1.125·m^0.38·exp(−1.1·B) for m classes with these shares, and a Brier score B. The three
// numbers minimise the log loss on held-out rows of 24 tables.
double sharpness_from_brier(const RowVector& shares, double brier);

// The γ of a plain softmax, which follows the likelihood of recent labels by one Newton step a row.
class OnlineSharpness {
 public:
  double value() const { return sharpness_; }
  // Returns the probability that the label had.
  double learn(const double* scores, Index classes, Index label);
  void archive(RecordArchive& record) { record(sharpness_, curvature_); }

 private:
  double sharpness_ = 2;
  double curvature_ = 0;
};

}  // namespace kforward
