// The sparse Gaussian process as callers see it: one expert for all targets or one for each, and
// perhaps a correction from the recent rows. Rows arrive in calls of any size.
#pragma once

#include "kforward/gp/expert.hpp"
#include "kforward/gp/recent.hpp"
#include "kforward/online/learner.hpp"

namespace kforward::gp {

class Regressor final : public Copyable<Regressor> {
 public:
  explicit Regressor(const Options& options);

  void fit(const Stream& stream, const Call& call) override;
  void learn(const Stream& stream, const Outputs& outputs, const Call& call) override;
  void predict(const Rows& rows, const Query& query, const Outputs& outputs,
               const Call& call) const override;

  // Only the correction has candidates to judge. Without it, a late label is learned as any other.
  Index record_size() const override { return recent_ ? recent_->record_size() : 0; }
  void forecast(const Rows& row, const Query& query, const Outputs& outputs, double* record,
                const Call& call) const override;
  void learn_late(const Stream& row, const double* record, const Call& call) override;
  void restart() override;
  void add_features(Index count, Team& team) override;

  // Σ w·E_q log p(y | f) − KL(q‖p), in the targets' own units.
  double bound(const Stream& stream, const Call& call) const;

  // Takes the settings that may change mid-stream.
  void configure(const Options& options);
  void archive(Archive archive) override;

  // A matrix for each expert, in the units of the data. Empty until each has a basis.
  Description describe(const std::string& name, const Call& call) const override;

  Index features() const override { return settings_.inputs; }
  Index targets() const override { return settings_.targets; }
  Index rows_seen() const override { return experts_.front().rows_seen(); }
  Index batch_rows(Index) const override { return std::max<Index>(settings_.batch_size, 1); }
  bool learns_row_quickly() const override;
  bool predicts_row_quickly() const override;

 private:
  // The experts' errors on the recent rows. An expert's are worked out again once it has changed.
  struct RecentErrors {
    Matrix values;
    std::vector<bool> current;
  };

  // Calls work(expert, place, stream) with each expert's own targets.
  template <class Experts, class Work>
  static void for_experts(Experts& experts, const Stream& stream, const Work& work);

  // Before the correction, as one row.
  Matrix sparse_means(const RowVector& inputs, const Call& call) const;
  const Matrix& recent_errors(const Call& call) const;
  void forget_recent_errors();

  void predict_range(const Rows& rows, Index first, Index count, const Outputs& outputs, bool noisy,
                     const Call& call) const;
  // A record is for the only row. Without one, a row is judged by what would be said now.
  void learn_range(const Stream& stream, Index first, Index count, const double* record,
                   const Call& call);
  void learn_row(const RowVector& row, const double* record, const Call& call);
  void keep_pace();

  Settings settings_;
  std::vector<Expert> experts_;
  std::optional<Recent> recent_;
  mutable RecentErrors recent_errors_;
};

}  // namespace kforward::gp
