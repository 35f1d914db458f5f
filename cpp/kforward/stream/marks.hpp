// What a row may have in common with another: places in the calendar, and cells.
#pragma once

#include <array>

#include "kforward/stream/design.hpp"

namespace kforward::stream {

class Marks {
 public:
  static constexpr Index kCalendar = 11, kCount = 52, kNumbers = 12;
  using Set = std::uint64_t;  // A bit for each.

  // One of the first numbers, in its deviations.
  struct Number {
    double value = 0;
    double mean = 0;  // Its recent one.
  };

  Marks() = default;
  Marks(Row row, const Settings& settings, const Inputs& inputs);

  Set present() const { return present_; }
  Set shared_with(const Marks& other) const;
  const Number& number(Index n) const { return numbers_.data()[n]; }
  void archive(RecordArchive& record);

 private:
  Set present_ = 0;
  std::array<std::uint32_t, kCount> hashes_{};
  std::array<Number, kNumbers> numbers_{};
};

}  // namespace kforward::stream
