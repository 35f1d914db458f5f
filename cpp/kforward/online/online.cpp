#include "kforward/online/online.hpp"

#include <numeric>

#include "kforward/kernels/elementwise.hpp"

namespace kforward {
namespace {

constexpr Index kRowsPerPoll = 32;
constexpr Index kShortestRun = 16;
constexpr Index kLongestRun = 1024;

void resize_with_zeros(Vector& values, Index size) {
  if (values.size() != size) values.conservativeResizeLike(Vector::Zero(size));
}

}  // namespace

// One call's pass over its rows.
//
// A classifier is given a column for each class of a call before it sees the first row. Even an
// empty column changes the order of sums, and so would let a label that is not yet due into the
// rounding of a prediction. So a pass that goes row by row cuts the learner down to the classes
// that it has learned, which come first, and lets it grow as the others arrive.
class Online::Pass {
 public:
  Pass(Online& online, const Timing& timing, const Query& query, const Outputs& outputs,
       const Call& call)
      : online_(online),
        learner_(*online.learner_),
        timing_(timing),
        query_(query),
        outputs_(outputs),
        call_(call),
        targets_(learner_.targets()) {}

  void run(const Stream& stream) {
    const bool cuts = online_.classifies_ && (timing_.delay > 0 || query_.probabilities);
    Index learned = targets_;
    while (cuts && learned > 1 && !learner_.has_learned_class(learned - 1)) --learned;
    const auto restore = [&] {
      keep_classes(targets_);
      if (cuts) online_.resize_pending();
    };
    keep_classes(learned);
    try {
      if (timing_.delay > 0) {
        learn_with_delay(stream);
      } else {
        learn_due(0);
        learn_on_time(stream, nullptr);
      }
    } catch (...) {
      restore();
      throw;
    }
    restore();
  }

  // Batches are made of labelled rows alone, so asking for the others changes nothing that is
  // learned. `used`, unless null, receives the weights of the robust loss.
  void learn_on_time(const Stream& stream, double* used) {
    std::optional<RobustLoss>& robust = online_.robust_;
    const Index total = stream.rows.rows(), batch = learner_.batch_rows(total);
    const bool by_turns = outputs_.deviations || query_.probabilities;
    if (total > 0 && !robust && !by_turns && timing_.unlabelled_rows() == 0) {
      return learner_.learn(stream, outputs_, call_);
    }
    std::unique_ptr<OnlineLearner> backup;
    Index run = robust ? 4 * kShortestRun : kLongestRun;
    const auto end_of_batch = [&](Index row) { return std::min(total, row + batch); };
    for (Index first = 0, count; first < total; first += count) {
      if (first > 0) call_.team.poll();
      const Index one_batch = end_of_batch(first) - first;
      while (next_unlabelled() < timing_.place(first + one_batch - 1)) predict_unlabelled(total);
      const bool in_blocks = by_turns ? gives_probabilities_in_blocks(batch)
                                      : !robust || (learner_.is_faster_in_blocks() &&
                                                    learner_.rows_seen() >= RobustLoss::kFirstRows);
      Index last = first + one_batch;
      while (in_blocks && last < total && last - first < run &&
             timing_.place(end_of_batch(last) - 1) < next_unlabelled()) {
        last = end_of_batch(last);
      }
      const LabelledRows rows = read(stream, first, last - first);
      Outputs outputs = outputs_from(first);
      outputs.probabilities = by_turns && in_blocks;
      double* const own_used = used ? used + first : nullptr;
      count = 0;
      if (in_blocks && !robust) {
        rows.learn(learner_, outputs, call_);
        count = rows.size;
      } else if (rows.size >= std::max(kShortestRun, 2 * batch)) {
        count = robust->learn_run(learner_, backup, rows, outputs, own_used, call_);
        run = std::clamp(count == rows.size ? 2 * run : run / 2, kShortestRun, kLongestRun);
      }
      if (count > 0) continue;
      count = one_batch;
      predict_and_learn(rows.first(count), outputs, own_used);
    }
    while (next_unlabelled() < timing_.length) predict_unlabelled(total);
  }

