// What the ridges across series see of one origin. There are two views.
//
//   The window is one row, whose targets are all the steps: the latest values and the smoothers'
//   path. A step is a row for one period ahead: the same period in earlier seasons, and its own
//   inputs.
//
// Everything is a distance from the smoothers' forecast, in their deviations, and squashed. So
// series of any size look alike, and an outlier does little. What is unknown counts as 0.
#pragma once

#include "kforward/series/filter.hpp"
#include "kforward/series/timeline.hpp"

namespace kforward::forecast {

using series::Outlook;
using series::Timeline;

struct Origin {
  const Timeline* values;  // It may go on beyond the origin, where only the judge may look.
  const Timeline* inputs;
  const Outlook* outlook;
  Index draw;  // Which of its steps are judged.
};

// An origin with the smoothers' forecasts and deviations, for each step.
struct Path : Origin {
  const double* means;
  const double* deviations;
  double band_factor;
};

class Features {
 public:
  Features(std::shared_ptr<const series::FilterDesign> design, Index horizon);

  const series::FilterDesign& design() const { return *design_; }
  Index horizon() const { return horizon_; }
  Index season() const { return season_; }  // The shortest, or 1.
  // How far before an origin it reads.
  Index value_reach() const;
  Index input_reach() const;

  // `timed` origins all have one place in the season, so a step is always the same time of day.
  Index window_width(bool timed) const;
  void write_window(const Path& path, bool timed, double* out) const;
  // 0 if the window says it all.
  Index step_width(bool timed) const;
  void write_steps(const Path& path, bool timed, const Index* steps, Index count,
                   double* out) const;
  // The value one season before a step, or as few seasons as are known. Failing that, the last.
  double seasonal_naive(const Origin& origin, Index step) const;

 private:
  class Writer;

  // The latest period of this one's place in a season, no later than the origin.
  Index earlier(Index period, Index length, Index origin) const;
  Index window_inputs(bool timed) const;
  void write_weekday(Index period, Writer& out) const;

  std::shared_ptr<const series::FilterDesign> design_;
  Index horizon_;
  Selection numbers_, indicators_;
  Index season_ = 1;
  Index long_season_ = 0;  // In whole short ones, so that a year ago is the same day of the week.
  Index weekdays_ = 0;     // The short seasons in a long one, if they are few.
  Index window_ = 0;
  Index block_ = 1;  // A long horizon's features are means of so many steps.
};

}  // namespace kforward::forecast
