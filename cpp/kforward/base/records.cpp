#include "kforward/base/records.hpp"

#include <algorithm>
#include <utility>

namespace kforward {

std::size_t RecordArchive::open(std::size_t count) {
  table_.resize(static_cast<Index>(count), static_cast<Index>(written_.size()));
  written_.clear();
  if (archive_.loading()) {
    archive_.rows(name_, table_);
    next_ = table_.data();
  }
  return static_cast<std::size_t>(table_.rows());
}

void RecordArchive::close() {
  if (archive_.loading()) return;
  kforward::require(static_cast<Index>(written_.size()) == table_.size(),
                    "The records of a list differ in size.");
  std::copy(written_.begin(), written_.end(), table_.data());
  archive_.rows(name_, table_);
}

void RecordArchive::cells(double* values, Index count) {
  if (next_) {
    std::copy_n(std::exchange(next_, next_ + count), count, values);
  } else {
    written_.insert(written_.end(), values, values + count);
  }
}

Index RecordArchive::whole(Index value, Index least, Index most) {
  auto cell = static_cast<double>(value);
  field(cell);
  require(Archive::is_count(cell - static_cast<double>(least), most - least));
  return static_cast<Index>(cell);
}

}  // namespace kforward