  // The robust loss judges a label by what the model would say now, which is the better forecast.
  // So a row has the same weight at any delay, up to the mixture of candidates.
  void learn_due(Index delay) {
    Pending<Forecast>& pending = online_.pending_;
    for (Index done = 1; Forecast* const due = pending.due(delay); ++done) {
      if (done % kRowsPerPoll == 0) call_.team.poll();
      LabelledRows row = admit({1, due->row.size(), due->target.size(), due->row.data(),
                                due->target.data(), &due->weight});
      // Classes may have arrived since the forecast.
      resize_with_zeros(due->record, std::max(due->record.size(), learner_.record_size()));
      row.record = due->record.data();
      learn_and_note(learner_, [&] { learn(row, {}, nullptr); }, [&] { pending.pop(); });
    }
  }

 private:
  // The pending forecasts age only as far as the last labelled row, until the call is through. So
  // an interrupted call can be resumed from the row after that one.
  void learn_with_delay(const Stream& stream) {
    const Index total = stream.rows.rows();
    Index passed = 0;
    for (Index row = 0; row < total || unlabelled_ < timing_.unlabelled_rows();) {
      const Index place =
          std::min(row < total ? timing_.place(row) : timing_.length, next_unlabelled());
      learn_due(timing_.delay - (place - passed));
      if (place == next_unlabelled()) {
        predict_unlabelled(total);
        continue;
      }
      const LabelledRows one = read(stream, row, 1);
      Forecast forecast{*one.weights, Vector(one.features), Vector(one.targets),
                        Vector(learner_.record_size())};
      std::copy_n(one.x, one.features, forecast.row.data());
      std::copy_n(one.y, one.targets, forecast.target.data());
      predict_row(forecast.row.data(), row++, forecast.record.data());
      online_.pending_.skip(place - passed);
      online_.pending_.push(std::move(forecast));
      passed = place + 1;
    }
    learn_due(timing_.delay - (timing_.length - passed));
    online_.pending_.skip(timing_.length - passed);
  }

  bool gives_probabilities_in_blocks(Index batch) const {
    return query_.probabilities && learner_.is_linear() && !online_.robust_ && batch == 1 &&
           learner_.targets() == targets_;
  }

  void predict_and_learn(const LabelledRows& batch, const Outputs& outputs, double* used) {
    if (outputs.values || outputs.labels) {
      batch.predict(learner_, query_.probabilities,
                    {outputs.values, outputs.labels, outputs.deviations}, call_);
      pad(outputs.values, batch.size);
    }
    learn(admit(batch), {nullptr, nullptr, nullptr, outputs.ks}, used);
  }

  void learn(const LabelledRows& batch, const Outputs& outputs, double* used) {
    if (!online_.robust_) return batch.learn(learner_, outputs, call_);
    online_.robust_->learn_batch(learner_, batch, outputs, used, call_);
  }

  // `at` is the row of the outputs.
  void predict_row(const double* row, Index at, double* record) {
    if (at % kRowsPerPoll == kRowsPerPoll - 1) call_.team.poll();
    const Outputs outputs = outputs_from(at);
    learner_.forecast(Rows(1, online_.features_, row), query_, outputs, record, call_);
    pad(outputs.values, 1);
  }

  Index next_unlabelled() const { return timing_.unlabelled_place(unlabelled_); }
  void predict_unlabelled(Index labelled) {
    const double* row = timing_.unlabelled->view(unlabelled_, 1, online_.rows_).data();
    predict_row(row, labelled + unlabelled_++, nullptr);
  }

  LabelledRows read(const Stream& stream, Index first, Index count) {
    return {count,
            online_.features_,
            targets_,
            stream.rows.view(first, count, online_.rows_).data(),
            stream.targets.view(first, count, online_.targets_).data(),
            stream.weights ? stream.weights + first : online_.ones_.vector(count).setOnes().data()};
  }

  Outputs outputs_from(Index row) const {
    return outputs_.from(row, targets_, learner_.head_count());
  }

  void keep_classes(Index count) {
    if (count == learner_.targets()) return;
    Selection selection(static_cast<std::size_t>(count), -1);
    std::iota(selection.begin(), selection.begin() + std::min(count, learner_.targets()), 0);
    learner_.select_targets(selection);
  }

