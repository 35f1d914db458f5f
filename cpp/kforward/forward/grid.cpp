#include "kforward/forward/grid.hpp"

#include <algorithm>

#include "kforward/ridge/forgetting.hpp"

namespace kforward {
namespace {

constexpr Index kAnyWidth = Archive::kLargestCount;

// Until the data say otherwise, plain ridge leads. Without these head starts, forgetting cost 12%
// on a short stream with little noise and no drift.
constexpr double kForwardHandicap = 2;
constexpr double kForgettingHandicap = 5;

// The prior is restored once it has lost a twentieth.
Grid::State state_with(double f, double alpha_multiple, Index widest) {
  const Index period = f == 1 ? 0 : static_cast<Index>(std::clamp(0.05 / (1 - f), 1.0, 1e15));
  return {f, period, alpha_multiple, widest};
}

// A restoration costs O(d³). Wide models leave out the short memories, which keeps a row at O(d²),
// and the smaller λs, which keeps their memory in bounds. Short memories are the dearest to run,
// and do as well without the middle λ.
std::vector<Grid::State> automatic_states() {
  return {
      state_with(1, 1, kAnyWidth),      state_with(1, 1e-2, 160),   state_with(1, 1e-4, 160),
      state_with(0.9999, 1, kAnyWidth), state_with(0.999, 1, 1599), state_with(0.999, 1e-2, 160),
      state_with(0.999, 1e-4, 160),     state_with(0.99, 1, 159),   state_with(0.99, 1e-4, 159),
      state_with(0.95, 1, 32),          state_with(0.95, 1e-4, 32), state_with(0.8, 1, 32),
      state_with(0.8, 1e-4, 32),        state_with(0.5, 1, 32),     state_with(0.5, 1e-4, 32)};
}

}  // namespace

Grid::Grid(double forgetting, Index features)
    : states(forgetting > 0 ? std::vector{state_with(forgetting, 1, kAnyWidth)}
                            : automatic_states()),
      ks{{0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.25, 0.4, 0.6, 1, 1.5, 2.5, 4, 8, 16}},
      handicaps(Matrix::Zero(static_cast<Index>(states.size()), ks.size())),
      memory(32) {
  handicaps.rightCols(ks.size() - 1).array() += kForwardHandicap;
  handicaps.bottomRows(handicaps.rows() - 1).array() += kForgettingHandicap;
  widen(features);
}

Selection Grid::widen(Index features) {
  Selection kept;
  std::vector<State> remaining;
  for (std::size_t s = 0; s < states.size(); ++s) {
    if (s > 0 && states[s].widest < features) continue;  // A head needs one state.
    kept.push_back(static_cast<Index>(s));
    remaining.push_back(states[s]);
  }
  states = std::move(remaining);
  handicaps = select_columns(handicaps.transpose(), kept).transpose();
  return kept;
}

void Grid::archive(Archive archive) {
  // A row for each state.
  Matrix table(states.size(), 4);
  for (Index s = 0; s < table.rows(); ++s) {
    const State& state = states[static_cast<std::size_t>(s)];
    table.row(s) << state.factor, static_cast<double>(state.period), state.alpha_multiple,
        static_cast<double>(state.widest);
  }
  Matrix column = ks.transpose();
  archive.rows("states", table);
  archive.rows("ks", column);
  archive.count("memory", memory);
  if (archive.loading()) {
    archive.require(table.rows() > 0, "states", "is empty");
    states.clear();
    for (const auto row : table.rowwise()) {
      archive.require(Archive::is_count(row[1]) && Archive::is_count(row[3]) &&
                          Forgetting::fit_together(row[0], static_cast<Index>(row[1])) &&
                          row[2] >= 1e-10 && row[2] <= 1e10,
                      "states", "is out of range");
      states.push_back({row[0], static_cast<Index>(row[1]), row[2], static_cast<Index>(row[3])});
    }
    archive.require(column.size() > 0 && column.size() <= kMostKs && column.minCoeff() >= 0 &&
                        column.maxCoeff() <= kLargestValue,
                    "ks", "is out of range");
    archive.require(memory > 0, "memory", "is out of range");
    ks = column.transpose();
    handicaps.resize(table.rows(), ks.size());
  }
  archive.field("handicaps", handicaps);
  archive.require(handicaps.minCoeff() >= 0 && handicaps.maxCoeff() <= 500, "handicaps",
                  "is out of range");
}

}  // namespace kforward
