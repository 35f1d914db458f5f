// Every forward estimator, linear or a network: a pipeline (pipeline.hpp) on a stream. The model
// cuts each call into blocks, picks the cheapest way to learn them, runs the warm-up (warmup.hpp),
// and has the pipeline reviewed on schedule (schedule.hpp).
#pragma once

#include "kforward/network/pipeline.hpp"
#include "kforward/network/schedule.hpp"
#include "kforward/network/warmup.hpp"
#include "kforward/online/learner.hpp"

namespace kforward {

class Model final : public Copyable<Model> {
 public:
  Model(const ModelSettings& settings, ModelArrays arrays);
  // In model.cpp, so that no other file compiles them.
  Model(const Model&);
  Model& operator=(const Model&);
  ~Model() override;

  // As `learn`, but the feature map and alpha="auto" are chosen on all the rows.
  void fit(const Stream& stream, const Call& call) override;
  void learn(const Stream& stream, const Outputs& outputs, const Call& call) override;
  void predict(const Rows& rows, const Query& query, const Outputs& outputs,
               const Call& call) const override {
    pipeline_.predict(rows, query, outputs, nullptr, call.team);
  }
  void restart() override;  // A feature map that is final stays.

  // A late label is learned as any other, except that the hedges score the forecast that was made
  // at the time, and not the one that could be made now.
  Index record_size() const override { return pipeline_.record_size(); }
  void forecast(const Rows& row, const Query& query, const Outputs& outputs, double* record,
                const Call& call) const override {
    pipeline_.predict(row, query, outputs, record, call.team);
  }
  void learn_late(const Stream& row, const double* record, const Call& call) override;

  // These leave the model spoiled if they throw, so call them on a copy. The first takes only the
  // settings that may change mid-stream.
  void configure(const ModelSettings& settings, const Call& call) {
    refit_.value.reset();
    pipeline_.configure(settings, call.team);
  }
  // Their feature maps must be the same, and are final from then on.
  void merge(const Model& other, Team& team);
  // Returns the classes that remain, whose columns are the only ones kept.
  Selection unlearn(const Stream& stream, const Call& call);

  // The two streams have the same rows. It returns what `unlearn` does. Call it on a copy, unless
  // the weights stay and it relabels in place: quickly, wholly or not at all, and keeping each
  // class.
  Selection relabel(const Stream& old, const Stream& fresh, const Call& call);
  bool relabels_in_place(const Stream& old);
  // Keeps these classes. Rows of the others go too, where they are still held. Call it on a copy.
  void keep_classes(const Selection& kept, const Call& call);
  // Class c gives its rows to into[c], which must be its own. Those stay. Call it on a copy.
  void join_classes(const Selection& into, const Call& call);
  const Pipeline& pipeline() const { return pipeline_; }
  void boost_classes(const RowVector& boosts) { pipeline_.boost_classes(boosts); }
  void archive_exported(Archive archive, Team& team);

  // What the warm-up has fixed so far. A new model of the same settings that loads it takes it as
  // final, so that all such models can merge.
  void archive_nodes(Archive archive);
  // A place of −1 is a new input, which has been 0 in every row so far. So must those that are left
  // out have been. A network can only append.
  void select_features(const Selection& places, Team& team);
  void add_features(Index count, Team& team) override {
    select_features(with_new_features(features(), count), team);
  }
  void select_targets(const Selection& selection) override;
  void archive(Archive archive) override;

  // These two are in describe.cpp. The second is η for this batch, or η† for none.
  Description describe(const std::string& name, const Call& call) const override;
  Matrix learning_rate(Index head, const Rows* batch, Team& team) const;

  bool warming_up() const { return warmup_.active(); }
  Index features() const override { return settings().inputs; }
  Index targets() const override { return settings().targets; }
  Index head_count() const override { return pipeline_.size(); }
  Index rows_seen() const override { return rows_seen_; }
  bool classifies() const override { return settings().classifier; }
  bool has_learned_class(Index label) const override {
    return pipeline_.class_counts()[label] != 0;
  }
  Index batch_rows(Index call) const override {
    return settings().batch_size > 0 ? std::min(settings().batch_size, call) : call;
  }
  bool is_faster_in_blocks() const override { return true; }
  bool is_linear() const override {
    return pipeline_.is_linear() && !pipeline_.can_fail() && settings().head.forgetting.has_value();
  }
  bool learns_row_quickly() const override { return pipeline_.width() <= 512; }
  bool predicts_row_quickly() const override { return learns_row_quickly(); }
  bool answers_row_quickly() const override {
    return learns_row_quickly() || pipeline_.predicts_row_directly();
  }

