// The sizes by which a linear model's automatic penalty follows its columns' units.
//
// A column's penalty is λ times its size, which is its variance divided by its share of rows that
// are not 0. So an ordinary column is standardised, and a rare indicator, word or pixel keeps the
// size of the values that it takes: standardising those would leave them almost unpenalised.
//
// A column that has not varied is dormant. Its row and column of A hold only a penalty, which can
// be replaced exactly, so it takes its first size from the row in which it first departs from its
// level. Until then a departure of any size counts as one unit in a leverage.
#pragma once

#include "kforward/ridge/ridge.hpp"

namespace kforward {

class ColumnSizes {
 public:
  struct Woken {
    Selection columns;
    std::vector<double> sizes;
  };

  ColumnSizes(Index features, bool dormant);

  // For rows that are learned under this forgetting factor or, with a sign of −1, unlearned.
  void count(const Batch& batch, double factor, double sign);
  // Returns the weight of the rows in which each column is not 0.
  RowVector count(const SparseBatch& batch);
  void merge(const ColumnSizes& other) { zeros_ += other.zeros_; }

  bool has_dormant() const { return !dormant_.empty(); }
  const Selection& dormant() const { return dormant_; }
  // Wakes the columns in which a row of positive weight departs from the ridge's level. With no
  // weights it wakes none. Other departures are replaced by one unit, in `masked`, which is left
  // empty if there are none.
  Woken find_departures(const Ridge& ridge, const MatrixIn& rows, const double* weights,
                        Matrix& masked) const;
  Woken find_departures(const Ridge& ridge, const SparseBatch& batch) const;
  void wake(const Selection& columns);
  void wake_all() { dormant_.clear(); }

  // 0 for a dormant column. With `anew`, so is any whose rows have left only rounding errors.
  Vector measure(const Ridge& ridge, bool anew, Team& team) const;
  // Makes the columns of size 0 dormant.
  void keep(const Vector& sizes);
  double nonzero_share(const Ridge& ridge, Index column) const {
    return 1 - zeros_[column] / ridge.weight();
  }

  void select(const Selection& places, double weight, bool dormant);
  void archive(Archive archive);

 private:
  RowVector zeros_;    // The weight of the rows in which each column is 0.
  Selection dormant_;  // In order.
};

}  // namespace kforward
