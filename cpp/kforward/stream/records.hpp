// Small records that are kept by the hundred: in a queue, or by key with bounded memory.
//
// A record lists its numbers and vectors once, in `each(visit)`, and is saved as one row of a
// matrix. A blank record gives the sizes of the vectors.
#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <unordered_map>

#include "kforward/base/archive.hpp"
#include "kforward/base/random.hpp"

namespace kforward::stream {

// A key for a value within the key `outer`. It has 52 bits, so a double holds it exactly.
inline double nested_key(double outer, double value) {
  std::uint64_t bits;
  value += 0.0;  // −0 is 0.
  std::memcpy(&bits, &value, sizeof bits);
  const std::uint64_t mixed = Random(static_cast<std::uint64_t>(outer)).next();
  return static_cast<double>(Random(mixed ^ bits).next() >> 12);
}

// The share of its newest value in a running mean of `count`: a plain mean until it fades faster.
inline double newest_share(double count, double rate) { return std::max(rate, 1 / count); }

inline VectorMap cells_of(double& value) { return {&value, 1}; }
inline VectorMap cells_of(Vector& values) { return {values.data(), values.size()}; }

template <class Record>
void archive_records(const Archive& archive, const std::string& name, std::deque<Record>& records,
                     Record blank) {
  Index width = 0;
  blank.each([&](auto&... fields) { width = (cells_of(fields).size() + ...); });
  Matrix table(static_cast<Index>(records.size()), width);
  if (archive.loading()) {
    archive.rows(name, table);
    records.assign(static_cast<std::size_t>(table.rows()), blank);
  }
  double* at = table.data();
  const auto move = [&](VectorMap cells) {
    archive.loading() ? std::copy_n(at, cells.size(), cells.data())
                      : std::copy_n(cells.data(), cells.size(), at);
    at += cells.size();
  };
  for (Record& record : records)
    record.each([&](auto&... fields) { (move(cells_of(fields)), ...); });
  if (!archive.loading()) archive.rows(name, table);
}

// Column numbers and the like.
inline void archive_list(const Archive& archive, const std::string& name, Selection& values,
                         Index least, Index most) {
  Matrix column(static_cast<Index>(values.size()), 1);
  std::copy(values.begin(), values.end(), column.data());
  archive.rows(name, column);
  values.clear();
  for (Index i = 0; i < column.size(); ++i) {
    archive.require(Archive::is_count(column(i, 0) - static_cast<double>(least), most - least),
                    name, "is out of range");
    values.push_back(static_cast<Index>(column(i, 0)));
  }
}

// When it is full, the half that has gone unused for longest is dropped.
template <class Record>
class Keyed {
 public:
  static constexpr std::size_t kMostKeys = 1 << 17;

  explicit Keyed(Record blank = {}) : blank_{0, 0, std::move(blank)} {}

  // A blank record for a key that is not held.
  const Record& find(double key) const {
    const auto found = slots_.find(key);
    return (found == slots_.end() ? blank_ : found->second).record;
  }

  Record& use(double key) {
    if (slots_.size() >= kMostKeys && !slots_.count(key)) drop_oldest();
    Slot& slot = slots_.try_emplace(key, blank_).first->second;
    slot.key = key;
    slot.used = ++uses_;
    return slot.record;
  }

  Index size() const { return static_cast<Index>(slots_.size()); }

  void archive(const Archive& archive, const std::string& name) {
    std::deque<Slot> listed;
    for (const double key : keys_by_age()) listed.push_back(slots_.at(key));
    archive_records(archive, name, listed, blank_);
    if (!archive.loading()) return;
    for (Slot& slot : listed) {
      uses_ = std::max(uses_, slot.used);
      slots_.emplace(slot.key, std::move(slot));
    }
  }

 private:
  struct Slot {
    double key;
    double used;
    Record record;

    template <class Visit>
    void each(const Visit& visit) {
      record.each([&](auto&... fields) { visit(key, used, fields...); });
    }
  };
  struct Hash {
    std::size_t operator()(double key) const {
      std::uint64_t bits;
      std::memcpy(&bits, &key, sizeof bits);
      return static_cast<std::size_t>(bits);
    }
  };

  std::vector<double> keys_by_age() const {
    std::vector<std::pair<double, double>> ages;
    for (const auto& [key, slot] : slots_) ages.emplace_back(slot.used, key);
    std::sort(ages.begin(), ages.end());
    std::vector<double> keys;
    for (const auto& age : ages) keys.push_back(age.second);
    return keys;
  }

  void drop_oldest() {
    const std::vector<double> keys = keys_by_age();
    for (std::size_t i = 0; i < keys.size() / 2; ++i) slots_.erase(keys[i]);
  }

  Slot blank_;
  std::unordered_map<double, Slot, Hash> slots_;
  double uses_ = 0;
};

}  // namespace kforward::stream
