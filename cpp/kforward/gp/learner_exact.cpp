// A first kernel from the exact likelihood.
//
// While the points cannot cover the inputs, the sparse bound's trace term lengthens every ℓ, and a
// weak input with a long ℓ has almost no gradient to bring it back. The exact likelihood has no
// such term.
#include <algorithm>
#include <cmath>
#include <utility>

#include "kforward/gp/learner.hpp"
#include "kforward/stats/quantiles.hpp"

namespace kforward::gp {
namespace {

// Small subsets find the strong inputs cheaply. The weak ones show only in larger subsets.
struct Stage {
  Index rows;
  Index steps;
};
constexpr Stage kStages[] = {{128, 100}, {512, 40}};

// Among fewer inputs the steps alone find those that matter, and end on a better kernel.
constexpr Index kFewestInputs = 10;
// The subsets of a longer sample come from this many of its rows.
constexpr Index kPoolRows = 8192;

// With C = k(X, X) + σ²I and a = C⁻¹y, the derivative of log p(y) in C is (aaᵀ − C⁻¹)/2.
Parameters exact_gradient(Parameters kernel, const Matrix& rows, const Matrix& targets,
                          const RowVector& scales, Team& team) {
  kernel.points = rows;
  Parameters slopes = kernel.zeros();
  for (Index j = 0; j < targets.cols(); ++j) {
    const double noise = std::exp(kernel.log_noises[j]);
    const auto exact = Basis::make(kernel, noise / std::exp(kernel.log_signal), team);
    if (!exact || scales[j] == 0) continue;
    const Matrix& whitener = exact->whitener();
    Matrix weights = Matrix::Zero(rows.rows(), rows.rows());  // −C⁻¹, and then the derivative.
    add_symmetric_product(weights, whitener, whitener, Form::kTransposeLeft, -1.0, team);
    const Matrix a = product(weights, targets.middleCols(j, 1), Form::kPlain, team);
    add_product(weights, a, a, Form::kTransposeRight, 1.0, team);
    slopes.log_noises[j] = noise * weights.trace() / 2;
    slopes.log_signal -= slopes.log_noises[j];  // The gram matrix has the noise on its diagonal.
    for (Index i = 0; i < weights.size(); ++i) weights.data()[i] *= exact->gram().data()[i] / 2;
    exact->add_gram_slopes(weights, weights, slopes, team);
  }
  slopes.points.resize(0, rows.cols());
  return slopes;
}

}  // namespace

bool Learner::may_search(const Settings& settings) const {
  return settings.learn_basis && settings.lengths.size() == 0 &&
         (scaling_.scale.head(settings.inputs).array() > 0).count() >= kFewestInputs;
}

// It has two chances. The first comes once the noise has got over the fit to the first rows.
bool Learner::wants_search(const Settings& settings) const {
  constexpr double kUnexplainedShare = 0.25;
  return (adam_.steps() == 3 || adam_.steps() == 8) && settings.normalize && may_search(settings) &&
         process_.basis.parameters().log_noises.maxCoeff() > std::log(kUnexplainedShare);
}

void Learner::search(const Settings& settings, const Sample& sample, Index most, const Call& call) {
  const bool hurried = !settings.starts_exactly;  // It must then cost little beside the steps.
  const Index inputs = settings.inputs;
  const Parameters first = first_kernel(settings, scaling_);
  Parameters kernel = first;
  Random draws(settings.seed + 1);
  Sample pool = sample;
  if (pool.size() > kPoolRows) pool.shuffle(draws);
  pool.thin(kPoolRows);
  // A small subset has too few rows of a rare category to show that it matters.
  const Matrix spaced = pool.spaced(512);
  Selection rare;
  for (Index d = 0; d < inputs; ++d) {
    if (share_at_median(column_values(spaced, d)) > 0.75) rare.push_back(d);
  }
  if (!settings.starts_exactly && inputs - static_cast<Index>(rare.size()) < kFewestInputs) return;
  for (const Stage& stage : kStages) {
    const Index count = std::min({stage.rows, most, pool.effective_size()});
    most *= 2;
    for (Index d = 0; d < inputs; ++d) {  // A second chance for each input.
      kernel.log_lengths[d] = std::min(kernel.log_lengths[d], first.log_lengths[d] + std::log(2.0));
    }
    Adam adam(kernel);
    const Index steps = hurried ? stage.steps / 2 : stage.steps;
    for (Index step = 1; step <= steps; ++step) {
      call.team.poll();
      const Matrix rows = scaling_.apply(pool.draw_inputs(count, inputs + settings.targets, draws));
      Parameters slopes =
          exact_gradient(kernel, rows.leftCols(inputs), rows.rightCols(settings.targets),
                         scaling_.scale.tail(settings.targets), call.team);
      if (!slopes.finite()) continue;
      const double rate = kKernelRate * annealed(ratio(step, steps));
      const Rates rates = hurried ? Rates{1.5 * rate, 0, 0.1} : Rates{rate, 0};
      adam.ascend(kernel, std::move(slopes), static_cast<double>(rows.rows()), rates);
      confine(settings, kernel);
    }
  }
  for (const Index d : rare)
    kernel.log_lengths[d] = std::min(kernel.log_lengths[d], first.log_lengths[d]);
  kernel.points = process_.basis.parameters().points;
  kernel.log_widths = process_.basis.parameters().log_widths;
  move(std::move(kernel), !blank(), call.team);
}

}  // namespace kforward::gp
