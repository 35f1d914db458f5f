#include "kforward/stream/peaks.hpp"

namespace kforward::stream {

Peaks::Suspicion::Suspicion(const Sighting& row, double label, bool plausible)
    : marks(row.marks),
      open(marks.present()),
      first(row.position),
      is_plausible(plausible),
      has_pause(true) {
  for (Index n = 0; n < Marks::kNumbers; ++n) {
    const auto [value, mean] = marks.number(n);
    const double side = value < mean ? -1 : 1;
    ranges.data()[n] = {side, side * value, side * mean + 1};
  }
  learn(row, label);
}

Index Peaks::Suspicion::open_range() const {
  const auto found =
      std::find_if(ranges.begin(), ranges.end(), [](const Range& own) { return own.is_open(); });
  return found == ranges.end() ? -1 : found - ranges.begin();
}

// Marks that two outliers share by chance must not hide the third, so any one is enough.
bool Peaks::Suspicion::holds_for(const Sighting& row) const {
  if (const Index n = open_range(); n >= 0) {
    const Range& own = ranges.data()[n];
    const bool is_beyond = own.side * row.marks.number(n).value > (own.least + own.bar) / 2;
    if (is_beyond || open == 0) return is_beyond;
  }
  return open != 0 ? (marks.shared_with(row.marks) & open) != 0
                   : row.position == position + spacing;
}

bool Peaks::Suspicion::is_like(const Sighting& row, double label) const {
  const double excess = label - row.usual, expected = guess(best_way(), row) - row.usual;
  const double factor = open_range() >= 0 ? 12 : 3;
  return excess * expected > 0 && std::abs(excess) < factor * std::abs(expected) &&
         std::abs(expected) < factor * std::abs(excess);
}

bool Peaks::Suspicion::narrow_to(const Sighting& row) {
  Suspicion next = *this;
  next.open &= marks.shared_with(row.marks);
  if (row.position != position + spacing) next.spacing = 0;
  for (Index n = 0; n < Marks::kNumbers; ++n) {
    Range& own = next.ranges.data()[n];
    own.least = std::min(own.least, own.side * row.marks.number(n).value);
  }
  if (!next.is_open()) return false;
  *this = next;
  return true;
}

double Peaks::Suspicion::guess(Way way, const Sighting& row) const {
  if (const Index n = open_range(); way == kLine && n >= 0) {
    const Range& own = ranges.data()[n];
    const auto seen = static_cast<double>(labels);
    const double mean = own.sum / seen, spread = own.squares - own.sum * mean;
    const double slope =
        spread > 1e-9 * own.squares ? (own.products - mean * excesses) / spread : 0;
    const double distance =
        std::clamp(row.marks.number(n).value - mean, -2 * std::abs(mean), 2 * std::abs(mean));
    return row.usual + excesses / seen + slope * distance;
  }
  return way == kLevel     ? sizes[way]
         : way == kProduct ? row.usual * sizes[way]
                           : row.usual + sizes[kSum];
}

Peaks::Way Peaks::Suspicion::best_way() const {
  return static_cast<Way>(std::min_element(errors.begin(), errors.end()) - errors.begin());
}

void Peaks::Suspicion::learn(const Sighting& row, double label) {
  const double excess = label - row.usual;
  const double ratio = std::abs(label) < 1e6 * std::abs(row.usual) ? label / row.usual : 0;
  for (const Way way : {kLevel, kSum, kProduct, kLine}) {
    if (labels > 0) update_mean(errors[way], std::abs(label - guess(way, row)), labels, 0.2);
  }
  const double seen[] = {label, excess, ratio};
  ++labels;
  for (const Way way : {kLevel, kSum, kProduct}) update_mean(sizes[way], seen[way], labels, 0.2);
  excesses += excess;
  for (Index n = 0; n < Marks::kNumbers; ++n) {
    Range& own = ranges.data()[n];
    const double value = row.marks.number(n).value;
    own.sum += value;
    own.squares += value * value;
    own.products += value * excess;
  }
  count += std::exchange(has_pause, false);
  position = row.position;
}

// If a share p of the rows are glitches, a few things that might explain one each recur k times by
// chance with a probability of p^k. The outliers that are still under suspicion, and no older than
// this one's, may be other peaks, and do not count toward p.
bool Peaks::is_believed(const Suspicion& own) const {
  if (!own.is_open() || own.count < (own.is_plausible ? 2 : 3)) return false;
  Index glitches = outliers_;
  for (const Suspicion& other : suspicions_) {
    if (other.count > 1 ? other.is_open() : other.first > own.first) glitches -= other.count;
  }
  // A spacing is told by the outlier before its first.
  glitches -= own.spacing > 0;
  const double share =
      static_cast<double>(std::max<Index>(0, glitches)) / static_cast<double>(rows_ + 20);
  return 8 * std::pow(share, static_cast<double>(own.count - 1)) < (own.is_plausible ? 1e-3 : 1e-7);
}

std::optional<Peaks::Expected> Peaks::expect(const Sighting& row) const {
  for (const Suspicion& own : suspicions_) {
    if (own.count < 2 || !own.holds_for(row) || !is_believed(own)) continue;
    const Way way = own.best_way();
    const double value = std::clamp(own.guess(way, row), -kLargestValue, kLargestValue);
    // The least of a few small samples is too small, and a young peak may well stay away.
    const double error = own.errors[way] * (1 + 4 / static_cast<double>(own.labels));
    return Expected{value, std::max(error, own.count < 3 ? 0.6 * std::abs(value - row.usual) : 0)};
  }
  return std::nullopt;
}

void Peaks::note_ordinary(const Sighting& row) {
  ++rows_;
  for (Suspicion& own : suspicions_) {
    if (own.count == 0) continue;
    own.has_pause = true;
    if (row.position == own.position + own.spacing) own.spacing = 0;
    if (own.open != 0) own.open &= ~own.marks.shared_with(row.marks);
    for (Index n = 0; n < Marks::kNumbers; ++n) {
      Range& range = own.ranges.data()[n];
      range.bar = std::max(range.bar, range.side * row.marks.number(n).value);
    }
  }
}

void Peaks::note_outlier(const Sighting& row, double label, bool plausible) {
  ++rows_;
  std::stable_sort(suspicions_.begin(), suspicions_.end(), [](const auto& a, const auto& b) {
    return std::pair(a.is_open() * a.count, a.count ? a.position : -1) >
           std::pair(b.is_open() * b.count, b.count ? b.position : -1);
  });
  Index previous = -1;
  for (Suspicion& own : suspicions_) {
    if (own.count == 0 || !own.is_like(row, label)) continue;
    const bool goes_on = !own.has_pause && row.position >= own.position;
    if ((!goes_on || own.count > 1) && own.narrow_to(row)) {
      outliers_ += own.has_pause;
      return own.learn(row, label);
    }
    if (goes_on && own.count == 1) return;
    previous = std::max(previous, own.position);
  }
  ++outliers_;
  // It takes the place of the weakest, and of those the oldest.
  suspicions_.back() = Suspicion(row, label, plausible);
  if (previous >= 0) suspicions_.back().spacing = std::max<Index>(0, row.position - previous);
}

void Peaks::Suspicion::archive(RecordArchive& record) {
  record(marks, open, first, position, spacing, count, labels, is_plausible, has_pause, excesses);
  record.require(labels >= count);
  for (Range& own : ranges)
    record(own.side, own.least, own.bar, own.sum, own.squares, own.products);
  for (std::size_t way = 0; way < kWays; ++way) record(sizes[way], errors[way]);
}

void Peaks::archive(RecordArchive& record) {
  record(outliers_, rows_);
  for (Suspicion& own : suspicions_) record(own);
}

}  // namespace kforward::stream
