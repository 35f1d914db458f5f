// The running means of ridge/centring.hpp.
#pragma once

#include "kforward/kernels/block.hpp"

namespace kforward::kernels {

// A running mean is its origin plus its offset.
struct Mean {
  double* origin;
  double* offset;
};

// Contiguous destinations. Without an intercept, `rows` is not written, `targets` is a copy, the
// baselines are 0, and only the targets' mean moves.
struct Centred {
  double* rows;
  double* targets;
  double* baselines;
};

// Centres each row and its targets on the means before it, and then moves those by the row's share
// of the weight.
void centre_and_move(Mean features, Mean targets, const BlockIn& x, const BlockIn& y,
                     const double* shares, bool intercept, const Centred& out);

// The weights of rows that are summed, and their roots.
struct RunWeights {
  const double* weights;
  const double* roots;
  double total;   // Positive.
  double before;  // That of the mean.
};

// Moves the mean past these rows, and writes one more than them to `out`: each less their own mean,
// times its root, and then the distance between the two means, times √(total·before/(total +
// before)). Those add to a scatter matrix what the rows do (Chan, Golub and LeVeque 1979).
void centre_together(Mean mean, const BlockIn& rows, const RunWeights& weights, double* out);

void centre(const double* origin, const double* offset, const BlockIn& rows, double* out);

// Row by row, multiplies `zeros` by the factor, and adds sign·weight where the row is 0.
void count_zeros(const BlockIn& rows, const double* weights, double factor, double sign,
                 double* zeros);

}  // namespace kforward::kernels
