#include "kforward/ridge/centring.hpp"

namespace kforward {

RunningMean::RunningMean(Index size) : origin_(RowVector::Zero(size)), offset_(origin_) {}

Matrix RunningMean::value() const { return distance_from(RunningMean(origin_.size())); }

Matrix RunningMean::distance_from(const RunningMean& other) const {
  Matrix distance(1, origin_.size());
  for (Index j = 0; j < distance.size(); ++j) {
    distance(0, j) = (origin_[j] - other.origin_[j]) + (offset_[j] - other.offset_[j]);
  }
  return distance;
}

void RunningMean::start_at(const double* row) {
  std::copy_n(row, origin_.size(), origin_.data());
  offset_.setZero();
}

void RunningMean::move(const Matrix& distance, double share) {
  for (Index j = 0; j < offset_.size(); ++j) offset_[j] += share * distance(0, j);
}

void RunningMean::rebase() {
  for (Index j = 0; j < origin_.size(); ++j) {
    const double sum = value(j), moved = sum - origin_[j];
    offset_[j] = (origin_[j] - (sum - moved)) + (offset_[j] - moved);
    origin_[j] = sum;
  }
}

void RunningMean::extend(Index count) {
  for (RowVector* part : {&origin_, &offset_}) *part = with_zero_columns(*part, count);
}

void RunningMean::select(const Selection& selection) {
  for (RowVector* part : {&origin_, &offset_}) *part = select_columns(*part, selection);
}

void RunningMean::archive(Archive archive) {
  archive.field("origin", origin_);
  archive.field("offset", offset_);
}

}  // namespace kforward
