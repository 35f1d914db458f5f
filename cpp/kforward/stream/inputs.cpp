#include "kforward/stream/inputs.hpp"

#include <utility>

#include "kforward/network/layers.hpp"
#include "kforward/stats/outliers.hpp"

namespace kforward::stream {
namespace {

constexpr Index kMostSpares = 12;
constexpr double kDeviationsForScale = 256;
// In recent deviations: a value is pulled in to the first distance, and ignored beyond the second.
constexpr double kInputReach = 10;
constexpr double kGlitchDistance = 50;
constexpr double kInputRate = 0.002;

}  // namespace

double Inputs::Column::reach() const { return kInputReach * std::sqrt(std::max(1.0, variance)); }

// The limit doubles with each glitch in a row, so a lasting shift is soon believed.
bool Inputs::Column::is_glitch(double distance) const {
  return unsettled == 0 && distance > kGlitchDistance / kInputReach * reach() * std::exp2(glitches);
}

Inputs::Inputs(const Settings& settings, const MatrixIn& sample)
    : columns_(static_cast<std::size_t>(settings.inputs)) {
  for (std::size_t j = 0; j < columns_.size(); ++j) columns_[j].code = static_cast<double>(j);
  for (std::size_t n = 0; n < settings.numbers.size(); ++n) {
    Column& column = columns_[static_cast<std::size_t>(settings.numbers[n])];
    column.code = static_cast<double>(settings.number_codes[n]);
    column.has_centre = 0;
    column.unsettled = kDeviationsForScale;
  }
  const Vector ones = Vector::Ones(sample.rows());
  for (Index j = 0; j < settings.inputs; ++j) {
    Column& column = columns_[static_cast<std::size_t>(j)];
    Matrix values(sample.rows(), 1);
    Index count = 0;
    for (Index i = 0; i < sample.rows(); ++i) {
      if (!column.is_gap(Row(sample.row(i).data(), sample.cols())))
        values(count++, 0) = sample(i, j);
    }
    if (count == 0) continue;
    values.conservativeResize(count, 1);
    const bool has_units = column.unsettled > 0;
    if (has_units) values = without_outliers(std::move(values));
    column.has_centre = 1;
    column.centre = values(0, 0);
    if (values.minCoeff() == values.maxCoeff()) continue;
    const InputScale found = InputScale::estimate(values, ones.data());
    column.centre = found.centre[0];
    column.scale = has_units ? found.scale[0] : 1;
    column.unsettled = 0;
    column.place = static_cast<double>(places_++);
    energy_ += has_units ? 1 : found.scale[0] * found.scale[0];
  }
  const Index constant = settings.inputs - places_;
  spares_ = std::max<Index>(places_ == 0, std::min({constant, 4 + constant / 6, kMostSpares}));
}

double Inputs::scaled(const Row& row, Index j) const {
  const Column& column = at(j);
  if (column.unsettled == kDeviationsForScale || column.is_gap(row)) return column.mean;
  const double value = (row[j] - column.centre) / column.scale;
  const double distance = std::abs(value - column.mean);
  if (distance <= kInputReach) return value;
  if (column.is_glitch(distance)) return column.mean;
  return std::max(column.mean - column.reach(), std::min(value, column.mean + column.reach()));
}

void Inputs::write(const Row& row, double* out) const {
  std::fill_n(out, width(), 0.0);
  for (Index j = 0; j < static_cast<Index>(columns_.size()); ++j) {
    if (at(j).place >= 0) out[static_cast<Index>(at(j).place)] += scaled(row, j);
  }
}

void Inputs::absorb(const Row& row) {
  for (Index j = 0; j < static_cast<Index>(columns_.size()); ++j) {
    Column& column = columns_[static_cast<std::size_t>(j)];
    if (column.is_gap(row)) continue;
    if (std::exchange(column.has_centre, 1) == 0) column.centre = row[j];
    const double deviation = std::abs(row[j] - column.centre);
    if (column.place < 0) {
      if (deviation == 0 || differ_by_rounding(row[j], column.centre)) continue;
      column.place = static_cast<double>(places_ + woken_++ % spares_);
    }
    if (column.unsettled > 0 && deviation > 0) {
      // A geometric mean, which one glitch hardly moves.
      const double count = kDeviationsForScale - --column.unsettled;
      column.scale = std::pow(column.scale, 1 - 1 / count) * std::pow(2 * deviation, 1 / count);
    }
    const double distance = std::abs((row[j] - column.centre) / column.scale - column.mean);
    if (distance > kInputReach && column.is_glitch(distance)) {
      ++column.glitches;
      continue;
    }
    if (std::exchange(column.glitches, 0) > 0) {
      column.variance = std::max(column.variance,
                                 std::min(kLargestOrdinary, std::pow(distance / kInputReach, 2)));
    }
    const double step = scaled(row, j) - column.mean;
    column.mean += kInputRate * step;
    column.variance =
        std::min(kLargestOrdinary, column.variance + kInputRate * (step * step - column.variance));
  }
}

bool Inputs::serve_for(const Inputs& later) const {
  for (Index j = 0; j < static_cast<Index>(columns_.size()); ++j) {
    if (later.has_own_place(j) && !is_near(at(j).scale, later.at(j).scale)) return false;
  }
  return woken_ <= spares_ / 2;
}

void Inputs::archive(Archive archive, Index row_width) {
  const auto count = static_cast<Index>(columns_.size());
  archive.count("places", places_, count);
  archive.count("spares", spares_, count + 1);
  archive.count("woken", woken_, count);
  archive.number("energy", energy_, 0.0);
  std::deque<Column> listed(columns_.begin(), columns_.end());
  archive_records(archive, "columns", listed, {});
  const auto fits = [&](const Column& column) {
    return column.scale > 0 && Archive::is_count(column.code, row_width - 1) &&
           Archive::is_count(column.place + 1, width()) && (column.place >= 0 || spares_ > 0) &&
           Archive::is_count(column.unsettled, static_cast<Index>(kDeviationsForScale));
  };
  archive.require(listed.size() == columns_.size() && width() > 0 &&
                      std::all_of(listed.begin(), listed.end(), fits),
                  "columns", "does not fit the rest");
  columns_.assign(listed.begin(), listed.end());
}

}  // namespace kforward::stream
