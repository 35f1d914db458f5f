// Two accidents that must not decide a column's scale, and what it would hold without them.
//
// - A few wild values: far beyond all the others, and so large that they alone set the deviation.
// - Rounding noise in a constant: 0.3 beside 0.1 + 0.2, or beside 0.3 in single precision.
//
// Both tests are strict, and a column that meets neither is left exactly as it is. Heavy tails and
// rare indicators are no accidents, and neither are timestamps, however little they vary.
#pragma once

#include "kforward/base/types.hpp"

namespace kforward {

class Accidents {
 public:
  explicit Accidents(const MatrixIn& sample);

  // Pulls wild values in to the ends of the others, and makes a noisy constant exact.
  void repair(MatrixOut rows) const;

 private:
  struct Column {
    double low = 0;  // The ends of the bulk.
    double high = 0;
    double reach = HUGE_VAL;  // A value that is further than this beyond them is wild.
    double noise = 0;         // One that is this close to `low` is equal to it.

    double repaired(double value) const;
  };

  static Column judge(Vector values);

  std::vector<Column> columns_;
};

// The rows, repaired by their own evidence.
Matrix without_accidents(Matrix rows);

}  // namespace kforward
