#include "kforward/stream/design.hpp"

#include "kforward/stream/search.hpp"

namespace kforward::stream {
namespace {

constexpr Index kMostSlots = 8;
constexpr Index kMostListed = 1024;

}  // namespace

Design::Design(const Settings& settings, const Sample& sample, Team& team)
    : inputs(settings, sample.rows),
      series(settings.by),
      labels((sample.weights.array() > 0).count()),
      serial(!settings.lags.empty()),
      late(sample.delay > 0),
      slots(settings.classifier ? 2 : 1),
      lags(settings.lags) {
  if (labels == 0) return;
  if (settings.classifier) {
    slots = std::clamp<Index>(static_cast<Index>(sample.labels.maxCoeff()) + 1, 2, kMostSlots);
  }
  search(settings, sample, *this, team);
}

bool Design::serves_for(const Design& later) const {
  const auto holds = [](const auto& own, const auto& wanted) {
    return std::all_of(wanted.begin(), wanted.end(), [&](const auto& item) {
      return std::find(own.begin(), own.end(), item) != own.end();
    });
  };
  return series == later.series && serial == later.serial && late == later.late &&
         slots == later.slots && holds(lags, later.lags) && holds(changing, later.changing) &&
         holds(profiles, later.profiles) && is_near(interval, later.interval) &&
         is_near(spread, later.spread) && is_near(step, later.step) &&
         inputs.serve_for(later.inputs);
}

void Design::archive(Archive archive, const Settings& settings) {
  inputs.archive(archive.section("inputs"), settings.width());
  archive_list(archive, "series", series, 0, settings.width() - 1);
  archive_list(archive, "lags", lags, 1, kLongestLag);
  archive_list(archive, "changing", changing, 0, settings.inputs - 1);
  archive.count("labels", labels);
  archive.count("serial", serial, 1);
  archive.count("late", late, 1);
  archive.count("slots", slots, kMostSlots);
  archive.require(slots > 0 && (slots > 1) == settings.classifier, "slots", "is out of range");
  archive.count("latest", latest, 16);
  archive_records(archive, "profiles", profiles, {});
  archive.require(length(lags) <= kMostListed && length(changing) <= 64 && profiles.size() <= 16,
                  "profiles", "are too many");
  for (const Key& key : profiles) {
    for (const KeyPart& part : {key.first, key.second}) {
      archive.require(Archive::is_count(part.column + 2, settings.width() + 1) && part.unit > 0 &&
                          Archive::is_count(part.period),
                      "profiles", "is out of range");
    }
  }
  archive.number("fast_rate", rates.fast, 0.0);
  archive.number("slow_rate", rates.slow, 0.0);
  archive.number("scale_rate", rates.scale, 0.0);
  archive.require(std::max({rates.fast, rates.slow, rates.scale}) <= 1, "fast_rate", "is above 1");
  archive.number("interval", interval, 0.0);
  archive.number("centre", centre);
  archive.number("spread", spread, kSmallestWeight);
  archive.number("step", step, kSmallestWeight);
}

}  // namespace kforward::stream
