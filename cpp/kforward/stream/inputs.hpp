// A row's inputs, free of their units.
//
// Members pay for the square of their width, and most columns of an encoded table are still
// constant when the design is made. Those share a few spare places, which they take as they first
// vary; each then finds its scale from its own first deviations.
#pragma once

#include "kforward/stats/scaling.hpp"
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
  double total_variance() const { return total_variance_; }
  bool has_own_place(Index column) const {
    return at(column).place != kNoPlace && at(column).place < places_;
  }

  // One column, in deviations from its centre. A gap or an outlier gives its recent mean.
  double scaled(Row row, Index column) const {
    const Column& own = at(column);
    return own.is_gap(row) ? own.scale.recent_mean() : own.scale.scaled(row[column]);
  }
  // The same with no limit, and from that mean. A gap gives 0.
  double from_recent_mean(Row row, Index column) const {
    const Column& own = at(column);
    return own.is_gap(row) ? 0 : own.scale.standard(row[column]) - own.scale.recent_mean();
  }
  // What scaled() takes off an outlier.
  double moved(Row row, Index column) const {
    if (at(column).is_gap(row)) return 0;
    return std::clamp(at(column).scale.standard(row[column]) - scaled(row, column), -1e6, 1e6);
  }
  Index place(Index column) const { return at(column).place; }  // Negative for none.
  double recent_mean(Index column) const { return at(column).scale.recent_mean(); }
  double scale(Index column) const { return at(column).scale.scale(); }
  // All of them, in their places. Returns how far outliers were moved, as a root mean square.
  double write(Row row, double* out) const;
  void update(Row row);
  // Whether each column that varies there has a place here, and much the same scale.
  bool serve_for(const Inputs& later) const;

  void archive(Archive archive, Index row_width);

 private:
  static constexpr Index kNoPlace = -1;

  struct Column {
    Index code = 0;  // The column that shows its gaps.
    Index place = kNoPlace;
    RunningScale scale;

    bool is_gap(Row row) const { return row[code] == kNoTime; }
    void archive(RecordArchive& record);
  };

  const Column& at(Index column) const { return columns_[static_cast<std::size_t>(column)]; }

  std::vector<Column> columns_;
  Index places_ = 0;
  Index spares_ = 0;
  Index late_columns_ = 0;  // That have taken a spare place.
  double total_variance_ = 0;
};

}  // namespace kforward::stream
