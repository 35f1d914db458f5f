// A layer of waves a·cos(v·w + b), on inputs v of about unit size. A quick wave has a small
// amplitude a, so that one λ penalises roughness.
#pragma once

#include "kforward/features/byte_layer.hpp"
#include "kforward/linalg/random.hpp"

namespace kforward {

class Waves {
 public:
  // `directions` has a row for each wave. Each gets a frequency of its own, around `frequency`,
  // and a phase.
  Waves(const Matrix& directions, double frequency, bool as_bytes, Random& random);
  explicit Waves(Index inputs) : weights_(0, inputs + 1) {}  // To load into.

  Index nodes() const { return weights_.rows(); }
  Index inputs() const { return weights_.cols() - 1; }
  const std::shared_ptr<const ByteScale>& scale() const { return scale_; }  // If they are bytes.
  double scatter() const { return amplitudes_.squaredNorm() / 2; }  // About that of a row's nodes.

  void write(const MatrixIn& inputs, MatrixOut out, Team& team) const;
  // `out` has whole strips of columns.
  void write(const ByteInputs& inputs, ByteMatrix& out, Team& team) const;
  // The slope in each row's inputs of Σ pulls·node, where `pulls` has a number for each node.
  Matrix slopes(const MatrixIn& inputs, Matrix pulls, Team& team) const;

  void archive(Archive archive, bool as_bytes);

 private:
  void prepare(bool as_bytes);
  void write_phases(const MatrixIn& inputs, double shift, MatrixOut out, Team& team) const;

  Matrix weights_;  // A row [w, b] for each.
  RowVector amplitudes_;
  Matrix by_input_;  // The weights, transposed.
  std::optional<ByteLayer> bytes_;
  std::shared_ptr<const ByteScale> scale_;
};

}  // namespace kforward
