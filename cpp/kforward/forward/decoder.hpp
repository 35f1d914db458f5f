// decoder="cosine": the class whose typical scores make the least angle with a row's.
//
// Ridge leaks a class's score into the classes that resemble it, and it leaks alike for all of that
// class's rows. So the whole vector of scores says more than its largest entry. Both vectors are
// taken relative to equal scores. The decoded score is the row's length along the class's
// direction, which ranks the classes as the angle does, and keeps the row's confidence.
//
// Least squares gives a class of few rows small scores, even on its own rows. To rebalance, each
// class's score is divided by the root of its count n: by n^0.3 before the angles are taken, in a
// row and in the typical ones, and by n^0.2 after. That split was best on held-out rows.
#pragma once

#include "kforward/forward/head.hpp"

namespace kforward {

// Row c holds the mean score of the rows of class c, relative to the ridge's baseline. For one-hot
// targets, column c of Σ w·uvᵀ = Aθ is the weight of class c times its mean row.
Matrix class_means(const RowVector& shares, const Matrix& explained);
// θᵀAθ for a unit of weight.
Matrix explained_share(const Ridge& ridge, Team& team,
                       Solver::Entries entries = Solver::Entries::kAll);
// Of the weight. A class that forgetting has all but erased counts as empty.
RowVector class_shares(const Ridge& ridge);

struct ClassSizes {
  const RowVector& counts;
  // Factors on the classes' probabilities, which reach the scores by their cube root, as suits
  // kSharpestOnEmbeddings. There may be none.
  const RowVector& boosts;
};

// For each tag, its mean score on new rows that have it and on those that lack it, and its share.
struct TagLevels {
  RowVector present, absent, shares;
};

class Decoder {
 public:
  // For the mean of these heads' scores, each times its factor. It takes the angles if `cosine`.
  Decoder(const std::vector<Head>& heads, const RowVector& factors, const ClassSizes& sizes,
          bool rebalances, bool cosine, Team& team);
  Decoder(Index targets, bool are_tags);  // To load into.
  // It gives each tag's log-odds, which are 0 at its threshold.
  static Decoder for_tags(const TagLevels& levels);

  // In place. A score of −∞ marks a class not yet seen, and stays.
  void decode(MatrixOut scores, Team& team) const;
  // After that, and after calibration, which would undo a part of it.
  void boost(MatrixOut scores) const;

  const Matrix& directions() const { return directions_; }  // A row for each class.
  // The mean score of a class on its own rows, before decoding; 1 without the angles.
  double typical(Index c) const { return typical_[c]; }
  bool rebalances() const { return rebalances_; }
  void archive(Archive archive);

 private:
  Matrix directions_;  // Tags do not mix, so they have only its diagonal, as one row.
  RowVector offsets_;  // The decoded scores are scores·directionsᵀ + offsets.
  RowVector boosts_, typical_;
  bool rebalances_ = false;
};

}  // namespace kforward
