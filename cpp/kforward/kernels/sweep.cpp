#include "kforward/kernels/sweep.hpp"

#include "kforward/kernels/sweep_tiles.hpp"

namespace kforward::kernels {
namespace {

// Copies the rows, padded with zeros to `stride`.
void copy_padded(BlockIn from, Index stride, double* to) {
  const Index columns = from.cols, whole = columns / kPadding * kPadding;
  for (Index i = 0; i < from.rows; ++i, to += stride) {
    const double* row = from.row(i);
    for (Index j = 0; j < whole; j += kPadding) std::copy_n(row + j, kPadding, to + j);
    if (whole == stride) continue;
    for (Index j = whole; j < whole + kPadding; ++j) to[j] = j < columns ? row[j] : 0.0;
  }
}

// One block on its way through the factor. The strips form a pipeline: each needs the rotations of
// the one before it only at its own end.
template <bool kLearn>
class Pass {
 public:
  Pass(const Strips& factor, const Sweep& sweep, const SweepLabels& labels)
      : factor_(factor),
        sweep_(sweep),
        labels_(labels),
        count_(sweep.rows.rows),
        first_pivot_(std::max<Index>(0, labels.staircase)),
        single_(kLearn && labels.precision == Precision::kSingle),
        strips_done_(first_pivot_ / kStrip) {
    std::fill_n(sweep.leverages, count_, 0.0);
    if constexpr (kLearn) std::copy_n(labels.weights, count_, weights_);
  }

  void run(Team& team) {
    const Index first = first_pivot_ / kStrip, end = strip_count(factor_.features);
    const auto width = static_cast<double>(factor_.features - first * kStrip);
    team.run(factor_.count() - first, 2 * width * width * static_cast<double>(count_),
             [&](Index task) {
               if (first + task < end) return pass_features(first + task);
               for (Index row = 0; row < count_; row += kSweepRows) {
                 pass_targets(first + task - end, row);
               }
             });
  }

  Rotations* rotations_at(Index pivot) const {
    return reinterpret_cast<Rotations*>(sweep_.scratch) + pivot / kPivots * count_;
  }

 private:
  // Rounded copies, which lie behind the others.
  RotationsOf<float>* single_rotations_at(Index pivot) const {
    return reinterpret_cast<RotationsOf<float>*>(rotations_at(factor_.height())) +
           pivot / kPivots * count_;
  }
  Index count_at(Index pivot) const {
    return std::min(count_, pivot + kPivots - labels_.staircase);
  }
  void wait_for(Index pivot) const {
    wait_until([&] { return strips_done_ > pivot / kStrip; });
  }

  void pass_features(Index strip) {
    if constexpr (kLearn) {
      if (single_ && strip / 2 < factor_.features / kPair) {
        if (strip % 2 == 0) pass_pair_in_single(strip);
        return;
      }
    }
    alignas(64) double x[kSweepRowsInSingle * kStrip];
    copy_padded(sweep_.rows.middle_cols(strip * kStrip, strip_columns(strip, factor_.features)),
                factor_.feature_strip(strip).cols, x);
    finish_strip(strip, first_pivot_, x);
  }

  // Only the part above both strips. Their diagonals, where the divisions are, stay in double
  // precision, as the targets do.
  void pass_pair_in_single(Index strip) {
    const Index left = strip * kStrip;
    alignas(64) float rounded[kSweepRowsInSingle * kPair];
    for (Index i = 0; i < count_; ++i) {
      std::copy_n(sweep_.rows.row(i) + left, kPair, rounded + i * kPair);
    }
    const BlockOut first = factor_.feature_strip(strip), second = factor_.feature_strip(strip + 1);
    for (Index pivot = 0; pivot < left; pivot += kPivots) {
      if (pivot % kStrip == 0) wait_for(pivot);
      rotate_in_single(first.row(pivot), second.row(pivot), rounded, single_rotations_at(pivot),
                       count_);
    }
    alignas(64) double x[kSweepRowsInSingle * kStrip];
    for (const Index half : {0, 1}) {
      for (Index i = 0; i < count_; ++i) {
        std::copy_n(rounded + i * kPair + half * kStrip, kStrip, x + i * kStrip);
      }
      finish_strip(strip + half, left, x);
    }
  }