 private:
  // Rows [first, last) of a stream, where `first` is a multiple of the batch size.
  struct Span {
    Index size() const { return last - first; }

    const Stream& stream;
    Index first;
    Index last;
    Index batch_size;
    bool chooses_at_end;  // Whether the caller will choose λ, so that no earlier choice is needed.
  };

  class Refit;
  struct Copied {
    Batch batch() const { return {rows, targets, weights.data()}; }

    Matrix rows, targets, weights;
  };

  struct MapFit {
    FeatureMap::Fitting fitting;
    Copied unseen;  // The rows of the sample that the map does not see.
  };

  const ModelSettings& settings() const { return pipeline_.settings(); }
  bool chooses_alpha() const { return settings().head.alpha.rule != AlphaSettings::Rule::kFixed; }
  bool learns_nodes() const {
    return settings().features.nodes == FeatureSettings::Nodes::kLearned;
  }
  // Whether a fit needs no review but one at its end, and no hedge.
  bool reviews_fit_at_end() const {
    return chooses_alpha() || pipeline_.map().learns_from_targets();
  }
  const double* weights_of(const Stream& stream, Index first, Index count);
  Batch read(const Stream& stream, Index first, Index count, Scratch& rows);
  Batch read(const Stream& stream, Index first, Index count) {
    return read(stream, first, count, rows_);
  }

  bool fits_as_ridge() const;
  void begin_fit();
  void end_fit(bool has_reviewed, Team& team);
  bool learn_stream(const Stream& stream, const Outputs& outputs, bool chooses_at_end,
                    const Call& call);
  bool learn_span(const Span& span, const Outputs& outputs, const Call& call);
  Index learn_block(const Span& span, Index most, Index batch_size, const Outputs& outputs,
                    Team& team);
  Index next_review(const Span& span, bool predicts) const;
  bool can_sum_bytes(const Span& span);
  void predict_and_sum_bytes(const Span& span, const Outputs& outputs, const Call& call);
  bool learn_by_summing(const Span& span, bool reviews, Team& team);

  // These are in model_warmup.cpp.
  MapFit begin_map(const Stream& stream, Index count, FeatureMap::Sample::Kind kind);
  Copied fit_map(const Stream& stream, Index count, FeatureMap::Sample::Kind kind, Team& team);
  Copied held_rows() const;
  Index rows_fitted_at(Index point) const;
  FeatureMap::Sample::Kind kind_at(Index point) const;
  void prepare_refit(const Call& call);
  void end_warmup(Team& team);
  Index warm_up(Span span, const Outputs& outputs, const Call& call);
  void skip(const Span& span, const Outputs& outputs, const Call& call);
  void learn_and_hold(const Span& span, const Outputs& outputs, const Call& call);
  void replay(const Copied& held, Index first, Index end, bool chooses_at_end, const Call& call);
  void replay_warmup(bool chooses_at_end, const Call& call);

  void require_heads() const {
    require(!settings().exported,
            "An exported model only predicts. Use the model that it came from.");
  }

  // These are in model_edits.cpp.
  bool change_targets(const Stream& old, const Stream& fresh, const Call& call);
  Selection drop_emptied_classes(const RowVector& counts_before);
  void follow_edit(const Call& call);
  void learn_held_rows_again(const Call& call);
  Vector input_variances(Team& team) const;
  void unlearn_block(const Batch& block, Team& team);

  Pipeline pipeline_;
  Warmup warmup_;
  Uncopied<std::shared_ptr<Refit>> refit_;  // Work ahead. Any change but a new row drops it.
  Index rows_seen_ = 0;
  Scratch rows_, targets_;
  Vector ones_;
};

}  // namespace kforward
