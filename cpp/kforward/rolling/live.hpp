// The latest window of a stream, as a learner. Learning only keeps the row, and factors are made
// when a result is asked for.
#pragma once

#include "kforward/base/options.hpp"
#include "kforward/kernels/rolling/latest.hpp"
#include "kforward/online/learner.hpp"

namespace kforward::rolling {

Settings read_settings(const Options& options);

class Live final : public Copyable<Live> {
 public:
  Live(const Options& options, Selection indicators);

  void learn(const Stream& stream, const Outputs& outputs, const Call& call) override;
  void predict(const Rows& rows, const Query& query, const Outputs& outputs,
               const Call& call) const override;
  void restart() override;
  void add_features(Index count, Team&) override;  // They are indicators.

  // "coefficients" or "errors": a Record for each target, without or with its errors.
  Description describe(const std::string& what, const Call& call) const override;
  void archive(Archive archive) override;

  Index features() const override { return features_; }
  Index targets() const override { return targets_; }
  Index head_count() const override { return 1; }
  Index rows_seen() const override { return seen_; }
  bool learns_row_quickly() const override { return stride() <= kWidestQuick; }
  bool predicts_row_quickly() const override { return learns_row_quickly(); }

 private:
  static constexpr Index kWidestQuick = 128;

  Index stride() const { return features() + targets() + 1; }
  Index rows_per_poll() const { return 1 + 100000 / (stride() * stride()); }
  Index first_needed() const;
  void append(const double* x, const double* y, double weight);
  const Series& series() const;
  double mean_weight_kept() const;
  void predict_row(const double* x, double* values, double* deviations = nullptr,
                   bool noisy = true) const;

  Index features_;
  Index targets_;
  Index seen_ = 0;
  std::vector<double> rows_;  // [x, y, weight], from the series' origin on.
  mutable Series series_;
  mutable LatestWindow latest_;
  mutable Scratch x_, y_;
};

}  // namespace kforward::rolling
