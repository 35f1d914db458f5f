#include "kforward/network/model.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"

namespace kforward {

Model::Model(const ModelSettings& settings, ModelArrays arrays)
    : pipeline_(settings, std::move(arrays)),
      warmup_(pipeline_.map().warmup_rows(), settings.features.hurried, settings.inputs,
              settings.targets) {}

Model::Model(const Model&) = default;
Model& Model::operator=(const Model&) = default;
Model::~Model() = default;

// Learning.

// A hedge could only score forecasts made under a λ that is then replaced. And at the λ that suits
// all the rows, the forward term has nothing to add. Only automatic forgetting needs scores.
// Bytes are chosen for their sums, which a hedge would rule out.
bool Model::fits_as_ridge() const {
  const bool has_bytes = settings().features.arithmetic == FeatureSettings::Arithmetic::kBytes;
  return (reviews_fit_at_end() || has_bytes) && settings().head.forgetting.has_value();
}

// If the learning between these two throws, the caller drops the model.
void Model::begin_fit() { pipeline_.pause_hedges(fits_as_ridge()); }

void Model::end_fit(bool has_reviewed, Team& team) {
  pipeline_.pause_hedges(false);
  if (fits_as_ridge()) pipeline_.prefer_ridge();
  if (reviews_fit_at_end() && !has_reviewed) pipeline_.review(team);
}

void Model::fit(const Stream& stream, const Call& call) {
  const Index total = stream.rows.rows(), weighted = stream.weighted(0, total);
  Copied unseen;
  if (warmup_.active() && weighted >= pipeline_.map().fewest_final_rows()) {
    end_warmup(call.team);
    unseen = fit_map(stream, std::min(weighted, pipeline_.map().sample_rows()),
                     FeatureMap::Sample::kWhole, call.team);
  }
  begin_fit();
  bool has_reviewed = false;
  if (weighted == 0 || !pipeline_.prefers_rows(total)) {
    has_reviewed = learn_stream(stream, {}, true, call);
  } else {
    Scratch all;
    pipeline_.hold(read(stream, 0, total, all), call.team);
    rows_seen_ += total;
  }
  end_fit(has_reviewed, call.team);
  pipeline_.audit(unseen.batch(), call.team);
}

void Model::learn(const Stream& stream, const Outputs& outputs, const Call& call) {
  require(!outputs.deviations, "This model gives no deviations while it learns.");
  learn_stream(stream, outputs, false, call);
}

bool Model::learn_stream(const Stream& stream, const Outputs& outputs, bool chooses_at_end,
                         const Call& call) {
  require_heads();
  const Index total = stream.rows.rows();
  Span span{stream, 0, total, batch_rows(total), chooses_at_end};
  pipeline_.note_lone_row(total == 1);
  if (warmup_.active()) {
    span.first = warm_up(span, outputs, call);
    if (chooses_at_end && warmup_.size() > 0 && pipeline_.map().learns_from_targets()) return true;
  }
  return learn_span(span, outputs, call);
}

// Returns whether it has made the choice that the span leaves to its end.
bool Model::learn_span(const Span& span, const Outputs& outputs, const Call& call) {
  if (settings().head.wide && outputs.any() && can_sum_bytes(span)) {
    predict_and_sum_bytes(span, outputs, call);
    return false;
  }
  Team& team = call.team;
  const bool predicts = outputs.any() || pipeline_.learns_from_predictions();
  const Index batch_size = predicts ? span.batch_size : 1;
  const Index block = outputs.any() && pipeline_.link().reads_heads() ? batch_size
                      : batch_size == 1 ? pipeline_.block_rows()
                                        : round_up(pipeline_.block_rows(), batch_size);
  const bool sums_bytes = !predicts && can_sum_bytes(span);
  bool may_sum = !predicts;
  for (Span rest = span; rest.first < span.last; rest.last = span.last) {
    const Index review = next_review(rest, predicts);
    rest.last = std::min(span.last, review);
    bool reviews = rest.last == review;
    for (Index count; rest.size() > 0; rest.first += count) {
      if (predicts && !outputs.any() && !pipeline_.learns_from_predictions())  // The hedge rests.
        return learn_span({span.stream, rest.first, span.last, batch_size, span.chooses_at_end}, {},
                          call);
      if (rest.first > span.first) team.poll();
      if (sums_bytes) {
        count = std::min(rest.size(), Pipeline::kByteBlockRows);
        pipeline_.sum_bytes(read(span.stream, rest.first, count), 1, team);
        rows_seen_ += count;
      } else if (may_sum && pipeline_.prefers_sums(rest.size())) {
        const bool ends_fit = span.chooses_at_end && reviews_fit_at_end() && !warmup_.active();
        may_sum = learn_by_summing(rest, reviews || ends_fit, team);
        if (may_sum && ends_fit) return true;
        count = may_sum ? rest.size() : 0;
        reviews &= !may_sum;
      } else {
        count = learn_block(rest, std::min(rest.size(), block), batch_size, outputs, team);
      }
    }
    if (reviews) pipeline_.review(team, true);
  }
  return false;
}

// Returns how many of the span's first rows it has learned.
Index Model::learn_block(const Span& span, Index most, Index batch_size, const Outputs& outputs,
                         Team& team) {
  const Batch all = read(span.stream, span.first, most);
  const Batch rows = all.part(0, outputs.probabilities ? pipeline_.steady_rows(all) : most);
  pipeline_.learn(rows, batch_size, outputs.from(span.first, targets(), head_count()), team);
  rows_seen_ += rows.size();
  pipeline_.follow_scores(rows, outputs.probabilities || span.stream.rows.rows() == 1, team);
  return rows.size();
}

const double* Model::weights_of(const Stream& stream, Index first, Index count) {
  if (!stream.weights && ones_.size() < count) ones_.setOnes(count);
  return stream.weights ? stream.weights + first : ones_.data();
}

Batch Model::read(const Stream& stream, Index first, Index count, Scratch& rows) {
  return {stream.rows.view(first, count, rows), stream.targets.view(first, count, targets_),
          weights_of(stream, first, count)};
}

// The row of the stream after which the pipeline is reviewed, or one beyond the span. It ends the
// batch that reaches a point of the schedule. A review that no prediction uses, and that this span
// will replace, is left out. So are those between the fits of learned nodes, which review.
Index Model::next_review(const Span& span, bool predicts) const {
  // With λ given, a fit must be the same as a stream, and so must weigh its heads at the same rows.
  if (warmup_.active() && pipeline_.map().learns_from_targets()) return span.last + 1;
  const bool weighs = pipeline_.weights().can_change();
  if (reviews_fit_at_end() ? span.chooses_at_end && !predicts : !weighs) return span.last + 1;
  const std::optional<double> forgetting = settings().head.forgetting;
  const Schedule schedule(pipeline_.width(), forgetting.value_or(1), weighs && forgetting != 1,
                          settings().head.alpha.rule == AlphaSettings::Rule::kSized);
  const Index counted = std::max<Index>(0, rows_seen_ - warmup_.skipped());
  const Index end = counted + span.size();
  Index point = schedule.next(counted);
  if (point > end) return span.last + 1;
  while (!predicts && schedule.next(point) <= end) point = schedule.next(point);
  return std::min(span.last, round_up(span.first + point - counted, span.batch_size));
}

bool Model::can_sum_bytes(const Span& span) {
  const double* weights = span.stream.weights;
  bool can = pipeline_.prefers_bytes(span.size()) &&
             (!weights || are_whole(weights + span.first, span.size()));
  for (Index first = span.first; can && first < span.last; first += Pipeline::kByteBlockRows) {
    const Index count = std::min(Pipeline::kByteBlockRows, span.last - first);
    can = pipeline_.map().suits_bytes(span.stream.rows.view(first, count, rows_));
  }
  return can;
}

// By turns, so that the sums stay exact and λ follows them as it does in any other call.
void Model::predict_and_sum_bytes(const Span& span, const Outputs& outputs, const Call& call) {
  for (Span batch = span; batch.first < span.last; batch.first = batch.last) {
    if (batch.first > span.first) call.team.poll();
    batch.last = std::min(span.last, batch.first + span.batch_size);
    const Outputs out = outputs.from(batch.first, targets(), head_count());
    double k = 0;  // Asking for it spares a lone row the solving for θ.
    predict(Rows(batch.size(), features(),
                 span.stream.rows.view(batch.first, batch.size(), rows_).data()),
            {}, {out.values, out.labels, nullptr, batch.size() == 1 ? &k : nullptr}, call);
    if (out.ks) std::fill_n(out.ks, batch.size(), 0.0);
    learn_span(batch, {}, call);
  }
}

// Returns false, with the model as it was, if the rows are too ill-conditioned for this. That
// depends on λ, so any review comes first.
bool Model::learn_by_summing(const Span& span, bool reviews, Team& team) {
  const Stream& stream = span.stream;
  const bool by_entries = pipeline_.prefers_entries(stream.rows.part(span.first, span.size()));
  // A run gains a row, and then fills the depth of a product. A sparse one costs d² besides.
  const Index step = by_entries ? std::clamp<Index>((1 << 20) / targets(), 512, 1 << 15)
                     : pipeline_.width() <= 64 ? 255
                                               : 511;
  const Model before = *this;
  std::exception_ptr interruption;
  bool accurate = false;
  // What has been summed can be kept only once it is certified, which may take a factorisation.
  const bool keeps_a_part = pipeline_.flops(pipeline_.width() / 4, 1) < Team::kLongestHold;
  try {
    for (Index at = span.first; at < span.last && !interruption; at += step) {
      const Index count = std::min(step, span.last - at);
      {
        const Team::Hold hold(team, keeps_a_part);
        if (by_entries) {
          pipeline_.sum(
              SparseBatch{stream.rows.part(at, count), stream.targets.view(at, count, targets_),
                          weights_of(stream, at, count)},
              team);
        } else {
          pipeline_.sum(read(stream, at, count), team);
        }
        rows_seen_ += count;
      }
      try {
        team.poll();
      } catch (...) {
        if (!keeps_a_part) throw;
        interruption = std::current_exception();
      }
    }
    if (reviews && !interruption) pipeline_.review(team, !span.chooses_at_end);
    const Team::Hold hold(team, keeps_a_part);
    accurate = pipeline_.certify(team);
  } catch (const NumericalError&) {  // The review found the sums indefinite.
  } catch (...) {
    *this = before;
    throw;
  }
  if (!accurate) *this = before;
  if (interruption) std::rethrow_exception(interruption);
  return accurate;
}

void Model::learn_late(const Stream& row, const double* record, const Call& call) {
  require(row.rows.rows() == 1, "Late labels come one at a time.");
  const Index before = rows_seen_;
  const auto finish = [&] {
    pipeline_.pause_hedges(false);
    if (rows_seen_ > before && record) pipeline_.reweight(read(row, 0, 1), record, call.team);
  };
  pipeline_.pause_hedges(true);
  try {
    learn(row, {}, call);
  } catch (...) {
    finish();
    throw;
  }
  finish();
}

// Other changes.

void Model::restart() {
  refit_.value.reset();
  warmup_.restart();
  pipeline_.restart();
  rows_seen_ = 0;
}

void Model::archive_nodes(Archive archive) {
  require(!archive.loading() || rows_seen_ == 0, "Only a new network can take another's nodes.");
  if (Team alone; archive.loading()) end_warmup(alone);
  pipeline_.archive_map(archive, true);
  if (archive.loading() && pipeline_.map().learns_from_targets() && settings().head.forgetting)
    pipeline_.prefer_ridge(pipeline_.map().sample_rows());
}

void Model::select_features(const Selection& places, Team& team) {
  refit_.value.reset();
  pipeline_.select_features(places, team);
  warmup_.select_features(places);
}

void Model::select_targets(const Selection& selection) {
  refit_.value.reset();
  pipeline_.select_targets(selection);
  warmup_.select_targets(selection);
}

void Model::merge(const Model& other, Team& team) {
  if (warming_up()) end_warmup(team);
  pipeline_.merge(other.pipeline_, team);
  rows_seen_ += other.rows_seen_;
}

void Model::archive_exported(Archive archive, Team& team) {
  archive.count("rows_seen", rows_seen_);
  if (archive.loading()) warmup_.finish();
  pipeline_.archive_exported(archive, team);
}

void Model::archive(Archive archive) {
  if (Team alone; settings().exported) return archive_exported(archive, alone);
  archive.count("rows_seen", rows_seen_);
  if (pipeline_.map().shape(0).nodes > 0) {
    warmup_.archive(archive.section("warmup"));
    archive.require(!warmup_.active() || warmup_.size() + warmup_.skipped() == rows_seen_,
                    "rows_seen", "differs from the rows held");
  }
  if (Team alone; archive.loading()) pipeline_.allow_held_rows(warmup_.active(), alone);
  pipeline_.archive(archive);
}

}  // namespace kforward
