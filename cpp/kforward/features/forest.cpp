#include "kforward/features/forest.hpp"

#include "kforward/kernels/steps.hpp"

namespace kforward {

void Forest::find_leaves(const MatrixIn& rows, ByteMatrix& out) const {
  out.resize(rows.rows(), trees());
  kernels::find_leaves(kernels::block_of(splits_), kernels::block_of(rows), kernels::block_of(out));
}

void Forest::archive(Archive archive, Index inputs) {
  archive.count("leaves", leaves_, kLargestByte);
  archive.rows("splits", splits_);
  bool fits = leaves_ > 1 && splits_.rows() % (leaves_ - 1) == 0;
  for (Index i = 0; fits && i < splits_.rows(); ++i)
    fits =
        Archive::is_count(splits_(i, 0), leaves_) && Archive::is_count(splits_(i, 1), inputs - 1);
  archive.require(fits, "splits", "is inconsistent");
}

}  // namespace kforward
