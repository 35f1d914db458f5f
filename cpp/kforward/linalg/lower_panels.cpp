#include "kforward/linalg/lower_panels.hpp"

#include <algorithm>
#include <cmath>

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/product.hpp"
#include "kforward/kernels/vectors.hpp"

namespace kforward {

// An even number of panels of equal area, so that threads share them evenly. Their edges suit the
// tiles of a product.
LowerPanels::LowerPanels(Index size) : edges_{0} {
  constexpr Index kTile = 24;
  const Index panels = size < 128 ? 1 : 2 * ((size + 767) / 768);
  Index start = 0;
  for (Index p = 1; p <= panels; ++p) {
    const double share = std::sqrt(static_cast<double>(p) / static_cast<double>(panels));
    const Index edge = std::llround(share * static_cast<double>(size) / kTile) * kTile;
    edges_.push_back(p == panels ? size : std::min(edge, size));
    for (; this->size() < edges_.back(); start += edges_.back()) starts_.push_back(start);
  }
  values_.setZero(start);
}

Vector LowerPanels::diagonal() const {
  Vector values(size());
  for (Index i = 0; i < size(); ++i) values[i] = row(i)[i];
  return values;
}

void LowerPanels::add_squares(const MatrixIn& rows, double scale, Team& team) {
  const kernels::BlockIn all = kernels::block_of(rows);
  const Index left = size() - all.cols;
  const double flops = static_cast<double>(all.rows) * static_cast<double>(all.cols * all.cols);
  team.run(static_cast<Index>(edges_.size()) - 1, flops, [&](Index p) {
    const Index top = std::max(left, edges_.data()[p]), end = edges_.data()[p + 1];
    if (top >= end) return;
    kernels::add_lower_product({row(top) + left, end - top, end - left, end},
                               all.middle_cols(top - left, end - top).transposed(),
                               all.middle_cols(0, end - left), scale);
  });
}

void LowerPanels::add(const LowerPanels& other) {
  kernels::add_multiple(values_.data(), 1, other.values_.data(), values_.size());
}

void LowerPanels::fade(double factor) { kernels::fade(values_.data(), values_.size(), factor); }

}  // namespace kforward
