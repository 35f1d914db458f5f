// What a model says of itself: the arrays behind Python's fitted attributes.
#include "kforward/linalg/matrices.hpp"
#include "kforward/network/model.hpp"

namespace kforward {
namespace {

// For each target, s² of a typical row and, below that, of a row of weight 1.
Matrix noise_variances(const Ridge& ridge, Team& team) {
  Matrix both = ridge.noise_variance(team);
  append_rows(both, Matrix(ridge.unit_weight() * both));
  return both;
}

Matrix describe_head(const Head& head, const std::string& name, const Matrix& prior, Team& team) {
  const auto cell = [](double value) { return Matrix::Constant(1, 1, value); };
  const RidgeState& state = head.state();
  // Saving asks for these, so they must not solve.
  if (name == "alpha") return cell(state.alpha(head.hedge().leader(), team));
  if (name == "forgetting_factor") return cell(state.forgetting_factor(head.hedge().leader()));
  if (name == "k") return cell(head.k());
  if (name == "recomputed_k") return cell(head.recomputed_k());
  state.solve(team);
  if (name == "penalties") return head.leader().penalties().transpose();
  if (name == "noise") return noise_variances(head.leader(), team);
  const bool intercepts = name == "intercepts";
  require(intercepts || name == "coefficients", "The model has no such description.");
  Matrix mean = Matrix::Zero(intercepts ? 1 : state.features(), state.targets());
  for (Index s = 0; s < state.size(); ++s) {
    add_scaled(mean, intercepts ? state[s].intercept(team) : state[s].coefficients(team),
               head.hedge().share(s));
  }
  if (!intercepts && prior.size() > 0) add_scaled(mean, prior, 1);
  return mean;
}

// Every head is shown as wide as the widest, with zeros for the nodes that it lacks.
Selection padded_places(const FeatureMap& map, Index head) {
  const FeatureMap::Shape shape = map.shape(head);
  Index widest = 0;
  for (Index h = 0; h < map.heads(); ++h) widest = std::max(widest, map.shape(h).nodes);
  Selection places = after_first(shape.width(), {});
  places.insert(places.begin() + shape.nodes, static_cast<std::size_t>(widest - shape.nodes), -1);
  return places;
}

}  // namespace

Description Model::describe(const std::string& name, const Call& call) const {
  if (name == "layers" || name == "input_shares" || name == "input_scale")
    return pipeline_.map().describe(name);
  if (name == "class_counts") return {pipeline_.class_counts()};
  if (name == "familiarities") return {pipeline_.known_familiarities(call.team)};
  if (name == "head_weights")
    return {RowVector(pipeline_.weights().factors() / static_cast<double>(head_count()))};
  require_heads();
  Description parts;
  for (Index h = 0; h < head_count(); ++h) {
    Matrix& own =
        parts.emplace_back(describe_head(pipeline_.head(h), name, pipeline_.prior(), call.team));
    if (name == "coefficients") own = select_rows(own, padded_places(pipeline_.map(), h));
  }
  return parts;
}

Matrix Model::learning_rate(Index head, const Rows* batch, Team& team) const {
  require_heads();
  require(head >= 0 && head < head_count(), "The model has no such head.");
  const Head& own = pipeline_.head(head);
  own.state().solve(team);
  const Matrix rate = batch
                          ? own.learning_rate(pipeline_.features(*batch, team).data() + head, team)
                          : own.learning_rate(nullptr, team);
  const Selection places = padded_places(pipeline_.map(), head);
  return select_columns(select_rows(rate, places), places);
}

}  // namespace kforward
