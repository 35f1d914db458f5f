// What every learner does on a stream beyond predicting a batch and then learning it: labels that
// come late or never, deviations and probabilities on the way, and the robust loss.
//
// With a delay of D, the label of row t is learned just after row t + D is predicted. Labels are
// learned in order, and a call's delay holds for all that are pending, so a call with no delay
// learns those first.
//
// Beyond what bindings/learner.hpp lists, a learner must have:
//
//   forecast, record_size, learn_late   a prediction that is judged when its label comes
//   batch_rows(n)                       the rows that it predicts together, in a call of n
//   restart()                           forgets every row
//   kFasterInBlocks                     whether learn() beats predicting and learning by turns
#pragma once

#include "kforward/base/arrived_classes.hpp"
#include "kforward/base/options.hpp"
#include "kforward/online/pending.hpp"
#include "kforward/online/robust_teacher.hpp"

namespace kforward {

// Where a call's rows stand among those that the caller gave. Skipped rows leave gaps.
struct Timing {
  Index delay = 0;
  Index length = 0;                      // With the gaps.
  const std::int64_t* places = nullptr;  // Of the labelled rows, rising. Null if there is no gap.
  const Rows* unlabelled = nullptr;      // Their outputs follow those of the labelled rows.
  const std::int64_t* unlabelled_places = nullptr;

  Index place(Index row) const { return places ? places[row] : row; }
  Index unlabelled_rows() const { return unlabelled ? unlabelled->rows() : 0; }
  // Beyond every other if there is no such row.
  Index unlabelled_place(Index row) const {
    return row < unlabelled_rows() ? unlabelled_places[row] : length;
  }
};

template <class Learner>
class Online : public Learner {
 public:
  Online(Learner plain, bool robust) : Learner(std::move(plain)) {
    if (robust) robust_.emplace(this->features(), this->targets());
  }
  explicit Online(const Options& options)
      : Online(Learner(options), options.number_or("robust", 0) != 0) {}

  // Under the robust loss, one pass as a stream finds the weights that the fit then uses.
  void fit(const Stream& stream, const Call& call) {
    if (!robust_) return Learner::fit(stream, call);
    require(this->rows_seen() == 0, "Only a new model can be fitted.");
    Online scout = *this;
    Vector weights(stream.rows.rows());
    Pass pass{{0, weights.size()}, {}, {}, {scout, false}, call};
    scout.learn_on_time(stream, pass, weights.data());
    robust_ = std::move(scout.robust_);
    Learner::fit({stream.rows, stream.targets, weights.data()}, call);
  }

  void learn(const Stream& stream, const Outputs& outputs, const Call& call) {
    if (!robust_ && pending_.empty() && !outputs.deviations) {
      return Learner::learn(stream, outputs, call);
    }
    prequential(stream, {0, stream.rows.rows()}, {}, outputs, call);
  }

  // If it throws, a prefix of the rows has been learned or is pending.
  void prequential(const Stream& stream, const Timing& timing, const Query& query,
                   const Outputs& outputs, const Call& call) {
    const bool by_rows = timing.delay > 0 || query.probabilities;
    Pass pass{timing, query, outputs, {learner(), by_rows}, call};
    const auto finish = [&] {
      pass.classes.restore();
      if (by_rows && this->classifies()) pending_.resize(this->targets(), this->record_size());
    };
    try {
      if (timing.delay > 0) {
        learn_with_delay(stream, pass);
      } else {
        learn_due(0, pass);
        learn_on_time(stream, pass, nullptr);
      }
    } catch (...) {
      finish();
      throw;
    }
    finish();
  }

  void learn_pending(const Call& call) {
    Pass pass{{}, {}, {}, {learner(), false}, call};
    learn_due(0, pass);
  }
  Index pending() const { return pending_.size(); }

  bool learns_row_quickly() const {
    return pending_.empty() && Learner::learns_row_quickly() &&
           (!robust_ ||
            (this->predicts_row_quickly() && this->rows_seen() >= RobustTeacher::kFirstRows));
  }

