// Forecasts whose labels are not yet due, the oldest first.
//
// A forecast's age counts the rows of the stream from its own on, so the newest is 1. With a delay
// of D, its label is due once its age is above D.
#pragma once

#include <list>

#include "kforward/base/records.hpp"

namespace kforward {

// `Forecast` is a record (base/records.hpp) of all that its owner needs when the label comes.
template <class Forecast>
class Pending {
 public:
  Index size() const { return static_cast<Index>(entries_.size()); }
  bool empty() const { return entries_.empty(); }
  auto begin() { return entries_.begin(); }
  auto end() { return entries_.end(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  // For the next row of the stream. The reference lasts until that forecast is popped.
  Forecast& push(Forecast forecast) {
    return entries_.emplace_back(Entry{std::move(forecast), -elapsed_++});
  }
  // For rows that leave no forecast.
  void skip(Index rows) { elapsed_ += rows; }

  // The oldest forecast if its label is due, or else null.
  Forecast* due(Index delay) { return has_due(delay) ? &entries_.front() : nullptr; }
  bool has_due(Index delay) const { return !empty() && entries_.front().age + elapsed_ > delay; }
  void pop() { entries_.pop_front(); }

  // `blank` gives the sizes of a forecast's vectors.
  void archive(Archive archive, Forecast blank) {
    bool any = !empty();
    archive.flag("any", any);
    if (!any) return entries_.clear();
    for (Entry& entry : entries_) entry.age += elapsed_;
    elapsed_ = 0;
    RecordArchive::list(archive, "rows", entries_, {std::move(blank), 0});
    archive.require(!empty(), "rows", "is empty");
    Index older = Archive::kLargestCount + 1;
    for (const Entry& entry : entries_) {
      archive.require(entry.age > 0 && entry.age < older, "rows");
      older = entry.age;
    }
  }

 private:
  struct Entry : Forecast {
    Index age;  // Less `elapsed_`, so that a new row changes no other entry.

    void archive(RecordArchive& table) {
      table(age);
      Forecast::archive(table);
    }
  };

  std::list<Entry> entries_;
  Index elapsed_ = 0;
};

}  // namespace kforward
