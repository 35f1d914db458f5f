// A linear model that forgets, beside the process in a control loop. A short stretch of a path is
// nearly linear, so it averages the noise of many more rows than the correction has, and it follows
// a change of load within a few.
//
// Each side's loss is its mean squared error over the last few rows, plus a multiple of what that
// has typically been. The typical part keeps chance from deciding, and a jump outweighs it. The
// linear model's share is min(1, 1.1 · the process's loss / its own)⁸. So a tie goes to it, because
// the correction overshoots after a jump.
//
// It extrapolates badly, so its share fades beyond the distances at which it has been judged. A
// distance here is the squared one to the nearest recent row, in strides (recent.hpp).
#pragma once

#include "kforward/network/model.hpp"

namespace kforward::gp {

class LinearBlend {
 public:
  LinearBlend(Index inputs, Index targets);

  void fit(const Stream& stream, const Call& call) { model_.learn(stream, {}, call); }
  // `deviations` may be empty.
  void mix(const Matrix& inputs, const Vector& distances, bool noisy, Matrix& means,
           Matrix& deviations, Team& team) const;

  // One row's distance, the process's forecast, the linear one, and that model's own record.
  void record(const RowVector& inputs, double distance, const RowVector& process, double* out,
              Team& team) const;
  Index record_size() const { return 1 + 2 * model_.targets() + model_.record_size(); }
  // A row [x, y, weight], with its record. It cannot be interrupted.
  void learn(const RowVector& row, const double* record);

  void add_features(Index count, Team& team) { model_.add_features(count, team); }
  void archive(Archive archive);

 private:
  Model model_;
  // A row for the process, and one for the linear model.
  Matrix recent_;
  Matrix typical_;       // A geometric mean of the above.
  double distance_ = 0;  // Recent.
  double weight_ = 0;    // Of the recent rows.
};

}  // namespace kforward::gp
