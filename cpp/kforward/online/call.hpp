// The terms in which every learner is called. bindings/learner.hpp lists the methods.
#pragma once

#include <algorithm>
#include <functional>

#include "kforward/base/team.hpp"
#include "kforward/linalg/rows.hpp"

namespace kforward {

// Told the rows done, and the rows of all passes, whenever a fit has a model to show.
using Watcher = std::function<void(Index, Index)>;

// What a call may use.
struct Call {
  Team& team;
  Watcher watch = nullptr;
};

struct Stream {
  // The rows of positive weight among [first, last).
  Index weighted(Index first, Index last) const {
    if (!weights) return last - first;
    return std::count_if(weights + first, weights + last, [](double w) { return w > 0; });
  }

  const Rows& rows;
  const Rows& targets;
  const double* weights;  // Null for ones.
};

// Contiguous destinations, each of which may be null.
struct Outputs {
  double* values = nullptr;        // n × m. A class with no rows yet scores −∞, or 0 under softmax.
  std::int64_t* labels = nullptr;  // n: the best class, or −1 while there is none
  double* deviations = nullptr;    // n × m
  double* ks = nullptr;            // n × heads
  bool probabilities = false;      // Only for a linear learn(): `values` are those, and not scores.

  bool any() const { return values || labels || ks; }
  // Those of the rows from this one on.
  Outputs from(Index row, Index targets, Index heads) const {
    const auto skip = [row](auto* data, Index width) { return data ? data + row * width : data; };
    return {skip(values, targets), skip(labels, 1), skip(deviations, targets), skip(ks, heads),
            probabilities};
  }
};

struct Query {
  bool own_lookahead = true;    // Each row is its own look-ahead.
  const Rows* batch = nullptr;  // Otherwise this batch is, or nothing.
  bool probabilities = false;   // In place of a classifier's scores.
  bool noisy = true;            // Deviations are a new observation's, not the function's.
  bool checked = true;          // If not, a learner that takes such rows may throw UncheckedValue.
};

// A row may have a value that is NaN, infinite or too large. The caller finds and names it.
struct UncheckedValue : std::exception {};

// What a learner has to say under one name: a matrix for each head, or for each part.
using Description = std::vector<Matrix>;

}  // namespace kforward
