// Rows that have been predicted, and whose labels are not yet due. The oldest is first.
#pragma once

#include <deque>

#include "kforward/base/archive.hpp"

namespace kforward {

class Pending {
 public:
  struct Entry {
    Index place;  // In the stream, counted from the first row of the present call.
    double weight;
    RowVector row;
    RowVector target;
    RowVector record;  // What the learner noted of its forecast.
  };

  Index size() const { return static_cast<Index>(entries_.size()); }
  bool empty() const { return entries_.empty(); }
  Entry& oldest() { return entries_.front(); }

  void push(Entry entry) {
    entry.place += origin_;
    entries_.push_back(std::move(entry));
  }
  void pop() { entries_.pop_front(); }
  bool has_before(Index place) const {
    return !empty() && entries_.front().place - origin_ < place;
  }
  // Ends a call that has passed this many rows.
  void advance(Index rows) { origin_ += rows; }

  // For classes that are appended, or dropped from the end.
  void resize(Index targets, Index record) {
    for (Entry& entry : entries_) {
      if (entry.target.size() == targets && entry.record.size() == record) continue;
      entry.target.conservativeResizeLike(RowVector::Zero(targets));
      entry.record.conservativeResizeLike(RowVector::Zero(record));
    }
  }

  void archive(Archive archive, Index features, Index targets, Index record) {
    Index any = !empty();
    archive.count("any", any, 1);
    if (!any) return;
    // A row is [age, weight, x, y, record].
    Matrix table(size(), 2 + features + targets + record);
    Index at = 0;
    for (const Entry& entry : entries_) {
      table.row(at).head(table.cols() - record) << static_cast<double>(origin_ - entry.place),
          entry.weight, entry.row, entry.target;
      table.row(at++).tail(record) = entry.record;
    }
    archive.rows("rows", table);
    if (!archive.loading()) return;
    archive.require(table.rows() > 0, "rows", "is empty");
    double older = HUGE_VAL;
    for (const auto row : table.rowwise()) {
      archive.require(
          Archive::is_count(row[0]) && row[0] >= 1 && row[0] < older && row[1] >= 0 &&
              row.segment(1, 1 + features + targets).cwiseAbs().maxCoeff() <= kLargestValue,
          "rows", "is out of range");
      older = row[0];
      push({-static_cast<Index>(row[0]), row[1], row.segment(2, features),
            row.segment(2 + features, targets), row.tail(record)});
    }
  }

 private:
  std::deque<Entry> entries_;
  Index origin_ = 0;  // Added to every place that is stored.
};

}  // namespace kforward
