// Consecutive rows of a stream as contiguous doubles, on their way from a call to a learner.
#pragma once

#include "kforward/online/learner.hpp"

namespace kforward {

struct LabelledRows {
  Index size;
  Index features;
  Index targets;
  const double* x;
  const double* y;
  const double* weights;
  const double* record = nullptr;  // Of the forecast, for one row whose label is late.

  LabelledRows first(Index count) const {
    return {count, features, targets, x, y, weights, record};
  }
  LabelledRows reweighted(const double* with) const {
    return {size, features, targets, x, y, with, record};
  }

  // As one batch.
  void predict(const OnlineLearner& learner, bool probabilities, const Outputs& outputs,
               const Call& call) const {
    const Rows rows(size, features, x);
    learner.predict(rows, {size == 1, size == 1 ? nullptr : &rows, probabilities}, outputs, call);
  }
  void learn(OnlineLearner& learner, const Outputs& outputs, const Call& call) const {
    const Rows rows(size, features, x), labels(size, targets, y);
    const Stream stream{rows, labels, weights};
    record ? learner.learn_late(stream, record, call) : learner.learn(stream, outputs, call);
  }
};

// A learner that throws may already have taken the rows, and the caller's books must then say so.
template <class Work, class Note>
void learn_and_note(const OnlineLearner& learner, const Work& work, const Note& note) {
  const Index before = learner.rows_seen();
  try {
    work();
  } catch (...) {
    if (learner.rows_seen() > before) note();
    throw;
  }
  note();
}

}  // namespace kforward
