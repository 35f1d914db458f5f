// The latest labelled rows, as hashes, to tell one that is sent again.
#pragma once

#include <deque>
#include <unordered_set>

#include "kforward/stream/design.hpp"

namespace kforward::stream {

class Repeats {
 public:
  // Whether it is new.
  bool add(Row row, const Settings& settings, double label) {
    Key key = nested_key(0, label);
    for (Index j = settings.first_code(); j < settings.width(); ++j) key = nested_key(key, row[j]);
    if (!keys_.insert(key).second) return false;
    arrivals_.push_back(key);
    if (arrivals_.size() > kMostRows) {
      keys_.erase(arrivals_.front());
      arrivals_.pop_front();
    }
    return true;
  }

  void archive(const Archive& archive, Archive::Name name) {
    RecordArchive::list(archive, name, arrivals_);
    if (archive.loading()) keys_ = {arrivals_.begin(), arrivals_.end()};
  }

 private:
  static constexpr std::size_t kMostRows = 16'384;

  std::deque<Key> arrivals_;
  std::unordered_set<Key> keys_;
};

}  // namespace kforward::stream