  void select_targets(const Selection& selection) {
    for (std::size_t j = 0; !pending_.empty() && j < selection.size(); ++j) {
      const auto own = static_cast<Index>(j);
      require(selection[j] == (own < this->targets() ? own : -1),
              "Classes cannot move while labels are pending.");
    }
    require(!robust_, "The targets of a robust model cannot change.");
    Learner::select_targets(selection);
    pending_.resize(this->targets(), this->record_size());
  }

  void add_features(Index count, Team& team) {
    require(pending_.empty(), "A model cannot take new features while labels are pending.");
    Learner::add_features(count, team);
    if (robust_) robust_->add_features(count);
  }

  void archive(Archive archive) {
    Learner::archive(archive);
    pending_.archive(archive.section("pending"), this->features(), this->targets(),
                     this->record_size());
    if (robust_) robust_->archive(archive.section("robust"), this->rows_seen());
  }

 private:
  static constexpr Index kRowsPerPoll = 32;
  static constexpr Index kShortestRun = 16;
  static constexpr Index kLongestRun = 1024;

  // One call's pass over its rows.
  struct Pass {
    Timing timing;
    Query query;
    Outputs outputs;
    ArrivedClasses<Learner> classes;
    const Call& call;
  };

  Learner& learner() { return *this; }

  Outputs outputs_from(Index row, const Pass& pass) const {
    const auto skip = [row](auto* data, Index width) { return data ? data + row * width : data; };
    const Outputs& all = pass.outputs;
    return {skip(all.values, pass.classes.all()), skip(all.labels, 1),
            skip(all.deviations, pass.classes.all()), skip(all.ks, this->head_count())};
  }

  Stretch read(const Stream& stream, Index first, Index count) {
    return {stream.rows.view(first, count, rows_), stream.targets.view(first, count, targets_),
            stream.weights ? stream.weights + first : ones_.vector(count).setOnes().data()};
  }

  template <class Learn>
  void teach(const Stretch& batch, const Learn& learn, double* given, const Call& call) {
    if (robust_) return robust_->teach(learner(), batch, learn, given, call);
    batch.as_stream(batch.weights, [&](const Stream& stream) { learn(learner(), stream); });
  }

  // `at` is the row of the outputs.
  void predict_row(const double* row, Index at, double* record, const Pass& pass) const {
    if (at % kRowsPerPoll == kRowsPerPoll - 1) pass.call.team.poll();
    const Outputs outputs = outputs_from(at, pass);
    this->forecast(Rows(1, this->features(), row), pass.query, outputs, record, pass.call);
    pass.classes.pad(outputs.values, 1);
  }
  void predict_unlabelled(Index row, Index labelled, const Pass& pass) {
    predict_row(pass.timing.unlabelled->view(row, 1, rows_).data(), labelled + row, nullptr, pass);
  }

  // `given`, unless null, receives the weights of the robust loss.
  void learn_on_time(const Stream& stream, Pass& pass, double* given);
  void learn_batch(const Stretch& batch, const Outputs& outputs, Pass& pass, double* given);
  void learn_with_delay(const Stream& stream, Pass& pass);
  // The labels of the rows before this place.
  void learn_due(Index place, Pass& pass);

