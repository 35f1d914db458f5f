#include "kforward/features/embedding_nodes.hpp"

#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

CompactLayer drawn_layer(const std::vector<Matrix>& draws, Index inputs, Activation activation) {
  require(draws.size() == 3, "The draws of the layer do not fit.");
  const Matrix &tables = draws[0], &places = draws[1], &biases = draws[2];
  const Index length = tables.cols(), frame = length / 2, nodes = biases.size();
  require(frame >= kTileColumns && (length & (length - 1)) == 0 && places.cols() == inputs &&
              places.rows() == tables.rows() && nodes <= frame * tables.rows() &&
              is_within(places, 0, static_cast<double>(length - 1)),
          "The draws of the layer do not fit.");
  CompactLayer layer(inputs, nodes);
  Matrix weights(inputs, kTileColumns);  // So few stay in the cache until they are bytes.
  for (Index first = 0; first < nodes; first += kTileColumns) {
    const double* const table = &tables(first / frame, 0);
    for (Index i = 0; i < inputs; ++i) {
      const Index place = static_cast<Index>(places(first / frame, i)) ^ (first % frame);
      double* const row = &weights(i, 0);
      for (Index k = 0; k < kTileColumns; ++k) row[k] = table[place ^ k];
    }
    layer.set_nodes(first, weights.leftCols(std::min<Index>(kTileColumns, nodes - first)),
                    biases.data() + first, activation);
  }
  return layer;
}

}  // namespace

EmbeddingNodes::EmbeddingNodes(const FeatureSettings& settings, const std::vector<Matrix>& draws,
                               Index inputs)
    : RandomNodes(settings, inputs) {
  require(has_bytes() && inputs <= ByteLayer::kMostInputs,
          "Embeddings take one layer of bytes, and at most 100,000 columns.");
  take(draws.empty() ? CompactLayer(inputs, 1) : drawn_layer(draws, inputs, settings.activation));
}

void EmbeddingNodes::take(CompactLayer layer) {
  set_only_layer(ByteLayer(layer, settings().activation));
  compact_ = std::make_shared<const CompactLayer>(std::move(layer));
}

// Gives each row a mean square of 1, whatever its size. A row of zeros stays.
void EmbeddingNodes::scale_inputs(const MatrixIn& rows, MatrixOut out) const {
  const Index count = rows.cols();
  for (Index i = 0; i < rows.rows(); ++i) {
    const double *given = kernels::block_of(rows).row(i),
                 largest = kernels::largest_size(given, count);
    double* row = kernels::block_of(out).row(i);
    for (Index j = 0; j < count; ++j) row[j] = given[j] / (largest > 0 ? largest : 1.0);
    const double factor =
        largest > 0 ? std::sqrt(static_cast<double>(first_inputs()) / kernels::dot(row, row, count))
                    : 1.0;
    for (Index j = 0; j < count; ++j) row[j] *= factor;
  }
}

void EmbeddingNodes::add_inputs(Index count) {
  require(inputs() + count <= ByteLayer::kMostInputs, "Embeddings take at most 100,000 columns.");
  CompactLayer wider = *compact_;
  const Index nodes = wider.units.size();
  wider.bytes.resize(static_cast<std::size_t>((inputs() + count) * nodes));
  for (Index row = inputs(); row < inputs() + count; ++row) {
    draw_added_weights(wider.biases[0], row, wider.bytes.data(), nodes,
                       wider.bytes.data() + row * nodes);
  }
  count_added_inputs(count);
  take(std::move(wider));
}

void EmbeddingNodes::archive(Archive archive) {
  archive_added_inputs(archive);
  CompactLayer own = archive.loading() ? CompactLayer(inputs(), settings().layer_nodes) : *compact_;
  own.archive(archive.section("layer"));
  if (archive.loading()) take(std::move(own));
}

}  // namespace kforward
