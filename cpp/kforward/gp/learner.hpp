// A sparse Gaussian process on unscaled rows: how it starts, and its steps in a stream or over the
// passes of a fit.
#pragma once

#include <cstdint>

#include "kforward/gp/adam.hpp"
#include "kforward/gp/scaling.hpp"
#include "kforward/network/model.hpp"

namespace kforward::gp {

struct Settings {
  Index inputs = 0;
  Index targets = 0;
  Index capacity = 0;  // The most inducing points.
  Matrix points;       // Given inducing points, unscaled; or none, to take them from the rows.
  bool multiscale = false;
  bool normalize = true;
  RowVector lengths;  // The first ℓ; or none, for the root of the number of inputs that vary.
  double signal = 1;
  double noise = 0.1;
  double jitter = 1e-6;
  std::uint64_t seed = 0;

  // These may change mid-stream.
  bool learn_basis = true;
  Index batch_size = 0;    // 0 leaves it to the model.
  double rate = 1;         // A factor on Adam's rates.
  double step_floor = -1;  // The least γ at the full rate. Negative leaves it to the model.
  double forgetting = 1;

  // Learned steps on many fewer rows than this overfit, unless they are shortened.
  Index full_step() const { return std::max<Index>(2 * capacity, 128); }
  Index step_rows() const {
    return learn_basis && batch_size > 0 ? batch_size : std::max(batch_size, full_step());
  }
};

// A table has a row [x, y, weight] for each sample, unscaled, and with a positive weight.
using Table = MatrixIn;

// Called after each step of a fit with the rows done, and the rows of all passes.
using Watcher = std::function<void(Index, Index)>;

class Learner {
 public:
  // Takes the scale and the inducing points from the first rows of a stream, and fits the kernel to
  // them if the basis is learned. It keeps no evidence from them.
  static Learner start(const Settings& settings, const Table& first_rows, const Call& call);
  // Learns the basis over shuffled passes, then gathers the exact evidence in one more. The work is
  // done in `learner`, where `watch` can see it. `passes` may be 0, to leave it to the model.
  static void fit(const Settings& settings, const Stream& stream, Index passes,
                  std::optional<Learner>& learner, const Watcher& watch, const Call& call);
  static Learner load(const Settings& settings, Archive archive);
  void save(Archive archive);

  // One step of a stream.
  void step(const Settings& settings, const Table& table, Team& team);

  // Adds a stream's latest rows to a copy of the process, with no gradient step. If `recruits` is
  // set and the basis is learned, it first takes in the rows that it cannot represent.
  void add_evidence(const Settings& settings, const Table& table, bool recruits, Process& process,
                    Team& team) const;

  // The weights are discounted by the rows' ages at the end of the table.
  Batch scaled(const Table& table, double forgetting = 1) const;

  const Scaling& scaling() const { return scaling_; }
  const Process& process() const { return process_; }
  bool blank() const { return seen_.weight == 0; }
  // The same scale and basis, with nothing seen.
  Learner blank_copy() const;
  Index dropped_moves() const { return dropped_moves_; }

 private:
  class Sample;
  struct Rates {
    double kernel;
    double points;
  };

  Learner(Scaling scaling, Process process);
  static Learner from_sample(const Settings& settings, const Sample& sample, const Call& call);

  // The parameters after one step of Adam on the bound of `repeats` such batches, which stand for
  // `weight`. Nothing if there is nothing to learn from, or if the gradient is not finite.
  std::optional<Parameters> ascend(const Settings& settings, const Batch& batch,
                                   const Features& features, double repeats, double weight,
                                   Rates rates, Team& team);
  void move(std::optional<Parameters> to, bool carry, Team& team);
  // Counts a batch as seen. Returns whether it is no random sample of the stream.
  bool follow_inputs(const Settings& settings, const Batch& batch, const ColumnMoments& moments,
                     Team& team);
  void archive_progress(Archive archive);

  Scaling scaling_;
  Process process_;
  Adam adam_;
  // All three are discounted by forgetting.
  ColumnMoments seen_;     // Of the scaled inputs, with a weight of 1 a row.
  double weight_ = 0;      // N, the total weight of the rows.
  double experience_ = 0;  // The rows that the basis has learned from, over all passes.
  Index dropped_moves_ = 0;
};

}  // namespace kforward::gp
