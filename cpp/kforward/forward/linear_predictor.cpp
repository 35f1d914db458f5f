#include "kforward/forward/linear_predictor.hpp"

#include "kforward/kernels/linear.hpp"
#include "kforward/kernels/nodes.hpp"
#include "kforward/kernels/steps.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

// With more, a product of matrices repays its packing.
constexpr Index kMostFusedTargets = 12;
constexpr double kLargestSquares = 1e-10 * kLargestValue * kLargestValue;

}  // namespace

LinearPredictor::LinearPredictor(Matrix theta, Matrix centre, Matrix baseline,
                                 SparseColumns columns, std::shared_ptr<const ByteScale> scale)
    : theta_(std::move(theta)),
      transposed_(transposed(theta_)),
      centre_(std::move(centre)),
      baseline_(std::move(baseline)),
      columns_(std::move(columns)),
      scale_(std::move(scale)) {
  fold_scale();
}

void LinearPredictor::fold_scale() {
  if (!scale_ || theta_.size() == 0) return;
  const Index nodes = scale_->steps.size();
  byte_weights_ = transposed_.leftCols(nodes);
  byte_offsets_ = baseline_;
  for (Index t = 0; t < theta_.cols(); ++t) {
    byte_offsets_(0, t) += kernels::dot(&transposed_(t, 0), scale_->zeros.data(), nodes) -
                           kernels::dot(&transposed_(t, 0), centre_.data(), nodes);
  }
  scale_columns(byte_weights_, scale_->steps.data());
}

void LinearPredictor::predict(const BytesIn& nodes, const MatrixIn& inputs, MatrixMap out,
                              Scratch& scratch, Team& team) const {
  const Index count = scale_->steps.size(), m = out.cols(), n = out.rows();
  for (Index i = 0; inputs.cols() == 0 && i < n; ++i)
    std::copy_n(byte_offsets_.data(), m, &out(i, 0));
  if (inputs.cols() > 0) {
    const kernels::LinearMap direct{
        centre_.data() + count, kernels::block_of(transposed_).middle_cols(count, inputs.cols()),
        byte_offsets_.data()};
    kernels::apply_linear(direct, kernels::block_of(inputs), kernels::block_of(out));
  }
  if (scale_->has_leaves()) {
    kernels::add_leaf_rows(kernels::block_of(nodes),
                           kernels::block_of(theta_).middle_rows(0, count), kernels::block_of(out));
  } else if (byte_weights_.size() == 0 || (n >= 32 && count > 2048 && count <= kDeepestProduct &&
                                           byte_kernels().front().group == 4)) {
    add_rounded(nodes, out, team);
  } else if (m <= kMostFusedTargets || n <= 4) {
    kernels::add_byte_dots(kernels::block_of(nodes), kernels::block_of(byte_weights_),
                           kernels::block_of(out));
  } else {
    MatrixMap widened = scratch.matrix(n, count);
    widened.setZero();
    for (Index i = 0; i < n; ++i)
      kernels::add_bytes(kernels::block_of(nodes).row(i), count, 1, &widened(i, 0));
    add_product(out, widened, byte_weights_, Form::kTransposeRight, 1.0, team);
  }
}

void LinearPredictor::add_rounded(const BytesIn& nodes, MatrixMap out, Team& team) const {
  const ByteKernel& kernel = byte_kernels().front();
  if (!rounded_) {
    constexpr Index kDigits = 5;  // They keep nine decimal ones.
    const Digits made(byte_weights_, kDigits);
    rounded_ = std::make_shared<const Rounded>(
        Rounded{{}, made.units, LeftBytes(made.bytes, kernel).transposed(), kDigits});
  }
  const LeftBytes left(nodes, kernel);
  const Index height = round_up(out.rows(), kTileRows), digits = rounded_->digits;
  const Index width = round_up(out.cols() * digits, kTileColumns);
  Words products(out.rows() * width);
  team.run(width / kTileColumns, kByteFlops * static_cast<double>(nodes.size() * width),
           [&](Index strip) {
             Words sums = Words::Zero(height * kTileColumns);
             left.add_product(0, height, rounded_->packed, strip, sums.data());
             for (Index i = 0; i < out.rows(); ++i)
               std::copy_n(&sums[i * kTileColumns], kTileColumns,
                           &products[i * width + strip * kTileColumns]);
           });
  for (Index i = 0; i < out.rows(); ++i) {
    for (Index t = 0; t < out.cols(); ++t)
      out(i, t) +=
          rounded_->units[t] * Digits::joined(&products[i * width + t * digits], 1, digits);
  }
}

