// Learning under the robust loss: each batch is predicted, weighted by its errors (RobustWeight in
// stats/outliers.hpp), and then learned.
//
// The first rows have no errors to go by. They are held, and judged against each other; if a later
// one shows an earlier one to be an outlier, the learner starts again.
#pragma once

#include "kforward/online/labelled_rows.hpp"
#include "kforward/stats/outliers.hpp"

namespace kforward {

class RobustLoss {
 public:
  static constexpr Index kFirstRows = 16;

  RobustLoss(Index features, Index targets);

  // `used`, unless null, receives the weights that the rows are learned with, and must have those
  // of all earlier rows before it.
  void learn_batch(OnlineLearner& learner, const LabelledRows& batch, const Outputs& outputs,
                   double* used, const Call& call);

  // Whole batches, at the speed of a block: it learns them as if none had an outlier, and goes back
  // to `backup` if one had. Returns the rows that it has learned, up to the end of the first such
  // batch, or 0 if they must be learned one batch at a time.
  Index learn_run(OnlineLearner& learner, std::unique_ptr<OnlineLearner>& backup,
                  const LabelledRows& run, Outputs outputs, double* used, const Call& call);

  // For inputs that have been 0 so far.
  void add_features(Index count);
  void archive(Archive archive, Index rows_seen);

 private:
  Index targets() const { return static_cast<Index>(rules_.size()); }
  double weigh(const LabelledRows& rows, Index i, const double* forecasts);
  Vector screened(const Matrix& table) const;
  void learn_first(OnlineLearner& learner, const LabelledRows& batch, const Outputs& outputs,
                   double* used, const Call& call);

  std::vector<RobustWeight> rules_;       // One for each target.
  std::vector<RobustWeight> next_rules_;  // The same, once the rows in hand are learned.
  Matrix held_;                           // A row is [x, y, weight].
  Scratch forecasts_, weights_;
};

}  // namespace kforward
