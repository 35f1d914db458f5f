// The latest window of a stream, as a learner. Learning only keeps the row, and factors are made
// when a result is asked for.
#pragma once

#include "kforward/base/archive.hpp"
#include "kforward/base/call.hpp"
#include "kforward/base/options.hpp"
#include "kforward/kernels/rolling/latest.hpp"

namespace kforward::rolling {

Settings read_settings(const Options& options);

class Live {
 public:
  static constexpr bool kFasterInBlocks = false;

  explicit Live(const Options& options);

  void fit(const Stream& stream, const Call& call) { learn(stream, {}, call); }
  void learn(const Stream& stream, const Outputs& outputs, const Call& call);
  void predict(const Rows& rows, const Query& query, const Outputs& outputs,
               const Call& call) const;

  // A forecast is not judged, so a late label needs no record of it.
  Index record_size() const { return 0; }
  void forecast(const Rows& row, const Query& query, const Outputs& outputs, double*,
                const Call& call) const {
    predict(row, query, outputs, call);
  }
  void learn_late(const Stream& row, const double*, const Call& call) { learn(row, {}, call); }
  void restart();

  void configure(const Options&, const Call&) {}  // No parameter can change.
  // "coefficients" or "errors": a Record for each target, without or with its errors.
  Description describe(const std::string& what, const Call& call) const;
  void archive(Archive archive);

  Index features() const { return features_; }
  Index targets() const { return targets_; }
  Index head_count() const { return 1; }
  Index batch_rows(Index) const { return 1; }
  Index rows_seen() const { return seen_; }
  bool classifies() const { return false; }
  bool learns_row_quickly() const { return stride() <= kWidestQuick; }
  bool predicts_row_quickly() const { return learns_row_quickly(); }

 private:
  static constexpr Index kWidestQuick = 128;

  Index stride() const { return features() + targets() + 1; }
  Index rows_per_poll() const { return 1 + 100000 / (stride() * stride()); }
  Index first_needed() const;
  void append(const double* x, const double* y, double weight);
  const Series& series() const;
  void predict_row(const double* x, double* values, double* deviations) const;

  Index features_;
  Index targets_;
  Index seen_ = 0;
  std::vector<double> rows_;  // [x, y, weight], from the series' origin on.
  mutable Series series_;
  mutable LatestWindow latest_;
  mutable Scratch x_, y_;
};

}  // namespace kforward::rolling
