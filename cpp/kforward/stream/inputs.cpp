#include "kforward/stream/inputs.hpp"

#include "kforward/base/accidents.hpp"
#include "kforward/network/layers.hpp"

namespace kforward::stream {
namespace {

constexpr Index kMostSpares = 12;
constexpr double kDeviationsForScale = 256;
// In recent deviations. The limit follows a trend or a lasting shift.
constexpr double kGlitchReach = 10;
constexpr double kGlitchRate = 0.002;

}  // namespace

Inputs::Inputs(const Settings& settings, const MatrixIn& sample)
    : columns_(static_cast<std::size_t>(settings.inputs)) {
  for (const Index j : settings.numbers) {
    columns_[static_cast<std::size_t>(j)].unsettled = kDeviationsForScale;
  }
  const Vector ones = Vector::Ones(sample.rows());
  for (Index j = 0; j < settings.inputs && sample.rows() > 0; ++j) {
    Column& column = columns_[static_cast<std::size_t>(j)];
    const bool has_units = column.unsettled > 0;
    Matrix values = sample.col(j);
    if (has_units) values = without_accidents(std::move(values));
    column.centre = values(0, 0);
    if (values.minCoeff() == values.maxCoeff()) continue;
    const InputScale found = InputScale::estimate(values, ones.data());
    column = {found.centre[0], has_units ? found.scale[0] : 1, 0, static_cast<double>(places_++)};
    energy_ += has_units ? 1 : found.scale[0] * found.scale[0];
  }
  const Index constant = settings.inputs - places_;
  spares_ = std::max<Index>(places_ == 0, std::min({constant, 4 + constant / 6, kMostSpares}));
}

double Inputs::scaled(const Row& row, Index j) const {
  const Column& column = at(j);
  const double deviation = row[j] - column.centre;
  if (column.unsettled == kDeviationsForScale) return 0;
  const double value = deviation / column.scale;
  if (std::abs(value - column.mean) <= kGlitchReach) return value;
  const double reach = kGlitchReach * std::sqrt(std::max(1.0, column.variance));
  return std::max(column.mean - reach, std::min(value, column.mean + reach));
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
    const double step = scaled(row, j) - column.mean;
    column.mean += kGlitchRate * step;
    column.variance =
        std::min(kLargestOrdinary, column.variance + kGlitchRate * (step * step - column.variance));
  }
}

bool Inputs::serve_for(const Inputs& later) const {
  for (Index j = 0; j < static_cast<Index>(columns_.size()); ++j) {
    if (later.has_own_place(j) && !is_near(at(j).scale, later.at(j).scale)) return false;
  }
  return woken_ <= spares_ / 2;
}

void Inputs::archive(Archive archive) {
  const auto count = static_cast<Index>(columns_.size());
  archive.count("places", places_, count);
  archive.count("spares", spares_, count + 1);
  archive.count("woken", woken_, count);
  archive.number("energy", energy_, 0.0);
  std::deque<Column> listed(columns_.begin(), columns_.end());
  archive_records(archive, "columns", listed, {});
  const auto fits = [&](const Column& column) {
    return column.scale > 0 && Archive::is_count(column.place + 1, width()) &&
           (column.place >= 0 || spares_ > 0) &&
           Archive::is_count(column.unsettled, static_cast<Index>(kDeviationsForScale));
  };
  archive.require(listed.size() == columns_.size() && width() > 0 &&
                      std::all_of(listed.begin(), listed.end(), fits),
                  "columns", "does not fit the rest");
  columns_.assign(listed.begin(), listed.end());
}

}  // namespace kforward::stream
