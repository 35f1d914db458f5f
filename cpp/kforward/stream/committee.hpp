// The members of one design, mixed by their recent errors, and the labels that they wait for.
//
// A member's weight is (least loss / own loss)^12, or ^16 in a classifier, for losses that fade:
// squared errors in units of the series' usual one, or a classifier's log loss. A regressor's
// weights also have the sixth power of that ratio for absolute errors over a longer past. Every
// loss is that of a forecast as it was issued, so members, intervals and probabilities are all
// judged at the delay in force.
#pragma once

#include <optional>

#include "kforward/stream/calibration.hpp"
#include "kforward/stream/recipes.hpp"

namespace kforward::stream {

// A forecast, with all that is needed to judge it later.
struct Ticket {
  View view;
  double informed = 0;  // 1 if any label had been learned.
  Vector scores;        // Each member's forecast, or its score for each class.
  Vector mixed;         // The forecast, or each class's probability.
  double usual_error = 1;
  double error_size = 1;  // What is expected of this row's.
  Vector hints;
  double label = 0;
  double weight = 0;  // 0 for no label.

  template <class Visit>
  void each(const Visit& visit) {
    view.each([&](auto&... own) {
      visit(informed, scores, mixed, usual_error, error_size, hints, label, weight, own...);
    });
  }
};

class Committee {
 public:
  Committee(const Settings& settings, Design design);

  // Changes nothing. `history` is this committee's own, or a copy that has run ahead.
  Ticket forecast(const Row& row, const History& history, Team& team) const;
  void issue(const Row& row, Ticket ticket, double label, double weight);
  // The same for a label that the whole sample shows to be wild. It is dropped if its series is too
  // young to judge it.
  void issue_suspect(const Row& row, Ticket ticket, double label, double weight);
  // Makes a ticket's label, or else its forecast, a lag of that history. Returns the label's trust.
  double recall(const Ticket& ticket, History& history) const;
  // Learns the oldest labels, until only this many wait.
  void release(Index waiting, Team& team);

  // Of a ticket's error, in multiples of its error_size.
  std::pair<double, double> limits(double level) const { return window_.limits(level); }
  double deviation() const { return squares_count_ < 2 ? HUGE_VAL : std::sqrt(squares_); }
  // No forecast and no bound is below this.
  double floor() const { return learned_ > 0 && !negative_ ? 0 : -HUGE_VAL; }

  const History& history() const { return history_; }
  const std::deque<Ticket>& waiting() const { return waiting_; }
  Index outputs() const { return std::max<Index>(1, classes_); }
  Index member_count() const { return static_cast<Index>(seats_.size()); }
  Role role(Index member) const { return static_cast<Role>(seat(member).recipe.role); }
  bool takes_part(Index member, const View& view) const {
    return role(member) < kLastLabel || view.has_lags;
  }
  Vector weights(const View& view) const;
  Index wild_labels() const { return wild_; }

  void archive(Archive archive, Index most_classes);

 private:
  struct Seat {
    Recipe recipe;
    double loss = 0;
    double long_loss = 0;
    Link link;

    template <class Visit>
    void each(const Visit& visit) {
      recipe.each([&](auto&... made_by) {
        link.each([&](auto&... linked_by) { visit(made_by..., loss, long_loss, linked_by...); });
      });
    }
  };
  // A member's target is (label − origin)/unit.
  struct Terms {
    const Vector& features;
    double origin;
    double unit;
  };

  const Seat& seat(Index member) const { return seats_[static_cast<std::size_t>(member)]; }
  Terms terms(Role role, const View& view) const;
  Ticket blank_ticket() const;
  void seat_members();
  bool is_heard(Index member, const View& view) const;
  void mix(Ticket& ticket, const Vector& shares) const;
  void size_error(Ticket& ticket, const Vector& shares, const History& history, Team& team) const;
  void add_classes(Index classes);
  void learn_class(const Ticket& ticket, Team& team);
  void learn_target(const Ticket& ticket, double trust, Team& team);
  void teach(const Ticket& ticket, double weight, Team& team);

  Settings settings_;
  History history_;
  Index classes_;  // Among the labels learned, but at least 1. A regressor has 0.
  std::deque<Seat> seats_;
  std::vector<std::optional<Member>> members_;  // None for the last label.
  std::optional<Member> error_model_;
  ErrorWindow window_;
  std::deque<Ticket> waiting_;
  Index learned_ = 0;
  Index negative_ = 0;
  Index wild_ = 0;
  double squares_ = 0, squares_count_ = 0;
};

}  // namespace kforward::stream
