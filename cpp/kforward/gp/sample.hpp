// The rows of a fit, or of a warm-up.
#pragma once

#include <algorithm>
#include <set>

#include "kforward/gp/pace.hpp"
#include "kforward/gp/settings.hpp"
#include "kforward/gp/table.hpp"
#include "kforward/linalg/random.hpp"
#include "kforward/online/call.hpp"

namespace kforward::gp {

// Rows that can be read in any order, with their weights discounted by age.
class Sample {
 public:
  // The rows that have a weight. Each reads from its source, which must outlive it.
  Sample(const Stream& stream, double forgetting);
  // The table may be tempered, so its own weights cannot tell their unit.
  explicit Sample(const Table& table, double unit_weight = 1);

  Index size() const { return static_cast<Index>(entries_.size()); }
  double discounted_rows() const { return discounted_rows_; }
  double unit_weight() const { return unit_weight_; }  // See stats/weights.hpp.
  // Kish's: the number of rows of equal weight that these are worth.
  Index effective_size() const;

  Matrix table(Index first, Index count) const {
    Matrix out(count, width_ + 1);
    for (Index i = 0; i < count; ++i) {
      read_(entry(first + i).row, &out(i, 0));
      out(i, width_) = entry(first + i).weight;
    }
    return out;
  }

  template <class Work>
  void for_tables(Index rows, const Call& call, const Work& work) const {
    for (Index first = 0; first < size(); first += rows) {
      call.team.poll();
      work(table(first, std::min(rows, size() - first)));
    }
  }

  ColumnMoments moments(const Call& call) const;

  // With `normalize`, makes noisy constants exact, and takes out the rows that have an outlier
  // among their inputs. Returns those.
  Sample remove_outliers(const Settings& settings, const Call& call);

  // Of two rows or more: the first and the last, with half of the weight each; or every other row.
  std::array<Sample, 2> halves(bool consecutive) const;
  // Keeps this many rows at most, evenly spaced.
  void thin(Index most);
  Matrix spaced(Index most) const;  // The table of those rows.

  // Where the i-th row stands among those that the sample was made from.
  Index origin(Index i) const { return entry(i).row; }

  void shuffle(Random& draws) {
    for (std::size_t i = entries_.size(); i > 1; --i) {
      std::swap(entries_[i - 1], entries_[draws.next() % i]);
    }
  }

  // Up to `most` distinct inputs, drawn by weight (Efraimidis and Spirakis 2006).
  Matrix draw_inputs(Index most, Index inputs, Random& draws) const {
    std::vector<std::pair<double, Index>> keys;
    keys.reserve(entries_.size());
    for (const Entry& candidate : entries_) {
      keys.emplace_back(std::log(draws.uniform()) / candidate.weight, candidate.row);
    }
    std::make_heap(keys.begin(), keys.end());
    std::set<std::vector<double>> drawn;
    std::vector<double> values(static_cast<std::size_t>(width_));
    for (; !keys.empty() && static_cast<Index>(drawn.size()) < most; keys.pop_back()) {
      std::pop_heap(keys.begin(), keys.end());
      read_(keys.back().second, values.data());
      drawn.emplace(values.begin(), values.begin() + inputs);
    }
    Matrix points(static_cast<Index>(drawn.size()), inputs);
    double* next = points.data();
    for (const std::vector<double>& point : drawn)
      next = std::copy(point.begin(), point.end(), next);
    return points;
  }

 private:
  // Rows that forgetting has discounted below this are left out of a fit.
  static constexpr double kForgotten = 1e-16;

  using Reader = std::function<void(Index row, double* values)>;
  struct Entry {
    Index row;
    double weight;
  };

  Sample(Index width, Reader read) : width_(width), read_(std::move(read)) {}
  double total_weight() const;
  Matrix sketch(const Call& call) const;
  const Entry& entry(Index i) const { return entries_[static_cast<std::size_t>(i)]; }

  Index width_;
  Reader read_;
  std::vector<Entry> entries_;
  double discounted_rows_ = 0;
  double unit_weight_ = 1;
};

}  // namespace kforward::gp
