// A classifier is given a column for each class of a call before it sees the first row. Even an
// empty column changes the order of sums, and so would let a label that is not yet due into the
// rounding of a prediction. So while it goes row by row, the learner is cut down to the classes
// that it has learned, which come first, and grows as the others arrive.
#pragma once

#include <algorithm>
#include <numeric>
#include <type_traits>

#include "kforward/base/stretch.hpp"

namespace kforward {

template <class Learner, class = void>
inline constexpr bool kMayClassify = false;
template <class Learner>
inline constexpr bool kMayClassify<Learner, std::void_t<decltype(&Learner::class_counts)>> = true;

template <class Learner>
class ArrivedClasses {
 public:
  // It does nothing to a regressor, or unless it `cuts`. End with restore().
  ArrivedClasses(Learner& learner, bool cuts) : learner_(learner), all_(learner.targets()) {
    if constexpr (kMayClassify<Learner>) {
      Index used = all_;
      while (cuts && learner.classifies() && used > 1 && learner.class_counts()[used - 1] == 0)
        --used;
      resize(used);
    }
  }

  Index all() const { return all_; }
  void restore() { resize(all_); }

  // These rows as the learner can take them, once it has grown to their classes.
  Stretch admit(const Stretch& rows) {
    if (learner_.targets() == all_) return rows;
    Index used = learner_.targets();
    for (Index i = 0; i < rows.size(); ++i) {
      Index label;
      rows.targets.row(i).maxCoeff(&label);
      if (rows.weights[i] > 0) used = std::max(used, label + 1);
    }
    resize(used);
    MatrixMap targets = targets_.matrix(rows.size(), used);
    targets = rows.targets.leftCols(used);
    return {rows.rows, {targets.data(), rows.size(), used}, rows.weights};
  }

  // Spreads the learner's probabilities, in place, over all the classes.
  void pad(double* values, Index rows) const {
    const Index used = learner_.targets();
    for (Index i = rows - 1; values && used < all_ && i >= 0; --i) {
      if (i > 0)
        std::copy_backward(values + i * used, values + (i + 1) * used, values + i * all_ + used);
      std::fill(values + i * all_ + used, values + (i + 1) * all_, 0.0);
    }
  }

 private:
  void resize([[maybe_unused]] Index classes) {
    if constexpr (kMayClassify<Learner>) {
      if (classes == learner_.targets()) return;
      Selection selection(static_cast<std::size_t>(classes), -1);
      std::iota(selection.begin(), selection.begin() + std::min(classes, learner_.targets()), 0);
      learner_.select_targets(selection);
    }
  }

  Learner& learner_;
  Index all_;
  Scratch targets_;
};

}  // namespace kforward
