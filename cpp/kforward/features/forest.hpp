// Small trees, of which only the leaves are kept. Each leaf is a step node, which is 1 in its box
// and 0 outside, so a row has one active node in each tree.
#pragma once

#include "kforward/linalg/bytes.hpp"

namespace kforward {

class Forest {
 public:
  // Split k of a tree sends the rows of one leaf that lie above a threshold to the new leaf k + 1.
  // It is a row [leaf, column, threshold] of the splits. One that names its new leaf leaves it
  // empty.
  Forest(Index leaves, Matrix splits) : leaves_(leaves), splits_(std::move(splits)) {}
  Forest() : Forest(2, Matrix(0, 3)) {}

  Index leaves() const { return leaves_; }  // Of each tree.
  Index trees() const { return splits_.rows() / (leaves_ - 1); }
  Index nodes() const { return trees() * leaves_; }

  // `out` gets each row's leaf in each tree.
  void find_leaves(const MatrixIn& rows, ByteMatrix& out) const;
  void archive(Archive archive, Index inputs);

 private:
  Index leaves_;
  Matrix splits_;
};

}  // namespace kforward
