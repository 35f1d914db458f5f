#include "kforward/features/random_nodes.hpp"

#include <algorithm>

#include "kforward/kernels/product.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

// Sums of products of such values neither overflow nor vanish.
bool fits_single(const MatrixIn& values) {
  double largest = 0;
  for (Index i = 0; i < values.rows(); ++i) {
    largest =
        std::max(largest, kernels::largest_size(kernels::block_of(values).row(i), values.cols()));
  }
  return largest > 1e-12 && largest < 1e12;
}

SingleMatrix in_single(const MatrixIn& values) { return values.cast<float>(); }

}  // namespace

RandomNodes::RandomNodes(const FeatureSettings& settings, FeatureArrays arrays, Index inputs)
    : FeatureMap(inputs), settings_(settings), scale_(given_scale(arrays, inputs)) {
  require(!arrays.layers.empty(), "A network needs a layer.");
  set_layers(std::move(arrays.layers));
}

void RandomNodes::set_layers(std::vector<Matrix> all) {
  const auto layers = std::make_shared<std::vector<Layer>>();
  layers->reserve(all.size());
  for (Matrix& weights : all) {
    const Layer* below = layers->empty() ? nullptr : &layers->back();
    constexpr double kFinite = std::numeric_limits<double>::max();
    require(weights.rows() == (below ? below->weights.cols() : 0) + inputs() + 1 &&
                weights.cols() > 0 && is_within(weights, -kFinite, kFinite),
            "The random layers' weights are not finite or do not fit.");
    Layer& own = layers->emplace_back();
    if (settings_.arithmetic == FeatureSettings::Arithmetic::kSingle && fits_single(weights)) {
      own.rounded = in_single(weights.topRows(weights.rows() - 1));
    }
    if (has_bytes())
      own.bytes.emplace(weights, added_, settings_.activation, below ? &*below->bytes : nullptr);
    own.weights = std::move(weights);
  }
  layers_ = layers;
}

void RandomNodes::set_only_layer(ByteLayer bytes) {
  const auto layers = std::make_shared<std::vector<Layer>>(1);
  layers->front().weights.resize(0, bytes.scale()->steps.size());
  layers->front().bytes = std::move(bytes);
  layers_ = layers;
}

FeatureMap::Shape RandomNodes::shape(Index head) const {
  return {nodes(head), direct_inputs(), has_bytes() ? layer(head).bytes->scale() : nullptr};
}

void RandomNodes::scale_inputs(const MatrixIn& rows, MatrixOut out) const {
  scale_.apply(rows, out, kLargestScaledInput);
}

void RandomNodes::transform(const MatrixIn& rows, Workspace& work, Team& team, Visit visit) const {
  if (has_bytes()) return expand_bytes(rows, work, team, visit);
  for (Index head = 0; head < heads(); ++head) {
    MatrixMap out = work.features[head % 2].matrix(rows.rows(), nodes(head) + inputs());
    scale_inputs(rows, out.rightCols(inputs()));
    // The first layer reads the scaled inputs, and the others all the features below them.
    const Index fan_in = layer(head).weights.rows() - 1;
    MatrixMap below = head == 0 ? out : work.features[(head - 1) % 2].matrix(rows.rows(), fan_in);
    write_nodes(layer(head), below.rightCols(fan_in), out.leftCols(nodes(head)), team);
    visit(head, out);
  }
}