  Pending pending_;
  std::optional<RobustTeacher> robust_;
  Scratch rows_, targets_, ones_;
};

// Batches are made of labelled rows alone, so asking for the others changes nothing that is
// learned.
template <class Learner>
void Online<Learner>::learn_on_time(const Stream& stream, Pass& pass, double* given) {
  const Timing& timing = pass.timing;
  const Call& call = pass.call;
  const Index total = stream.rows.rows(), batch = this->batch_rows(total);
  const bool by_turns = pass.outputs.deviations || pass.query.probabilities;
  if (total > 0 && !robust_ && !by_turns && timing.unlabelled_rows() == 0) {
    return Learner::learn(stream, pass.outputs, call);
  }
  std::optional<Learner> before;
  Index unlabelled = 0, run = robust_ ? 4 * kShortestRun : kLongestRun;
  const auto predict_up_to = [&](Index place) {
    for (; timing.unlabelled_place(unlabelled) < place; ++unlabelled) {
      predict_unlabelled(unlabelled, total, pass);
    }
  };
  for (Index first = 0, count; first < total; first += count) {
    if (first > 0) call.team.poll();
    const auto end_of_batch = [&](Index row) { return std::min(total, row + batch); };
    const Index one_batch = end_of_batch(first) - first;
    predict_up_to(timing.place(first + one_batch - 1));
    const bool in_blocks =
        !by_turns &&
        (!robust_ || (Learner::kFasterInBlocks && this->rows_seen() >= RobustTeacher::kFirstRows));
    Index last = first + one_batch;
    while (in_blocks && last < total && last - first < run &&
           timing.place(end_of_batch(last) - 1) < timing.unlabelled_place(unlabelled)) {
      last = end_of_batch(last);
    }
    const Stretch rows = read(stream, first, last - first);
    const Outputs out = outputs_from(first, pass);
    double* const own_given = given ? given + first : nullptr;
    count = 0;
    if (in_blocks && !robust_) {
      rows.as_stream(rows.weights, [&](const Stream& all) { Learner::learn(all, out, call); });
      count = rows.size();
    } else if (rows.size() >= std::max(kShortestRun, 2 * batch)) {
      count = robust_->teach_run(learner(), before, rows, out, own_given, call);
      run = std::clamp(count == rows.size() ? 2 * run : run / 2, kShortestRun, kLongestRun);
    }
    if (count > 0) continue;
    count = one_batch;
    learn_batch(rows.part(0, count), out, pass, own_given);
  }
  predict_up_to(timing.length);
}

template <class Learner>
void Online<Learner>::learn_batch(const Stretch& batch, const Outputs& outputs, Pass& pass,
                                  double* given) {
  if (outputs.values || outputs.labels) {
    const Rows rows(batch.size(), this->features(), batch.rows.data());
    const bool alone = batch.size() == 1;
    this->predict(rows, {alone, alone ? nullptr : &rows, pass.query.probabilities},
                  {outputs.values, outputs.labels, outputs.deviations}, pass.call);
    pass.classes.pad(outputs.values, batch.size());
  }
  const auto learn = [&](Learner& pupil, const Stream& stream) {
    pupil.learn(stream, {nullptr, nullptr, nullptr, outputs.ks}, pass.call);
  };
  teach(pass.classes.admit(batch), learn, given, pass.call);
}

template <class Learner>
void Online<Learner>::learn_with_delay(const Stream& stream, Pass& pass) {
  const Timing& timing = pass.timing;
  const Index total = stream.rows.rows();
  Index passed = 0;
  try {
    for (Index row = 0, unlabelled = 0; row < total || unlabelled < timing.unlabelled_rows();) {
      const Index next = timing.unlabelled_place(unlabelled);
      const Index place = row < total ? std::min(timing.place(row), next) : next;
      learn_due(place - timing.delay, pass);
      if (place == next) {
        predict_unlabelled(unlabelled++, total, pass);
        continue;
      }
      const Stretch one = read(stream, row, 1);
      Pending::Entry entry{place, *one.weights, one.rows, one.targets,
                           RowVector(this->record_size())};
      predict_row(entry.row.data(), row++, entry.record.data(), pass);
      pending_.push(std::move(entry));
      passed = place + 1;
    }
    learn_due(timing.length - timing.delay, pass);
  } catch (...) {
    pending_.advance(passed);
    throw;
  }
  pending_.advance(timing.length);
}

// The robust loss judges a label by what the model would say now, which is the better forecast. So
// a row has the same weight at any delay, up to the mixture of candidates.
template <class Learner>
void Online<Learner>::learn_due(Index place, Pass& pass) {
  for (Index done = 1; pending_.has_before(place); ++done) {
    if (done % kRowsPerPoll == 0) pass.call.team.poll();
    Pending::Entry& entry = pending_.oldest();
    const Stretch one = pass.classes.admit({{entry.row.data(), 1, entry.row.size()},
                                            {entry.target.data(), 1, entry.target.size()},
                                            &entry.weight});
    if (const Index size = this->record_size(); entry.record.size() < size) {
      entry.record.conservativeResizeLike(RowVector::Zero(size));  // Classes have arrived since.
    }
    const auto learn = [&](Learner& pupil, const Stream& stream) {
      pupil.learn_late(stream, entry.record.data(), pass.call);
    };
    learn_and_note(
        learner(), [&] { teach(one, learn, nullptr, pass.call); }, [&] { pending_.pop(); });
  }
}

}  // namespace kforward
