#include "kforward/network/warmup.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"
#include "kforward/linalg/random.hpp"

namespace kforward {

Selection sample_places(Index total, Index count) {
  Random random;
  Selection places;
  for (Index i = 0; i < count; ++i) {
    const Index first = i * total / count, length = (i + 1) * total / count - first;
    places.push_back(first + static_cast<Index>(random.next() / 2) % length);
  }
  return places;
}

Warmup::Warmup(Index length, bool hurried, Index features, Index targets)
    : features_(features), held_(0, features + targets + 2) {
  for (Index point = length; point > 0; point = hurried && point >= 4 ? point / 4 : point * 2 / 3)
    points_.insert(points_.begin(), point);
}

Index Warmup::weighted() const {
  Index count = 0;
  for (Index i = 0; i < size(); ++i) count += weight(i) > 0;
  return count;
}

Index Warmup::last_point() const {
  const auto next = std::upper_bound(points_.begin(), points_.end(), weighted());
  return next == points_.begin() ? 0 : next[-1];
}

Index Warmup::next_point() const {
  return *std::upper_bound(points_.begin(), points_.end(), weighted());
}

Index Warmup::end_of_batch_with(Index weighted) const {
  Index end = 0;
  for (; end < size() && (weighted > 0 || batch_size(end) == 0); ++end) weighted -= weight(end) > 0;
  return end;
}

Matrix Warmup::rows() const { return held_.middleCols(0, features_); }
Matrix Warmup::targets() const { return held_.middleCols(features_, held_.cols() - features_ - 2); }
Matrix Warmup::weights() const { return held_.middleCols(held_.cols() - 2, 1); }

void Warmup::hold(const Batch& rows, Index batch_size) {
  Matrix marks(rows.size(), 2);
  for (Index i = 0; i < rows.size(); ++i) {
    marks(i, 0) = rows.weights[i];
    marks(i, 1) =
        static_cast<double>(i % batch_size == 0 ? std::min(batch_size, rows.size() - i) : 0);
  }
  append_rows(held_, side_by_side(side_by_side(rows.rows, rows.targets), marks));
}

bool Warmup::has_at(Index place, const Batch& row) const {
  const double* const own = held_.data() + place * held_.cols();
  return weight(place) == *row.weights && std::equal(own, own + features_, row.rows.data()) &&
         (weight(place) == 0 ||
          std::equal(own + features_, own + held_.cols() - 2, row.targets.data()));
}

bool Warmup::drop(const Batch& row) {
  const Index last = held_.cols() - 1;
  for (Index i = size() - 1; i >= 0; --i) {
    if (!has_at(i, row)) continue;
    double* const own = &held_(i, 0);
    Index start = i;
    while (batch_size(start) == 0) --start;
    const double rest = --held_(start, last);
    std::copy(own + held_.cols(), held_.data() + held_.size(), own);
    held_.conservativeResize(size() - 1, Eigen::NoChange);
    if (rest > 0) held_(start, last) = rest;
    return true;
  }
  return false;
}

bool Warmup::relabel(const Batch& old, const MatrixIn& targets, const double* weights) {
  std::vector<bool> changed(static_cast<std::size_t>(size()));
  for (const Index row : old.weighted()) {
    Index i = size() - 1;
    while (i >= 0 && (changed[static_cast<std::size_t>(i)] || !has_at(i, old.part(row, 1)))) --i;
    if (i < 0) return false;
    changed[static_cast<std::size_t>(i)] = true;
    held_.row(i).segment(features_, targets.cols()) = targets.row(row);
    held_(i, held_.cols() - 2) = weights[row];
  }
  return true;
}

void Warmup::restart() {
  skipped_ = 0;
  held_.resize(0, held_.cols());
}

void Warmup::finish() {
  points_.clear();
  held_.resize(0, held_.cols());
}

void Warmup::select_features(const Selection& places) {
  held_ = side_by_side(select_columns(rows(), places), held_.rightCols(held_.cols() - features_));
  features_ = static_cast<Index>(places.size());
}

void Warmup::select_targets(const Selection& selection) {
  Selection kept = after_first(features_, selection);
  kept.insert(kept.end(), {held_.cols() - 2, held_.cols() - 1});
  held_ = select_columns(held_, kept);
}

void Warmup::archive(Archive archive) {
  const Index longest = length();
  Matrix points(static_cast<Index>(points_.size()), 1);
  for (Index i = 0; i < points.size(); ++i) points(i, 0) = static_cast<double>(points_.data()[i]);
  archive.rows("points", points);
  archive.count("passed", skipped_);
  archive.flag("whole", whole_);
  archive.rows("held", held_);
  if (!archive.loading()) return;
  points_.clear();
  for (Index i = 0; i < points.size(); ++i) {
    const double point = points(i, 0);
    archive.require(
        Archive::is_count(point, longest) && (i == 0 ? point == 1 : point > points(i - 1, 0)),
        "points", "is out of range");
    points_.push_back(static_cast<Index>(point));
  }
  Index at = 0;
  while (at < size() && Archive::is_count(held_(at, held_.cols() - 1), size() - at) &&
         batch_size(at) > 0)
    at += batch_size(at);
  archive.require(at == size() && (active() ? weighted() < length() : size() == 0) &&
                      is_within(weights(), 0, HUGE_VAL),
                  "held", "is inconsistent");
}

}  // namespace kforward
