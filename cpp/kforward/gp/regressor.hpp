// The sparse Gaussian process as callers see it: rows arrive in calls of any size, wait until they
// fill a step, and count in predictions at once.
#pragma once

#include "kforward/gp/learner.hpp"

namespace kforward::gp {

class Regressor {
 public:
  explicit Regressor(Settings settings);

  // Call this on a new object.
  void fit(const Stream& stream, Index passes, const Watcher& watch, const Call& call);

  // If it throws, a prefix of the rows has been learned. With `outputs.values`, it predicts each
  // batch before learning it.
  void learn(const Stream& stream, const Outputs& outputs, const Call& call);

  // `outputs.deviations` are those of a new observation, or without `noisy` those of f.
  void predict(const Rows& rows, const Outputs& outputs, bool noisy, const Call& call) const;

  // Σ w·E_q log p(y | f) − KL(q‖p), in the targets' own units.
  double bound(const Stream& stream, const Call& call) const;

  // Takes the settings that may change mid-stream.
  void configure(const Settings& settings);
  void archive(Archive archive);

  // What predictions come from. During the warm-up it is provisional.
  const Learner& learner(const Call& call) const;
  // Its basis, with any points that the waiting rows have added.
  const Basis& basis(const Call& call) const { return process(call).basis; }
  const Settings& settings() const { return settings_; }
  Index rows_seen() const { return rows_seen_; }
  bool has_evidence() const { return learner_ || waiting_ > 0; }

 private:
  // The process and the posterior with the waiting rows counted. Each depends on the state alone,
  // and not on when it was last brought up to date, so predicting changes no later result.
  struct Outlook {
    std::optional<Learner> provisional;
    Index provisional_rows = 0;
    std::optional<Process> process;
    Index process_rows = 0;
    std::optional<Posterior> posterior;
    Index posterior_rows = 0;
  };
  struct Moments {
    Matrix means;
    Matrix variances;
  };

  // With all whole chunks of the waiting rows.
  const Process& process(const Call& call) const;
  const Posterior& posterior(const Call& call) const;
  // Of f, in scaled units.
  Moments moments(const Rows& rows, Index first, Index count, bool variances,
                  const Call& call) const;
  void predict_range(const Rows& rows, Index first, Index count, const Outputs& outputs, bool noisy,
                     const Call& call) const;
  void learn_range(const Stream& stream, Index first, Index count, const Call& call);
  // Writes a row after those that wait, without counting it.
  void stage(const Stream& stream, Index row, Index room);
  void take_step(Index rows, const Call& call);

  Settings settings_;
  std::optional<Learner> learner_;  // Nothing during the warm-up.
  Matrix table_;                    // Its first `waiting_` rows wait for the next step.
  Index waiting_ = 0;
  Index rows_seen_ = 0;
  mutable Outlook outlook_;
};

}  // namespace kforward::gp
