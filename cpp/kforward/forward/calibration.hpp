// What the sharpness of a classifier's link (stats/probabilities.hpp) is found from.
//
// A ridge state gives each class's mean score and the pooled covariance of the scores on the
// training rows. Inflating both by 1/(1 − df/n) approximates them on new rows.
#pragma once

#include <vector>

#include "kforward/forward/decoder.hpp"
#include "kforward/stats/probabilities.hpp"

namespace kforward {

// Of the mean of these heads' scores, each times its factor, and then decoded if need be.
ScoreDistribution score_distribution(const std::vector<Head>& heads, const RowVector& factors,
                                     const Decoder* decoder, Team& team);

// Likewise, for targets that are tags.
TagLevels tag_levels(const std::vector<Head>& heads, const RowVector& factors, Team& team);

// Finding the sharpness costs as much as hundreds of narrow rows, and one row hardly moves it. So a
// linear model that learns row by row keeps its scores' distribution until its rows have grown by a
// quarter, or those of a class have doubled. That is part of its state, whether or not anyone asks
// for probabilities, since asking must change nothing.
class KeptScores {
 public:
  explicit KeptScores(Index classes) : room_(RowVector::Zero(classes)) {}

  bool holds() const { return rows_left_ > 0; }
  double sharpness(SimulatedSharpness& simulation, Team& team) const;
  // How many of these rows can be predicted before the sharpness may change.
  Index steady_rows(const Batch& rows) const;

  // Call once the head has learned rows that were no more than those.
  void follow(const Batch& rows, const Head& head, const RowVector& class_counts, Team& team);
  void drop() { rows_left_ = age_ = 0; }
  void select_targets(const Selection& selection);
  void archive(Archive archive);

 private:
  ScoreDistribution scores_;
  mutable std::optional<double> sharpness_;
  RowVector room_;  // The rows that each class may still have.
  Index rows_left_ = 0;
  Index age_ = 0;  // The rows since scores were last kept, or since the stream went row by row.
};

}  // namespace kforward
