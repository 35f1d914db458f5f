// Outliers that recur, and so are no glitches: a job at 03:00, a closed Sunday, a promotion.
//
// An outlier leaves a suspicion on all that might explain it: each mark of its row, each number
// that is far out, and its distance from the last like outlier. An ordinary row clears what it
// shares. If like outliers come with what is left, more often than glitches would by chance, such
// rows are forecast from the outliers' own labels until one of them is ordinary. The members never
// see those rows, so their lags stay clean.
#pragma once

#include "kforward/stream/marks.hpp"

namespace kforward::stream {

// Of one series, or of all together.
class Peaks {
 public:
  struct Expected {
    double value;
    double error;
  };
  struct Sighting {
    const Marks& marks;
    Index position;
    double usual;  // The members' forecast.
  };

  std::optional<Expected> expect(const Sighting& row) const;
  bool is_idle() const { return outliers_ == 0; }
  void note_ordinary(const Sighting& row);
  // One that is not `plausible` in size needs far more evidence.
  void note_outlier(const Sighting& row, double label, bool plausible);

  void archive(RecordArchive& record);

 private:
  // A peak's label may be a level of its own, or the usual one plus or times something, or plus a
  // line in the number that explains it.
  enum Way { kLevel, kSum, kProduct, kLine, kWays };

  // A number that has been further out in all the outliers than in any ordinary row. Its values
  // are times its side, so that further is more.
  struct Range {
    bool is_open() const { return least > bar; }

    double side = 0;
    double least = 0, bar = 0;
    double sum = 0, squares = 0, products = 0;  // Over the outliers; the last with their excesses.
  };

  struct Suspicion {
    Suspicion() = default;
    Suspicion(const Sighting& row, double label, bool plausible);

    Index open_range() const;  // −1 for none.
    bool is_open() const { return count > 0 && (open != 0 || spacing > 0 || open_range() >= 0); }
    bool holds_for(const Sighting& row) const;
    bool is_like(const Sighting& row, double label) const;
    // Drops what does not explain this outlier too. Returns false, unchanged, if nothing would be
    // left.
    bool narrow_to(const Sighting& row);
    double guess(Way way, const Sighting& row) const;
    Way best_way() const;
    void learn(const Sighting& row, double label);
    void archive(RecordArchive& record);

    Marks marks;
    Marks::Set open = 0;
    std::array<Range, Marks::kNumbers> ranges{};
    Index first = 0, position = 0;  // Of its first outlier and its last.
    Index spacing = 0;
    Index count = 0;   // Of its events, each a run of outliers ...
    Index labels = 0;  // ... and of the labels that it has learned.
    bool is_plausible = false;
    bool has_pause = false;  // Whether an ordinary row has come since the last.
    double excesses = 0;
    std::array<double, kWays> sizes{}, errors{};
  };

  bool is_believed(const Suspicion& own) const;

  std::array<Suspicion, 6> suspicions_;
  Index outliers_ = 0;  // Events.
  Index rows_ = 0;      // Since the first.
};

}  // namespace kforward::stream
