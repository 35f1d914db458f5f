// decoder="cosine": the class whose typical scores make the least angle with a row's.
//
// Ridge leaks a class's score into the classes that resemble it, and it leaks alike for all of that
// class's rows. So the whole vector of scores says more than its largest entry. Both vectors are
// taken relative to equal scores. The decoded score is the row's length along the class's
// direction, which ranks the classes as the angle does, and keeps the row's confidence.
#pragma once

#include "kforward/forward/head.hpp"

namespace kforward {

// Row c holds the mean score of the rows of class c, relative to the ridge's baseline. For one-hot
// targets, column c of Σ w·uvᵀ = Aθ is the weight of class c times its mean row.
Matrix class_means(const RowVector& shares, const Matrix& explained);
// θᵀAθ for a unit of weight.
Matrix explained_share(const Ridge& ridge, Team& team);
// Of the weight. A class that forgetting has all but erased counts as empty.
RowVector class_shares(const Ridge& ridge);

class CosineDecoder {
 public:
  // For the mean of these heads' scores, each times its factor.
  CosineDecoder(const std::vector<Head>& heads, const RowVector& factors, Team& team);

  // In place. A score of −∞ marks a class not yet seen, and stays.
  void decode(MatrixOut scores, Team& team) const;

  const Matrix& directions() const { return directions_; }  // A row for each class.

 private:
  Matrix directions_;
  RowVector level_;  // Equal scores for the classes that have rows.
};

}  // namespace kforward
