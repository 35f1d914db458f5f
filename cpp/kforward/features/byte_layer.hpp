// A random layer in integers. Its weights are rounded to bytes, its inputs to 15 bits of each row's
// largest, and its nodes are looked up in a table of bytes. That is another random feature map, as
// good as the first.
//
// The products are exact, and each multiplication in floating point is by a power of two or is the
// last step. So a fused multiply-add changes nothing, and a row has the same nodes in any block and
// on any processor.
#pragma once

#include "kforward/kernels/elementwise.hpp"
#include "kforward/ridge/byte_sums.hpp"

namespace kforward {

// Scaled inputs. Row i is (256·high + low)·units[i]. A few rows do not fill a tile, so their low
// bytes lie in the lower half of `high`.
struct ByteInputs {
  static ByteInputs of(const MatrixIn& inputs);

  LeftBytes high;
  LeftBytes low;
  std::vector<float> units;
};

// A first layer in little room: its weights' bytes, and for each node their unit, its bias and the
// reach of its table.
struct CompactLayer {
  CompactLayer(Index inputs, Index nodes);  // Of no weights.
  // Rounds the weights of some nodes, from number `first` on.
  void set_nodes(Index first, const MatrixIn& weights, const double* own_biases,
                 Activation activation);
  void archive(const Archive& archive);

  std::vector<std::int8_t> bytes;  // A row for each input.
  RowVector units, biases, reaches;
};

class ByteLayer {
 public:
  static constexpr Index kMostInputs = 100'000;

  // `weights` are on [nodes below, inputs], with the biases as a last row. The last `added`
  // inputs have no say in the tables, and no weight above a node's largest.
  ByteLayer(const Matrix& weights, Index added, Activation activation, const ByteLayer* below);
  ByteLayer(const CompactLayer& compact, Activation activation);

  // `below` is empty in the first layer. `nodes` has whole strips of columns.
  void compute(const ByteInputs& inputs, const BytesIn& below, ByteMatrix& nodes, Team& team) const;
  const std::shared_ptr<const ByteScale>& scale() const { return scale_; }

 private:
  void finish(Activation activation, const RowVector& units, const RowVector& units_below,
              const RowVector& biases, const RowVector& reaches);
  void make_tables(Activation activation, const RowVector& reaches);

  bool periodic_;
  std::optional<RightBytes> on_below_, on_inputs_;
  // For each node, as kernels/nodes.hpp has them, and padded to whole strips.
  std::vector<float> ratios_, biases_, gains_;
  std::vector<int> table_starts_;
  std::vector<std::int8_t> tables_;
  std::shared_ptr<const ByteScale> scale_;
  RowVector mean_squares_;  // About those of the nodes, for standard inputs.
};

}  // namespace kforward
