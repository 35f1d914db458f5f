#include "kforward/ridge/variants.hpp"

#include <algorithm>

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

void RidgeVariant::archive(RecordArchive& record) {
  record(factor, period, alpha_multiple, widest);
  record.require(Forgetting::fit_together(factor, period) && alpha_multiple >= 1e-10 &&
                 alpha_multiple <= 1e10);
}

}  // namespace kforward
