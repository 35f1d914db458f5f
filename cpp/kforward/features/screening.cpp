#include "kforward/features/screening.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "kforward/linalg/matrices.hpp"

namespace kforward {
namespace {

constexpr int kQuartiles = 4;
constexpr int kCells = kQuartiles * kQuartiles;
// Of pairs times targets. Beyond it, only the columns that did best alone are paired.
constexpr double kMostPairings = 1 << 17;

using Cells = std::vector<std::uint8_t>;  // One for each row.

struct Explained {
  double squares;
  double freedom;  // What `squares` would average by chance.
};

// `terms` has a row for w², and then one for w·y of each target. Dividing a cell's squared sum by
// its Σw² gives it a mean of 1 by chance, however uneven the weights are.
Explained explained_by(const Cells& cells, const Matrix& terms) {
  std::array<double, kCells> sizes{};
  Explained result{0, -1};
  for (Index term = 0; term < terms.rows(); ++term) {
    std::array<double, kCells> sums{};
    const double* values = &terms(term, 0);
    for (std::size_t i = 0; i < cells.size(); ++i) sums[cells[i]] += values[i];
    if (term == 0) sizes = sums;
    for (std::size_t cell = 0; cell < sums.size(); ++cell) {
      if (sizes[cell] == 0) continue;
      if (term == 0) ++result.freedom;
      if (term > 0) result.squares += sums[cell] * sums[cell] / sizes[cell];
    }
  }
  return result;
}

// A χ² passes f + 2√(f·t) + 2t with a probability below e⁻ᵗ (Laurent and Massart 2000).
double beyond_chance(const Explained& found, double trials) {
  const double t = std::log(trials + 1), f = std::max(found.freedom, 1.0);
  return std::max(0.0, found.squares - f - 2 * std::sqrt(f * t) - 2 * t);
}

}  // namespace

RowVector screen_pairs(const StandardSample& sample, const BinnedRows& binned, Random& random,
                       Team& team) {
  constexpr Index kMostRows = 2048, kMostTargets = 4;
  const Index n = std::min(sample.seen, kMostRows), m = sample.targets.cols();
  Matrix targets = sample.targets.topRows(n);
  if (sample.classes == 2) targets = std::sqrt(2.0) * select_columns(targets, {0});
  if (m > kMostTargets) {
    const Matrix mixture = random.normal(m, kMostTargets) / std::sqrt(double{kMostTargets});
    targets = product(targets, mixture, Form::kPlain, team);
  }
  Matrix terms = transposed(side_by_side(Matrix::Map(sample.weights.data(), n, 1), targets));
  scale_columns(terms, sample.weights.data());

  struct Column {
    Index index;
    Cells quartiles;
    Explained alone;
  };
  std::vector<Column> columns;
  for (const BinnedRows::Column& own : binned.columns) {
    Cells quartiles;
    for (Index i = 0; i < n; ++i)
      quartiles.push_back(static_cast<std::uint8_t>(kQuartiles * own.bins.data()[i] / own.count()));
    // A rare category has too few rows to show a pair, and a table may have hundreds.
    const Index lowest = std::count(quartiles.begin(), quartiles.end(), 0);
    if (own.count() == 2 && 10 * std::min(lowest, n - lowest) < n) continue;
    const Explained alone = explained_by(quartiles, terms);
    if (alone.freedom > 0) columns.push_back({own.place, std::move(quartiles), alone});
  }

  std::stable_sort(columns.begin(), columns.end(), [](const Column& a, const Column& b) {
    return a.alone.squares - a.alone.freedom > b.alone.squares - b.alone.freedom;
  });
  const auto most = std::sqrt(2 * kMostPairings / static_cast<double>(targets.cols()));
  const Index paired = std::min(static_cast<Index>(columns.size()), static_cast<Index>(most));
  const double pairs = 0.5 * static_cast<double>(paired * (paired - 1));
  Matrix gains = Matrix::Zero(paired, paired);
  // A scattered sum costs about as much as 30 flops of a product.
  team.run(paired, 30 * pairs * static_cast<double>(terms.size()), [&](Index a) {
    const Column& one = columns[static_cast<std::size_t>(a)];
    Cells cells(one.quartiles.size());
    for (Index b = 0; b < a; ++b) {
      const Column& other = columns[static_cast<std::size_t>(b)];
      for (std::size_t i = 0; i < cells.size(); ++i) {
        cells[i] = static_cast<std::uint8_t>(kQuartiles * one.quartiles[i] + other.quartiles[i]);
      }
      Explained both = explained_by(cells, terms);
      both.squares -= one.alone.squares + other.alone.squares;
      both.freedom -= one.alone.freedom + other.alone.freedom;
      gains(a, b) = beyond_chance(both, pairs);
    }
  });
  RowVector scores = RowVector::Zero(sample.rows.cols());
  for (Index a = 0; a < paired; ++a) {
    for (Index b = 0; b < paired; ++b) scores[columns.data()[a].index] += gains(a, b) + gains(b, a);
  }
  return scores;
}

}  // namespace kforward
