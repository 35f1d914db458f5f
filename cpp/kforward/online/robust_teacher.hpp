// Teaches a learner under the robust loss (robust.hpp): each batch is predicted, weighed by its
// errors, and then learned.
//
// The first rows have no errors to go by. They are held, and judged against each other; if a later
// one shows an earlier one to be wild, the learner starts again.
#pragma once

#include <optional>

#include "kforward/base/stretch.hpp"
#include "kforward/stats/robust.hpp"

namespace kforward {

class RobustTeacher {
 public:
  static constexpr Index kFirstRows = 16;

  RobustTeacher(Index features, Index targets)
      : judges_(static_cast<std::size_t>(targets)), held_(0, features + targets + 1) {}

  // One batch. learn(learner, stream) teaches it. `given`, unless null, receives the weights that
  // it is learned with, and must have those of all earlier rows before it.
  template <class Learner, class Learn>
  void teach(Learner& learner, const Stretch& batch, const Learn& learn, double* given,
             const Call& call) {
    const Rows rows(batch.size(), batch.rows.cols(), batch.rows.data());
    MatrixMap forecasts = forecasts_.matrix(batch.size(), batch.targets.cols());
    VectorMap weights = weights_.vector(batch.size());
    trial_ = judges_;
    if (learner.rows_seen() > 0) {
      const bool alone = batch.size() == 1;
      learner.predict(rows, {alone, alone ? nullptr : &rows}, {forecasts.data()}, call);
      for (Index i = 0; i < batch.size(); ++i) weights[i] = weigh(batch, i, forecasts);
    }
    if (learner.rows_seen() < kFirstRows) return teach_first(learner, batch, learn, given, call);
    if (given) VectorMap(given, batch.size()) = weights;
    learn_and_note(
        learner,
        [&] { batch.as_stream(weights.data(), [&](const Stream& all) { learn(learner, all); }); },
        [&] { judges_.swap(trial_); });
  }

  // Whole batches, at the speed of a block: it learns them as if none were wild, and goes back if
  // one was. Returns the rows that it has learned, up to the end of the first such batch, or 0 if
  // they must be taught one by one.
  template <class Learner>
  Index teach_run(Learner& learner, std::optional<Learner>& before, const Stretch& run,
                  Outputs outputs, double* given, const Call& call) {
    MatrixMap forecasts = forecasts_.matrix(run.size(), run.targets.cols());
    VectorMap weights = weights_.vector(run.size());
    double* const values = std::exchange(outputs.values, forecasts.data());
    const Index batch = learner.batch_rows(run.size());
    Index last = run.size();
    before = learner;
    trial_ = judges_;
    try {
      run.as_stream(run.weights, [&](const Stream& all) { learner.learn(all, outputs, call); });
      bool wild = false;
      for (Index i = 0; i < last; ++i) {
        weights[i] = weigh(run, i, forecasts);
        if (weights[i] == run.weights[i]) continue;
        wild = true;
        last = std::min(last, round_up(i + 1, batch));
      }
      if (wild) {
        learner = *before;
        run.part(0, last).as_stream(weights.data(),
                                    [&](const Stream& head) { learner.learn(head, {}, call); });
      }
    } catch (const NumericalError&) {  // A wild target at full weight may be the cause.
      learner = *before;
      return 0;
    } catch (...) {
      learner = *before;
      throw;
    }
    judges_.swap(trial_);
    if (values) std::copy_n(forecasts.data(), last * forecasts.cols(), values);
    if (given) std::copy_n(weights.data(), last, given);
    return last;
  }

  // For inputs that have been 0 so far.
  void add_features(Index count) {
    const Index rest = static_cast<Index>(judges_.size()) + 1;
    Matrix held = Matrix::Zero(held_.rows(), held_.cols() + count);
    held.leftCols(held_.cols() - rest) = held_.leftCols(held_.cols() - rest);
    held.rightCols(rest) = held_.rightCols(rest);
    held_ = std::move(held);
  }

  void archive(Archive archive, Index rows_seen) {
    archive.rows("held", held_);
    archive.require(held_.rows() == (rows_seen < kFirstRows ? rows_seen : 0) &&
                        (held_.rightCols(1).array() >= 0).all() &&
                        (held_.array().abs() <= kLargestValue).all(),
                    "held", "is inconsistent");
    for (std::size_t j = 0; j < judges_.size(); ++j) {
      judges_[j].archive(archive.section("target" + std::to_string(j)));
    }
  }

 private:
  // A row has one weight, which its wildest target decides.
  double weigh(const Stretch& rows, Index i, const MatrixMap& forecasts) {
    if (rows.weights[i] == 0) return 0;
    double factor = 1;
    for (Index j = 0; j < forecasts.cols(); ++j) {
      RobustWeight& judge = trial_[static_cast<std::size_t>(j)];
      factor = std::min(factor, judge.weigh(rows.targets(i, j) - forecasts(i, j)));
    }
    return usable(factor * rows.weights[i]);
  }
  static double usable(double weight) { return weight < kSmallestWeight ? 0.0 : weight; }

  Vector screened(const Matrix& table) const {
    const auto targets = static_cast<Index>(judges_.size());
    const Vector weights = table.rightCols(1);
    return screen_targets(table.middleCols(table.cols() - targets - 1, targets), weights.data())
        .cwiseProduct(weights)
        .unaryExpr(&usable);
  }

  template <class Learner, class Learn>
  void teach_first(Learner& learner, const Stretch& batch, const Learn& learn, double* given,
                   const Call& call) {
    const Index earlier = held_.rows(), features = batch.rows.cols();
    Matrix table(earlier + batch.size(), held_.cols());
    table.topRows(earlier) = held_;
    table.bottomRows(batch.size()) << batch.rows, batch.targets,
        Eigen::Map<const Vector>(batch.weights, batch.size());
    const Vector weights = screened(table);
    Learner next = learner;
    if (weights.head(earlier) != screened(held_)) {
      const Matrix rows = held_.leftCols(features);
      const Matrix targets = held_.middleCols(features, batch.targets.cols());
      next.restart();
      next.learn({Rows(earlier, features, rows.data()),
                  Rows(earlier, targets.cols(), targets.data()), weights.data()},
                 {}, call);
    }
    batch.as_stream(weights.data() + earlier, [&](const Stream& all) { learn(next, all); });
    learner = std::move(next);
    judges_.swap(trial_);
    if (given) VectorMap(given - earlier, weights.size()) = weights;
    held_ = table.topRows(table.rows() < kFirstRows ? table.rows() : 0);
  }

  std::vector<RobustWeight> judges_;  // One for each target.
  Matrix held_;                       // A row is [x, y, weight].
  std::vector<RobustWeight> trial_;   // The judges, once the rows in hand are learned.
  Scratch forecasts_, weights_;
};

}  // namespace kforward
