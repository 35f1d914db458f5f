// The ridge state as integer sums (byte_sums.hpp), for rows that were learned with no prediction.
//
// The sums are the state. The ridge that answers for them is a cache, made when someone asks: by
// factoring the sums, or by having the last one learn the few rows that it lacks. The two agree to
// rounding, so here alone a prediction can move a later one in its last digits. It changes no saved
// byte.
#pragma once

#include "kforward/ridge/alpha_rule.hpp"
#include "kforward/ridge/byte_sums.hpp"

namespace kforward {

class ByteState {
 public:
  struct Settings {
    std::shared_ptr<const ByteScale> scale;
    bool one_hot;  // Whether the targets are.
    // A wide state holds its rows until they are two thirds of its nodes, up to which solving on
    // their side costs less, and factors in single precision where that keeps four digits.
    bool wide;
  };
  struct Context {
    const Ridge& base;  // It has the settings, and what was learned in other ways.
    const AlphaRule& rule;
    Team& team;
  };

  ByteState(const Settings& settings, const Ridge& base);

  void add(const ByteBatch& batch, Team& team);  // Cannot be interrupted.
  double rows() const { return sums_->count(); }
  void set_alpha(double alpha);
  // From the rows so far. If that needs a factor, it is put off until λ is needed.
  void choose_alpha(const Context& context);
  double alpha(const Context& context) const;

  const Ridge& solved(const Context& context) const;
  Ridge take_solved(const Context& context);
  bool is_solved() const { return sums_.cache() && !undecided_ && learned_ == recent_size(); }

  // For a wide state of one-hot targets. It refuses rows that it should hold, and does not.
  void relabel(const ByteBatch& old, const MatrixIn& targets, const Context& context);
  void join_classes(Index from, Index to, Team& team);
  // Of the rows that it holds, those of other classes. Returns how many.
  Index drop_held_rows(const Selection& classes, Team& team);

  // These leave the state spoiled if they throw.
  void remove(const ByteBatch& batch, Team& team);
  void check_after_removal(const Context& context) const;
  void merge(const ByteState& other, Team& team);
  void select_targets(const Selection& selection);
  void archive(Archive archive, const Context& context);

 private:
  Index most_held() const { return 2 * sums_->nodes() / 3; }
  Index recent_size() const { return recent_targets_.rows(); }
  ByteBatch recent() const;
  void remember(const ByteBatch& batch);
  void forget_recent() const;
  Selection held_places(const ByteBatch& batch) const;
  void keep_held_rows(const Selection& kept, Team& team);
  Precision precision_for(const ByteSums& sums, double alpha) const;
  Ridge solve_held_rows(const Context& context) const;
  void sum_held_rows(Team& team);
  Ridge solve(const ByteSums& sums, double alpha, const Context& context) const;

  Cached<ByteSums, std::optional<Ridge>> sums_;
  mutable double alpha_;
  mutable std::shared_ptr<const ByteSums> undecided_;  // The sums from which λ is yet to be chosen.
  bool wide_;
  bool holds_all_;  // Whether the recent rows are all the rows, and so part of the state.

  mutable std::vector<std::int8_t> recent_nodes_;
  mutable Matrix recent_inputs_, recent_targets_;
  mutable Index learned_ = 0;   // The recent rows that the cached ridge has.
  mutable Index together_ = 0;  // Of those, the held rows that it was made from.
};

}  // namespace kforward
