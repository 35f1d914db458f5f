// Saving small records that are kept by the hundred: a list of them is a matrix, with a row each.
//
// A record lists its fields once, in `archive(RecordArchive&)`. They keep their own types in
// memory, and loading refuses a cell that its type cannot hold.
#pragma once

#include <cstdint>

#include "kforward/base/archive.hpp"

namespace kforward {

class RecordArchive {
 public:
  // Saves or loads a sequence of records or of plain values. A blank record gives the
  // sizes of the vectors among the fields.
  template <class List>
  static void list(const Archive& archive, Archive::Name name, List& records,
                   typename List::value_type blank = {}) {
    RecordArchive table(archive, name);
    table(blank);
    const std::size_t count = table.open(records.size());
    if (archive.loading()) records.clear();
    while (records.size() < count) records.push_back(blank);
    for (auto& record : records) table(record);
    table.close();
  }

  // Numbers, flags, counts, keys of up to 53 bits, vectors, and other records.
  template <class... Fields>
  void operator()(Fields&... fields) {
    (field(fields), ...);
  }

  // An index or an enumerator, with both of its ends.
  template <class Whole>
  void within(Whole& value, Index least, Index most) {
    value = static_cast<Whole>(whole(static_cast<Index>(value), least, most));
  }

  // Of the fields that have just been loaded.
  void require(bool holds) const {
    if (next_) archive_.require(holds, name_);
  }

 private:
  RecordArchive(const Archive& archive, Archive::Name name) : archive_(archive), name_(name) {}

  // Takes the width from the blank record, and returns how many records there are to be.
  std::size_t open(std::size_t count);
  void close();
  void cells(double* values, Index count);
  Index whole(Index value, Index least, Index most);

  void field(double& value) { cells(&value, 1); }
  void field(bool& value) { within(value, 0, 1); }
  void field(Index& value) { within(value, 0, Archive::kLargestCount); }
  void field(std::uint64_t& value) { within(value, 0, Archive::kLargestCount); }
  void field(Vector& values) { cells(values.data(), values.size()); }
  template <class Record>
  void field(Record& record) {
    record.archive(*this);
  }

  const Archive& archive_;
  Archive::Name name_;
  Matrix table_;
  std::vector<double> written_;
  const double* next_ = nullptr;  // The next cell to load. Null while saving or measuring.
};

}  // namespace kforward
