// All that a head has learned from its rows, in whichever form is cheapest:
//
//   a factor, an inverse, Gram sums or a few rows    a Ridge, through equations.hpp
//   several of those, for different λ and forgetting  variants.hpp
//   integer sums of nodes that are bytes              byte_state.hpp
//
// A head reads any of them as a Ridge. The state also follows its rule for λ.
#pragma once

#include "kforward/ridge/byte_state.hpp"
#include "kforward/ridge/column_sizes.hpp"
#include "kforward/ridge/sparse_columns.hpp"
#include "kforward/ridge/variants.hpp"

namespace kforward {

class RidgeState {
 public:
  struct Settings {
    std::shared_ptr<const AlphaRule> alpha;
    std::optional<double> forgetting;  // With none, several factors run side by side.
    bool intercept;
    bool raw;  // Whether the features are a linear model's, in their own units.
    SolverKind solver;
    Precision precision;
    std::optional<Index> most_held;  // The rows that a ridge may hold as they are.
    Index widest;                    // That it may become, which decides its variants.
    bool rests;                      // Whether a hedge over it may rest.
    ByteState::Settings bytes;       // It has no scale unless the nodes are bytes.
  };

  RidgeState(const Settings& settings, Index features, Index targets);
  // Forgets every row, and keeps the variants.
  void restart(const Settings& settings, Index features);

  Index size() const { return static_cast<Index>(ridges_.size()); }
  Index features() const { return first().settings().features; }
  Index targets() const { return first().settings().targets; }
  const Settings& settings() const { return settings_; }
  double rows() const {
    return first().rows() + (bytes_ ? bytes_->rows() : 0);
  }  // Of positive weight.
  bool has_rows() const { return bytes_ || first().weight() > 0; }

  const Ridge& operator[](Index variant) const {
    return bytes_ ? solved_bytes() : ridges_[static_cast<std::size_t>(variant)];
  }
  // Does now, with a team, what the next reader would do alone and with no way to interrupt it.
  void solve(Team& team) const {
    if (bytes_) bytes_->solved(byte_context(team));
  }
  double alpha(Index variant, Team& team) const {
    return bytes_ ? bytes_->alpha(byte_context(team)) : (*this)[variant].alpha();
  }
  double forgetting_factor(Index variant) const { return variants_.data()[variant].factor; }
  bool is_solved() const { return !bytes_ || bytes_->is_solved(); }

  // Rows as they are to be predicted (column_sizes.hpp), valid until the next call.
  MatrixIn masked(const MatrixIn& rows) const {
    return sizes_.has_dormant() ? mask(rows, nullptr).first : rows;
  }
  const Selection& dormant() const { return sizes_.dormant(); }
  SparseColumns sparse_columns() const {
    return {settings_.raw ? features() : 0,
            [this](Index j) { return sizes_.nonzero_share(first(), j) > 0.5; }};
  }
  // Ridge::forecast for every variant, valid until the next call.
  const Forecast* forecast(const MatrixIn& rows, Team& team) const {
    forecasts_.resize(ridges_.size());
    for (Index s = 0; s < size(); ++s) forecasts_.data()[s] = (*this)[s].forecast(rows, team);
    return forecasts_.data();
  }

  // There are three ways to learn. The first gives forecasts. Begin with prepare(), which does any
  // factoring while it can still be interrupted, and admit(), which returns the rows to learn.
  void prepare(Team& team) {
    if (bytes_ || first().sums()) without_bytes(team).solver(team);
  }
  Batch admit(const Batch& batch, Team& team);
  // Ridge::learn for every variant. Their forecasts are valid until the next call.
  const Forecast* learn(const Batch& batch, Team& team) {
    forecasts_.resize(ridges_.size());
    Ridge::learn_all(ridges_, batch, forecasts_.data(), team);
    return forecasts_.data();
  }
  // For a caller that has each variant learn by itself.
  Ridge& ridge(Index variant) { return ridges_[static_cast<std::size_t>(variant)]; }
  bool can_fail() const { return first().can_fail(); }
  double flops(Index rows) const;

