// A row's inputs, free of their units.
//
// Members pay for the square of their width, and most columns of an encoded table are still
// constant when the design is made. Those share a few spare places, which they take as they first
// vary; each then finds its scale from its own first deviations.
#pragma once

#include "kforward/stream/records.hpp"
#include "kforward/stream/settings.hpp"

namespace kforward::stream {

// Of two scales.
inline bool is_near(double one, double other) { return one <= 2 * other && other <= 2 * one; }

class Inputs {
 public:
  // The sample may have no rows.
  Inputs(const Settings& settings, const MatrixIn& sample);

  Index width() const { return places_ + spares_; }
  // The sum of the columns' variances, once scaled.
  double energy() const { return energy_; }
  bool has_own_place(Index column) const {
    return at(column).place >= 0 && at(column).place < static_cast<double>(places_);
  }

  // One column, in deviations from its centre. A gap or a glitch gives its recent mean.
  double scaled(const Row& row, Index column) const;
  // All of them, in their places.
  void write(const Row& row, double* out) const;
  void absorb(const Row& row);
  // Whether each column that varies there has a place here, and much the same scale.
  bool serve_for(const Inputs& later) const;

  void archive(Archive archive, Index row_width);

 private:
  struct Column {
    double code = 0;  // The column that shows its gaps.
    double has_centre = 1;
    double centre = 0;
    double scale = 1;
    double unsettled = 0;  // The deviations that its scale has yet to count.
    double place = -1;
    double mean = 0;  // Recent, of the scaled values.
    double variance = 1;
    double glitches = 0;  // In a row.

    bool is_gap(const Row& row) const { return row[static_cast<Index>(code)] == kNoTime; }
    double reach() const;
    bool is_glitch(double distance) const;

    template <class Visit>
    void each(const Visit& visit) {
      visit(code, has_centre, centre, scale, unsettled, place, mean, variance, glitches);
    }
  };

  const Column& at(Index column) const { return columns_[static_cast<std::size_t>(column)]; }

  std::vector<Column> columns_;
  Index places_ = 0;
  Index spares_ = 0;
  Index woken_ = 0;
  double energy_ = 0;
};

}  // namespace kforward::stream