void LinearPredictor::archive(Archive archive, bool compact, bool is_line) {
  if (compact && scale_->steps.size() <= kDeepestProduct) return archive_compact(archive);
  if (archive.loading()) theta_.resize(centre_.size(), baseline_.size());
  archive.field("theta", theta_);
  archive.field("centre", centre_);
  archive.field("baseline", baseline_);
  if (is_line) {
    RowVector full(theta_.rows());
    for (Index j = 0; j < full.size(); ++j) full[j] = columns_.is_full(j);
    archive.field("full", full, 0);
    columns_ = SparseColumns(full.size(), [&](Index j) { return full[j] > 0; });
  }
  transposed_ = transposed(theta_);
  fold_scale();
}

// The offsets take up what rounding does to the mean row.
void LinearPredictor::archive_compact(const Archive& archive) {
  const Index nodes = scale_->steps.size(), m = baseline_.size();
  std::vector<std::int8_t> bytes(static_cast<std::size_t>(nodes * m));
  RowVector units(m);
  byte_offsets_.conservativeResize(1, m);
  const bool has_weights = byte_weights_.size() > 0;
  if (!archive.loading() && !has_weights) {
    bytes = rounded_->exported;
    units = rounded_->units;
  }
  for (Index t = 0; !archive.loading() && has_weights && t < m; ++t) {
    units[t] = std::max(kernels::largest_size(&byte_weights_(t, 0), nodes), 1e-300) / kLargestByte;
    for (Index j = 0; j < nodes; ++j) {
      const double whole = std::round(byte_weights_(t, j) / units[t]);
      bytes.data()[j * m + t] = static_cast<std::int8_t>(whole);
      const double mean = (centre_(0, j) - scale_->zeros[j]) / scale_->steps[j];
      byte_offsets_(0, t) += mean * (byte_weights_(t, j) - whole * units[t]);
    }
  }
  archive_bytes(archive, "theta", bytes);
  archive.field("units", units, 0);
  archive.field("offsets", byte_offsets_);
  if (!archive.loading()) return;
  RightBytes packed(ByteMatrix::Map(bytes.data(), nodes, m), byte_kernels().front());
  rounded_ =
      std::make_shared<const Rounded>(Rounded{std::move(bytes), units, std::move(packed), 1});
}

Index LinearPredictor::block_rows(const Rows& rows) const {
  if (goes_by_entries(rows)) return std::max<Index>(256, 16384 / theta_.cols());
  if (theta_.cols() > kMostFusedTargets) return 192;
  return std::max<Index>(32, 16384 / (theta_.rows() + theta_.cols()) / 8 * 8);
}

bool LinearPredictor::predict(const Rows& rows, MatrixMap out, Scratch& scratch, Team& team) const {
  if (goes_by_entries(rows)) return predict_sparse(*rows.sparse(), out, scratch);
  if (out.cols() <= kMostFusedTargets || out.rows() <= 4) {
    const kernels::LinearMap map{centre_.data(), kernels::block_of(transposed_), baseline_.data()};
    const auto apply = [&](auto block) {
      return kernels::apply_linear(map, block, kernels::block_of(out)) <= kLargestSquares;
    };
    if (const auto singles = rows.block<float>(); singles && singles->step == 1)
      return apply(*singles);
    return apply(kernels::BlockIn(kernels::block_of(rows.view(0, rows.rows(), scratch))));
  }
  MatrixMap centred = scratch.matrix(rows.rows(), rows.cols());
  rows.read(0, centred);
  for (Index i = 0; i < out.rows(); ++i) {
    kernels::add_multiple(&centred(i, 0), -1, centre_.data(), centred.cols());
    std::copy_n(baseline_.data(), out.cols(), &out(i, 0));
  }
  add_product(out, centred, theta_, Form::kPlain, 1.0, team);
  return kernels::dot(centred.data(), centred.data(), centred.size()) <= kLargestSquares;
}

bool LinearPredictor::predict_sparse(const Rows::Sparse& rows, MatrixMap out,
                                     Scratch& scratch) const {
  const Index d = theta_.rows(), m = theta_.cols();
  double *const rest = scratch.vector(d + m).data(), *const baseline = rest + d;
  for (Index j = 0; j < d; ++j) rest[j] = columns_.is_full(j) ? 0.0 : centre_(0, j);
  for (Index t = 0; t < m; ++t)
    baseline[t] = baseline_(0, t) - kernels::dot(rest, &transposed_(t, 0), d);
  const double* const theta = theta_.data();
  for (Index i = 0; i < out.rows(); ++i) {
    double* const own = &out(i, 0);
    if (m == 1) {
      double sum = *baseline;
      columns_.visit(rows, i, centre_.data(), rest,
                     [&](Index j, double x) { sum += x * theta[j]; });
      *own = sum;
    } else {
      std::copy_n(baseline, m, own);
      columns_.visit(rows, i, centre_.data(), rest,
                     [&](Index j, double x) { kernels::add_multiple(own, x, theta + j * m, m); });
    }
  }
  const double* const values = rows.values + rows.row_starts[0];
  return kernels::dot(values, values, rows.row_starts[out.rows()] - rows.row_starts[0]) <=
         kLargestSquares;
}

}  // namespace kforward
