#include "kforward/features/boosting.hpp"

#include <algorithm>
#include <numeric>

#include "kforward/kernels/steps.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

// A histogram's cell is a weight and three sums, which fill one register. Of more targets, each
// tree takes three random combinations.
constexpr Index kSums = 3;
using Cell = Eigen::Array4f;

constexpr float kPenalty = 2;  // On a leaf's value, in rows.

float merit(const Cell& cell) {
  return (cell[1] * cell[1] + cell[2] * cell[2] + cell[3] * cell[3]) / (cell[0] + kPenalty);
}

// A call of the kernel would cost more than a few targets do.
inline void add_multiple(double* out, double factor, const double* values, Index count) {
  if (count > kSums) return kernels::add_multiple(out, factor, values, count);
  out[0] += factor * values[0];
  for (Index t = 1; t < std::min(count, kSums); ++t) out[t] += factor * values[t];
}

class Grower {
 public:
  Grower(const StandardSample& sample, const BinnedRows& binned, const BoostingPlan& plan,
         Random& random)
      : sample_(sample),
        binned_(binned),
        plan_(plan),
        random_(random),
        drawn_(std::min(sample.seen, plan.rows)),
        residuals_(sample.targets),
        order_(after_first(sample.seen, {})),
        leaf_of_(static_cast<std::size_t>(sample.size())) {}

  void add_tree(double* splits, RowVector& gains) {
    draw_columns();
    draw_rows();
    std::vector<Leaf> leaves{{0, drawn_, 0}};
    histograms_.resize(static_cast<std::size_t>(plan_.leaves * width_));
    count(leaves.front());
    search(leaves.front());
    std::fill(leaf_of_.begin(), leaf_of_.end(), 0);
    for (Index k = 1; k < plan_.leaves; ++k, splits += 3) {
      Leaf& best = *std::max_element(leaves.begin(), leaves.end(),
                                     [](const Leaf& a, const Leaf& b) { return a.gain < b.gain; });
      const Index place = &best - leaves.data();
      splits[0] = static_cast<double>(k);
      if (!(best.gain > 1e-6f)) continue;
      const Tried& own = tried_.data()[best.column];
      const Index bin = own.shift > 0 ? finest_bin(best, *own.column) : best.bin;
      splits[0] = static_cast<double>(place);
      splits[1] = static_cast<double>(own.column->place);
      splits[2] = own.column->edges.data()[bin];
      gains[own.column->place] += static_cast<double>(best.gain);
      kernels::follow_split(own.column->bins.data(), sample_.size(), static_cast<int>(bin),
                            static_cast<int>(place), static_cast<int>(k), leaf_of_.data());
      const Leaf upper = divide(best, k);
      leaves.push_back(upper);
    }
    take_off_residuals();
  }

  double error() const {
    const Index unseen = sample_.unseen();
    Matrix predictions = sample_.targets.bottomRows(unseen);
    add_scaled(predictions, residuals_.bottomRows(unseen), -1);
    return sample_.error_of(predictions);
  }

 private:
  struct Tried {
    const BinnedRows::Column* column;
    int shift;            // From a bin to a cell.
    Index offset, count;  // Of its cells in a histogram.
  };
  struct Leaf {
    Index first, end;  // Among `members_`.
    Index histogram;
    Index column = 0, bin = 0;  // Of its best split.
    float gain = 0;
  };

  Cell* histogram(const Leaf& leaf) { return histograms_.data() + leaf.histogram * width_; }

  void draw_columns() {
    tried_.clear();
    width_ = 0;
    for (const BinnedRows::Column& column : binned_.columns) {
      const bool is_last_chance = tried_.empty() && &column == &binned_.columns.back();
      if (random_.uniform() > plan_.column_share && !is_last_chance) continue;
      const int shift = (column.count() > 32) + (column.count() > 64) + (column.count() > 128);
      tried_.push_back({&column, shift, width_, ((column.count() - 1) >> shift) + 1});
      width_ += tried_.back().count;
    }
  }

  // For each, its cells in a histogram, side by side, and what it adds to them.
  void draw_rows() {
    const Index m = residuals_.cols(), d = static_cast<Index>(tried_.size());
    Index* const order = order_.data();
    for (Index i = 0; i < drawn_; ++i) {
      const auto left = static_cast<double>(sample_.seen - i);
      std::swap(order[i], order[i + static_cast<Index>(random_.uniform() * left)]);
    }
    places_.resize(static_cast<std::size_t>(drawn_ * d));
    for (Index j = 0; j < d; ++j) {
      const Tried own = tried_.data()[j];
      const std::uint8_t* const bins = own.column->bins.data();
      for (Index i = 0; i < drawn_; ++i)
        places_.data()[i * d + j] =
            static_cast<std::int32_t>(own.offset + (bins[order[i]] >> own.shift));
    }
    const Matrix sketch = random_.normal(m > kSums ? kSums : 0, m) / std::sqrt(double{kSums});
    cells_.resize(static_cast<std::size_t>(drawn_));
    for (Index i = 0; i < drawn_; ++i) {
      const double* const own = &residuals_(order[i], 0);
      double sums[kSums] = {};
      if (m > kSums) kernels::dots(sums, own, kernels::block_of(sketch));
      for (Index t = 0; m <= kSums && t < m; ++t) sums[t] = own[t];
      cells_.data()[i] = static_cast<float>(sample_.weights[order[i]]) *
                         Cell(1, static_cast<float>(sums[0]), static_cast<float>(sums[1]),
                              static_cast<float>(sums[2]));
    }
    members_.resize(cells_.size());
    std::iota(members_.begin(), members_.end(), 0);
  }

