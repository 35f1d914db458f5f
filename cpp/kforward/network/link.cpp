#include "kforward/network/link.hpp"

#include <algorithm>

#include "kforward/stats/probabilities.hpp"

namespace kforward {
namespace {

class SoftmaxLink final : public Link {
 public:
  void apply_to_head(MatrixMap scores, const SeenClasses& classes) const override {
    classes.hide_unseen(scores);
    for (Index i = 0; i < scores.rows(); ++i) softmax(&scores(i, 0), scores.cols());
  }

  void apply_to_mean(MatrixMap mean, const SeenClasses& classes, const Readout&,
                     std::int64_t* labels, Team&) const override {
    if (labels) classes.write_labels(mean, labels);
  }
};

class CalibratedLink final : public Link {
 public:
  explicit CalibratedLink(const LinkSettings& settings) : settings_(settings) {}

  bool reads_heads() const override {
    return settings_.cosine || settings_.rebalances || settings_.boosts;
  }

  bool is_calibrated() const override { return !settings_.only_scores; }

  Readout read_out(const Heads& heads, const ClassSizes& sizes, bool probabilities,
                   const KeptScores& kept, Cache& cache, Team& team) const override {
    auto& [decoder, sharpness] = cache.readout;
    const RowVector& factors = heads.weights.factors();
    if (reads_heads() && !decoder)
      decoder = std::make_shared<const Decoder>(heads.all, factors, sizes, settings_.rebalances,
                                                settings_.cosine, team);
    if (!probabilities) return {decoder, std::nullopt};
    // So few rows are too few to tell, since leaving one out takes much of its class away.
    const auto present = static_cast<double>((sizes.counts.array() > 0).count());
    if (settings_.sharpest < HUGE_VAL && sizes.counts.sum() < 5 * present)
      return {decoder, settings_.sharpest};
    SimulatedSharpness& simulation = cache.simulation.value;
    if (kept.holds())
      return {decoder, std::min(kept.sharpness(simulation, team), settings_.sharpest)};
    if (!sharpness) {
      sharpness =
          heads.weights.by_error() && !decoder
              ? sharpness_from_brier(heads.all.front().leader().target_mean(),
                                     heads.weights.brier())
              : simulation.find(score_distribution(heads.all, factors, decoder.get(), team), team);
    }
    return {decoder, std::min(*sharpness, settings_.sharpest)};
  }

  void apply_to_head(MatrixMap scores, const SeenClasses& classes) const override {
    classes.hide_unseen(scores);
  }

  void apply_to_mean(MatrixMap mean, const SeenClasses& classes, const Readout& readout,
                     std::int64_t* labels, Team& team) const override {
    if (readout.decoder) {
      readout.decoder->decode(mean, team);
      readout.decoder->boost(mean);
    }
    if (labels) classes.write_labels(mean, labels);
    if (readout.sharpness) apply_link(mean, *readout.sharpness);
  }

 private:
  LinkSettings settings_;
};

// Each tag has a score of its own, which the decoder takes relative to that tag's threshold.
class TagLink final : public Link {
 public:
  bool reads_heads() const override { return true; }

  Readout read_out(const Heads& heads, const ClassSizes&, bool probabilities, const KeptScores&,
                   Cache& cache, Team& team) const override {
    std::shared_ptr<const Decoder>& decoder = cache.readout.decoder;
    if (!decoder) {
      decoder = std::make_shared<const Decoder>(
          Decoder::for_tags(tag_levels(heads.all, heads.weights.factors(), team)));
    }
    return {decoder, probabilities ? std::optional(1.0) : std::nullopt};
  }

  void apply_to_mean(MatrixMap mean, const SeenClasses&, const Readout& readout, std::int64_t*,
                     Team& team) const override {
    readout.decoder->decode(mean, team);
    // No probability is exactly 0 or 1.
    for (Index at = 0; readout.sharpness && at < mean.size(); ++at)
      mean.data()[at] = 1 / (1 + std::exp(-std::clamp(mean.data()[at], -30.0, 30.0)));
  }
};

}  // namespace

std::shared_ptr<const Link> Link::make(const ModelSettings& settings) {
  if (settings.link.tags) return std::make_shared<TagLink>();
  if (!settings.classifier) return std::make_shared<Link>();
  if (settings.link.softmax) return std::make_shared<SoftmaxLink>();
  return std::make_shared<CalibratedLink>(settings.link);
}

Index SeenClasses::first_row(Index label) const {
  if (counts[label] > 0) return 0;
  for (Index i = 0; rows && i < rows->size(); ++i) {
    if (rows->targets(i, label) > 0 && rows->weights[i] > 0) return round_up(i + 1, batch_size);
  }
  return Archive::kLargestCount;
}

void SeenClasses::hide_unseen(MatrixMap scores) const {
  for (Index c = 0; c < scores.cols(); ++c) {
    for (Index i = std::min(scores.rows(), first_row(c)); i-- > 0;) scores(i, c) = -HUGE_VAL;
  }
}

void SeenClasses::write_labels(MatrixMap scores, std::int64_t* labels) const {
  Index earliest = scores.rows();
  for (Index c = 0; c < scores.cols() && earliest > 0; ++c)
    earliest = std::min(earliest, first_row(c));
  for (Index i = 0; i < scores.rows(); ++i) {
    const double* row = &scores(i, 0);
    labels[i] = i < earliest ? -1 : std::max_element(row, row + scores.cols()) - row;
  }
}

}  // namespace kforward
