// The way of a block of rows through a model:
//
//     rows → feature map → a head for each set of features → their weighted mean → link
//
// Each part is an object, chosen once from the settings. A linear model has the plain map and one
// head, and perhaps a prior θ₀: by (33), it learns θ − θ₀ from the targets Y − Xθ₀.
#pragma once

#include "kforward/features/feature_map.hpp"
#include "kforward/network/kept_rows.hpp"
#include "kforward/network/link.hpp"

namespace kforward {

class Pipeline {
 public:
  Pipeline(const ModelSettings& settings, ModelArrays arrays);

  // Predicts the rows `batch_size` at a time, and learns each batch. If it throws, it has learned
  // none of them.
  void learn(const Batch& rows, Index batch_size, const Outputs& outputs, Team& team);
  // With a record (forward/forecast_record.hpp), there must be one row, its own look-ahead.
  void predict(const Rows& rows, const Query& query, const Outputs& outputs, double* record,
               Team& team) const;
  // Whether a lone row's value or label now costs only O(d).
  bool predicts_row_directly() const {
    return !heads_.cache().predictors.empty() && is_plain_line() && solves_for_lone_rows();
  }
  // The caller tells whether the latest call brought a single row.
  void note_lone_row(bool lone) {
    learned_lone_row_ = lone && (!is_linear() || may_solve_for_lone_rows());
  }
  bool learned_lone_row() const { return learned_lone_row_; }
  // And after each learn(), whether its rows were learned one by one. See KeptScores.
  void follow_scores(const Batch& rows, bool one_by_one, Team& team);
  Index steady_rows(const Batch& rows) const {
    return link_->is_calibrated() ? kept_scores_.steady_rows(rows) : rows.size();
  }

  // The two other ways to learn, and to unlearn, as in ridge/state.hpp. They are for heads that do
  // not learn from their predictions, and leave the pipeline spoiled if they throw.
  bool prefers_sums(Index rows) const;
  void sum(const Batch& rows, Team& team);
  // Whether sum() is quicker on these rows' entries than on the rows made dense.
  bool prefers_entries(const Rows& rows) const;
  void sum(const SparseBatch& rows, Team& team);
  [[nodiscard]] bool certify(Team& team);
  bool prefers_rows(Index rows) const { return is_linear() && head(0).state().prefers_rows(rows); }
  void hold(const Batch& rows, Team& team);
  bool prefers_bytes(Index rows) const {
    return head(0).state().prefers_bytes(rows) && !learns_from_predictions();
  }
  void sum_bytes(const Batch& rows, Index sign, Team& team);  // Weights are 0 or 1.
  void unlearn(const Batch& rows, Team& team);

  // For labels that come late: see Head.
  Index record_size() const;
  void pause_hedges(bool paused);
  void prefer_ridge(Index elsewhere = 0);
  void reweight(const Batch& row, const double* record, Team& team);

  // Chooses each head's λ, and then weighs the heads.
  void review(Team& team, bool hurried = false);
  // Just after a review, of heads that have learned a new map's sample: corrects their weights by
  // the rows of it that the map did not see.
  void audit(const Batch& unseen, Team& team);
  // Each of these forgets every row.
  void restart();
  void set_map(std::shared_ptr<const FeatureMap> map);
  void archive_map(Archive archive, bool only_fitted);  // If it loads. See FeatureMap.
  // While the model holds rows anyway, wide ridges may too, which saves time.
  void allow_held_rows(bool allowed, Team& team);

  // These are in pipeline_serving.cpp. relabel() is short, and changes nothing if it throws.
  bool can_relabel(const Batch& rows) const;
  void relabel(const Batch& old, const MatrixIn& targets, Team& team);
  void join_classes(Index from, Index to, Team& team);  // See Ridge.
  void boost_classes(const RowVector& boosts);          // See Decoder. They are not saved.
  // It is high for a row of a known class. The second has, in rising order, those of the kept rows
  // when each is left out, and beside each its copies.
  Vector familiarity(const Rows& rows, Team& team) const;
  const Matrix& known_familiarities(Team& team) const;
  // What plain ridge needs to predict. A new pipeline that loads it can do nothing else.
  void archive_exported(Archive archive, Team& team);

