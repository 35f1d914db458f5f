// Rows in hand, on their way from a call to a learner.
#pragma once

#include "kforward/base/call.hpp"

namespace kforward {

// Consecutive rows of a stream, as contiguous doubles.
struct Stretch {
  Index size() const { return rows.rows(); }
  Stretch part(Index first, Index count) const {
    return {{rows.row(first).data(), count, rows.cols()},
            {targets.row(first).data(), count, targets.cols()},
            weights + first};
  }
  // Calls use(stream), with other weights.
  template <class Use>
  void as_stream(const double* with, const Use& use) const {
    use(Stream{Rows(size(), rows.cols(), rows.data()), Rows(size(), targets.cols(), targets.data()),
               with});
  }

  Eigen::Map<const Matrix> rows;
  Eigen::Map<const Matrix> targets;
  const double* weights;
};

// A learner that throws may already have taken the rows, and its books must then say so.
template <class Learner, class Work, class Note>
void learn_and_note(const Learner& learner, const Work& work, const Note& note) {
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
