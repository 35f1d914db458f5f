// The latest window of a stream, as a learner: the tree of tree.hpp with a single lane.
//
// Learning only keeps the row. Factors are made when a result is asked for, and are a cache that
// depends on the rows and their positions alone.
#pragma once

#include <memory>

#include "kforward/base/call.hpp"
#include "kforward/rolling/series.hpp"

namespace kforward::rolling {

class Live {
 public:
  static constexpr bool kFasterInBlocks = false;

  explicit Live(const Options& options);
  Live(const Live& other);
  Live& operator=(const Live& other);
  ~Live();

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

  // All that follows from the rows. It depends on the instruction set, and so is no part of a
  // header.
  struct Latest;

  Index stride() const { return features() + targets() + 1; }
  Index first_needed() const;
  void append(const double* x, const double* y, double weight);
  const Series& series() const;
  const double* solve(bool with_errors) const;
  void predict_row(const double* x, double* values, double* deviations) const;

  Index features_;
  Index targets_;
  Index seen_ = 0;
  std::vector<double> rows_;  // [x, y, weight], from the series' origin on.
  mutable Series series_;
  std::unique_ptr<Latest> latest_;
  mutable Scratch x_, y_;
};

}  // namespace kforward::rolling