  // `x` holds the block's columns of this strip, rotated by the pivots before `top`.
  void finish_strip(Index strip, Index top, double* x) {
    const BlockOut stored = factor_.feature_strip(strip);
    const Index left = strip * kStrip, columns = strip_columns(strip, factor_.features);
    const Index stride = stored.cols;
    for (; top < left; top += kStrip) {
      wait_for(top);
      if (!kLearn && stride == kStrip) {
        substitute_rows(stored.row(top), x, rotations_at(top), count_);
        continue;
      }
      for (Index pivot = top; pivot < top + kStrip; pivot += kPivots) {
        rotate<kLearn, false>(stored.row(pivot), x, x, stride, 0, columns, rotations_at(pivot),
                              count_at(pivot));
      }
    }
    for (Index column = 0; column < columns; column += kPivots) {
      const Index pivot = left + column, count = count_at(pivot);
      double corner[kPivots][kPivots];
      for (Index j = 0; j < kPivots; ++j) {
        std::copy_n(stored.row(pivot + j) + column, kPivots, corner[j]);
      }
      if (count == 1) {
        // On a copy, which stays in registers: a lone row would wait for each of its own stores.
        double row[kPivots], weight = kLearn ? *weights_ : 0.0, leverage = *sweep_.leverages;
        std::copy_n(x + column, kPivots, row);
        find_rotations<kLearn>(corner, row, 0, &weight, &leverage, rotations_at(pivot), 1);
        if constexpr (kLearn) *weights_ = weight;
        *sweep_.leverages = leverage;
      } else {
        find_rotations<kLearn>(corner, x + column, stride, weights_, sweep_.leverages,
                               rotations_at(pivot), count);
      }
      if (column + kPivots < columns) {
        // A wide vector may reach back over the corner, which is why that is written afterwards.
        rotate<kLearn, false>(stored.row(pivot), x, x, stride,
                              (column + kPivots) / Pack::kSize * Pack::kSize, columns,
                              rotations_at(pivot), count);
      }
      for (Index j = 0; kLearn && j < kPivots; ++j) {
        std::copy_n(corner[j], kPivots, stored.row(pivot + j) + column);
      }
    }
    if (single_ && columns == kStrip) {
      const Rotations* from = rotations_at(left);
      RotationsOf<float>* to = single_rotations_at(left);
      for (Index i = 0, count = kStrip / kPivots * count_; i < count; ++i) {
        std::copy_n(from[i].q, kPivots, to[i].q);
        std::copy_n(from[i].g, kPivots, to[i].g);
      }
    }
    strips_done_.store(strip + 1, std::memory_order_release);
  }

  // For up to kSweepRows rows from `first`, which is all that fit the L1 cache.
  void pass_targets(Index strip, Index first) const {
    const BlockOut stored = factor_.target_strip(strip);
    const Index left = strip * kStrip, columns = strip_columns(strip, factor_.targets);
    const Index count = std::min(kSweepRows, count_ - first), stride = stored.cols;
    alignas(64) double y[kSweepRows * kStrip];
    alignas(64) double sums[kSweepRows * kStrip];
    std::fill_n(sums, count * stride, 0.0);
    if (labels_.targets.data) {
      copy_padded(labels_.targets.part(first, left, count, columns), stride, y);
    } else if (kLearn) {
      std::fill_n(y, count * stride, 0.0);
    }
    for (Index pivot = first_pivot_; pivot < factor_.features; pivot += kPivots) {
      if (pivot % kStrip == 0) wait_for(pivot);
      rotate<kLearn, true>(stored.row(pivot), y, sums, stride, 0, columns,
                           rotations_at(pivot) + first, std::min(count, count_at(pivot)));
    }
    const BlockOut signal = sweep_.signal.part(first, left, count, columns);
    for (Index j = 0; j < columns; ++j) {
      double residual = factor_.residuals[left + j];
      for (Index i = 0; i < count; ++i) {
        const double prediction = signal.row(i)[j] = sums[i * stride + j];
        if constexpr (kLearn) {
          const double error = y[i * stride + j] - prediction;
          residual = madd(weights_[first + i] * error, error, residual);
        }
      }
      if constexpr (kLearn) factor_.residuals[left + j] = residual;
    }
  }

  const Strips factor_;
  const Sweep sweep_;
  const SweepLabels labels_;
  const Index count_;
  const Index first_pivot_;
  const bool single_;
  std::atomic<Index> strips_done_;
  double weights_[kSweepRowsInSingle];  // What the pivots so far have left of each row's.
};

}  // namespace

void learn_rows(const Strips& factor, const Sweep& sweep, const SweepLabels& labels, Team& team) {
  Pass<true>(factor, sweep, labels).run(team);
}

void forecast_rows(const Strips& factor, const Sweep& sweep, BlockOut whitened,
                   const double* scales, Team& team) {
  Pass<false> pass(factor, sweep, {{}, nullptr});
  pass.run(team);
  for (Index i = 0; i < whitened.rows; ++i) {
    double* row = whitened.row(i);
    for (Index pivot = 0; pivot < factor.features; pivot += kPivots) {
      const double* q = pass.rotations_at(pivot)[i].q;
      for (Index j = 0; j < kPivots; ++j) {
        if (pivot + j < factor.features) row[pivot + j] = q[j] * scales[pivot + j];
      }
    }
  }
}

}  // namespace kforward::kernels
