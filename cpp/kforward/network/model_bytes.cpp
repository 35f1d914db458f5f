// How a network with eight-bit nodes learns rows that need no prediction: its heads tally them, in
// integers. Any other row takes the ordinary route, with the same nodes as doubles.
#include <algorithm>

#include "kforward/network/model.hpp"

namespace kforward {

std::shared_ptr<const ByteScale> Model::byte_scale(std::size_t head) const {
  if (!has_bytes()) return nullptr;
  if (!relevant_) return layers_->byte_scale(head);
  const Index nodes = layers_->nodes(head);
  return std::make_shared<const ByteScale>(
      ByteScale{RowVector::Zero(nodes), RowVector::Constant(nodes, 1.0 / kLargestByte)});
}

// Relevant nodes are computed in floating point, and then rounded.
MatrixMap Model::rounded_relevant_features(std::size_t head, const MatrixIn& rows,
                                           Team& team) const {
  MatrixMap features = relevant_->features(head, rows, scale_, team);
  auto nodes = features.leftCols(layers_->nodes(head)).array();
  nodes = (kLargestByte * nodes).rint();
  relevant_bytes_.value = nodes.cast<std::int8_t>();
  nodes *= 1.0 / kLargestByte;
  return features;
}

ByteFeatures Model::bytes_of(std::size_t head, const MatrixIn& rows, Team& team) const {
  if (!relevant_) return layers_->byte_features(head, rows, scale_, team);
  const MatrixMap features = rounded_relevant_features(head, rows, team);
  return {relevant_bytes_.value, features.rightCols(features_)};
}

bool Model::are_whole_rows(const double* weights, Index count) {
  return !weights ||
         std::all_of(weights, weights + count, [](double w) { return w == 0 || w == 1; });
}

bool Model::can_tally(const Stream& stream, Index first, Index last) const {
  const auto can = [&](const Head& head) { return head.can_tally(last - first); };
  if (!std::all_of(heads_.begin(), heads_.end(), can) ||
      !are_whole_rows(stream.weights ? stream.weights + first : nullptr, last - first)) {
    return false;
  }
  // The direct link is summed in floating point, where the squares of a wild value, or of columns
  // far from standard, would bury those of the rest. The ordinary route keeps their digits.
  constexpr double kLargestTallied = 1e4;
  const RowVector limits = kLargestTallied * scale_.scale;
  for (; !settings_.head.wide && first < last; first += kByteBlockRows) {
    const auto rows =
        stream.rows.view(first, std::min(kByteBlockRows, last - first), rows_scratch_);
    for (Index i = 0; i < rows.rows(); ++i) {
      if (((rows.row(i) - scale_.centre).cwiseAbs() - limits).maxCoeff() > 0) return false;
    }
  }
  return true;
}

void Model::tally_block(const Batch& block, Index sign, Team& team) {
  readout_.value.expire();
  const Team::Hold hold(team);
  const auto tally = [&](const MatrixIn& rows, const MatrixIn& targets) {
    for (std::size_t head = 0; rows.rows() > 0 && head < heads_.size(); ++head) {
      const ByteFeatures features = bytes_of(head, rows, team);
      heads_[head].tally({features.nodes, features.inputs, targets}, sign, team);
    }
  };
  std::vector<Index> kept;
  for (Index i = 0; i < block.size(); ++i) {
    if (block.weights[i] > 0) kept.push_back(i);
  }
  if (static_cast<Index>(kept.size()) == block.size()) {
    tally(block.rows, block.targets);
  } else {
    tally(block.rows(kept, Eigen::seqN(0, features_)),
          block.targets(kept, Eigen::seqN(0, targets_)));
  }
  count_rows(block, sign);
}

}  // namespace kforward