  // These rows as the learner can take them, once it has grown to their classes.
  LabelledRows admit(LabelledRows rows) {
    Index kept = learner_.targets();
    if (kept == targets_) return rows;
    for (Index i = 0; i < rows.size; ++i) {
      const double* y = rows.y + i * targets_;
      if (rows.weights[i] > 0) kept = std::max(kept, std::max_element(y, y + targets_) - y + 1);
    }
    keep_classes(kept);
    double* const cut = online_.learned_targets_.vector(rows.size * kept).data();
    for (Index i = 0; i < rows.size; ++i) std::copy_n(rows.y + i * targets_, kept, cut + i * kept);
    rows.targets = kept;
    rows.y = cut;
    return rows;
  }

  // Spreads the learner's probabilities, in place, over all the classes.
  void pad(double* values, Index rows) const {
    const Index kept = learner_.targets();
    for (Index i = rows - 1; values && kept < targets_ && i >= 0; --i) {
      double* const end = values + i * targets_ + kept;
      if (i > 0) std::copy_backward(values + i * kept, values + (i + 1) * kept, end);
      std::fill_n(end, targets_ - kept, 0.0);
    }
  }

  Online& online_;
  OnlineLearner& learner_;
  Timing timing_;
  Query query_;
  Outputs outputs_;
  const Call& call_;
  Index targets_;         // With the classes that have yet to arrive.
  Index unlabelled_ = 0;  // The rows without a label that have been predicted.
};

Online::Online(std::unique_ptr<OnlineLearner> learner, bool robust)
    : learner_(std::move(learner)),
      features_(learner_->features()),
      classifies_(learner_->classifies()) {
  if (robust) robust_.emplace(features_, targets());
}

Online::Online(const Online& other) : Online(other.learner_->clone(), false) {
  pending_ = other.pending_;
  robust_ = other.robust_;
}

void Online::fit(const Stream& stream, const Call& call) {
  if (!robust_) return learner_->fit(stream, call);
  require(rows_seen() == 0, "Only a new model can be fitted.");
  Online trial = *this;
  Vector weights(stream.rows.rows());
  Pass(trial, {0, weights.size()}, {}, {}, call).learn_on_time(stream, weights.data());
  robust_ = std::move(trial.robust_);
  learner_->fit({stream.rows, stream.targets, weights.data()}, call);
}

void Online::learn(const Stream& stream, const Outputs& outputs, const Call& call) {
  if (!robust_ && pending_.empty() && !outputs.deviations) {
    return learner_->learn(stream, outputs, call);
  }
  prequential(stream, {0, stream.rows.rows()}, {}, outputs, call);
}

void Online::prequential(const Stream& stream, const Timing& timing, const Query& query,
                         const Outputs& outputs, const Call& call) {
  Pass(*this, timing, query, outputs, call).run(stream);
}

void Online::learn_pending(const Call& call) { Pass(*this, {}, {}, {}, call).learn_due(0); }

bool Online::learns_row_quickly() const {
  return pending_.empty() && learner_->learns_row_quickly() &&
         (!robust_ || (predicts_row_quickly() && rows_seen() >= RobustLoss::kFirstRows));
}

void Online::select_targets(const Selection& selection) {
  for (std::size_t j = 0; !pending_.empty() && j < selection.size(); ++j) {
    const auto own = static_cast<Index>(j);
    require(selection[j] == (own < targets() ? own : -1),
            "Classes cannot move while labels are pending.");
  }
  require(!robust_, "The targets of a robust model cannot change.");
  learner_->select_targets(selection);
  resize_pending();
}

void Online::resize_pending() {
  const Index count = targets(), record = learner_->record_size();
  for (Forecast& forecast : pending_) {
    resize_with_zeros(forecast.target, count);
    resize_with_zeros(forecast.record, record);
  }
}

void Online::add_features(Index count, Team& team) {
  learner_->add_features(count, team);
  features_ += count;
  for (Forecast& forecast : pending_) resize_with_zeros(forecast.row, features_);
  resize_pending();
  if (robust_) robust_->add_features(count);
}

void Online::Forecast::archive(RecordArchive& table) {
  table(weight, row, target, record);
  table.require(weight >= 0 &&
                std::max({weight, kernels::largest_size(row.data(), row.size()),
                          kernels::largest_size(target.data(), target.size())}) <= kLargestValue);
}

void Online::archive(Archive archive) {
  learner_->archive(archive);
  pending_.archive(archive.section("pending"), {0, Vector::Zero(features_), Vector::Zero(targets()),
                                                Vector::Zero(learner_->record_size())});
  if (robust_) robust_->archive(archive.section("robust"), rows_seen());
}

}  // namespace kforward
