// The latest window of a stream: the tree of tree.hpp with a single lane. All of it is a cache,
// which depends on the rows and their positions alone.
//
// *Indicators* are the features that an encoder makes of categories and dates. They add up to the
// intercept, and some are absent from a window. So they get a penalty of 10⁻¹⁰ of the window's
// weight, which picks the least of the equally good solutions and changes no fitted value.
#pragma once

#include <memory>

#include "kforward/kernels/block.hpp"
#include "kforward/kernels/rolling/record.hpp"

namespace kforward::rolling {

class LatestWindow {
 public:
  LatestWindow(Index features, Index targets, bool intercept, std::vector<Index> indicators);
  LatestWindow(const LatestWindow& other);
  LatestWindow& operator=(const LatestWindow& other);
  ~LatestWindow();

  // Each is about the window that ends after `seen` rows, of which there is at least one.
  // `noise` may be null. It gets each target's deviation for a row of weight 1, which is exactly 0
  // for a constant target, and then the result has meaning.
  struct Spread {
    double leverage;     // The variance of the fit at x, for a unit of that noise.
    double mean_weight;  // A factor knows it only if it has an intercept, and otherwise this is 0.
    double rows;
  };
  Spread predict(const Series& series, Index seen, const double* x, double* values, double* noise);
  // A Record for each target.
  void describe(const Series& series, Index seen, bool with_errors, double* records);

  // A window with no start needs nothing of its first chunks but their factor. After pass(), their
  // rows can go. beginning() exposes that factor for saving and loading: its first number counts
  // its rows.
  void pass(const Series& series, Index chunks);
  kernels::BlockOut beginning(Index chunks);
  // With only that factor, and with more indicators, which have been 0 in every row so far.
  LatestWindow widened(Index count, Index chunks);

 private:
  struct Cache;  // Its layout depends on the instruction set.
  std::unique_ptr<Cache> cache_;
};

}  // namespace kforward::rolling