  // The second takes half the flops. It and all that follow, down to merge(), need one variant.
  // See Ridge::sum.
  bool prefers_sums(Index rows) const { return first().prefers_sums(rows); }
  void sum(const Batch& batch, Team& team);
  void sum(const SparseBatch& batch, Team& team);
  // All the rows of a fit may be learned on their own side, if they are few. Any that were learned
  // before are forgotten.
  bool prefers_rows(Index rows) const {
    return first().dual() && !has_rows() && 10 * rows <= 7 * features();
  }
  void hold(const Batch& batch, Team& team);
  // Until then, it may hold so many rows as they are.
  void hold_at_most(Index rows, Team& team) { ridges_.front().hold_at_most(rows, team); }
  [[nodiscard]] bool certify(Team& team) { return ridges_.front().certify(team); }

  // The third is for bytes. A sign of −1 unlearns them, if the state has only bytes.
  bool prefers_bytes(Index rows) const {
    // Adding byte sums to a ridge that has learned costs as much as about d rows do.
    return settings_.bytes.scale && settings_.forgetting == 1 && !can_fail() &&
           (bytes_ || first().weight() == 0 || rows >= 2 * features());
  }
  void sum_bytes(const ByteBatch& batch, Index sign, Team& team);
  bool has_only_bytes() const { return settings_.bytes.scale && first().weight() == 0; }

  // These too need that. See ByteState.
  void relabel(const ByteBatch& old, const MatrixIn& targets, Team& team) {
    bytes_->relabel(old, targets, byte_context(team));
  }
  Index drop_held_rows(const Selection& classes, Team& team) {
    return bytes_ && has_only_bytes() ? bytes_->drop_held_rows(classes, team) : 0;
  }

  void unlearn(const Batch& batch, Team& team);
  void check_after_unlearning(Team& team) const;
  void merge(const RidgeState& other, Team& team);

  // If it is interrupted, the state keeps the λ that it had.
  // A stream that will soon choose again is `hurried`.
  void choose_alpha(bool hurried, Team& team) {
    choose_alpha(settings_.forgetting.value_or(1) == 1, hurried, team);
  }
  // Takes the settings that may change mid-stream.
  void configure(const Settings& settings, Team& team);
  // As for a Ridge. Returns the places of the variants that remain.
  Selection select_features(const Selection& places, Team& team);
  void select_targets(const Selection& selection);
  void join_classes(Index from, Index to, Team& team);
  void archive(Archive archive);

 private:
  const Ridge& first() const { return ridges_.front(); }
  void start(Index features, Index targets);
  Ridge new_ridge(const RidgeVariant& variant, Index features, Index targets) const;
  std::pair<MatrixIn, ColumnSizes::Woken> mask(const MatrixIn& rows, const double* weights) const;
  void wake(const ColumnSizes::Woken& woken, Team& team);
  Vector measure(bool finds_dormant, Team& team) const;
  void start_alpha(const double* weights, Index count, Team& team);
  void restart_alpha(double unit_weight, Team& team);
  void choose_alpha(bool finds_dormant, bool hurried, Team& team);
  void set_alpha(double alpha, const Vector& sizes, Team& team);
  void merge_sized(Ridge theirs, const ColumnSizes& sizes, Team& team);

  ByteState& as_bytes();
  Ridge& without_bytes(Team& team);
  const Ridge& solved_bytes() const;
  ByteState::Context byte_context(Team& team) const { return {first(), *settings_.alpha, team}; }

  Settings settings_;
  std::vector<RidgeVariant> variants_;
  // One for each variant. Beside byte sums it has only what was learned before them, which is
  // usually nothing.
  std::vector<Ridge> ridges_;
  std::optional<ByteState> bytes_;
  ColumnSizes sizes_{0, false};
  mutable Matrix masked_;
  mutable std::vector<Forecast> forecasts_;
};

}  // namespace kforward
