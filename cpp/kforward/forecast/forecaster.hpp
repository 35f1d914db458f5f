// The learner behind Forecaster: many series on one clock, forecast several periods ahead.
//
// Each series has its own smoothers (series/filter.hpp) and has come as far as its own latest
// value. Ridges across all series correct the smoothers' forecasts (pool.hpp). A call's rows are
// learned period by period, so their order means nothing, and no value reaches an earlier origin.
//
// A series keeps a second filter, which trails by the lateness that is allowed. A late or corrected
// row is put in its place, and the filter runs again from there.
#pragma once

#include <array>
#include <map>

#include "kforward/forecast/pool.hpp"
#include "kforward/online/call.hpp"
#include "kforward/series/store.hpp"

namespace kforward::forecast {

using series::Key;

struct Settings {
  bool is_valid() const;

  Index horizon = 1;
  series::Frequency frequency;
  std::vector<double> seasons;  // Rising.
  Index inputs = 0;
  Selection numbers;  // The inputs that have units.
  Index seed = 0;
  // A place (see Frequency) at whose time of day forecasts are expected to be asked for.
  Index usual_origin = -1;
  bool has_usual_origin = true;
  double effort = 1;  // A factor on the share of the origins that the ridges learn from.
};

// Rows of one series lie together, in the order of their periods, and no period comes twice.
struct Panel {
  const std::int64_t* series;
  const std::int64_t* periods;
  const double* values;  // NaN where it is unknown.
  const double* inputs;  // A row for each, with NaN in a gap.
  Index count;
};

// Forecasts to issue on the way, at the periods anchor + k·every from `first` to before `end`.
struct Backtest {
  Index anchor;
  Index every;
  Index first, end;
  std::vector<double> shares;
  std::vector<double>
      rows;  // [series, origin, step, value, forecast, quantiles], for known values.
};

class Forecaster {
 public:
  static constexpr Index kNever = series::Frequency::kOff / 2;

  // Periods and their values, in any order. Of two for one period, the later counts.
  using Values = std::vector<std::pair<Index, double>>;

  // The forecast of one series with no inputs, for any period after its latest value. Beyond the
  // horizon it is the smoothers' alone.
  class Glimpse {
   public:
    Index origin() const { return filter_.last_period(); }
    series::Bank::Expectation at(Index period) const;
    void write(Index steps, double* means, double* deviations) const;

   private:
    friend class Forecaster;
    Glimpse(std::shared_ptr<const series::FilterDesign> design, series::Filter filter)
        : design_(std::move(design)), filter_(std::move(filter)) {}

    std::shared_ptr<const series::FilterDesign> design_;
    series::Filter filter_;
    Vector means_, deviations_;
  };

  explicit Forecaster(const Settings& settings);

  // The periods before a series' latest, that one included, for which a row is still taken.
  Index lateness() const { return lateness_; }
  Index series_count() const { return series_.size(); }
  Index doubles_per_series() const;  // About.
  Index values_learned() const { return values_learned_; }
  // The period of a series' latest value, or kNever.
  Index latest(Key key) const { return series_.find(key).latest; }
  const Timeline& values(Key key) const { return series_.find(key).values; }
  const Timeline& inputs(Key key) const { return series_.find(key).inputs; }
  // 1 for each input in which some series has had two values.
  const Vector& varying_inputs() const { return input_varies_; }
  const Settings& settings() const { return settings_; }
  void set_offsets(Matrix offsets);

  // The first row that brings a value too late, for a period that is known to have had none.
  std::optional<Index> first_too_late(const Panel& rows) const;
  // Returns the scores of the backtest or, with none, of the origins that it has judged. If it is
  // interrupted, the model is spoiled.
  Scores learn(const Panel& rows, Backtest* backtest, const Call& call);
  // From each series' origin, which is no earlier than its latest value. `inputs` has a row for
  // each series and step. `out` gets one too: the forecast, and its quantiles at the shares.
  void forecast(const std::int64_t* keys, const std::int64_t* origins, Index count,
                const double* inputs, const std::vector<double>& shares, double* out,
                Team& team) const;

  // For a caller whose rows come one by one, and have no inputs. A value that is too late, or that
  // is very far ahead, is left out.
  void learn(const std::map<Key, Values>& values, Team& team);
  // As if it had learned some `more`. Empty if the series has no value.
  std::optional<Glimpse> glimpse(Key key, const Values& more, Team& team) const;
  const std::vector<Key>& keys() const { return keys_; }

  void archive(Archive archive);

 private:
  struct Series {
    static constexpr std::size_t kGapsKept = 8;

    Index first = kNever, latest = kNever;
    Timeline values, inputs;
    series::Filter settled;  // It has the values that can no longer change.
    // The first and the last periods of its latest gaps among those.
    std::array<std::array<Index, 2>, kGapsKept> gaps;
    std::optional<series::Filter> current;  // It is not saved.
    std::vector<Outlook> waiting;           // For their horizon to pass.

    void archive(RecordArchive& record);
  };
  struct Run;
  struct Event;

  Series blank_series() const;
  void merge(Run& run, const Panel& rows);
  void advance(Run& run, Index end, const Backtest* backtest, std::vector<Event>& events) const;
  void step(const Series& own, series::Filter& filter, Index period) const;
  void catch_up(Series& own, Index latest) const;
  void finish(const Run& run) const;
  void list_starts();
  Index fewest_to_learn() const { return std::max<Index>(3, design_->bank.season() + 2); }
  void judge(std::vector<const Event*>& events, Backtest* backtest, Scores& scores, Team& team);
  void issue(const std::vector<Origin>& origins, const std::vector<double>& shares, double* out,
             Team& team) const;
  void record(const Event* const* events, const std::vector<Origin>& origins, Backtest& backtest,
              Scores& scores, Team& team) const;

  Pool::Kind kind_of(const Outlook& outlook) const;
  bool is_timed(Index origin) const;
  double started_by(Index period) const;
  double sampled_share(Index period, bool timed) const;
  Index judged_steps(Pool::Kind kind, Index period) const;

  Settings settings_;
  std::shared_ptr<const series::FilterDesign> design_;
  Features features_;
  Index lateness_;
  series::Store<Series> series_;
  std::vector<Key> keys_;  // Of the series that have values ...
  Selection starts_;       // ... and their first periods, rising.
  std::array<std::optional<Pool>, Pool::kKinds> pools_;
  Vector input_varies_;
  Index values_learned_ = 0;
};

}  // namespace kforward::forecast
