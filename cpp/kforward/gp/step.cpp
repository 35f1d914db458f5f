#include "kforward/gp/step.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace kforward::gp {
namespace {

// With less, the points cannot learn the detail of a path that is travelled again.
constexpr double kLeastIndependence = 0.25;

// Along a trajectory a row's error mostly repeats the last one's, and a model that counts each as
// fresh evidence bends to follow them. With a correlation ρ between neighbours, a row counts
// √(1 − ρ²): the part of its error that is new.
double independence(const Matrix& errors) {
  double total = 0;
  for (Index j = 0; j < errors.cols(); ++j)
    total += std::sqrt(1 - std::pow(serial_correlation(errors, j), 2));
  return std::max(kLeastIndependence, total / static_cast<double>(errors.cols()));
}

}  // namespace

Step::Step(const Settings& settings, const Learner* from, const Table& table, const Call& call) {
  if (from && (settings.calibrates || settings.recent_rows > 0)) {
    errors.emplace(*from, table, call.team);
  }
  Matrix tempered;
  if (settings.recent_rows > 0) {
    // Before there is a learner, the targets' means are its forecast.
    const Table targets = table.middleCols(settings.inputs, settings.targets);
    const double share =
        independence(errors ? errors->scaled : Scaling::estimate(targets, nullptr).apply(targets));
    tempered = table;
    for (Index i = 0; i < table.rows(); ++i) tempered(i, table.cols() - 1) *= share;
  }
  const Table rows = tempered.size() > 0 ? Table(tempered) : table;
  Learner next = from ? *from : Learner::warm_up(settings, rows, unit_weight_of(table), call);
  if (from) next.step(settings, rows, call.team);
  learner = std::make_shared<const Learner>(std::move(next));
  if (!settings.background) return;
  const Process& process = learner->process();
  posterior = std::make_shared<const Posterior>(process.basis, process.evidence, 1.0, call.team);
}

}  // namespace kforward::gp
