#include "kforward/ridge/variants.hpp"

#include <algorithm>

#include "kforward/linalg/matrices.hpp"
#include "kforward/ridge/forgetting.hpp"

namespace kforward {
namespace {

constexpr Index kAnyWidth = Archive::kLargestCount;

// The prior is restored once it has lost a twentieth.
RidgeVariant variant(double f, double alpha_multiple, Index widest) {
  const Index period = f == 1 ? 0 : static_cast<Index>(std::clamp(0.05 / (1 - f), 1.0, 1e15));
  return {f, period, alpha_multiple, widest};
}

// A restoration costs O(d³). Wide models leave out the short memories, which keeps a row at O(d²),
// and the smaller λs, which keeps their memory in bounds. Short memories are the dearest to run,
// and do as well without the middle λ.
std::vector<RidgeVariant> automatic_variants() {
  return {variant(1, 1, kAnyWidth),      variant(1, 1e-2, 160),   variant(1, 1e-4, 160),
          variant(0.9999, 1, kAnyWidth), variant(0.999, 1, 1599), variant(0.999, 1e-2, 160),
          variant(0.999, 1e-4, 160),     variant(0.99, 1, 159),   variant(0.99, 1e-4, 159),
          variant(0.95, 1, 32),          variant(0.95, 1e-4, 32), variant(0.8, 1, 32),
          variant(0.8, 1e-4, 32),        variant(0.5, 1, 32),     variant(0.5, 1e-4, 32)};
}

}  // namespace

std::vector<RidgeVariant> variants_for(std::optional<double> forgetting, Index features) {
  if (forgetting) return {variant(*forgetting, 1, kAnyWidth)};
  std::vector<RidgeVariant> variants;
  for (const RidgeVariant& own : automatic_variants()) {
    if (own.widest >= features) variants.push_back(own);
  }
  return variants;
}

void archive_variants(const Archive& archive, std::vector<RidgeVariant>& variants) {
  Matrix table(0, 4);  // A row for each variant.
  for (const RidgeVariant& own : variants) {
    double row[] = {own.factor, static_cast<double>(own.period), own.alpha_multiple,
                    static_cast<double>(own.widest)};
    append_rows(table, MatrixMap(row, 1, 4));
  }
  archive.rows("states", table);
  if (!archive.loading()) return;
  archive.require(table.rows() > 0, "states", "is empty");
  variants.clear();
  for (const double* row = table.data(); row < table.data() + table.size(); row += 4) {
    archive.require(Archive::is_count(row[1]) && Archive::is_count(row[3]) &&
                        Forgetting::fit_together(row[0], static_cast<Index>(row[1])) &&
                        row[2] >= 1e-10 && row[2] <= 1e10,
                    "states", "is out of range");
    variants.push_back({row[0], static_cast<Index>(row[1]), row[2], static_cast<Index>(row[3])});
  }
}

}  // namespace kforward
