// The sums of a head whose features are [nodes, inputs], with nodes that are bytes. The nodes' sums
// are integers, and so the same in any order, for any cuts and threads, and on any processor. So
// are their sums in each class. Inputs and other targets are unbounded, and are summed in floating
// point, relative to the first row.
#pragma once

#include <memory>
#include <optional>

#include "kforward/linalg/bytes.hpp"
#include "kforward/ridge/ridge.hpp"

namespace kforward {

// Node j is zeros[j] + steps[j]·byte. Or the nodes are the leaves of trees, and a row's bytes tell
// which leaf of each tree is 1.
struct ByteScale {
  static std::shared_ptr<const ByteScale> of_leaves(Index trees, Index leaves);

  RowVector zeros;
  RowVector steps;
  Index leaves = 1;  // Of a tree, if there is more than one.

  bool has_leaves() const { return leaves > 1; }
  Index bytes() const { return steps.size() / leaves; }  // Of a row.
  // Writes [nodes, inputs].
  void expand(const BytesIn& bytes, const MatrixIn& inputs, MatrixOut features) const;
};

// Rows of weight 1.
struct ByteBatch {
  BytesIn nodes;
  MatrixIn inputs;
  MatrixIn targets;

  Index size() const { return nodes.rows(); }
  ByteBatch part(Index first, Index count) const;
  void append_nodes_to(std::vector<std::int8_t>& bytes) const;
};

// Whether each weight is 0 or 1, as the sums need.
bool are_whole(const double* weights, Index count);

class ByteSums {
 public:
  ByteSums(std::shared_ptr<const ByteScale> scale, Index inputs, Index targets, bool one_hot);

  // These cannot be interrupted. Added rows wait for flush(), which is where the time goes.
  void add(const ByteBatch& batch, Team& team);
  void flush(Team& team) const;
  bool is_worth_flushing() const { return static_cast<Index>(waiting_.size()) >= 1024 * bytes(); }

  void subtract(const ByteBatch& batch, Team& team);
  // For one-hot targets: these rows were learned, and now have those.
  void relabel(const ByteBatch& old, const MatrixIn& targets, Team& team);
  void join_classes(Index from, Index to);
  void merge(const ByteSums& other, Team& team);
  void select_targets(const Selection& selection);
  void clear() { *this = ByteSums(scale_, inputs(), targets(), one_hot_); }
  void archive(Archive archive);

  // Empty if these are the sums of no rows. A column of Σ xxᵀ over 10¹²·λ has a larger λ of its
  // own, since a smaller one is lost in its rounding.
  std::optional<Ridge> solved(const Ridge::Settings& settings, Precision precision,
                              Team& team) const;
  // Whether subtracting has left so little of a floating-point sum that its digits are gone.
  bool has_lost_digits(double alpha) const;
  double peak_squares(Index target) const { return peaks_[inputs_ + target]; }

  double count() const { return count_; }
  RowVector means() const;  // Of [nodes, inputs, targets].
  double scatter() const;   // Σ ‖x − x̄‖² over the nodes
  const ByteScale& scale() const { return *scale_; }
  Index nodes() const { return scale_->steps.size(); }
  Index bytes() const { return scale_->bytes(); }
  Index inputs() const { return inputs_; }
  Index targets() const { return origin_.size() - inputs_; }

 private:
  Index reals() const { return origin_.size(); }
  void add_reals(const ByteBatch& batch, double sign, Team& team);
  void add_squares(const BytesIn& rows, int sign, Team& team) const;
  void add_with_bytes(const BytesIn& rows, const Matrix& values, double sign, Team& team);
  void add_with_leaves(const BytesIn& rows, const Matrix& values, double sign);
  void move_origin(const RowVector& origin);

  std::shared_ptr<const ByteScale> scale_;
  Index inputs_;
  bool one_hot_;
  double count_ = 0;
  // Between them, these hold Σ qqᵀ. Moving rows from one to the other changes no bit of it.
  mutable ByteSquares squares_;
  mutable std::vector<std::int8_t> waiting_;
  RowVector node_sums_, node_squares_;

  // The reals are r = [inputs, targets] − origin. The origin of one-hot targets is 0.
  RowVector origin_;
  RowVector real_sums_, real_squares_;
  RowVector peaks_;     // Powers of two above `real_squares_`, before any subtraction.
  Matrix with_nodes_;   // Σ r·qᵀ
  Matrix with_inputs_;  // Σ r·(inputs − origin)ᵀ
};

}  // namespace kforward
