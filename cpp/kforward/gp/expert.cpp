// How an expert learns, and its saved state.
#include "kforward/gp/expert.hpp"

#include <algorithm>
#include <utility>

namespace kforward::gp {

Expert::Expert(Settings settings, Index place, Index count)
    : settings_(std::move(settings)),
      place_(place),
      count_(count),
      table_(0, settings_.inputs + settings_.targets + 1),
      calibration_(settings_.targets) {}

void Expert::fit(const Stream& stream, const Watcher& watch, const Call& call) {
  require(rows_seen_ == 0, "Only a new model can be fitted.");
  std::optional<Learner> fitted;
  const Watcher show = [&](Index done, Index total) {
    learner_ = std::make_shared<const Learner>(*fitted);
    cache_ = {};
    watch(done, total);
  };
  const Sample sample(stream, settings_.forgetting);
  Learner::fit(settings_, sample, fitted, watch ? show : nullptr, call);
  if (settings_.calibrates)
    calibration_ = cross_validated_factors(settings_, *fitted, sample, call);
  rows_seen_ = stream.rows.rows();
  // A kernel fitted to a handful of rows would mislead a stream that follows for a long time. So
  // these rows wait, under the fitted basis, and that stream will warm up from them.
  const bool waits = settings_.learn_basis && 4 * rows_seen_ < settings_.full_step();
  stands_in_ = waits && settings_.background;
  learner_ = std::make_shared<const Learner>(waits && !stands_in_ ? fitted->blank_copy()
                                                                  : std::move(*fitted));
  cache_ = {};
  RowVector values(table_.cols());
  for (Index row = 0; waits && row < rows_seen_; ++row) {
    if ((values[values.size() - 1] = weight_of(stream, row)) == 0) continue;
    read_row(stream, row, values.data());
    stage(values, rows_seen_);
    ++waiting_;
  }
}

// In the background, the first step sets an expert's turn. It is a short one, as nothing counts
// until it is done.
Index Expert::step_rows() const {
  const Index first = std::max(settings_.step_rows(), settings_.full_step());
  if (settings_.background)
    return in_turn_ ? settings_.step_rows() : first / 2 + place_ * turn_rows();
  if (!learner_) return first;
  const bool waits = settings_.batch_size == 0 && learner_->wants_search(settings_);
  return std::max(settings_.step_rows(), waits ? Learner::kSearchRows : 0);
}

bool Expert::steps_next() const {
  if (!settings_.background) return waiting_ + 1 >= step_rows();
  return stepping_ > 0 && waiting_ + 1 - stepping_ >= turn_rows();
}

void Expert::stage(const RowVector& row, Index room) {
  if (waiting_ == table_.rows()) {
    table_.conservativeResize(std::max(waiting_ + 1, std::min(2 * waiting_, room)),
                              Eigen::NoChange);
  }
  table_.row(waiting_) = row;
}

void Expert::prepare(const RowVector& row, const Call& call) {
  if (restarts()) {
    learner_.reset();
    calibration_ = DeviationFactors(targets());
    cache_ = {};
  }
  stage(row, step_rows() + (settings_.background ? turn_rows() : 0));
  prepared_.reset();
  if (!steps_next()) return;
  call.team.poll();
  const Table table = table_.topRows(settings_.background ? stepping_ : waiting_ + 1);
  prepared_ = background_.started()
                  ? background_.finish(call.team)
                  : std::make_shared<const Step>(settings_, predecessor().get(), table, call);
}

bool Expert::commit() {
  ++rows_seen_;
  ++waiting_;
  const std::shared_ptr<const Step> step = std::exchange(prepared_, nullptr);
  if (step) {
    learner_ = step->learner;
    if (std::exchange(stands_in_, false)) calibration_ = DeviationFactors(targets());
    cache_ = {};
    cache_.from_background = step->posterior;
    if (settings_.calibrates && step->errors) calibration_.add(step->errors->scores);
    const Index learned = settings_.background ? std::exchange(stepping_, 0) : waiting_;
    waiting_ -= learned;
    const double* const rest = table_.data() + learned * table_.cols();
    std::copy(rest, rest + waiting_ * table_.cols(), table_.data());
  }
  if (!settings_.background) return true;
  if (stepping_ == 0 && waiting_ >= step_rows()) {
    stepping_ = waiting_;
    in_turn_ = true;
  }
  return step || !learner_;
}

void Expert::keep_pace() {
  if (stepping_ == 0) return;
  if (background_.started()) {
    background_.keep_pace(std::max<Index>(1, stepping_ + turn_rows() - waiting_));
  } else {
    background_.start(settings_, predecessor(), table_.topRows(stepping_));
  }
}

void Expert::configure(const Options& options) {
  settings_.adjust(options);
  background_.drop();
  cache_ = {};
}

void Expert::add_features(Index count, Team& team) {
  insert_zero_columns(table_, settings_.inputs, count);
  settings_.add_features(count);
  background_.drop();
  cache_ = {};
  if (!learner_) return;
  const auto wider = std::make_shared<Learner>(*learner_);
  wider->add_features(settings_, team);
  learner_ = wider;
}

void Expert::archive(Archive archive) {
  settings_.schedule.archive(archive.section("grid"));
  archive.count("rows_seen", rows_seen_);
  Matrix waiting = table_.topRows(waiting_);
  archive.rows("waiting", waiting);
  archive.require(waiting.rows() <= rows_seen_ && holds_rows(waiting), "waiting");
  if (settings_.background) {
    archive.count("stepping", stepping_, waiting.rows());
    archive.flag("in_turn", in_turn_);
    archive.flag("stands_in", stands_in_);
  }
  if (settings_.keeps_scores) calibration_.archive(archive.section("calibration"));
  bool started = learner_ != nullptr;
  archive.flag("started", started);
  if (!archive.loading()) {
    if (learner_) Learner(*learner_).save(archive);
    return;
  }
  waiting_ = waiting.rows();
  table_ = std::move(waiting);
  if (started) learner_ = std::make_shared<const Learner>(Learner::load(settings_, archive));
}

}  // namespace kforward::gp
