#include "kforward/stream/design.hpp"

#include "kforward/stats/weights.hpp"

namespace kforward::stream {
namespace {

constexpr Index kMostSlots = 8;

template <class List>
bool holds_all(const List& own, const List& wanted) {
  return std::all_of(wanted.begin(), wanted.end(), [&](const auto& item) {
    return std::find(own.begin(), own.end(), item) != own.end();
  });
}

}  // namespace

Design::Design(const Settings& settings, const Sample& sample, Team& team)
    : inputs(settings, sample.rows),
      by(settings.by),
      serial(!settings.lags.empty()),
      late(sample.delay.rows > 0 || sample.delay.is_timed()),
      slots(settings.classifier ? 2 : 1),
      lags(settings.lags) {
  std::vector<double> weights;
  std::copy_if(sample.weights.begin(), sample.weights.end(), std::back_inserter(weights),
               [](double weight) { return weight > 0; });
  if ((labels = length(weights)) == 0) return;
  unit_weight = kforward::unit_weight(weights);
  if (settings.classifier) {
    slots = std::clamp<Index>(static_cast<Index>(sample.labels.maxCoeff()) + 1, 2, kMostSlots);
  }
  search(settings, sample, team);
}

bool Design::serves_for(const Design& later) const {
  return by == later.by && serial == later.serial && late == later.late && slots == later.slots &&
         holds_all(lags, later.lags) && holds_all(changing, later.changing) &&
         holds_all(profiles, later.profiles) && is_near(unit_weight, later.unit_weight) &&
         is_near(spread, later.spread) && is_near(step, later.step) &&
         timing.serves_for(later.timing) && inputs.serve_for(later.inputs);
}

void Design::archive(Archive archive, const Settings& settings) {
  const auto list = [&](const char* name, Selection& values, Index least, Index most, Index count) {
    RecordArchive::list(archive, name, values);
    archive.require(all_within(values, least, most) && length(values) <= count, name);
  };
  inputs.archive(archive.section("inputs"), settings.width());
  list("series", by, 0, settings.width() - 1, Archive::kLargestCount);
  list("lags", lags, 1, kLongestLag, 1024);
  list("changing", changing, 0, settings.inputs - 1, 64);
  archive.count("labels", labels);
  archive.flag("serial", serial);
  archive.flag("late", late);
  archive.count("slots", slots, kMostSlots);
  archive.require(slots > 0 && (slots > 1) == settings.classifier, "slots");
  archive.count("latest", latest, 16);
  RecordArchive::list(archive, "profiles", profiles);
  for (const Grouping& own : profiles) {
    archive.require(
        profiles.size() <= 16 && std::max(own.first.column, own.second.column) < settings.width(),
        "profiles");
  }
  archive.number("fast_rate", rates.fast, 0, 1);
  archive.number("slow_rate", rates.slow, 0, 1);
  archive.number("scale_rate", rates.scale, 0, 1);
  timing.archive(archive.section("timing"));
  archive.number("unit_weight", unit_weight, std::numeric_limits<double>::min());
  archive.number("centre", centre);
  archive.number("spread", spread, kSmallestWeight);
  archive.number("step", step, kSmallestWeight);
}

}  // namespace kforward::stream
