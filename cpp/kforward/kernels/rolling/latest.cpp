#include "kforward/kernels/rolling/latest.hpp"

#include "kforward/kernels/rolling/sandwich.hpp"
#include "kforward/kernels/rolling/tree.hpp"

namespace kforward::rolling {

struct LatestWindow::Cache {
  Cache(const Shape& own, std::vector<Index> places)
      : shape(own), tree(own), solver(own), solution(own), indicators(std::move(places)) {}

  // Returns the window's factor.
  const double* solve(const Series& series, Index seen, bool with_errors) {
    const Index leaf = (seen - 1) % kChunk, first = seen - 1 - leaf;
    if (started != first) tree.start(series, {Chunk{{0, kEndless}, first}});
    started = first;
    const double* factor = tree.factor(series, leaf);
    const bool penalises = !indicators.empty() && series.settings.alpha == 0;
    solution.anchor = factor + Shape::kAnchor;
    if (solved == seen && has_errors == with_errors) return penalises ? penalised.data() : factor;
    const Record layout(shape.features, series.settings, with_errors);
    records.assign(static_cast<std::size_t>(shape.targets * layout.size), 0.0);
    if (penalises) {
      factor = solve_with_indicators(factor);
    } else {
      solver.solve(factor, series.settings.alpha, with_errors, solution);
    }
    report(shape, series.settings, layout, solution, records.data());
    solved = seen;
    has_errors = with_errors;
    return factor;
  }

  const double* solve_with_indicators(const double* factor) {
    double weight = shape.first > 0 ? factor[shape.row(0)] * factor[shape.row(0)] : 0;
    for (const Index j : indicators)
      weight = std::max(weight, factor[shape.spread + shape.first + j]);
    const double penalty = 1e-10 * (weight > 0 ? weight : 1);
    std::vector<double> roots(shape.width), z(kMostRows<double> * shape.width);
    penalised.assign(factor, factor + shape.size);
    for (const Index j : indicators) {
      roots[shape.first + j] = std::sqrt(penalty);
      penalised[shape.spread + shape.first + j] += penalty;
    }
    add_triangle(shape, penalised.data(), z.data(), shape.first,
                 [&](Index i, Index j) { return i == j ? roots[i] : 0.0; });
    solver.solve(penalised.data(), 0, true, solution);
    double redundant = 0;  // q less the trace of the hat matrix.
    for (const Index j : indicators) {
      redundant += penalty * solution.variances[shape.first + j];
      for (Index target = 0; target < shape.targets; ++target) {
        const double slope = solution.coefs[target * shape.coefs + shape.first + j];
        solution.residuals[target] -= penalty * slope * slope;
      }
    }
    solution.redundant = std::isfinite(redundant) ? std::round(redundant) : 0;
    return penalised.data();
  }

  Shape shape;
  Tree<double> tree;
  Solver<double> solver;
  Solution<double> solution;
  std::vector<Index> indicators;
  std::vector<double> penalised, records;
  Index started = -1;  // The first position of the tree's chunk.
  Index solved = -1;   // The rows seen at the time of the solution.
  bool has_errors = false;
};

LatestWindow::LatestWindow(Index features, Index targets, bool intercept,
                           std::vector<Index> indicators)
    : cache_(std::make_unique<Cache>(Shape(features, targets, intercept), std::move(indicators))) {}

LatestWindow::LatestWindow(const LatestWindow& other) { *this = other; }

LatestWindow& LatestWindow::operator=(const LatestWindow& other) {
  cache_ = std::make_unique<Cache>(*other.cache_);
  return *this;
}

LatestWindow::~LatestWindow() = default;

LatestWindow::Spread LatestWindow::predict(const Series& series, Index seen, const double* x,
                                           double* values, double* noise) {
  const double* factor = cache_->solve(series, seen, noise != nullptr);
  const Shape& shape = cache_->shape;
  const Solution<double>& solution = cache_->solution;
  const auto feature = [x](Index j) { return x[j]; };
  for (Index target = 0; target < shape.targets; ++target) {
    values[target] = forecast(shape, solution, target, feature);
  }
  if (!noise) return {};
  const Record layout(shape.features, series.settings, true);
  for (Index target = 0; target < shape.targets; ++target) {
    const bool varies = solution.totals[target] > solution.roundings[target];
    noise[target] = cache_->records.data()[target * layout.size + layout.sigma] * varies;
  }
  const bool decays = series.settings.half_life > 0;
  const double mean_decay = decays ? solution.squared_mass / solution.mass : 1;
  const double mass = decays ? solution.mass : solution.count, root = factor[shape.row(0)];
  return {mean_decay * cache_->solver.leverage(factor, feature),
          shape.first > 0 ? root * root / mass : 0, mass / mean_decay};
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

LatestWindow LatestWindow::widened(Index count, Index chunks) {
  const Shape old = cache_->shape;
  std::vector<Index> indicators = cache_->indicators;
  for (Index j = 0; j < count; ++j) indicators.push_back(old.features + j);
  LatestWindow wider(old.features + count, old.targets, old.first > 0, std::move(indicators));
  if (chunks == 0) return wider;
  const Shape shape = wider.cache_->shape;
  const double* from = beginning(chunks).data;
  double* to = wider.beginning(chunks).data;
  std::copy_n(from, Shape::kAnchor, to);
  for (Index j = 0; j < old.width; ++j) {
    const Index place = j < old.coefs ? j : j + count;
    to[Shape::kAnchor + place] = from[Shape::kAnchor + j];
    to[shape.spread + place] = from[old.spread + j];
    if (j >= old.coefs) to[shape.residual + place] = from[old.residual + j];
    for (Index i = 0; i <= j && i < old.coefs; ++i) to[shape.row(i) + place] = from[old.row(i) + j];
  }
  return wider;
}

}  // namespace kforward::rolling
