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

RowVector screen_inputs(const MatrixIn& ranks, const MatrixIn& targets, const Vector& weights,
                        Team& team) {
  const Index n = ranks.rows(), d = ranks.cols();
  Matrix terms = transposed(side_by_side(Eigen::Map<const Matrix>(weights.data(), n, 1), targets));
  scale_columns(terms, weights.data());

  struct Column {
    Index index;
    Cells quartiles;
    Explained alone;
  };
  std::vector<Column> columns;
  RowVector scores(d);
  for (Index j = 0; j < d; ++j) {
    constexpr double kUpperQuartile = 0.8660254037844386;
    Cells quartiles;
    for (Index i = 0; i < n; ++i) {
      const double rank = ranks(i, j) - 1e-9;  // Ties may lie on a border, give or take rounding.
      quartiles.push_back(static_cast<std::uint8_t>((rank > -kUpperQuartile) + (rank > 0) +
                                                    (rank > kUpperQuartile)));
    }
    const Explained alone = explained_by(quartiles, terms);
    scores[j] = beyond_chance(alone, static_cast<double>(d));
    if (alone.freedom > 0) columns.push_back({j, std::move(quartiles), alone});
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
  for (Index a = 0; a < paired; ++a) {
    for (Index b = 0; b < paired; ++b) scores[columns.data()[a].index] += gains(a, b) + gains(b, a);
  }
  return scores;
}

}  // namespace kforward
