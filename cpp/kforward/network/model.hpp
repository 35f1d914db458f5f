// Every forward estimator: rows → features (the rows themselves, or random layers) → one head for
// each set of features → the mean of their outputs, which relevant nodes weight.
#pragma once

#include "kforward/forward/head.hpp"
#include "kforward/network/classes.hpp"
#include "kforward/network/head_weights.hpp"
#include "kforward/network/layers.hpp"
#include "kforward/network/readout.hpp"
#include "kforward/network/relevant_layers.hpp"
#include "kforward/network/settings.hpp"
#include "kforward/network/warmup.hpp"
#include "kforward/online/learner.hpp"

namespace kforward {

class Model final : public Copyable<Model> {
 public:
  Model(const ModelSettings& settings, ModelArrays arrays);

  // As `learn`, but alpha="auto" is chosen at the end rather than on the way.
  void fit(const Stream& stream, const Call& call) override;
  // Predicts each batch, then learns it. If it throws, a prefix of whole blocks has been learned.
  void learn(const Stream& stream, const Outputs& outputs, const Call& call) override;
  void predict(const Rows& rows, const Query& query, const Outputs& outputs,
               const Call& call) const override {
    forecast(rows, query, outputs, nullptr, call);
  }

  // For labels that come late. With a record (forward/forecast_record.hpp), there must be one row,
  // which is its own look-ahead. A null record judges nothing.
  Index record_size() const override;
  void forecast(const Rows& rows, const Query& query, const Outputs& outputs, double* record,
                const Call& call) const override;
  void learn_late(const Stream& row, const double* record, const Call& call) override;
  // Forgets every row. An input scale that is final stays.
  void restart() override;

  // These leave the model spoiled if they throw, so call them on a copy.
  void configure(const ModelSettings& settings, const Call& call);
  void merge(const Model& other, Team& team);
  // Returns the classes that remain, whose columns are the only ones kept.
  Selection unlearn(const Stream& stream, const Call& call);

  // For a new model of the same settings: takes what the other's warm-up has fixed as final, so
  // that all such models can merge.
  void share_layers(const Model& other, Team& team);

  // Appends inputs that have been 0 in every row so far. Linear models without a prior only.
  void add_features(Index count, Team& team);
  void select_targets(const Selection& selection) override;
  void archive(Archive archive) override;

  Description describe(const std::string& name, const Call& call) const override;
  // η for this batch, or η† for none.
  Matrix learning_rate(std::size_t head, const Rows* batch, Team& team) const;

  bool warming_up() const { return warmup_.active(); }
  Index features() const override { return features_; }
  Index targets() const override { return targets_; }
  Index head_count() const override { return static_cast<Index>(heads_.size()); }
  bool classifies() const override { return settings_.classifier; }
  Index rows_seen() const override { return rows_seen_; }
  bool has_learned_class(Index label) const override { return class_counts_[label] != 0; }
  bool is_faster_in_blocks() const override { return true; }
  Index batch_rows(Index call) const override {
    return settings_.batch_size > 0 ? std::min(settings_.batch_size, call) : call;
  }
  bool learns_row_quickly() const override { return heads_.front().width() <= 512; }
  bool predicts_row_quickly() const override { return learns_row_quickly(); }

 private:
  // Rows [first, last) of a stream, where `first` is a multiple of the batch size.
  struct Span {
    Index first;
    Index last;
    Index batch_size;
    bool follow_schedule;
  };
  // The heads before the current block. It is no part of the state: copies are empty.
  struct Backup {
    Backup() = default;
    Backup(const Backup&) {}
    Backup& operator=(const Backup&) { return *this; }
    std::vector<Head> heads;
  };

  static constexpr Index kByteBlockRows = 256;

