// The sparse Gaussian process as callers see it: rows arrive in calls of any size, wait until they
// fill a step, and count in predictions at once.
#pragma once

#include "kforward/gp/learner.hpp"

namespace kforward::gp {

class Regressor {
 public:
  static constexpr bool kFasterInBlocks = false;

  explicit Regressor(const Options& options);

  // Call this on a new object.
  void fit(const Stream& stream, const Call& call);

  // If it throws, a prefix of the rows has been learned. With `outputs.values`, it predicts each
  // batch before learning it.
  void learn(const Stream& stream, const Outputs& outputs, const Call& call);

  void predict(const Rows& rows, const Query& query, const Outputs& outputs,
               const Call& call) const;

  // It has no candidates to judge, so a late label is learned as any other.
  Index ticket_size() const { return 0; }
  void forecast(const Rows& rows, const Query& query, const Outputs& outputs, double*,
                const Call& call) const {
    predict(rows, query, outputs, call);
  }
  void learn_late(const Stream& row, const double*, const Call& call) { learn(row, {}, call); }
  // Forgets every row.
  void restart();

  // Σ w·E_q log p(y | f) − KL(q‖p), in the targets' own units.
  double bound(const Stream& stream, const Call& call) const;

  // Takes the settings that may change mid-stream.
  void configure(const Options& options, const Call& call);
  void archive(Archive archive);

  // In the units of the data. Empty while every row has had a weight of zero.
  Description describe(const std::string& name, const Call& call) const;

  Index features() const { return settings_.inputs; }
  Index targets() const { return settings_.targets; }
  Index head_count() const { return 0; }
  bool classifies() const { return false; }
  Index rows_seen() const { return rows_seen_; }
  Index batch_rows(Index) const { return std::max<Index>(settings_.batch_size, 1); }
  bool learns_row_quickly() const { return waiting_ + 1 < step_rows() && !restarts(); }
  bool predicts_row_quickly() const;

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

  bool has_evidence() const { return learner_ || waiting_ > 0; }
  // Whether the next row drops a basis that was fitted to a handful of rows.
  bool restarts() const { return learner_ && learner_->blank() && settings_.learn_basis; }
  Index step_rows() const {
    return learner_ ? settings_.step_rows()
                    : std::max(settings_.step_rows(), settings_.full_step());
  }

  // What predictions come from. During the warm-up it is provisional.
  const Learner& learner(const Call& call) const;
  // Its basis, with any points that the waiting rows have added.
  const Basis& basis(const Call& call) const { return process(call).basis; }
  // With all whole chunks of the waiting rows.
  const Process& process(const Call& call) const;
  const Posterior& posterior(const Call& call) const;
  // The targets' units of deviation.
  RowVector spreads(const Call& call) const;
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
