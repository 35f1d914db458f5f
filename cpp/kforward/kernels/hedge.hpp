// The arithmetic of forward/hedge.hpp, with all the ks of a variant side by side.
#pragma once

#include "kforward/kernels/block.hpp"
#include "kforward/kernels/forecast.hpp"

namespace kforward::kernels {

// This is a capacity: it may rise, but never fall.
constexpr Index kMostKs = 16;

constexpr double kAnyK = -1;

// Each table has a row of kMostKs for each variant, of which the first `columns` are in use.
struct HedgeTables {
  Index variants;
  Index columns;
  const double* ks;  // One row.
  const double* handicaps;
  double* penalties;
  double* weights;
  double* losses;   // Scratch.
  Index rest_from;  // The rows before which it may not rest.
};

struct HedgeCounts {
  Index memory;        // The rows in `scale`, once there are so many.
  double mean_k = 0;   // Under the weights.
  double scale = 0;    // The mixture's recent squared error.
  Index observed = 0;  // The rows in it so far.
  Index rows = 0;
  Index next_refresh = 0;  // Of the weights.
  // What the mixture has gained on plain ridge in the latest rows, relative to `scale`.
  Index trial_rows = 0;
  double gains = 0, gain_squares = 0;
  bool rests = false;
};

// The mixture's predictions (n × m) from each variant's forecast. `k` stands in every column,
// unless it is kAnyK.
void mix(const HedgeTables& tables, double k, const Forecast* forecasts, BlockOut out);

struct ScoredRows {
  BlockIn targets;
  const double* weights;
  Index unscored;         // So many first rows are only predicted.
  const double* answers;  // What the mixture had predicted, or null if that is `out`.
};

// The same, but after each row the candidates are charged for it. `ks` receives each row's mean k.
void mix_and_charge(const HedgeTables& tables, HedgeCounts& counts, double k,
                    const Forecast* forecasts, const ScoredRows& rows, double* out, double* ks);

// The steps of that, for rows that were predicted together. `losses` is a table of one row's
// squared errors, and `mixture_loss` is the mixture's.
void charge(const HedgeTables& tables, HedgeCounts& counts, double mixture_loss,
            const double* losses);
// Takes the weights from the penalties, unless it finds that the hedge should rest.
void refresh(const HedgeTables& tables, HedgeCounts& counts);
// Gives plain ridge all the weight, and the others as much of a penalty as they can have.
void prefer_ridge(const HedgeTables& tables, HedgeCounts& counts);

}  // namespace kforward::kernels
