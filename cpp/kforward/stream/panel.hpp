// Which rows of a table form a series.
#pragma once

#include "kforward/stream/design.hpp"

namespace kforward::stream {

// Rows numbered by their key, from 0 in the order of arrival.
class Groups {
 public:
  Groups() = default;
  Groups(const MatrixIn& rows, const Selection& columns) {
    for (Index i = 0; i < rows.rows(); ++i)
      add(key_of(rows.data() + i * rows.outerStride(), columns));
  }

  void add(Key key) { ids_.push_back(numbers_.try_emplace(key, numbers_.size()).first->second); }
  std::size_t operator[](Index row) const { return ids_[static_cast<std::size_t>(row)]; }
  std::size_t count() const { return numbers_.size(); }

 private:
  std::unordered_map<Key, std::size_t> numbers_;
  std::vector<std::size_t> ids_;
};

struct DiscreteColumn {
  Index column;
  Index values;  // How many it has.
};

// The first few columns, from `first` on and not among the `known`, whose values repeat.
std::vector<DiscreteColumn> discrete_columns(const MatrixIn& rows, Index first,
                                             const Selection& known);

// Where many rows agree in the `known` columns, such as their time: the one or two further columns
// that tell nearly all of them apart, with the fewest values. Otherwise, or if there are none, it
// is empty.
Selection completing_columns(const MatrixIn& rows, const Selection& known,
                             const std::vector<DiscreteColumn>& discrete);

struct FoundSeries {
  Selection by;
  bool is_certain = false;  // Whether the times leave no doubt that the row before is another's.
};

// `values` has a row for each of the sample's: its label, as the search sees it.
FoundSeries find_series(const Settings& settings, const Sample& sample, const Matrix& values,
                        const std::vector<DiscreteColumn>& discrete);

}  // namespace kforward::stream