  // Removes any rows of other classes that the heads hold as they are. Returns how many.
  Index drop_held_rows(const Selection& kept, Team& team);
  void configure(const ModelSettings& settings, Team& team);
  void merge(const Pipeline& other, Team& team);
  void select_features(const Selection& places, Team& team);
  void select_targets(const Selection& selection);
  void archive(Archive archive);

  const ModelSettings& settings() const { return settings_; }
  bool is_linear() const { return settings_.features.nodes == FeatureSettings::Nodes::kNone; }
  const FeatureMap& map() const { return *map_; }
  const Link& link() const { return *link_; }
  const Matrix& prior() const { return prior_; }
  const HeadWeights& weights() const { return heads_->weights; }
  const RowVector& class_counts() const { return class_counts_; }
  Index size() const { return static_cast<Index>(heads_->all.size()); }
  const Head& head(Index place) const { return heads_->all.data()[place]; }
  // Each head's features for all these rows at once.
  std::vector<Matrix> features(const Rows& rows, Team& team) const;

  Index width() const;  // Of the widest head.
  bool can_fail() const { return head(0).can_fail(); }
  bool learns_from_predictions() const;
  double flops(Index rows, Index batch_size) const;
  // The rows to take at once, as features and as bytes.
  Index block_rows() const { return block_rows_; }
  static constexpr Index kByteBlockRows = 256;

 private:
  RidgeState::Settings ridge_settings(Index head) const;
  void configure_heads(Team& team);
  void reset_weights();
  bool is_ridge() const;
  Index fitting_block_rows() const;

  void learn_heads(const Batch& rows, Index batch_size, const Outputs& outputs,
                   const Readout& readout, Team& team);
  template <class Take>
  void for_each_head(const Batch& rows, Team& team, const Take& take);
  MatrixIn without_prior(const Batch& rows, Team& team) const;
  void count_classes(const MatrixIn& targets, const double* weights, double sign);
  void count_classes(const Batch& rows, double sign);
  bool keeps_rows() const { return settings_.head.wide && settings_.classifier; }
  Readout read_out(bool probabilities, Team& team) const;
  Vector familiarity_of(MatrixMap scores, Team& team) const;

  bool is_plain_line() const { return is_linear() && prior_.size() == 0; }
  bool may_solve_for_lone_rows() const {
    return prior_.size() == 0 && width() > kernels::kMostNarrowFeatures;
  }
  bool solves_for_lone_rows() const;
  const std::vector<LinearPredictor>& ridge_predictors(Team& team) const;
  bool predict_directly(const Rows& rows, const Readout& readout, const Outputs& outputs,
                        Team& team) const;
  void score_heads(const MatrixIn& rows, const LinearPredictor* predictors, Team& team,
                   FunctionRef<Index, MatrixMap> take) const;
  void predict_block(const MatrixIn& rows, const LinearPredictor* predictors,
                     const Readout& readout, bool noisy, const Outputs& outputs, double* record,
                     Team& team) const;
  void add_scores(MatrixMap sum, MatrixMap own, Index head, const SeenClasses& classes) const;
  void write_answers(const MatrixIn& rows, MatrixMap sum, const SeenClasses& classes,
                     const Readout& readout, const Outputs& outputs, Team& team) const;

  ModelSettings settings_;
  Matrix prior_;
  std::shared_ptr<const FeatureMap> map_;
  Cached<Heads, Link::Cache> heads_;
  Optimism optimism_;
  std::shared_ptr<const Link> link_;
  RowVector class_counts_;  // Rows of positive weight; all zero in a regressor.
  RowVector boosts_;
  KeptScores kept_scores_;
  KeptRows kept_rows_;
  bool allows_held_rows_;
  bool learned_lone_row_ = false;
  Index block_rows_;

  Uncopied<std::vector<Head>> backup_;  // The heads before the present block.
  mutable Uncopied<FeatureMap::Workspace> workspace_;
  mutable Scratch rows_, shifted_, sum_, own_, ks_, centred_;
};

}  // namespace kforward
