// A sample's rows as the stream would meet them: its clock, each row's place in its series, and
// which labels were due by then.
#pragma once

#include "kforward/stream/panel.hpp"

namespace kforward::stream {

class Layout {
 public:
  Layout(const Settings& settings, const Sample& sample, const Selection& by);

  // All but the seasons.
  const Timing& timing() const { return timing_; }
  const Groups& series() const { return series_; }
  // The rows of each series that are steps of it, in order.
  const std::vector<Selection>& steps() const { return steps_; }
  bool is_step(Index i) const { return at(i).rank >= 0; }
  const Place& place(Index i) const { return at(i).place; }
  // The last step of its series whose label was due; −1 for none.
  Index known(Index i) const { return at(i).known; }
  // The last step that is at least so many periods before this one, or else its series' first. It
  // is −1 if there is no earlier one.
  Index before(Index i, Index periods) const;
  // The rows in the order in which their labels were due, and how many of them were before a row.
  const Selection& released() const { return released_; }
  Index released_before(Index i) const { return at(i).released; }

 private:
  struct Entry {
    Place place;
    Index rank = -1;  // Among its series' steps.
    Index known = -1, released = 0;
  };

  const Entry& at(Index i) const { return entries_.data()[i]; }
  void find_clock(const Settings& settings, const Sample& sample);
  void follow(const Settings& settings, const Sample& sample);

  Timing timing_;
  Groups series_;
  std::vector<Entry> entries_;
  std::vector<Selection> steps_;
  Selection released_;
};

}  // namespace kforward::stream
