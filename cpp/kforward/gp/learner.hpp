// A sparse Gaussian process on unscaled rows: how it starts, and its steps in a stream or over the
// passes of a fit.
#pragma once

#include "kforward/gp/adam.hpp"
#include "kforward/gp/sample.hpp"
#include "kforward/online/call.hpp"

namespace kforward::gp {

class Learner {
 public:
  // Takes the scale and the inducing points from the first rows of a stream, and fits the kernel to
  // them if the basis is learned. It keeps no evidence from them. In their weights, which may be
  // tempered, `unit_weight` stands for one row.
  static Learner start(const Settings& settings, const Table& first_rows, double unit_weight,
                       const Call& call);
  // The same, and then the first step, on those rows.
  static Learner warm_up(const Settings& settings, const Table& first_rows, double unit_weight,
                         const Call& call);
  // Learns the basis over shuffled passes, then gathers the exact evidence in one more. The work is
  // done in `learner`, where `watch`, unless null, can see it.
  static void fit(const Settings& settings, Sample sample, std::optional<Learner>& learner,
                  const Watcher& watch, const Call& call);
  static Learner load(const Settings& settings, Archive archive);
  void save(Archive archive);
  // Appends constant inputs, up to as many as the settings have.
  void add_features(const Settings& settings, Team& team);

  // Whether a young stream has explained so little that it may have missed the inputs that matter.
  // A step of kSearchRows then looks for them.
  static constexpr Index kSearchRows = 1024;
  bool wants_search(const Settings& settings) const;
  // One step of a stream.
  void step(const Settings& settings, const Table& table, Team& team);

  // Adds the evidence of these rows in the present basis, and tells `done` how many it has added.
  void gather(const Sample& sample, const Call& call, const std::function<void(Index)>& done = {});
  // Adds a stream's latest rows to a copy of the process, with no gradient step. If `recruits` is
  // set and the basis is learned, it first takes in the rows that it cannot represent.
  void add_evidence(const Settings& settings, const Table& table, bool recruits, Process& process,
                    Team& team) const;

  // An input that has been constant has no unit to measure a change in, so it counts as absent
  // until a step has seen it vary.
  Matrix scaled_inputs(const MatrixIn& inputs) const;
  // The weights are discounted by the rows' ages at the end of the table.
  ScaledRows scaled(const Table& table, double forgetting = 1) const;

  const Scaling& scaling() const { return scaling_; }
  double unit_weight() const { return unit_weight_; }
  const Process& process() const { return process_; }
  bool blank() const { return seen_.weight == 0; }
  double rows() const { return seen_.weight; }  // Discounted by forgetting.
  // The same scale and basis, with nothing seen.
  Learner blank_copy() const;
  Index dropped_moves() const { return dropped_moves_; }

 private:
  Learner(Scaling scaling, Process process, double unit_weight);
  static Learner from_sample(const Settings& settings, const Sample& sample, const Call& call);
  // Fits the kernel and the noise to the exact likelihood of small random subsets of the rows.
  // The first subsets have at most `most` rows, and the last twice as many.
  void search(const Settings& settings, const Sample& sample, Index most, const Call& call);
  // Whether the search is left to find the inputs that matter.
  bool may_search(const Settings& settings) const;
  // With no points.
  static Parameters first_kernel(const Settings& settings, const Scaling& scaling);

  // The parameters after one step of Adam on the bound of `repeats` such batches, which stand for
  // `weight`. Nothing if there is nothing to learn from, or if the gradient is not finite.
  std::optional<Parameters> ascend(const Settings& settings, const ScaledRows& batch,
                                   const Features& features, double repeats, double weight,
                                   Rates rates, Team& team);
  bool any_target_varies(Index targets) const {
    return !is_within(scaling_.scale.tail(targets), 0, 0);
  }
  static void confine(const Settings& settings, Parameters& parameters);
  void move(std::optional<Parameters> to, bool carry, Team& team);
  // Counts a batch as seen. Returns whether it is no random sample of the stream.
  bool follow_inputs(const Settings& settings, const ScaledRows& batch,
                     const ColumnMoments& moments, Team& team);
  // Under forgetting, which points may make way for this batch, which is not yet counted as seen.
  Drift drift(const Settings& settings, const ScaledRows& batch, const Basis& basis) const;
  void archive_progress(Archive archive);

  Scaling scaling_;
  double unit_weight_;  // The weight of one row.
  Process process_;
  Adam adam_;
  // All three are discounted by forgetting.
  ColumnMoments seen_;     // Of the scaled inputs, with a weight of 1 a row.
  double weight_ = 0;      // N, the total weight of the rows.
  double experience_ = 0;  // The rows that the basis has learned from, over all passes.
  Index dropped_moves_ = 0;
};

}  // namespace kforward::gp
