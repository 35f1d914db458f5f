// One very wide random layer of bytes, for embeddings. Only a row's direction counts, in place of
// an input scale, and the head sees only the nodes.
#pragma once

#include "kforward/features/random_nodes.hpp"
#include "kforward/kernels/vectors.hpp"

namespace kforward {

class EmbeddingNodes final : public RandomNodes {
 public:
  EmbeddingNodes(const FeatureSettings& settings, FeatureArrays arrays, Index inputs)
      : RandomNodes(settings, std::move(arrays), inputs) {
    require(has_bytes() && heads() == 1, "Embeddings take one layer of bytes.");
  }
  std::unique_ptr<FeatureMap> clone() const override {
    return std::make_unique<EmbeddingNodes>(*this);
  }

 private:
  Index direct_inputs() const override { return 0; }

  // Gives each row a mean square of 1, whatever its size. A row of zeros stays.
  void scale_inputs(const MatrixIn& rows, MatrixOut out) const override {
    const Index count = rows.cols();
    for (Index i = 0; i < rows.rows(); ++i) {
      const double *given = kernels::block_of(rows).row(i),
                   largest = kernels::largest_size(given, count);
      double* row = kernels::block_of(out).row(i);
      for (Index j = 0; j < count; ++j) row[j] = given[j] / (largest > 0 ? largest : 1.0);
      const double factor =
          largest > 0
              ? std::sqrt(static_cast<double>(first_inputs()) / kernels::dot(row, row, count))
              : 1.0;
      for (Index j = 0; j < count; ++j) row[j] *= factor;
    }
  }
};

}  // namespace kforward