  void count(const Leaf& leaf) {
    Cell* const cells = histogram(leaf);
    std::fill_n(cells, width_, Cell::Zero());
    const auto d = static_cast<Index>(tried_.size());
    for (Index at = leaf.first, end = leaf.end; at < end; ++at) {
      const Index i = members_.data()[at];
      const Cell own = cells_.data()[i];
      const std::int32_t* const places = places_.data() + i * d;
      for (Index j = 0; j < d; ++j) cells[places[j]] += own;
    }
  }

  // The last cell of the lower part, and the merit of both parts. The weights add up to `all`.
  std::pair<Index, float> best_cut(const Cell* cells, Index count, const Cell& all) const {
    const auto least = static_cast<float>(plan_.least_rows) - 1e-3f;
    Cell left = Cell::Zero();
    Index cut = 0;
    float best = 0;
    for (Index at = 0; at + 1 < count; ++at) {
      left += cells[at];
      const Cell right = all - left;
      const float both = std::min(left[0], right[0]) < least ? 0 : merit(left) + merit(right);
      cut = both > best ? at : cut;
      best = std::max(best, both);
    }
    return {cut, best};
  }

  void search(Leaf& leaf) {
    const Cell* const cells = histogram(leaf);
    Cell all = Cell::Zero();
    for (Index at = 0; at < tried_.front().count; ++at) all += cells[at];
    leaf.gain = 0;
    if (all[0] < static_cast<float>(1.99 * plan_.least_rows)) return;
    for (const Tried& own : tried_) {
      const auto [cut, both] = best_cut(cells + own.offset, own.count, all);
      float gain = both - merit(all);
      if (plan_.jitter > 0) gain *= static_cast<float>(1 - plan_.jitter * random_.uniform());
      if (gain <= leaf.gain) continue;
      leaf.gain = gain;
      leaf.column = &own - tried_.data();
      leaf.bin = cut;
    }
  }

  Index finest_bin(const Leaf& leaf, const BinnedRows::Column& column) const {
    Cell cells[BinnedRows::kBins], all = Cell::Zero();
    std::fill_n(cells, column.count(), all);
    for (Index at = leaf.first; at < leaf.end; ++at) {
      const Index i = members_.data()[at];
      cells[column.bins.data()[order_.data()[i]]] += cells_.data()[i];
      all += cells_.data()[i];
    }
    return best_cut(cells, column.count(), all).first;
  }

  // Returns the upper part, which is leaf `fresh`. The smaller is counted, and the other has the
  // rest of the histogram.
  Leaf divide(Leaf& lower, Index fresh) {
    Index middle = lower.first;
    for (Index at = lower.first; at < lower.end; ++at) {
      const std::int32_t i = members_.data()[at];
      members_.data()[at] = std::exchange(members_.data()[middle], i);
      middle += leaf_of_.data()[order_.data()[i]] != fresh;
    }
    Leaf upper{middle, std::exchange(lower.end, middle), lower.histogram};
    if (fresh + 1 == plan_.leaves) return upper;
    const bool is_smaller = upper.end - middle < middle - lower.first;
    Leaf &small = is_smaller ? upper : lower, &large = is_smaller ? lower : upper;
    small.histogram = fresh;
    count(small);
    Cell* const rest = histogram(large);
    const Cell* const part = histogram(small);
    for (Index at = 0, width = width_; at < width; ++at) rest[at] -= part[at];
    search(lower);
    search(upper);
    return upper;
  }

  void take_off_residuals() {
    const Index m = residuals_.cols();
    Matrix values = Matrix::Zero(plan_.leaves, m);
    Vector totals = Vector::Constant(plan_.leaves, kPenalty);
    for (Index i = 0; i < drawn_; ++i) {
      const Index row = order_.data()[i], leaf = leaf_of_.data()[row];
      const double weight = sample_.weights[row];
      totals[leaf] += weight;
      add_multiple(&values(leaf, 0), weight, &residuals_(row, 0), m);
    }
    for (double& total : totals) total = plan_.rate / total;
    scale_rows(values, totals.data());
    for (Index i = 0, n = sample_.size(); i < n; ++i)
      add_multiple(&residuals_(i, 0), -1, &values(leaf_of_.data()[i], 0), m);
  }

  const StandardSample& sample_;
  const BinnedRows& binned_;
  const BoostingPlan& plan_;
  Random& random_;
  const Index drawn_;
  Matrix residuals_;
  Selection order_;  // Of the seen rows. The first `drawn_` are the present tree's.
  std::vector<std::uint8_t> leaf_of_;

  // Of the present tree.
  std::vector<Tried> tried_;
  Index width_ = 0;  // Of a histogram.
  std::vector<Cell> cells_, histograms_;
  std::vector<std::int32_t> places_, members_;  // The members are in the order of their leaves.
};

}  // namespace

Boosted boost(const StandardSample& sample, const BinnedRows& binned, const BoostingPlan& plan,
              Random& random, Team& team) {
  Grower grower(sample, binned, plan, random);
  Matrix splits = Matrix::Zero(plan.trees * (plan.leaves - 1), 3);
  RowVector gains = RowVector::Zero(sample.rows.cols());
  double error = 1;
  for (Index trees = 1, best = 0; trees <= plan.trees; ++trees) {
    team.poll();
    grower.add_tree(&splits((trees - 1) * (plan.leaves - 1), 0), gains);
    if (trees % 2 != 0 && trees < plan.trees) continue;
    const double now = grower.error();
    if (now < 0.999 * error) best = trees;
    error = std::min(error, now);
    if (trees - best < plan.patience) continue;
    splits.conservativeResize(trees * (plan.leaves - 1), 3);
    break;
  }
  return {Forest(plan.leaves, std::move(splits)), std::move(gains), error};
}

}  // namespace kforward
