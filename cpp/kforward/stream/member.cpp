#include "kforward/stream/member.hpp"

namespace kforward::stream {
namespace {

// The rows that wait are at most this share of those learned, so they would change little.
constexpr Index kRowsPerWaitingRow = 48;

void archive_values(const Archive& archive, const std::string& name, std::vector<double>& values) {
  Matrix column = MatrixMap(values.data(), static_cast<Index>(values.size()), 1);
  archive.rows(name, column);
  values.assign(column.data(), column.data() + column.size());
}

}  // namespace

bool Recipe::is_valid(Index widest) const {
  return width > 0 && Archive::is_count(width, widest) && Archive::is_count(nodes, 1024) &&
         factor >= 0.5 && factor <= 1 && block >= 1 && block <= 1024 && alpha >= 0 &&
         alpha <= 1e6 && Archive::is_count(relevant, 1 << 16) && Archive::is_count(seed);
}

Member::Member(const Recipe& recipe, Matrix layer, Index classes)
    : recipe_(recipe),
      width_(static_cast<Index>(recipe.width)),
      classes_(classes),
      layer_(std::move(layer)),
      model_(new_model()) {}

Matrix Member::draw_layer(const Recipe& recipe, double energy) {
  const auto width = static_cast<Index>(recipe.width), nodes = static_cast<Index>(recipe.nodes);
  Random random(static_cast<std::uint64_t>(recipe.seed));
  Matrix layer = random.normal(width + 1, nodes);
  layer /= std::sqrt(std::max(1.0, energy));
  for (Index node = 0; node < nodes; ++node) layer(width, node) = 1.5 * (2 * random.uniform() - 1);
  return layer;
}

Model Member::new_model() const {
  ModelSettings settings;
  settings.inputs = width_;
  settings.targets = std::max<Index>(1, classes_);
  settings.classifier = classes_ > 0;
  settings.head.forgetting = recipe_.factor;
  settings.head.alpha = {AlphaSettings::Rule::kEvidence, std::max(1.0, recipe_.nodes / 100)};
  if (recipe_.alpha > 0) settings.head.alpha = {AlphaSettings::Rule::kFixed, recipe_.alpha};
  ModelArrays arrays;
  if (recipe_.nodes > 0) {
    const bool relevant = recipe_.relevant > 0;
    FeatureSettings& features = settings.features;
    features.nodes = relevant ? FeatureSettings::Nodes::kRelevant : FeatureSettings::Nodes::kRandom;
    features.activation = relevant ? Activation::kCosine : Activation::kRelu;
    features.warmup = static_cast<Index>(std::ceil(recipe_.relevant / 4));
    features.seed = static_cast<Index>(recipe_.seed);
    arrays.features.layers = {layer_};
  }
  return Model(settings, std::move(arrays));
}

// For one row, Model::predict costs several times the arithmetic. So the coefficients are taken
// once a block, and applied here.
void Member::predict(const Vector& features, double* scores, Team& team) const {
  if (recipe_.relevant > 0) {
    Query query;
    query.own_lookahead = false;
    model_.predict(Rows(1, width_, features.data()), query, {scores}, {team});
    // A class that has no rows scores what least squares would give it.
    return std::replace(scores, scores + classes_, -HUGE_VAL, 0.0);
  }
  if (coefficients_.size() == 0) {
    coefficients_ = model_.describe("coefficients", {team}).front().transpose();
    intercepts_ = model_.describe("intercepts", {team}).front().transpose();
  }
  const Index nodes = layer_.cols();
  VectorMap all = scratch_.vector(nodes + width_);
  all << layer_.row(width_).transpose(), features.head(width_);
  for (Index j = 0; j < width_ && nodes > 0; ++j) {
    if (features[j] != 0) all.head(nodes) += features[j] * layer_.row(j).transpose();
  }
  all.head(nodes) = all.head(nodes).cwiseMax(0.0);
  for (Index c = 0; c < intercepts_.size(); ++c)
    scores[c] = intercepts_[c] + coefficients_.row(c).dot(all);
}

void Member::learn(const Vector& features, double label, double weight, Team& team) {
  if (weight < kSmallestWeight) return;
  rows_.insert(rows_.end(), features.data(), features.data() + width_);
  labels_.push_back(label);
  weights_.push_back(weight);
  const auto waiting = static_cast<Index>(labels_.size());
  if (waiting >= static_cast<Index>(recipe_.block) ||
      waiting * kRowsPerWaitingRow >= model_.rows_seen()) {
    learn_waiting(team);
  }
}

void Member::learn_waiting(Team& team) {
  const auto count = static_cast<Index>(labels_.size());
  const std::vector<std::int64_t> codes(labels_.begin(),
                                        classes_ > 0 ? labels_.end() : labels_.begin());
  const Rows targets = classes_ > 0 ? Rows(count, classes_, Rows::OneHot{codes.data()})
                                    : Rows(count, 1, labels_.data());
  model_.learn({Rows(count, width_, rows_.data()), targets, weights_.data()}, {}, {team});
  coefficients_.resize(0, 0);
  rows_.clear();
  labels_.clear();
  weights_.clear();
}

void Member::add_classes(Index classes) {
  Selection selection;
  for (Index c = 0; c < classes; ++c) selection.push_back(c < classes_ ? c : -1);
  model_.select_targets(selection);
  classes_ = classes;
  coefficients_.resize(0, 0);
}

void Member::archive(Archive archive) {
  archive.field("layer", layer_);
  if (archive.loading()) {
    model_ = new_model();
    coefficients_.resize(0, 0);
  }
  model_.archive(archive.section("model"));
  archive_values(archive, "rows", rows_);
  archive_values(archive, "labels", labels_);
  archive_values(archive, "weights", weights_);
  bool fits = rows_.size() == labels_.size() * static_cast<std::size_t>(width_) &&
              weights_.size() == labels_.size();
  for (std::size_t i = 0; fits && i < labels_.size(); ++i) {
    fits = weights_[i] > 0 && (classes_ == 0 || Archive::is_count(labels_[i], classes_ - 1));
  }
  archive.require(fits, "rows", "does not fit the rest");
}

}  // namespace kforward::stream