  bool is_relevant() const { return settings_.features.nodes == FeatureSettings::Nodes::kRelevant; }
  bool chooses_alpha() const { return settings_.head.alpha.rule != AlphaSettings::Rule::kFixed; }
  bool can_fail() const { return heads_.front().can_fail(); }
  Index block_rows() const { return block_rows_; }
  Index fitting_block_rows() const;
  double flops(Index rows, Index batch_size) const;
  // The rows that set the pace of the choices of λ.
  Index rows_counted() const { return std::max<Index>(0, rows_seen_ - warmup_.passed()); }
  // The counts at which λ is chosen and the heads are weighed: the last up to `rows`, or 0, and the
  // first above.
  Index last_review(Index rows) const;
  Index next_review(Index rows) const;
  Index longest_review_gap() const;
  Batch read_block(const Stream& stream, Index first, Index count, Index batch_size);
  MatrixIn features_of(std::size_t head, const MatrixIn& rows, Team& team) const;
  MatrixIn without_prior(const Batch& block, MatrixMap scratch, Team& team) const;
  Outputs advanced(const Outputs& outputs, Index rows) const;

  void learn_stream(const Stream& stream, const Outputs& outputs, bool follow_schedule,
                    const Call& call);
  void learn_span(const Stream& stream, const Span& span, const Outputs& outputs, const Call& call);
  bool prefers_sums(Index rows) const;
  bool learn_by_summing(const Stream& stream, Index first, Index last, const Call& call);
  void learn_block(const Batch& block, const Outputs& outputs, Team& team);
  void learn_heads(const Batch& block, const Outputs& outputs, const CosineDecoder* decoder,
                   Team& team);
  void sum_block(const Batch& block, Team& team);
  void count_rows(const Batch& block, Index sign);
  void choose_alpha(Team& team);
  // Returns the first row after the warm-up.
  Index warm_up(const Stream& stream, Span span, const Outputs& outputs, const Call& call);
  void pass_by(const Batch& batch, const Outputs& outputs, const Call& call);
  void learn_and_hold(const Stream& stream, const Span& span, const Outputs& outputs,
                      const Call& call);
  void replay_warmup(bool follow_schedule, const Call& call);
  RelevantLayers::Shape relevant_shape() const;
  void draw_relevant_layers(const MatrixIn& rows, const MatrixIn& targets, const Vector& weights,
                            Team& team);
  HeadPlan head_settings(std::size_t head) const;
  void configure_heads(Team& team);
  void unlearn_block(const Batch& block, Team& team);

  bool has_bytes() const { return layers_ && layers_->settings().bytes; }
  std::shared_ptr<const ByteScale> byte_scale(std::size_t head) const;
  MatrixMap rounded_relevant_features(std::size_t head, const MatrixIn& rows, Team& team) const;
  ByteFeatures bytes_of(std::size_t head, const MatrixIn& rows, Team& team) const;
  static bool are_whole_rows(const double* weights, Index count);
  bool can_tally(const Stream& stream, Index first, Index last) const;
  void tally_block(const Batch& block, Index sign, Team& team);

  const CosineDecoder* decoder(Team& team) const;  // Null for the largest score.
  Matrix all_features(std::size_t head, const Rows& rows, Team& team) const;
  // Head 0's output must already be in `sum`.
  void add_head_output(MatrixMap sum, MatrixMap own, std::size_t head) const;
  void finish_outputs(const MatrixIn& rows, MatrixMap sum, const CosineDecoder* decoder,
                      std::int64_t* labels, Team& team) const;

  ModelSettings settings_;
  Index features_;
  Index targets_;
  Matrix prior_;
  std::optional<RandomLayers> layers_;
  std::optional<RelevantLayers> relevant_;  // In place of those, where there are any.
  Index seed_ = 0;
  bool scale_is_given_;
  Scaling scale_;
  Warmup warmup_;
  std::vector<Head> heads_;
  HeadWeights head_weights_;
  RowVector class_counts_;  // Rows of positive weight; all zero in a regressor.
  Index rows_seen_ = 0;

  Index block_rows_ = 0;
  Backup backup_;
  mutable Arrivals arrivals_;
  mutable Uncopied<Readout> readout_;
  mutable Uncopied<ByteMatrix> relevant_bytes_;
  mutable Scratch rows_scratch_, targets_scratch_, shifted_scratch_, weights_scratch_, own_scratch_,
      sum_scratch_, ks_scratch_, deviations_scratch_;
};

}  // namespace kforward
