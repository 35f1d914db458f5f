#include "kforward/features/waves.hpp"

#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

constexpr double kPi = static_cast<double>(EIGEN_PI);

}  // namespace

Waves::Waves(const Matrix& directions, double frequency, bool as_bytes, Random& random)
    : weights_(with_zero_columns(directions, 1)), amplitudes_(directions.rows()) {
  constexpr double kSlowest = 0.55, kQuickest = 4;
  constexpr double kGoldenStep = 0.6180339887498949;  // Spreads any run of nodes over the range.
  const Vector squares = row_squares(directions);
  Vector frequencies(nodes());
  for (Index i = 0; i < nodes(); ++i) {
    const double place = std::fmod(0.5 + kGoldenStep * static_cast<double>(i), 1.0);
    const double own = kSlowest * std::pow(kQuickest / kSlowest, place);
    frequencies[i] = frequency * own;
    amplitudes_[i] = static_cast<float>(1 / (1 + own * own * squares[i] / 2));
  }
  scale_rows(weights_, frequencies.data());
  for (Index i = 0; i < nodes(); ++i) weights_(i, inputs()) = 2 * kPi * random.uniform();
  prepare(as_bytes);
}

void Waves::prepare(bool as_bytes) {
  by_input_ = transposed(weights_);
  if (!as_bytes) return;
  ByteScale scale = *bytes_.emplace(by_input_, 0, Activation::kCosine, nullptr).scale();
  for (RowVector* part : {&scale.zeros, &scale.steps})
    kernels::multiply(part->data(), amplitudes_.data(), nodes());
  scale_ = std::make_shared<const ByteScale>(std::move(scale));
}

void Waves::write_phases(const MatrixIn& rows, double shift, MatrixOut out, Team& team) const {
  for (Index i = 0; i < out.rows(); ++i) {
    for (Index j = 0; j < nodes(); ++j) out(i, j) = by_input_(inputs(), j) + shift;
  }
  add_product(out, rows, by_input_.topRows(inputs()), Form::kPlain, 1.0, team);
  for (Index i = 0; i < out.rows(); ++i) {
    kernels::cos(&out(i, 0), nodes());
    kernels::multiply(&out(i, 0), amplitudes_.data(), nodes());
  }
}

void Waves::write(const MatrixIn& rows, MatrixOut out, Team& team) const {
  write_phases(rows, 0, out, team);
}

void Waves::write(const ByteInputs& rows, ByteMatrix& out, Team& team) const {
  out.resize(static_cast<Index>(rows.units.size()), round_up(nodes(), kTileColumns));
  bytes_->compute(rows, out.leftCols(0), out, team);
}

Matrix Waves::slopes(const MatrixIn& rows, Matrix pulls, Team& team) const {
  Matrix derivatives(rows.rows(), nodes());
  write_phases(rows, kPi / 2, derivatives, team);
  kernels::multiply(pulls.data(), derivatives.data(), pulls.size());
  return product(pulls, weights_.leftCols(inputs()), Form::kPlain, team);
}

void Waves::archive(Archive archive, bool as_bytes) {
  archive.rows("weights", weights_);
  archive.require(nodes() > 0 && is_within(weights_, -1e6, 1e6), "weights");
  amplitudes_.conservativeResize(nodes());
  archive.field("amplitudes", amplitudes_, 0);
  archive.require(amplitudes_.maxCoeff() <= 1, "amplitudes");
  if (archive.loading()) prepare(as_bytes);
}

}  // namespace kforward
