// Rows of byte nodes that were learned without a prediction, and the ridge that answers for them.
//
// The sums are the state. The ridge is a cache, made when someone asks: by factoring the sums, or
// by teaching the last one the few rows that it lacks. The two agree to rounding, so here alone a
// prediction can move a later one in its last digits. It changes no saved byte.
#pragma once

#include <functional>

#include "kforward/ridge/byte_sums.hpp"

namespace kforward {

class Tally {
 public:
  // `base` has what was learned in other ways, which may be nothing, and the settings.
  struct Context {
    const Ridge& base;
    std::function<double(const Ridge&)> choose_alpha;
    Team& team;
  };

  // A `wide` tally holds its rows until they are a quarter of its nodes, so that few rows cost
  // little, and factors in single precision where that keeps four digits.
  Tally(ByteSums blank, double alpha, bool wide)
      : sums_(std::move(blank)), alpha_(alpha), wide_(wide), holds_all_(wide) {
    forget_recent();
  }

  void add(const ByteRows& rows, Team& team);  // Cannot be interrupted.
  void set_alpha(double alpha);
  // λ is to be chosen from the rows so far, once it is needed.
  void defer_choice() { undecided_ = std::make_shared<const ByteSums>(sums_); }

  const Ridge& ridge(const Context& context) const;
  Ridge take_ridge(const Context& context);
  bool is_current() const { return cache_ && !undecided_ && taught_ == recent_size(); }
  double alpha(const Context& context) const;
  const ByteSums& sums() const { return sums_; }

  // These leave the tally spoiled if they throw.
  void remove(const ByteRows& rows, Team& team);
  void check_after_removal(const Context& context) const;
  void merge(const Tally& other, Team& team);
  void select_targets(const Selection& selection);
  void archive(Archive archive, const Context& context);

 private:
  Index recent_size() const { return recent_reals_.rows(); }
  ByteRows recent() const;
  void remember(const ByteRows& rows);
  void forget_recent() const;
  void sum_held_rows(Team& team);
  Ridge solve(const ByteSums& sums, double alpha, const Context& context) const;

  ByteSums sums_;
  mutable double alpha_;
  mutable std::shared_ptr<const ByteSums> undecided_;
  bool wide_;
  bool holds_all_;  // Whether the recent rows are all the rows, and so part of the state.

  mutable std::optional<Ridge> cache_;
  mutable std::vector<std::int8_t> recent_nodes_;
  mutable Matrix recent_reals_;  // [inputs, targets]
  mutable Index taught_ = 0;     // The recent rows that the cache has.
};

}  // namespace kforward
