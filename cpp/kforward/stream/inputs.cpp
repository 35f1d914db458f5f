#include "kforward/stream/inputs.hpp"

namespace kforward::stream {

Inputs::Inputs(const Settings& settings, const MatrixIn& sample) {
  constexpr Index kMostSpares = 12;
  for (Index j = 0; j < settings.inputs; ++j) columns_.push_back({j, kNoPlace, RunningScale()});
  for (std::size_t n = 0; n < settings.numbers.size(); ++n) {
    columns_[static_cast<std::size_t>(settings.numbers[n])] = {settings.number_codes[n], kNoPlace,
                                                               RunningScale(true)};
  }
  for (Index j = 0; j < settings.inputs; ++j) {
    Column& column = columns_[static_cast<std::size_t>(j)];
    Matrix values(sample.rows(), 1);
    Index count = 0;
    for (Index i = 0; i < sample.rows(); ++i) {
      if (sample(i, column.code) != kNoTime) values(count++, 0) = sample(i, j);
    }
    values.conservativeResize(count, 1);
    const double variance = count > 0 ? column.scale.start(std::move(values)) : 0;
    if (variance > 0) column.place = places_++;
    total_variance_ += variance;
  }
  const Index constant = settings.inputs - places_;
  spares_ = std::max<Index>(places_ == 0, std::min({constant, 4 + constant / 6, kMostSpares}));
}

double Inputs::write(Row row, double* out) const {
  std::fill_n(out, width(), 0.0);
  double squares = 0;
  for (Index j = 0; j < length(columns_); ++j) {
    if (at(j).place == kNoPlace) continue;
    out[at(j).place] += scaled(row, j);
    squares += std::pow(moved(row, j), 2);
  }
  return squares > 0 ? std::sqrt(squares / static_cast<double>(width())) : 0;
}

void Inputs::update(Row row) {
  for (Index j = 0; j < length(columns_); ++j) {
    Column& column = columns_[static_cast<std::size_t>(j)];
    if (column.is_gap(row)) continue;
    if (column.place == kNoPlace) {
      if (!column.scale.departs(row[j])) continue;
      column.place = places_ + late_columns_++ % spares_;
    }
    column.scale.update(row[j]);
  }
}

bool Inputs::serve_for(const Inputs& later) const {
  for (Index j = 0; j < length(columns_); ++j) {
    if (later.has_own_place(j) && !is_near(at(j).scale.scale(), later.at(j).scale.scale())) {
      return false;
    }
  }
  return late_columns_ <= spares_ / 2;
}

void Inputs::Column::archive(RecordArchive& record) {
  record(code);
  record.within(place, kNoPlace, Archive::kLargestCount - 1);
  record(scale);
}

void Inputs::archive(Archive archive, Index row_width) {
  const Index count = length(columns_);
  archive.count("places", places_, count);
  archive.count("spares", spares_, count + 1);
  archive.count("late_columns", late_columns_, count);
  archive.number("total_variance", total_variance_, 0.0);
  RecordArchive::list(archive, "columns", columns_, {0, kNoPlace, RunningScale()});
  bool fits = length(columns_) == count && width() > 0;
  for (const Column& column : columns_) {
    fits = fits && column.code < row_width && column.place < width() &&
           (column.place != kNoPlace || spares_ > 0);
  }
  archive.require(fits, "columns", "does not fit the rest");
}

}  // namespace kforward::stream
