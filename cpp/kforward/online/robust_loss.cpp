#include "kforward/online/robust_loss.hpp"

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

double usable(double weight) { return weight < kSmallestWeight ? 0.0 : weight; }

}  // namespace

RobustLoss::RobustLoss(Index features, Index targets)
    : rules_(static_cast<std::size_t>(targets)), held_(0, features + targets + 1) {}

// A row has one weight, which its worst target decides.
double RobustLoss::weigh(const LabelledRows& rows, Index i, const double* forecasts) {
  if (rows.weights[i] == 0) return 0;
  double factor = 1;
  Index at = i * targets();
  for (RobustWeight& rule : next_rules_) {
    factor = std::min(factor, rule.weigh(rows.y[at] - forecasts[at]));
    ++at;
  }
  return usable(factor * rows.weights[i]);
}

void RobustLoss::learn_batch(OnlineLearner& learner, const LabelledRows& batch,
                             const Outputs& outputs, double* used, const Call& call) {
  double* const forecasts = forecasts_.vector(batch.size * targets()).data();
  double* const weights = weights_.vector(batch.size).data();
  next_rules_ = rules_;
  if (learner.rows_seen() > 0) {
    batch.predict(learner, false, {forecasts}, call);
    for (Index i = 0; i < batch.size; ++i) weights[i] = weigh(batch, i, forecasts);
  }
  if (learner.rows_seen() < kFirstRows) return learn_first(learner, batch, outputs, used, call);
  if (used) std::copy_n(weights, batch.size, used);
  learn_and_note(
      learner, [&] { batch.reweighted(weights).learn(learner, outputs, call); },
      [&] { rules_.swap(next_rules_); });
}

Index RobustLoss::learn_run(OnlineLearner& learner, std::unique_ptr<OnlineLearner>& backup,
                            const LabelledRows& run, Outputs outputs, double* used,
                            const Call& call) {
  double* const forecasts = forecasts_.vector(run.size * targets()).data();
  double* const weights = weights_.vector(run.size).data();
  double* const values = std::exchange(outputs.values, forecasts);
  const Index batch = learner.batch_rows(run.size);
  Index last = run.size;
  if (backup) {
    backup->assign(learner);
  } else {
    backup = learner.clone();
  }
  next_rules_ = rules_;
  try {
    run.learn(learner, outputs, call);
    bool has_outlier = false;
    for (Index i = 0; i < last; ++i) {
      weights[i] = weigh(run, i, forecasts);
      if (weights[i] == run.weights[i]) continue;
      has_outlier = true;
      last = std::min(last, round_up(i + 1, batch));
    }
    if (has_outlier) {
      learner.assign(*backup);
      run.first(last).reweighted(weights).learn(learner, {}, call);
    }
  } catch (const NumericalError&) {  // An outlier at full weight may be the cause.
    learner.assign(*backup);
    return 0;
  } catch (...) {
    learner.assign(*backup);
    throw;
  }
  rules_.swap(next_rules_);
  if (values) std::copy_n(forecasts, last * targets(), values);
  if (used) std::copy_n(weights, last, used);
  return last;
}

// The weights of rows like those held, by their targets alone.
Vector RobustLoss::screened(const Matrix& table) const {
  const Index last = table.cols() - 1;
  Vector weights = table.col(last);
  for (Index j = last - targets(); j < last; ++j) {
    std::vector<double> values;
    for (Index i = 0; i < table.rows(); ++i) {
      if (table(i, last) > 0) values.push_back(table(i, j));
    }
    const MedianFence fence(std::move(values));
    for (Index i = 0; i < table.rows(); ++i) {
      weights[i] = std::min(weights[i], usable(fence.factor(table(i, j)) * table(i, last)));
    }
  }
  return weights;
}

void RobustLoss::learn_first(OnlineLearner& learner, const LabelledRows& batch,
                             const Outputs& outputs, double* used, const Call& call) {
  const Index earlier = held_.rows(), features = batch.features;
  Matrix table = held_;
  enlarge(table, earlier + batch.size, held_.cols());
  for (Index i = 0; i < batch.size; ++i) {
    double* const labels = std::copy_n(batch.x + i * features, features, &table(earlier + i, 0));
    *std::copy_n(batch.y + i * targets(), targets(), labels) = batch.weights[i];
  }
  const Vector weights = screened(table), before = screened(held_);
  const std::unique_ptr<OnlineLearner> next = learner.clone();
  if (!std::equal(before.data(), before.data() + earlier, weights.data())) {
    const Matrix x = held_.block(0, 0, earlier, features);
    const Matrix y = held_.block(0, features, earlier, targets());
    next->restart();
    LabelledRows{earlier, features, targets(), x.data(), y.data(), weights.data()}.learn(*next, {},
                                                                                         call);
  }
  batch.reweighted(weights.data() + earlier).learn(*next, outputs, call);
  learner.assign(*next);
  rules_.swap(next_rules_);
  if (used) std::copy_n(weights.data(), weights.size(), used - earlier);
  held_ = table.rows() < kFirstRows ? table : Matrix(0, table.cols());
}

void RobustLoss::add_features(Index count) {
  insert_zero_columns(held_, held_.cols() - targets() - 1, count);
}

void RobustLoss::archive(Archive archive, Index rows_seen) {
  archive.rows("held", held_);
  archive.require(held_.rows() == (rows_seen < kFirstRows ? rows_seen : 0) &&
                      is_within(held_, -kLargestValue, kLargestValue) &&
                      is_within(held_.rightCols(1), 0, kLargestValue),
                  "held", "is inconsistent");
  for (std::size_t j = 0; j < rules_.size(); ++j) {
    rules_[j].archive(archive.section("target" + std::to_string(j)));
  }
}

}  // namespace kforward
