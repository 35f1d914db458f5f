#include "kforward/kernels/rolling/latest.hpp"

#include "kforward/kernels/rolling/sandwich.hpp"
#include "kforward/kernels/rolling/tree.hpp"

namespace kforward::rolling {

struct LatestWindow::Cache {
  explicit Cache(const Shape& own) : shape(own), tree(own), solver(own), solution(own) {}

  // Returns the window's factor.
  const double* solve(const Series& series, Index seen, bool with_errors) {
    const Index leaf = (seen - 1) % kChunk, first = seen - 1 - leaf;
    if (started != first) tree.start(series, {Chunk{{0, kEndless}, first}});
    started = first;
    const double* factor = tree.factor(series, leaf);
    solution.anchor = factor + Shape::kAnchor;
    if (solved == seen && has_errors == with_errors) return factor;
    const Record layout(shape.features, series.settings, with_errors);
    records.assign(static_cast<std::size_t>(shape.targets * layout.size), 0.0);
    solver.solve(factor, series.settings.alpha, with_errors, solution);
    report(shape, series.settings, layout, solution, records.data());
    solved = seen;
    has_errors = with_errors;
    return factor;
  }

  Shape shape;
  Tree<double> tree;
  Solver<double> solver;
  Solution<double> solution;
  std::vector<double> records;
  Index started = -1;  // The first position of the tree's chunk.
  Index solved = -1;   // The rows seen at the time of the solution.
  bool has_errors = false;
};

LatestWindow::LatestWindow(Index features, Index targets, bool intercept)
    : cache_(std::make_unique<Cache>(Shape(features, targets, intercept))) {}

LatestWindow::LatestWindow(const LatestWindow& other) { *this = other; }

LatestWindow& LatestWindow::operator=(const LatestWindow& other) {
  cache_ = std::make_unique<Cache>(*other.cache_);
  return *this;
}

LatestWindow::~LatestWindow() = default;

void LatestWindow::predict(const Series& series, Index seen, const double* x, double* values,
                           double* deviations, bool noisy) {
  const double* factor = cache_->solve(series, seen, deviations != nullptr);
  const Shape& shape = cache_->shape;
  const Solution<double>& solution = cache_->solution;
  const auto feature = [x](Index j) { return x[j]; };
  for (Index target = 0; target < shape.targets; ++target) {
    values[target] = forecast(shape, solution, target, feature);
  }
  if (!deviations) return;
  const double mean_decay =
      series.settings.half_life > 0 ? solution.squared_mass / solution.mass : 1;
  const double inflation = std::sqrt(noisy + mean_decay * cache_->solver.leverage(factor, feature));
  const Record layout(shape.features, series.settings, true);
  for (Index target = 0; target < shape.targets; ++target) {
    deviations[target] = cache_->records.data()[target * layout.size + layout.sigma] * inflation;
  }
}

void LatestWindow::describe(const Series& series, Index seen, bool with_errors, double* records) {
  const double* factor = cache_->solve(series, seen, with_errors);
  std::copy(cache_->records.begin(), cache_->records.end(), records);
  if (!with_errors || series.settings.covariance == Covariance::kClassical) return;
  const Record layout(cache_->shape.features, series.settings, true);
  Sandwich sandwich(cache_->shape);
  for (Index target = 0; target < cache_->shape.targets; ++target) {
    sandwich.correct(series, cache_->tree.range(0), factor, cache_->solution, 0, target, layout,
                     records + target * layout.size);
  }
}

void LatestWindow::pass(const Series& series, Index chunks) { cache_->tree.pass(series, chunks); }

BlockOut LatestWindow::beginning(Index chunks) {
  static_assert(Shape::kCount == 0);
  return {cache_->tree.beginning(chunks), cache_->shape.size, 1, 1};
}

}  // namespace kforward::rolling
