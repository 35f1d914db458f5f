// Learning from rows that are all at hand, in several passes.
#include <algorithm>
#include <utility>

#include "kforward/gp/learner.hpp"
#include "kforward/gp/sample.hpp"

namespace kforward::gp {
namespace {

// A fit that is left to choose makes this many steps, within these numbers of passes.
constexpr Index kFitSteps = 300;
constexpr Index kLeastPasses = 5;
constexpr Index kMostPasses = 150;

}  // namespace

void Learner::fit(const Settings& settings, const Stream& stream, std::optional<Learner>& learner,
                  const Watcher& watch, const Call& call) {
  Sample sample(
      stream.rows.rows(), settings.inputs + settings.targets,
      [&](Index row) { return weight_of(stream, row); }, settings.forgetting,
      [&](Index row, double* values) { read_row(stream, row, values); });
  if (sample.size() == 0) throw std::invalid_argument("Every sample_weight is zero.");
  // Rows with an outlier are evidence like any other, but have no say in the scale or the basis.
  std::optional<Sample> outliers;
  if (settings.normalize) outliers = sample.remove_outliers(settings.inputs, call);
  const Index rows = sample.size();
  Index passes = settings.passes;
  learner = from_sample(settings, sample, call);
  Learner& self = *learner;
  if (settings.starts_exactly) self.start_exactly(settings, sample, call);
  sample.for_tables(1024, call, [&](const Matrix& table) {
    const ScaledRows batch = self.scaled(table);
    self.seen_.add(ColumnMoments(batch.rows, batch.weights.data()));
  });
  self.weight_ = std::exchange(self.seen_.weight, sample.discounted_rows());

  const Index batches = (rows + settings.step_rows() - 1) / settings.step_rows();
  if (passes == 0)
    passes = std::clamp((kFitSteps + batches - 1) / batches, kLeastPasses, kMostPasses);
  passes = settings.learn_basis ? std::min(passes, (Index{1} << 62) / rows - 1) : 0;
  const Index total = (passes + 1) * rows + (outliers ? outliers->size() : 0);
  const double length =
      std::min(1.0, ratio(settings.step_rows(), std::min(settings.full_step(), rows)));
  const double floor = settings.step_floor < 0 ? kStepFloor : settings.step_floor;
  // With a point on every distinct row the process is exact, and no move could improve it.
  const bool exact = settings.points.size() == 0 && self.process_.basis.size() < settings.capacity;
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
      const Rates rates{kKernelRate * rate, exact ? 0.0 : rate};
      self.move(self.ascend(settings, batch, features, repeats, self.weight_, rates, call.team),
                batches > 1, call.team);
      if (watch) watch(done, total);
    }
  }
  self.experience_ = static_cast<double>(passes) * sample.discounted_rows();

  self.process_ = Process(self.process_.basis);
  const auto gather = [&](const Matrix& table) {
    const Features features(self.process_.basis, self.scaled(table), call.team);
    self.process_.evidence.blend(1, 1, features.evidence);
    if (watch) watch(done += table.rows(), total);
  };
  const Index block = std::max<Index>(settings.full_step(), 512);
  sample.for_tables(block, call, gather);
  if (outliers) outliers->for_tables(block, call, gather);
}

}  // namespace kforward::gp
