// What a sample of rows shows of each column: a scale, and ranks at the edges of its bins.
#pragma once

#include "kforward/features/standard_sample.hpp"
#include "kforward/stats/scaling.hpp"

namespace kforward {

class SampledColumns {
 public:
  static constexpr Index kBins = 64;

  explicit SampledColumns(Index count);  // They are taken as they are.
  // `sorted` has each column of the sample's first rows. Of the columns from `first_added` on, a
  // constant is not scaled.
  SampledColumns(const StandardSample& sample, const std::vector<std::vector<double>>& sorted,
                 Index first_added);

  Index size() const { return edges_.cols(); }
  const Scaling& scale() const { return scale_; }
  bool varies(Index column) const { return bins(column) > 1; }

  // (x − centre) / scale up to a knee, and then logarithmic up to a limit. That tames an impossible
  // value. A column that drifts has its knee far out, and a constant, whose scale is a guess, none.
  void write_standard(const MatrixIn& rows, MatrixOut out) const;
  // The inputs of waves: that, or if `ranked` its mean with the standardised rank, which spreads
  // out the bulk of a skewed column but bends a smooth function.
  void write_blend(const MatrixIn& rows, const MatrixIn& standard, bool ranked,
                   MatrixOut out) const;

  void add_columns(Index count);
  void archive(Archive archive);

 private:
  Index bins(Index column) const { return bins_.data()[column]; }
  void index_edges();

  Scaling scale_;
  RowVector knees_;
  // A column for each input, and a row for each edge. The level is the standardised rank there.
  Matrix edges_, levels_;
  Selection bins_;
  // A row for each input: its edges and then infinities; and each bin's edge, level and slope.
  Matrix padded_, lines_;
};

}  // namespace kforward
