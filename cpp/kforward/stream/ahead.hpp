// A regressor's forecasts for rows that are far from their series' last label, where the lags that
// the members have learned on are unknown.
//
// It keeps a Forecaster on the labels, and mixes its path with the forecast of the member without
// lags, which knows the row's inputs; with a regression on the errors of each; and, where rows come
// one by one, with the forecast that all members make from their own earlier ones.
//
// To learn that mixture and its bands, it keeps a *vantage*: a copy of the history and of that
// member as they were some periods ago. The copy forecasts the rows that come, as it would have if
// it had been asked then. It is renewed at spans that vary from short to long.
#pragma once

#include <functional>
#include <map>

#include "kforward/forecast/forecaster.hpp"
#include "kforward/stream/buffered_model.hpp"

namespace kforward::stream {

inline double in_units(double value, double unit) { return std::clamp(value / unit, -1e6, 1e6); }

// One forecast from afar, with all that is needed to learn from its label.
struct Trial {
  // The first two each have a regression, which gives the next two.
  enum Member { kPath, kPlain, kStacks, kNear = 2 * kStacks, kMembers };
  static constexpr Index kFeatures = 24, kErrorFeatures = 14;

  void archive(RecordArchive& record);

  Index step = 0;  // 0 if there is none.
  bool is_sparse = false;
  double value = 0;
  double expected_size = 1, error_size = 1;  // Of its error: as learned, and as told.
  std::array<double, kStacks> units{};       // The path's deviation, and the series' usual error.
  std::array<double, kMembers> members{};
  std::array<std::array<double, kFeatures>, kStacks> features{};
  std::array<double, kErrorFeatures> error_features{};
};

class Ahead {
 public:
  using Labels = forecast::Forecaster::Values;
  using Path = forecast::Forecaster::Glimpse;

  // The paths that have been asked for, of series whose labels may have gone on.
  class Paths {
   public:
    const std::optional<Path>& of(const Ahead& ahead, Key series, Team& team);
    void add(const Features& row, double label) {
      labels_[row.series].emplace_back(row.period, label);
      forget(row.series);
    }
    void forget(Key series) { made_.erase(series); }

   private:
    std::unordered_map<Key, Labels> labels_;
    std::unordered_map<Key, std::optional<Path>> made_;
  };

  Ahead(const Timing& timing, Index seed);

  // The row has the forecast of the member without lags. `near` is that of all members.
  Trial forecast(const Features& row, const History& history, double near, Paths& paths,
                 Team& team) const;
  // Around 0, for errors of that size.
  Interval band(double error_size, double level) const;

  // The vantage's forecast of a row that the history has placed, if it is to be tried. `score`
  // takes a history, a member without lags and the row's features. It completes them, and returns
  // `near`.
  using Score = std::function<double(const History&, const BufferedModel&, Features&)>;
  Trial try_out(Row values, const Features& placed, const Score& score, Team& team);
  void learn(const Trial& trial, double label, double crowd, Team& team);
  // A label is its own series' at once. The other series learn from it at catch_up(), before which
  // no label of the present time may wait. That returns whether any path has changed.
  void add(const Features& row, double label);
  bool catch_up(const History& history, const BufferedModel& plain, Team& team);

  void archive(Archive archive, const History& history, const BufferedModel& plain);

 private:
  struct Standing {
    Key series;
    Index origin;
    Vector means, deviations;

    void archive(RecordArchive& record);
  };
  struct Vantage {
    History history;
    BufferedModel plain;
    std::vector<Standing> paths;  // By their series.
  };

  // Of a series that has some `more` labels. Empty if it has none at all.
  std::optional<Path> path(Key series, const Labels& more, Team& team) const;
  Trial combine(const Features& row, const History& history, double near, Index step, double mean,
                double deviation, Team& team) const;
  void mix(Trial& trial, double usual) const;
  void size_error(Trial& trial, const Features& row, const History& history, double steady,
                  Team& team) const;
  Index group_of(Index step) const;
  double nearness_of(Index step) const;  // 1 for the usual lead, and falling.
  Index span() const;
  void renew(const History& history, const BufferedModel& plain, Team& team);

  forecast::Settings settings_;
  Index lead_;
  std::optional<forecast::Forecaster> forecaster_;  // It is made when it first learns.
  std::map<Key, Labels> fresh_;                     // That it has yet to learn.
  Index most_fresh_ = 0;                            // Of any series.
  Index periods_ = 0, renewed_ = 0, renewals_ = 0, span_ = 0;
  std::optional<Vantage> vantage_;
  std::vector<BufferedModel> stacks_;
  BufferedModel error_model_;
  Matrix losses_;  // For each group of steps: the members', and how many trials those are worth.
  ErrorWindow errors_;
  double credit_ = 0;   // Toward the next error that it takes.
  Index farthest_ = 1;  // The step that has been tried.
};

}  // namespace kforward::stream
