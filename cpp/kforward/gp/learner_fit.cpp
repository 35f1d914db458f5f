// Learning from rows that are all at hand, in several passes.
#include <algorithm>
#include <utility>

#include "kforward/gp/learner.hpp"

namespace kforward::gp {
namespace {

struct Course {
  Index passes;
  double haste = 0;  // See Rates.
  double kernel_rate = kKernelRate;
};

// A few batches need far fewer steps than many do, provided that Adam's moments forget the large
// first gradients in time. An exact process is cheap, and overfits if it is hurried.
Course automatic_course(Index batches, bool exact) {
  constexpr Index kLongSteps = 300, kShortSteps = 60;
  const auto passes_for = [batches](Index steps) { return (steps + batches - 1) / batches; };
  const Index passes = std::clamp<Index>(passes_for(kShortSteps), 10, 40);
  if (exact || passes * batches >= kLongSteps)
    return {std::clamp<Index>(passes_for(kLongSteps), 5, 150)};
  if (batches == 1) return {passes, 0.2, 2 * kKernelRate};  // Its gradients have no noise.
  return {passes, 0.2 * std::min(1.0, ratio(kShortSteps, passes * batches))};
}

// Nearly linear effects, such as those of many categories, drive s and every ℓ up together, until
// the jitter hides the inputs. With 40 categories and M = 256, nMSE is 0.007 with this limit on the
// growth of s, and 0.2 without it.
constexpr double kLargestSignal = 20;

}  // namespace

void Learner::fit(const Settings& settings, Sample sample, std::optional<Learner>& learner,
                  const Watcher& watch, const Call& call) {
  // Rows with an outlier are evidence like any other, but have no say in the scale or the basis.
  const Sample outliers = sample.remove_outliers(settings, call);
  const Index rows = sample.size();
  learner = from_sample(settings, sample, call);
  Learner& self = *learner;
  // With a point on every distinct row the process is exact, and no move could improve it.
  const bool exact = settings.points.size() == 0 && self.process_.basis.size() < settings.capacity;
  if (settings.starts_exactly || (self.may_search(settings) && !exact)) {
    // Unless it is asked for, the search must cost little beside the steps that follow.
    self.search(settings, sample, settings.starts_exactly ? rows : settings.full_step() / 2, call);
  }
  sample.for_tables(1024, call, [&](const Matrix& table) {
    const ScaledRows batch = self.scaled(table);
    self.seen_.add(ColumnMoments(batch.rows, batch.weights.data()));
  });
  self.weight_ = std::exchange(self.seen_.weight, sample.discounted_rows());

  const Index batches = (rows + settings.step_rows() - 1) / settings.step_rows();
  const Course course =
      settings.passes > 0 ? Course{settings.passes} : automatic_course(batches, exact);
  const Index passes =
      settings.learn_basis ? std::min(course.passes, (Index{1} << 62) / rows - 1) : 0;
  const Index total = (passes + 1) * rows + outliers.size();
  const double length =
      std::min(1.0, ratio(settings.step_rows(), std::min(settings.full_step(), rows)));
  const double floor = settings.step_floor < 0 ? kStepFloor : settings.step_floor;
  const bool is_automatic = settings.normalize && settings.lengths.size() == 0;
  const double largest_log_signal =
      is_automatic ? std::log(kLargestSignal * settings.signal) : HUGE_VAL;
  Random draws(~settings.seed);
  Index done = 0;
  for (Index pass = 0; pass < passes; ++pass) {
    if (batches > 1) sample.shuffle(draws);
    for (Index i = 0, first = 0; i < batches; ++i) {
      call.team.poll();
      const Index count = rows / batches + (i < rows % batches);
      const ScaledRows batch = self.scaled(sample.table(first, count));
      first += count;
      done += count;
      const double pace = annealed(ratio(done, passes * rows));
      const double gamma = batches == 1 ? 1.0 : std::max(ratio(count, done), floor * pace * length);
      const double repeats = ratio(rows, count);
      const Features features(self.process_.basis, batch, call.team);
      self.process_.evidence.blend(1 - gamma, gamma * repeats, features.evidence);
      const double rate = settings.rate * pace * std::sqrt(length);
      const Rates rates{course.kernel_rate * rate, exact ? 0.0 : rate, course.haste};
      auto to = self.ascend(settings, batch, features, repeats, self.weight_, rates, call.team);
      if (to) to->log_signal = std::min(to->log_signal, largest_log_signal);
      self.move(std::move(to), batches > 1, call.team);
      if (watch) watch(done, total);
    }
  }
  self.experience_ = static_cast<double>(passes) * sample.discounted_rows();

  self.process_ = Process(self.process_.basis);
  for (const Sample* part : {&std::as_const(sample), &outliers}) {
    self.gather(*part, call, [&](Index count) {
      if (watch) watch(done += count, total);
    });
  }
}

void Learner::gather(const Sample& sample, const Call& call,
                     const std::function<void(Index)>& done) {
  sample.for_tables(
      std::max<Index>(2 * process_.basis.size(), 512), call, [&](const Matrix& table) {
        process_.evidence.blend(1, 1, Features(process_.basis, scaled(table), call.team).evidence);
        if (done) done(table.rows());
      });
}

}  // namespace kforward::gp
