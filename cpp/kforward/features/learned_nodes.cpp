#include "kforward/features/learned_nodes.hpp"

#include <algorithm>

#include "kforward/features/layer_maker.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {

LearnedNodes::LearnedNodes(const FeatureSettings& settings, FeatureArrays arrays, Index inputs,
                           bool classifier)
    : FeatureMap(inputs),
      settings_(settings),
      classifier_(classifier),
      columns_(std::make_shared<const SampledColumns>(inputs)) {
  require(settings.layers > 0, "A network needs a layer.");
  if (!settings.estimates_scale) given_ = given_scale(arrays, inputs);
  set_layers(first_layers(settings, inputs));
}

void LearnedNodes::set_layers(std::vector<LearnedLayer> layers) {
  scales_.clear();
  for (const LearnedLayer& own : layers) {
    scales_.push_back(own.has_steps()
                          ? ByteScale::of_leaves(own.forest.trees(), own.forest.leaves())
                          : own.waves.scale());
  }
  layers_ = std::make_shared<const std::vector<LearnedLayer>>(std::move(layers));
}

FeatureMap::Shape LearnedNodes::shape(Index head) const {
  const LearnedLayer& own = layer(head);
  return {own.nodes(), inputs(), has_bytes() ? scales_.data()[head] : nullptr, 1, own.alpha};
}

Index LearnedNodes::most_nodes() const {
  return settings_.layer_nodes > 0 ? settings_.layer_nodes : kMostAutomaticNodes;
}

// Relevance takes far more rows to learn than a scale, and a fit holds no more than it was given.
Index LearnedNodes::warmup_rows() const { return 8 * settings_.warmup; }
Index LearnedNodes::sample_rows() const { return kWarmupsInSample * settings_.warmup; }

FeatureMap::Fitting LearnedNodes::fitting(const Sample& sample) const {
  const auto made = std::make_shared<LearnedNodes>(*this);
  const auto maker =
      std::make_shared<LayerMaker>(settings_, sample, inputs() - added_, classifier_);
  return [made, maker](Team& team) -> std::shared_ptr<const FeatureMap> {
    if (!maker->step(team)) return nullptr;
    made->columns_ = std::make_shared<const SampledColumns>(maker->columns());
    made->set_layers(maker->layers());
    return made;
  };
}

Selection LearnedNodes::unseen_rows(Index sample) const {
  return StandardSample::unseen_among(sample);
}

// A network that has taken over another's nodes was given their scale.
bool LearnedNodes::has_other_scale() const {
  const Scaling& own = columns_->scale();
  return given_ && (given_->centre != own.centre || given_->scale != own.scale);
}

LearnedNodes::Inputs LearnedNodes::read(const MatrixIn& rows, Workspace& work) const {
  Inputs own{work.inputs.matrix(rows.rows(), inputs()),
             work.features[1].matrix(rows.rows(), layer(0).waves.inputs())};
  columns_->write_standard(rows, own.direct);
  columns_->write_blend(rows, own.direct, layer(0).ranked, own.blend);
  if (has_other_scale()) given_->apply(rows, own.direct, kLargestScaledInput);
  return own;
}

void LearnedNodes::transform(const MatrixIn& rows, Workspace& work, Team& team, Visit visit) const {
  if (has_bytes()) return expand_bytes(rows, work, team, visit);
  const auto [direct, blend] = read(rows, work);
  for (Index head = 0; head < heads(); ++head) {
    const LearnedLayer& own = layer(head);
    MatrixMap out = work.features[0].matrix(rows.rows(), own.nodes() + inputs());
    if (own.has_steps()) {
      own.forest.find_leaves(rows, work.bytes[0]);
      scales_.data()[head]->expand(work.bytes[0], direct, out);
    } else {
      own.waves.write(blend, out.leftCols(own.nodes()), team);
      for (Index i = 0; i < out.rows(); ++i)
        std::copy_n(&direct(i, 0), inputs(), &out(i, own.nodes()));
    }
    visit(head, out);
  }
}

bool LearnedNodes::suits_bytes(const MatrixIn& rows) const {
  const bool is_linear = has_other_scale();
  Selection linear;
  for (Index j = 0; j < inputs(); ++j) {
    if (is_linear || !columns_->varies(j)) linear.push_back(j);
  }
  return are_near_scale(rows, linear, direct_scale());
}

void LearnedNodes::transform_to_bytes(const MatrixIn& rows, Workspace& work, Team& team,
                                      VisitBytes visit) const {
  const auto [direct, blend] = read(rows, work);
  const ByteInputs split = ByteInputs::of(blend);
  for (Index head = 0; head < heads(); ++head) {
    const LearnedLayer& own = layer(head);
    ByteMatrix& out = work.bytes[own.has_steps()];
    own.has_steps() ? own.forest.find_leaves(rows, out) : own.waves.write(split, out, team);
    visit(head, out.leftCols(scales_.data()[head]->bytes()), direct);
  }
}

// Until the next fit, they reach the heads only directly.
void LearnedNodes::add_inputs(Index count) {
  FeatureMap::add_inputs(count);
  added_ += count;
  if (given_) given_->add_columns(count);
  const auto wider = std::make_shared<SampledColumns>(*columns_);
  wider->add_columns(count);
  columns_ = wider;
}

Description LearnedNodes::describe(const std::string& name) const {
  if (name == "input_scale") return {direct_scale().centre, direct_scale().scale};
  Description parts;
  for (Index head = 0; name == "input_shares" && head < heads(); ++head) {
    const RowVector& shares = layer(head).shares;
    parts.push_back(with_zero_columns(shares, inputs() - shares.size()));
  }
  return parts;
}

void LearnedNodes::archive(Archive archive) {
  archive_fitted(archive);
  if (!given_) return;
  archive.field("input_centre", given_->centre);
  archive.field("input_scale", given_->scale, std::numeric_limits<double>::denorm_min());
}

void LearnedNodes::archive_fitted(Archive model) {
  const Archive archive = model.section("learned");
  archive.count("seed", settings_.seed);
  archive.count("added_inputs", added_, inputs() - 1);
  const auto columns = std::make_shared<SampledColumns>(*columns_);
  columns->archive(archive.section("columns"));
  Index known = layer(0).waves.inputs();
  archive.count("inputs", known, inputs());
  archive.require(known > 0, "inputs");
  std::vector<LearnedLayer> layers = *layers_;
  for (std::size_t head = 0; head < layers.size(); ++head) {
    const Archive section = archive.section("layer" + std::to_string(head));
    LearnedLayer& own = layers[head];
    if (archive.loading()) own = {Waves(known), {}, false, 0, RowVector(known)};
    own.forest.archive(section, known);
    if (!own.has_steps()) own.waves.archive(section, has_bytes());
    section.flag("ranked", own.ranked);
    section.number("alpha", own.alpha, 0.0, 1e12);
    section.field("shares", own.shares, 0);
    section.require(own.nodes() <= most_nodes(), "splits", "leaves its layer too wide");
  }
  if (!archive.loading()) return;
  columns_ = columns;
  set_layers(std::move(layers));
}

}  // namespace kforward