void RandomNodes::write_nodes(const Layer& own, const MatrixIn& input, MatrixOut out,
                              Team& team) const {
  constexpr Index kNodesPerTask = 256;
  const Index total = out.cols(), fan_in = input.cols(),
              step = std::min(kNodesPerTask, round_up(total, 16) / 2);
  const bool single = own.rounded.size() > 0 && fits_single(input);
  const SingleMatrix rounded_input = single ? in_single(input) : SingleMatrix();
  const double flops = static_cast<double>(out.size()) * static_cast<double>(2 * fan_in + 80);
  team.run((total + step - 1) / step, flops, [&](Index task) {
    const Index first = task * step, count = std::min(step, total - first);
    const kernels::BlockOut hidden = kernels::block_of(out).middle_cols(first, count);
    const double* biases = &own.weights(fan_in, first);
    if (single) {
      const SingleMatrix sums = product(rounded_input, own.rounded, first, count);
      for (Index i = 0; i < hidden.rows; ++i) {
        std::transform(biases, biases + count, &sums(i, 0), hidden.row(i), std::plus<double>());
      }
    } else {
      for (Index i = 0; i < hidden.rows; ++i) std::copy_n(biases, count, hidden.row(i));
      kernels::add_product(hidden, kernels::block_of(input),
                           kernels::block_of(own.weights).part(0, first, fan_in, count), 1.0);
    }
    for (Index i = 0; i < hidden.rows; ++i) activate(settings_.activation, hidden.row(i), count);
  });
}

bool RandomNodes::suits_bytes(const MatrixIn& rows) const {
  return are_near_scale(rows, after_first(direct_inputs(), {}), scale_);
}

void RandomNodes::transform_to_bytes(const MatrixIn& rows, Workspace& work, Team& team,
                                     VisitBytes visit) const {
  MatrixMap scaled = work.inputs.matrix(rows.rows(), inputs());
  scale_inputs(rows, scaled);
  const ByteInputs split = ByteInputs::of(scaled);
  for (Index head = 0; head < heads(); ++head) {
    ByteMatrix &own = work.bytes[head % 2], &below = head == 0 ? own : work.bytes[(head - 1) % 2];
    own.resize(rows.rows(), round_up(nodes(head), kTileColumns));
    layer(head).bytes->compute(split, below.leftCols(head == 0 ? 0 : nodes(head - 1)), own, team);
    visit(head, own.leftCols(nodes(head)), scaled.leftCols(direct_inputs()));
  }
}

FeatureMap::Fitting RandomNodes::fitting(const Sample& sample) const {
  const std::shared_ptr<FeatureMap> made = clone();
  const Scaling found = Scaling::estimate(
      without_outliers(sample.batch.rows.leftCols(first_inputs())), sample.batch.weights);
  Scaling& own = static_cast<RandomNodes&>(*made).scale_;
  std::copy_n(found.centre.data(), first_inputs(), own.centre.data());
  std::copy_n(found.scale.data(), first_inputs(), own.scale.data());
  return [made](Team&) { return made; };
}

// The last input's first weight is the seed.
void RandomNodes::add_inputs(Index count) {
  std::vector<Matrix> all = describe("layers");
  for (Matrix& weights : all) {
    const Index biases = weights.rows() - 1, first = biases - inputs();
    Selection places = with_new_features(biases, count);
    places.push_back(biases);
    weights = select_rows(weights, places);
    for (Index row = biases; row < biases + count; ++row)
      draw_added_weights(weights(row - 1, 0), row, &weights(first, 0), weights.cols(),
                         &weights(row, 0));
  }
  count_added_inputs(count);
  set_layers(std::move(all));
}

void RandomNodes::count_added_inputs(Index count) {
  FeatureMap::add_inputs(count);
  added_ += count;
  scale_.add_columns(count);
}

Description RandomNodes::describe(const std::string& name) const {
  if (name == "input_scale") return {scale_.centre, scale_.scale};
  Description parts;
  for (Index head = 0; name == "layers" && head < heads(); ++head)
    parts.push_back(layer(head).weights);
  return parts;
}

void RandomNodes::archive(Archive archive) {
  archive_added_inputs(archive);
  if (archive.loading() && added_ > 0) set_layers(describe("layers"));
  archive.field("input_centre", scale_.centre);
  archive.field("input_scale", scale_.scale);
  archive.require(scale_.scale.minCoeff() > 0, "input_scale", "is not positive");
}

}  // namespace kforward
