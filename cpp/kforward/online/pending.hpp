// Forecasts whose labels are not yet due, the oldest first.
//
// A forecast's age counts the rows of the stream from its own on, so the newest is 1. With a delay
// of D, its label is due once its age is above D. A delay may also be a length of time: the queue
// is then kept in the order of the times, and the owner says which forecast is due.
#pragma once

#include <algorithm>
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
  // The same, but before those that are `later` than it. Such a row is late, or begins a series.
  template <class Later>
  void insert(Forecast forecast, const Later& later) {
    auto place = entries_.end();
    if (!empty() && later(entries_.back()))
      place = std::find_if(entries_.begin(), entries_.end(), later);
    entries_.insert(place, Entry{std::move(forecast), -elapsed_++});
  }
  // For rows that leave no forecast.
  void skip(Index rows) { elapsed_ += rows; }

  // The first forecast if its label is due, or else null. A rule takes a forecast and its age.
  Forecast* due(Index delay) { return has_due(delay) ? &entries_.front() : nullptr; }
  bool has_due(Index delay) const { return !empty() && age(entries_.front()) > delay; }
  template <class Rule, class = std::enable_if_t<std::is_class_v<Rule>>>
  Forecast* due(const Rule& is_due) {
    return !empty() && is_due(entries_.front(), age(entries_.front())) ? &entries_.front()
                                                                       : nullptr;
  }
  template <class Rule>
  Index count_due(const Rule& is_due) const {
    Index count = 0;
    for (auto own = begin(); own != end() && is_due(*own, age(*own)); ++own) ++count;
    return count;
  }
  Index greatest_age() const {
    Index greatest = 0;
    for (const Entry& entry : entries_) greatest = std::max(greatest, age(entry));
    return greatest;
  }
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
    Selection all;
    for (const Entry& entry : entries_) all.push_back(entry.age);
    std::sort(all.begin(), all.end());
    archive.require(all.front() > 0 && std::adjacent_find(all.begin(), all.end()) == all.end(),
                    "rows");
  }

 private:
  struct Entry : Forecast {
    Index age;  // Less `elapsed_`, so that a new row changes no other entry.

    void archive(RecordArchive& table) {
      table(age);
      Forecast::archive(table);
    }
  };

  Index age(const Entry& entry) const { return entry.age + elapsed_; }

  std::list<Entry> entries_;
  Index elapsed_ = 0;

 public:
  using Iterator = typename std::list<Entry>::const_iterator;
};

}  // namespace kforward
