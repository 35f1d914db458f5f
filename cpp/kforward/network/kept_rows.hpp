// A few hundred of a classifier's rows, whose left-out scores show what a known row looks like.
//
// A row is kept if the hash of its direction begins with enough zeros, and one more zero is needed
// whenever the rows double. So the choice owes nothing to the rows' order, two samples merge, and a
// row that is unlearned leaves no trace. Only the direction is kept, rounded to bytes.
#pragma once

#include <map>

#include "kforward/linalg/bytes.hpp"
#include "kforward/ridge/batch.hpp"

namespace kforward {

class KeptRows {
 public:
  struct Sample {
    Matrix rows;
    Selection labels;
    std::vector<double> weights;  // Of all the copies of a row.
    Selection copies;
  };

  // The targets are one-hot. A sign of −1 takes the rows away.
  void count(const Batch& rows, double sign, double all_rows);
  void merge(const KeptRows& other, double all_rows);
  void join_classes(Index from, Index to);
  void select_targets(const Selection& selection);
  void add_inputs(Index count);
  Sample sample(Index inputs) const;
  void archive(Archive archive, Index inputs, Index targets);

 private:
  struct Tally {
    void operator+=(const Tally& other) {
      weight += other.weight;
      copies += other.copies;
    }

    double weight = 0;
    Index copies = 0;
  };
  using Key = std::pair<std::vector<std::int8_t>, Index>;  // A direction and its class.

  bool is_chosen(const std::vector<std::int8_t>& direction) const;
  void thin(double all_rows);

  Index zeros_ = 0;
  std::map<Key, Tally> rows_;
};

}  // namespace kforward
