#include "kforward/kernels/rolling/fit.hpp"

#include <optional>

#include "kforward/kernels/rolling/leaf_update.hpp"
#include "kforward/kernels/rolling/sandwich.hpp"
#include "kforward/kernels/rolling/tree.hpp"

namespace kforward::rolling {
namespace {

class SegmentFit {
 public:
  SegmentFit(const Series& series, const Shape& shape, const RecordTable& records);

  void run(const Groups& groups, Index group, Range positions, Team& team);

 private:
  static constexpr int L = kLanes<Pack>;

  void share_rows(Index leaf);
  void step(Index leaf);
  void write(Index leaf, Pack chosen, const Pack* factor);
  void forecast_next_time(int l, Index at);
  double* record(Index row, Index target) const {
    return records_ + row * row_size_ + places_[target];
  }

  const Series& series_;
  const Shape shape_;
  const Record layout_;
  const Index* places_;
  double* records_;
  Index row_size_;
  Tree<Pack>::Chunks chunks_;
  Tree<Pack> tree_;
  Solver<Pack> solver_;
  Solution<Pack> solution_;
  Solution<double> one_lane_;
  Buffer<double> one_anchor_;
  Buffer<Pack> results_;
  std::optional<LeafUpdate> leaves_;
  std::optional<Sandwich> sandwich_;
};

SegmentFit::SegmentFit(const Series& series, const Shape& shape, const RecordTable& records)
    : series_(series),
      shape_(shape),
      layout_(records.layout),
      places_(records.places.data()),
      records_(records.data),
      row_size_(records.row_size),
      tree_(shape),
      solver_(shape),
      solution_(shape),
      one_lane_(shape),
      one_anchor_(shape.width),
      results_(shape.targets * layout_.size) {
  const Settings& settings = series.settings;
  // In a short window, the shared rows would too often be too few.
  const bool is_long =
      settings.rows == 0 || 4 * (settings.rows - 2 * LeafUpdate::kWindows) >= 5 * shape.coefs;
  if (layout_.errors && settings.covariance != Covariance::kClassical) {
    sandwich_.emplace(shape);
  } else if (settings.span == 0 && settings.half_life == 0 && is_long) {
    leaves_.emplace(shape, layout_.errors);
  }
}

void SegmentFit::run(const Groups& groups, Index group, Range positions, Team& team) {
  // Interleaved groups share their cache lines, so the lanes take several of them side by side.
  const std::size_t most_open = series_.order && tree_.needs_no_spans(series_.settings) ? L : 1;
  std::deque<Chunk> open;  // The next chunk of each group that has been begun.
  for (Index unopened = positions.begin; unopened < positions.end || !open.empty();) {
    chunks_ = {};
    Index most = 0;
    for (Chunk& chunk : chunks_) {
      for (; open.size() < most_open && unopened < positions.end; unopened = groups[group++].end) {
        open.push_back({groups[group], unopened});
      }
      if (open.empty()) break;
      chunk = open.front();
      open.pop_front();
      const Index next = chunk.first + kChunk;
      if (next < std::min(chunk.group.end, positions.end)) open.push_back({chunk.group, next});
      most = std::max(most, chunk.size());
    }
    tree_.start(series_, chunks_);
    for (Index leaf = 0; leaf < most; ++leaf) {
      step(leaf);
      if (sandwich_) team.poll();
    }
    team.poll();
  }
}

void SegmentFit::share_rows(Index leaf) {
  const Pack* factor = tree_.factor(series_, leaf, LeafUpdate::kHeight);
  const Index window = series_.settings.rows > 0 ? series_.settings.rows : kEndless;
  const Ranges<Pack>& groups = tree_.groups();
  LeafUpdate::Rows rows;
  for (int k = 0; k < LeafUpdate::kRows; ++k) {
    const bool is_older = k < LeafUpdate::kOwn;
    const Index offset = leaf + 1 + (is_older ? k - window : k - LeafUpdate::kOwn);
    const Pack at = tree_.firsts() + real(offset);
    const Pack inside = if_less(at, groups.begin, kNone, if_less(at, groups.end, at, kNone));
    rows[k] = tree_.adder().fetch(series_, inside, is_older, chunks_[0].first + offset);
  }
  leaves_->prepare(factor, series_.settings.alpha, rows);
}

void SegmentFit::step(Index leaf) {
  // 1 in the lanes that have a window to solve.
  Pack left = if_less(tree_.firsts() + real(leaf), tree_.groups().end, 1.0, 0.0);
  if (leaves_) {
    const int window = static_cast<int>(leaf % LeafUpdate::kWindows);
    if (window == 0) share_rows(leaf);
    const Pack unsafe = leaves_->solve(window, least_rows(shape_, series_.settings), solution_);
    write(leaf, left - left * unsafe, nullptr);
    left = left * unsafe;
  }
  if (!any_less(0.0, left)) return;
  const Pack* factor = tree_.factor(series_, leaf);
  solver_.solve(factor, series_.settings.alpha, layout_.errors, solution_);
  write(leaf, left, factor);
}

void SegmentFit::write(Index leaf, Pack chosen, const Pack* factor) {
  report(shape_, series_.settings, layout_, solution_, results_.data());
  // With no clock, each window forecasts just the next row, and all lanes can do so at once.
  const bool timed = static_cast<bool>(series_.clock);
  const Pack last = tree_.groups().end - 1.0, at = lesser(tree_.firsts() + real(leaf), last);
  const Pack rows = rows_at(series_, at), next_rows = rows_at(series_, lesser(at + 1.0, last));
  const bool plain =
      !timed && !sandwich_ && leaf > 0 && !any_less(chosen, 1.0) && !any_less(last, at + 1.0);
  const Index size = layout_.size;
  for (Index target = 0; target < shape_.targets; ++target) {
    const Pack* results = results_.data() + target * size;
    const Pack ahead = timed ? Pack(0.0) : forecast(shape_, solution_, target, [&](Index j) {
      return gather<Pack>(series_.columns.data()[j], next_rows);
    });
    double* outs[L];
    for (int l = 0; l < L; ++l) outs[l] = record(place(rows, l), target);
    if (plain) {
      for (Index i = Record::kStatus; i < size; ++i) {
        for (int l = 0; l < L; ++l) outs[l][i] = lane(results[i], l);
      }
      for (int l = 0; l < L; ++l)
        record(place(next_rows, l), target)[Record::kForecast] = lane(ahead, l);
      continue;
    }
    for (int l = 0; l < L; ++l) {
      if (lane(chosen, l) == 0) continue;
      for (Index i = Record::kStatus; i < size; ++i) outs[l][i] = lane(results[i], l);
      if (sandwich_) {
        sandwich_->correct(series_, tree_.range(l), factor, solution_, l, target, layout_, outs[l]);
      }
      if (timed) continue;
      if (place(at, l) == chunks_[l].group.begin) outs[l][Record::kForecast] = kNotANumber;
      if (lane(at, l) < lane(last, l))
        record(place(next_rows, l), target)[Record::kForecast] = lane(ahead, l);
    }
  }
  for (int l = 0; timed && l < L; ++l) {
    if (lane(chosen, l) != 0) forecast_next_time(l, chunks_[l].first + leaf);
  }
}

// The last window of each time forecasts all the rows of the next.
void SegmentFit::forecast_next_time(int l, Index at) {
  const Range group = chunks_[l].group;
  const auto earlier = [&](Index a, Index b) {
    return series_.clock.before(series_.row(a), series_.row(b));
  };
  for (Index target = 0; !earlier(group.begin, at) && target < shape_.targets; ++target) {
    record(series_.row(at), target)[Record::kForecast] = kNotANumber;
  }
  if (at + 1 == group.end || !earlier(at, at + 1)) return;
  for (Index i = 0; i < shape_.targets * shape_.coefs; ++i) {
    one_lane_.coefs[i] = lane(solution_.coefs[i], l);
  }
  for (Index j = 0; j < shape_.width; ++j) one_anchor_[j] = lane(solution_.anchor[j], l);
  one_lane_.anchor = one_anchor_.data();
  for (Index next = at + 1; next < group.end && !earlier(at + 1, next); ++next) {
    const Index row = series_.row(next);
    for (Index target = 0; target < shape_.targets; ++target) {
      record(row, target)[Record::kForecast] = forecast(
          shape_, one_lane_, target, [&](Index j) { return series_.columns.data()[j][row]; });
    }
  }
}

}  // namespace

void fit_segment(const Series& series, const Groups& groups, Index group, Range positions,
                 const RecordTable& records, Team& team) {
  const auto targets = static_cast<Index>(records.places.size());
  const Shape shape(static_cast<Index>(series.columns.size()) - targets, targets,
                    series.settings.intercept);
  SegmentFit(series, shape, records).run(groups, group, positions, team);
}

}  // namespace kforward::rolling
