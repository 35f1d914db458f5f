// Records by key, with bounded memory: one for each series, or for each hour of each series.
#pragma once

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "kforward/base/records.hpp"
#include "kforward/linalg/random.hpp"

namespace kforward::series {

// A hash of some values. It has 52 bits, so that it is saved exactly.
using Key = std::uint64_t;

// The key of one more value within the key `outer`. That of no values is 0.
inline Key nested_key(Key outer, double value) {
  std::uint64_t bits;
  value += 0.0;  // −0 is 0.
  std::memcpy(&bits, &value, sizeof bits);
  return Random(Random(outer).next() ^ bits).next() >> 12;
}

// When it is full, the half that has gone unused for longest is dropped.
template <class Record>
class Store {
 public:
  static constexpr std::size_t kMostKeys = 1 << 17, kNoLimit = SIZE_MAX;

  explicit Store(Record blank = Record(), std::size_t most = kMostKeys)
      : blank_{0, 0, std::move(blank)}, most_(most) {}

  // One that starts as `base` is, and copies a record only when it is used. The base must outlive
  // it and stay as it is.
  static Store over(const Store& base) {
    Store store(Record(), kNoLimit);
    store.base_ = &base;
    return store;
  }

  Index size() const { return static_cast<Index>(slots_.size()); }

  // A blank record for a key that is not held.
  const Record& find(Key key) const {
    const auto found = slots_.find(key);
    if (found != slots_.end()) return found->second.record;
    return base_ ? base_->find(key) : blank_.record;
  }

  bool has(Key key) const { return slots_.count(key) || (base_ && base_->has(key)); }

  Record& use(Key key) {
    if (base_ && !slots_.count(key)) slots_.emplace(key, Slot{key, 0, base_->find(key)});
    if (slots_.size() >= most_ && !slots_.count(key)) {
      const auto keys = by_last_use();
      for (std::size_t i = 0; i < keys.size() / 2; ++i) slots_.erase(keys[i].second);
    }
    Slot& slot = slots_.try_emplace(key, blank_).first->second;
    slot.key = key;
    slot.last_use = ++uses_;
    return slot.record;
  }

  // The same, but only its first time counts as a use.
  Record& edit(Key key) {
    const auto found = slots_.find(key);
    return found == slots_.end() ? use(key) : found->second.record;
  }

  void archive(const Archive& archive, Archive::Name name) {
    std::vector<Slot> listed;
    for (const auto& use : by_last_use()) listed.push_back(slots_.at(use.second));
    RecordArchive::list(archive, name, listed, blank_);
    if (!archive.loading()) return;
    for (const Slot& slot : listed) {
      uses_ = std::max(uses_, slot.last_use);
      slots_.try_emplace(slot.key, slot);
    }
  }

 private:
  struct Slot {
    Key key;
    Index last_use;
    Record record;

    void archive(RecordArchive& table) { table(key, last_use, record); }
  };

  std::vector<std::pair<Index, Key>> by_last_use() const {
    std::vector<std::pair<Index, Key>> uses;
    for (const auto& [key, slot] : slots_) uses.emplace_back(slot.last_use, key);
    std::sort(uses.begin(), uses.end());
    return uses;
  }

  Slot blank_;
  std::size_t most_;
  const Store* base_ = nullptr;
  std::unordered_map<Key, Slot> slots_;
  Index uses_ = 0;
};

}  // namespace kforward::series
