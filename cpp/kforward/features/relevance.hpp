// Which inputs matter, and in which directions, from a sample of rows.
//
// A kernel ridge regression f is solved under a metric M, and the mean outer product of its slopes,
//
//     M ← Σ w·∇f(x)·∇f(x)ᵀ,
//
// is the next metric. Each block of the sample is solved alone, and gives its slopes and errors at
// the rows of the next block. So the cost is linear in the rows, and a metric is kept only if it
// lowers the error on rows that f has not seen. The first is the best of four: each transform, with
// all columns alike or as screening.hpp weighs them.
#pragma once

#include "kforward/features/standard_sample.hpp"
#include "kforward/features/transforms.hpp"
#include "kforward/linalg/random.hpp"

namespace kforward {

struct Relevance {
  Transform transform;
  Metric metric;     // On that transform, normalised.
  RowVector shares;  // Of each input in the squared slopes. They add up to 1.
  RowVector varies;  // 1 for a column that varies in the sample, else 0.
  Vector errors;     // Of each row, squared, from a fit that did not see it.
};

Relevance learn_relevance(const Transforms& transforms, const StandardSample& sample, bool hurried,
                          Random& random, Team& team);

}  // namespace kforward
