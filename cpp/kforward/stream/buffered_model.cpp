#include "kforward/stream/buffered_model.hpp"

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward::stream {
namespace {

// The rows in the buffer are at most this share of those learned, so they would change little. A
// class changes less than a target does.
constexpr Index kRowsPerBufferedRow = 48;

// Weights under which a node's argument has a deviation near 1.
Matrix draw_layer(const Recipe& recipe, double total_variance) {
  if (recipe.relevant_rows > 0) return Matrix(0, recipe.nodes);
  Random random(static_cast<std::uint64_t>(recipe.seed));
  Matrix layer = random.normal(recipe.width + 1, recipe.nodes);
  layer /= std::sqrt(std::max(1.0, total_variance));
  for (Index node = 0; node < recipe.nodes; ++node) {
    layer(recipe.width, node) = 1.5 * (2 * random.uniform() - 1);
  }
  return layer;
}

}  // namespace

BufferedModel::BufferedModel(const Recipe& recipe, double total_variance, Index classes)
    : recipe_(recipe),
      classes_(classes),
      layer_(draw_layer(recipe, total_variance)),
      model_(new_model()) {}

Model BufferedModel::new_model() const {
  ModelSettings settings;
  settings.inputs = recipe_.width;
  settings.targets = std::max<Index>(1, classes_);
  settings.classifier = classes_ > 0;
  settings.link.only_scores = true;
  settings.head.forgetting = recipe_.memory.forgetting;
  settings.head.alpha = {AlphaSettings::Rule::kEvidence,
                         std::max(1.0, static_cast<double>(recipe_.nodes) / 100)};
  if (recipe_.alpha > 0) settings.head.alpha = {AlphaSettings::Rule::kFixed, recipe_.alpha};
  ModelArrays arrays;
  if (recipe_.nodes > 0) {
    const bool relevant = recipe_.relevant_rows > 0;
    FeatureSettings& features = settings.features;
    features.nodes = relevant ? FeatureSettings::Nodes::kLearned : FeatureSettings::Nodes::kRandom;
    features.activation = relevant ? Activation::kCosine : Activation::kRelu;
    const Index warmups = layer_.rows() > 0 ? 4 : 8;  // Only nodes with bumps have a layer too.
    features.warmup = (recipe_.relevant_rows + warmups - 1) / warmups;
    features.layer_nodes = recipe_.nodes;
    features.hurried = recipe_.hurried;
    features.seed = recipe_.seed;
    if (layer_.rows() > 0) arrays.features.layers = {layer_};
  }
  return Model(settings, std::move(arrays));
}

// For one row, Model::predict costs several times the arithmetic. So the coefficients are taken
// once a block, and applied here.
void BufferedModel::predict(const Vector& features, double* scores, Team& team) const {
  const Index width = recipe_.width, nodes = recipe_.nodes;
  if (recipe_.relevant_rows > 0) {
    Query query;
    query.own_lookahead = false;
    model_.predict(Rows(1, width, features.data()), query, {scores}, {team});
    // A class that has no rows scores what least squares would give it.
    return std::replace(scores, scores + classes_, -HUGE_VAL, 0.0);
  }
  if (coefficients_.size() == 0) {
    coefficients_ = transposed(model_.describe("coefficients", {team}).front());
    intercepts_ = model_.describe("intercepts", {team}).front();
  }
  double* const all = scratch_.vector(nodes + width).data();
  if (nodes > 0) {
    std::copy_n(&layer_(width, 0), nodes, all);
    kernels::add_rows(all, features.data(), kernels::block_of(layer_).middle_rows(0, width));
    activate(Activation::kRelu, all, nodes);
  }
  std::copy_n(features.data(), width, all + nodes);
  for (Index c = 0; c < intercepts_.size(); ++c) {
    scores[c] = intercepts_(0, c) + kernels::dot(&coefficients_(c, 0), all, nodes + width);
  }
}

void BufferedModel::learn(const Vector& features, double label, double weight, Team& team) {
  if (weight < kSmallestWeight) return;
  rows_.insert(rows_.end(), features.data(), features.data() + recipe_.width);
  labels_.push_back(label);
  weights_.push_back(weight);
  const Index count = length(labels_);
  const Index share = kRowsPerBufferedRow / (recipe_.hurried && classes_ > 0 ? 3 : 1);
  if (count >= recipe_.memory.block || count * share >= model_.rows_seen()) {
    learn_buffer(team);
  }
}

void BufferedModel::learn_buffer(Team& team) {
  const Index count = length(labels_);
  const std::vector<std::int64_t> codes(labels_.begin(),
                                        classes_ > 0 ? labels_.end() : labels_.begin());
  const Rows targets = classes_ > 0 ? Rows(count, classes_, Rows::OneHot{codes.data()})
                                    : Rows(count, 1, labels_.data());
  model_.learn({Rows(count, recipe_.width, rows_.data()), targets, weights_.data()}, {}, {team});
  coefficients_.resize(0, 0);
  rows_.clear();
  labels_.clear();
  weights_.clear();
}

void BufferedModel::add_classes(Index classes) {
  model_.select_targets(
      after_first(classes_, Selection(static_cast<std::size_t>(classes - classes_), -1)));
  classes_ = classes;
  coefficients_.resize(0, 0);
}

void BufferedModel::archive(Archive archive) {
  Team alone;
  // A model with bumps loses its layer when its nodes are next fitted.
  Matrix none(0, layer_.cols());
  const bool is_gone =
      recipe_.nodes > 0 && !archive.loading() && model_.describe("layers", {alone}).empty();
  archive.rows("layer", is_gone ? none : layer_);
  archive.require(
      layer_.rows() == recipe_.width + 1 || (layer_.rows() == 0 && recipe_.relevant_rows > 0),
      "layer", "has the wrong shape");
  if (archive.loading()) {
    model_ = new_model();
    coefficients_.resize(0, 0);
  }
  model_.archive(archive.section("model"));
  RecordArchive::list(archive, "rows", rows_);
  RecordArchive::list(archive, "labels", labels_);
  RecordArchive::list(archive, "weights", weights_);
  bool fits = length(rows_) == length(labels_) * recipe_.width && weights_.size() == labels_.size();
  for (std::size_t i = 0; fits && i < labels_.size(); ++i) {
    fits = weights_[i] > 0 && (classes_ == 0 || Archive::is_count(labels_[i], classes_ - 1));
  }
  archive.require(fits, "rows", "does not fit the rest");
}

}  // namespace kforward::stream
