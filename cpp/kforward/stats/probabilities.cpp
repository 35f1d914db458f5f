#include "kforward/stats/probabilities.hpp"

#include <algorithm>

#include "kforward/kernels/logits.hpp"
#include "kforward/linalg/linalg.hpp"
#include "kforward/linalg/random.hpp"

namespace kforward {
namespace {

// Scores well below this level are all about equally improbable.
constexpr double kKnee = 0.02;
constexpr double kFlattest = 0.05;
constexpr double kSharpest = 30;
constexpr int kSharpnessCells = 4096;

}  // namespace

void softmax(double* scores, Index classes, double sharpness) {
  const double top = *std::max_element(scores, scores + classes);
  double sum = 0;
  for (Index c = 0; c < classes; ++c) {
    sum += scores[c] = top == -HUGE_VAL ? 1.0 : std::exp(sharpness * (scores[c] - top));
  }
  for (Index c = 0; c < classes; ++c) scores[c] /= sum;
}

// The logit is log((s + √(s² + 4c²)) / 2c): like log s for large scores, and rising everywhere.
void apply_link(MatrixMap scores, double sharpness) {
  kernels::to_probabilities(kernels::block_of(scores), 1 / (2 * kKnee), sharpness);
}

// Student-t(4), of variance 1: real scores have heavier tails than a normal's.
const Matrix& SimulatedSharpness::noise(Index classes) {
  if (noise_.rows() == classes) return noise_;
  Random random;
  const Matrix normal = random.normal(std::clamp<Index>(50000 / classes, 500, 2000), classes);
  noise_.resize(classes, normal.rows());
  for (Index i = 0; i < normal.rows(); ++i) {
    const double chi_squared = -2 * std::log(random.uniform() * random.uniform());
    for (Index c = 0; c < classes; ++c) noise_(c, i) = normal(i, c) * std::sqrt(2 / chi_squared);
  }
  return noise_;
}

// The log-likelihood's slope in γ is the sum of the true classes' logits, `own`, less its expected
// value. It falls as γ grows, and this is the middle of the cell in which it changes sign. The
// search starts from the last such cell and takes secant steps, or halves if those are slow.
double SimulatedSharpness::likeliest(const Matrix& logits, double own) {
  const auto sharpness_at = [](double edge) {
    return kFlattest * std::pow(kSharpest / kFlattest, edge / kSharpnessCells);
  };
  int low = 0, high = kSharpnessCells, edge = last_cell_, last_edge = 0;
  double last_excess = 0;
  for (int steps = 0; high - low > 1; ++steps) {
    edge = std::clamp(edge, low + 1, high - 1);
    const double expected =
        kernels::sum_of_expected_logits(kernels::block_of(logits), sharpness_at(edge));
    const bool rises = own > expected;
    (rises ? low : high) = edge;
    // Both sums are negative, and the logarithm of their ratio is nearly straight in log γ.
    const double excess = std::log(expected / own);
    const double slope = steps == 0 ? 0.003 : (last_excess - excess) / (edge - last_edge);
    const double root = edge + excess / slope;
    last_excess = excess;
    last_edge = edge;
    const bool trusts = steps < 8 && root > low - 1 && root < high + 1;
    edge = trusts ? static_cast<int>(root) + rises : (low + high) / 2;
  }
  last_cell_ = low;
  return sharpness_at(low + 0.5);
}

double SimulatedSharpness::find(const ScoreDistribution& scores, Team& team) {
  const auto& [shares, means, root] = scores;
  if (shares.size() == 0) return 1;
  Matrix logits = product(root, noise(shares.size()), Form::kPlain, team);
  const Index samples = logits.cols();
  Selection ends{0};  // Of each class's run of samples.
  double below = 0;
  for (const double share : shares) {
    // An irrational offset keeps the samples off the classes' boundaries, which rounding moves.
    const double end = (below += share) / shares.sum() * static_cast<double>(samples);
    ends.push_back(std::min(samples, static_cast<Index>(end + 1 - std::sqrt(0.2))));
  }
  const Index* const runs = ends.data();
  for (Index c = 0; c < shares.size(); ++c) {
    for (Index label = 0; label < shares.size(); ++label) {
      const double mean = means(label, c);
      for (Index i = runs[label]; i < runs[label + 1]; ++i) logits(c, i) += mean;
    }
  }
  kernels::to_relative_logits(kernels::block_of(logits), 1 / (2 * kKnee));
  double own = 0;
  for (Index label = 0; label < shares.size(); ++label) {
    for (Index i = runs[label]; i < runs[label + 1]; ++i) own += logits(label, i);
  }
  return likeliest(logits, own);
}

double sharpness_from_brier(const RowVector& shares, double brier) {
  double roots = 0;  // A rare class counts for a part of one, and an empty one for nothing.
  for (const double share : shares) roots += std::sqrt(std::max(0.0, share));
  return 1.125 * std::pow(std::max(1.0, roots * roots), 0.38) * std::exp(-1.1 * brier);
}

double OnlineSharpness::learn(const double* scores, Index classes, Index label) {
  constexpr double kMemory = 0.998, kLeastCurvature = 0.3;
  const double top = *std::max_element(scores, scores + classes);
  double sum = 0, mean = 0, square = 0;
  for (Index c = 0; c < classes; ++c) {
    const double gap = std::max(-3.0, scores[c] - top), p = std::exp(sharpness_ * gap);
    sum += p;
    mean += p * gap;
    square += p * gap * gap;
  }
  mean /= sum;
  const double own = std::max(-3.0, scores[label] - top), before = std::exp(sharpness_ * own) / sum;
  curvature_ = kMemory * curvature_ + std::max(0.0, square / sum - mean * mean);
  const double step = (own - mean) / (curvature_ + kLeastCurvature);
  sharpness_ = std::clamp(sharpness_ + std::clamp(step, -0.5, 0.5), 0.0, 40.0);
  return before;
}

}  // namespace kforward
