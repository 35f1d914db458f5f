// Outliers that recur, and so are no glitches: a job at 03:00, a closed Sunday, a promotion.
//
// An outlier leaves a suspicion on all the marks of its row: its time of day, its weekday, each of
// its cells. An ordinary row of the series clears the marks that it shares. If a like outlier comes
// with a mark that is left, the rows with those marks are forecast from the outliers' own labels,
// until one of them is ordinary. The members never see such rows, so their lags stay clean.
#pragma once

#include <array>

#include "kforward/stream/inputs.hpp"

namespace kforward::stream {

// What a row may have in common with another.
class Marks {
 public:
  static constexpr Index kCalendar = 5, kCount = kCalendar + 27;
  using Set = std::uint64_t;

  Marks() = default;
  Marks(Row row, const Settings& settings, const Inputs& inputs);

  Set shared_with(const Marks& other) const;
  void archive(RecordArchive& record);

 private:
  double time_ = kNoTime;  // On the wall clock.
  std::array<double, kCount - kCalendar> cells_{};
};

// Of one series.
class Peaks {
 public:
  struct Expected {
    double value;
    double error;
  };

  // `usual` is the members' forecast.
  std::optional<Expected> expect(const Marks& marks, Index position, double usual) const;
  // Each returns after it has noted the row. An outlier that is `plausible` in size is believed at
  // its second time, and any other at its third.
  void note_ordinary(const Marks& marks, Index position);
  void note_outlier(const Marks& marks, Index position, double usual, double label, bool plausible);

  void archive(RecordArchive& record);

 private:
  // A peak's label may be a level of its own, or the usual one plus or times something.
  enum Way { kLevel, kSum, kProduct, kWays };

  struct Suspicion {
    bool is_open() const { return count > 0 && (open != 0 || spacing > 0); }
    bool holds_for(const Marks& row, Index at) const;
    double guess(Way way, double usual) const;
    Way best_way() const;
    void learn(double usual, double label);
    void archive(RecordArchive& record);

    Marks marks;
    Marks::Set open = 0;
    Index position = 0;
    Index spacing = 0;  // Of the last two, where they share no mark.
    Index count = 0, needed = 0;
    bool has_pause = false;  // Whether an ordinary row has come since the last.
    std::array<double, kWays> sizes{}, errors{};
  };

  std::array<Suspicion, 4> suspicions_;
};

}  // namespace kforward::stream
