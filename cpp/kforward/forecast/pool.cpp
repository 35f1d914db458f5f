#include "kforward/forecast/pool.hpp"

#include "kforward/kernels/elementwise.hpp"
#include "kforward/kernels/vectors.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward::forecast {
namespace {

constexpr Index kDemandLevels = 8, kDemandSpans = 3;
constexpr Index kMostTimedGroups = 48;
enum Member { kSmoothers, kNaive, kRidges };

constexpr Index kMostNodes = 192;

Index window_nodes(const Features& features, bool timed) {
  return timed ? 128 : std::min(kMostNodes, round_up(5 * features.window_width(false), 8));
}

double error_knee(bool timed) { return timed ? 1 : 0.5; }

}  // namespace

void Scores::add(Index step, double label, double forecast, double naive, Interval band) {
  const double error = std::abs(label - forecast), other = std::abs(label - naive);
  const double terms[kColumns] = {1,
                                  error,
                                  other,
                                  error * error,
                                  other * other,
                                  static_cast<double>(band.low <= label && label <= band.high)};
  for (Index c = 0; c < kColumns; ++c) sums(step, c) += terms[c];
}

// Some origins, forecast at some of their steps. A case is one step of one origin.
struct Pool::Trial {
  Matrix means, deviations;  // Of the smoothers, a row for each origin.
  std::vector<Path> paths;
  Selection steps;                          // Of each case.
  std::optional<MatrixMap> windows, cases;  // The ridges' rows.
  Matrix window_members;                    // For all steps.
  Matrix members;  // A row for each case, as squashed distances from the smoothers.
  Vector naive, mixed, values;
};

Pool::Pool(Kind kind, Features features, Index seed)
    : kind_(kind),
      features_(std::move(features)),
      window_(features_.window_width(is_timed()), window_nodes(features_, is_timed()),
              features_.horizon(), static_cast<std::uint64_t>(2 * (seed * kKinds + kind))),
      bands_(kind == kCounts ? kDemandLevels * kDemandSpans
                             : 2 * step_group(features_.horizon() - 1) + 2) {
  if (const Index width = features_.step_width(is_timed())) {
    steps_.emplace(width, is_timed() ? kMostNodes : 32, 1, 2 * (seed * kKinds + kind) + 1);
  }
  losses_.setZero(step_group(features_.horizon() - 1) + 1, members() + 1);
  weigh();
}

Index Pool::step_group(Index step) const {
  if (!is_timed()) return series::StepBands::group_of(step);
  return step * kMostTimedGroups / std::max(kMostTimedGroups, features_.horizon());
}

// The shape of a count's errors depends far more on its level than on the step.
Index Pool::band_group(const Path& path, Index step, double forecast) const {
  if (kind_ != kCounts)  // A young series' errors are of another kind.
    return 2 * step_group(step) +
           (path.outlook->age < 6 + 2 * std::min<Index>(12, features_.season()));
  Index level = 0;
  for (double edge = path.outlook->lump / 16; level + 1 < kDemandLevels && forecast > edge;
       edge *= 2) {
    ++level;
  }
  return level * kDemandSpans + (step > 0) + (step > 3);
}

// The factor on all of an origin's deviations that makes its errors like the others'.
double Pool::band_factor(const Outlook& outlook) const {
  if (kind_ == kCounts) return std::sqrt(outlook.lump / outlook.unit);
  const double young =
      std::sqrt(few_rows_factor(static_cast<double>(std::max<Index>(3, outlook.age))));
  return young * (0.6 + 0.4 * outlook.recent_error);
}

double Pool::band_scale(const Path& path, Index step) const {
  return path.deviations[step] * path.band_factor *
         (kind_ == kCounts ? 1 : path.outlook->unrest[step]);
}

double Pool::quantile(const Path& path, Index step, double forecast, double share) const {
  const Index group = band_group(path, step, forecast);
  // The median of a mixture that has been off of late is still the best guess for the next.
  const double centre = kind_ == kCounts ? 0 : bands_.quantile(group, 0.5);
  double value = forecast + band_scale(path, step) * (bands_.quantile(group, share) - centre);
  if (kind_ == kCounts && path.outlook->whole) value = std::round(value);
  return path.outlook->least == 0 ? std::max(0.0, value) : value;
}

void Pool::squash(double* errors, Index count) const {
  const double most = 30;
  for (Index i = 0; i < count; ++i) errors[i] = std::clamp(errors[i], -most, most);
  if (kind_ != kCounts) kernels::squash(errors, count, error_knee(is_timed()));
}

Pool::Trial Pool::attempt(const Origin* origins, Index count, Index steps, Index period,
                          Workspace& work, Team& team) const {
  const Index H = features_.horizon(), cases = count * steps;
  Trial trial;
  trial.means.resize(count, H);
  trial.deviations.resize(count, H);
  trial.naive.resize(cases);
  trial.mixed.resize(cases);
  trial.steps.reserve(static_cast<std::size_t>(cases));
  MatrixMap windows = work.windows.matrix(count, features_.window_width(is_timed()));
  MatrixMap rows = work.cases.matrix(cases, features_.step_width(is_timed()));
  for (Index i = 0; i < count; ++i) {
    const Origin& origin = origins[i];
    origin.outlook->resolve(features_.design(), *origin.inputs, &trial.means(i, 0),
                            &trial.deviations(i, 0));
    const Path& path = trial.paths.emplace_back(
        Path{origin, &trial.means(i, 0), &trial.deviations(i, 0), band_factor(*origin.outlook)});
    features_.write_window(path, is_timed(), &windows(i, 0));
    for (Index s = 0; s < steps; ++s) {
      const Index step = steps == H ? s : (s * H + origin.draw % H) / steps, n = i * steps + s;
      trial.steps.push_back(step);
      trial.naive[n] = features_.seasonal_naive(origin, step);
      trial.mixed[n] = (trial.naive[n] - path.means[step]) / path.deviations[step];
    }
    if (steps_)
      features_.write_steps(path, is_timed(), &trial.steps.data()[i * steps], steps,
                            &rows(i * steps, 0));
  }
  squash(trial.mixed.data(), cases);
  trial.windows.emplace(window_.with_nodes(windows, work.window_nodes, team));
  trial.window_members = window_.predict(*trial.windows, period, team);
  trial.members.resize(cases, members());
  if (steps_) {
    trial.cases.emplace(steps_->with_nodes(rows, work.case_nodes, team));
    trial.members.rightCols(PooledRidge::kMembers) = steps_->predict(*trial.cases, period, team);
  }
  const double most = kind_ == kUsual ? 2 : kind_ == kTimed ? 4 : 8;  // Of a correction.
  for (Index n = 0; n < cases; ++n) {
    const Index step = trial.steps.data()[n];
    double* const own = &trial.members(n, 0);
    own[kSmoothers] = 0;
    own[kNaive] = trial.mixed[n];
    for (Index m = 0; m < PooledRidge::kMembers; ++m) {
      own[kRidges + m] = trial.window_members(n / steps, m * H + step);
    }
    const double* weights = &weights_(step_group(step), 0);
    double mixed = 0;
    for (Index m = 0; m < members(); ++m) mixed += weights[m] * own[m];
    trial.mixed[n] = std::clamp(mixed, -most, most);
  }
  trial.values = trial.mixed;
  if (kind_ != kCounts) kernels::unsquash(trial.values.data(), cases, error_knee(is_timed()));
  for (Index n = 0; n < cases; ++n) {
    const Path& path = trial.paths.data()[n / steps];
    const Index step = trial.steps.data()[n];
    // The ridges know nothing of a series that is very young, or that has long been silent.
    const Outlook& outlook = *path.outlook;
    const double trust = is_learnable(outlook) || kind_ == kCounts
                             ? static_cast<double>(H) / static_cast<double>(H + outlook.pause)
                             : 0;
    const double shift = trust * trial.values[n] * path.deviations[step];
    trial.values[n] = std::clamp(path.means[step] + shift, path.outlook->least, path.outlook->most);
  }
  return trial;
}

void Pool::forecast(const Origin* origins, Index count, const std::vector<double>& shares,
                    double* const* out, Workspace& work, Team& team) const {
  const Index H = features_.horizon();
  const Trial trial = attempt(origins, count, H, Archive::kLargestCount, work, team);
  for (Index i = 0; i < count; ++i) {
    double* own = out[i];
    for (Index step = 0; step < H; ++step) {
      const double value = *own++ = trial.values[i * H + step];
      for (const double share : shares)
        *own++ = quantile(trial.paths.data()[i], step, value, share);
    }
  }
}

void Pool::learn(const Origin* origins, Index count, Index period, Index steps, Index banded,
                 Scores& scores, Workspace& work, Team& team) {
  const Index H = features_.horizon(), cases = count * steps;
  Trial trial = attempt(origins, count, steps, period - H, work, team);
  Matrix errors(count, H);
  for (Index i = 0; i < count; ++i) {
    const Path& path = trial.paths.data()[i];
    for (Index h = 0; h < H; ++h) {
      const double label = path.values->at(path.outlook->origin + 1 + h);
      errors(i, h) = label == label ? (label - path.means[h]) / path.deviations[h] : 0;
    }
  }
  squash(errors.data(), errors.size());

  Matrix targets = Matrix::Zero(cases, 1);
  Vector roots = Vector::Zero(cases), window_roots = Vector::Zero(count);
  for (Index i = 0; i < count; ++i) {
    const Path& path = trial.paths.data()[i];
    const Index first = path.outlook->origin + 1;
    double missed = 0, judged = 0;
    for (Index n = i * steps; n < (i + 1) * steps; ++n) {
      const Index step = trial.steps.data()[n];
      const double label = path.values->at(first + step), value = trial.values[n];
      if (label != label) continue;
      const double target = targets(n, 0) = errors(i, step),
                   miss = std::abs(target - trial.mixed[n]);
      double* const losses = &losses_(step_group(step), 0);
      for (Index m = 0; m < members(); ++m) {
        const double size = std::abs(target - trial.members(n, m));
        losses[m] += kind_ == kCounts ? size * size : size;
      }
      ++losses[members()];
      ++judged;
      missed += miss;
      // Least squares with these weights is near to least absolute errors.
      roots[n] = kind_ == kCounts ? 1 : 1 / std::sqrt(std::max(0.7, miss / typical_));
      if (i >= banded) continue;
      scores.add(step, label, value, trial.naive[n],
                 {quantile(path, step, value, Scores::kTail),
                  quantile(path, step, value, 1 - Scores::kTail)});
      bands_.add(band_group(path, step, value), (label - value) / band_scale(path, step));
    }
    fresh_errors_ += judged;
    // A step with no label takes what the window expected of it, and so teaches next to nothing.
    Index known = H;
    for (Index h = 0; h < H; ++h) {
      if (const double label = path.values->at(first + h); label == label) continue;
      errors(i, h) = trial.window_members(i, H + h);
      --known;
    }
    const double share = static_cast<double>(known) / static_cast<double>(H);
    const double excess =
        kind_ == kCounts || judged == 0 ? 1 : std::max(1.0, missed / (judged * typical_));
    window_roots[i] = share / std::sqrt(excess);
  }
  judged_ += count;
  scale_rows(*trial.windows, window_roots.data());
  scale_rows(errors, window_roots.data());
  window_.learn(*trial.windows, errors, team);
  if (!steps_) return;
  scale_rows(*trial.cases, roots.data());
  scale_rows(targets, roots.data());
  steps_->learn(*trial.cases, targets, team);
}

void Pool::end_period(Index period, double pace, Index steps, Team& team) {
  const Index oldest = period - features_.horizon();
  const auto season = static_cast<double>(features_.season());
  const double memory = std::max(24.0, (is_timed() ? 90 : 4) * season);
  window_.end_period(period, oldest, pace, memory, team);
  if (steps_) steps_->end_period(period, oldest, pace * static_cast<double>(steps), memory, team);
  bands_.end_period();
  if (fresh_errors_ < 16) return;
  const double errors =
      std::max(1500.0, std::max(30.0, season) * pace * static_cast<double>(steps));
  losses_ *= std::exp(-std::exchange(fresh_errors_, 0) / errors);
  weigh();
}

// A member's weight is a high power of the least loss over its own. The loss of a group of steps is
// shrunk toward that of all.
void Pool::weigh() {
  const Index count = members(), groups = losses_.rows();
  RowVector all = RowVector::Zero(count + 1);
  for (Index g = 0; g < groups; ++g) all += losses_.row(g);
  const double errors = all[count];
  // Until errors say otherwise, the smoothers are a little better than their corrections.
  for (Index m = 0; m < count; ++m)
    all[m] += 20 * (m == kSmoothers ? 0.6 : m == kNaive ? 1.5 : 0.7);
  all /= errors + 20;
  typical_ = std::max(1e-6, *std::min_element(all.data(), all.data() + count));
  weights_.resize(groups, count);
  const double shrinkage = errors / static_cast<double>(groups) + 50;
  for (Index g = 0; g < groups; ++g) {
    for (Index m = 0; m < count; ++m) weights_(g, m) = losses_(g, m) + shrinkage * all[m];
  }
  kernels::log(weights_.data(), weights_.size());
  const double power = is_timed() ? 15 : 30;
  for (Index g = 0; g < groups; ++g) {
    double* const own = &weights_(g, 0);
    const double least = *std::min_element(own, own + count);
    for (Index m = 0; m < count; ++m)
      own[m] = std::max(-60.0, power * (least - own[m]) - 3 * (m == kNaive));
  }
  kernels::exp(weights_.data(), weights_.size());
  for (Index g = 0; g < groups; ++g)
    weights_.row(g) /= kernels::sum_of_sizes(&weights_(g, 0), count);
}

void Pool::archive(Archive archive) {
  window_.archive(archive.section("window"));
  if (steps_) steps_->archive(archive.section("steps"));
  archive.count("judged", judged_);
  archive.field("losses", losses_, 0.0);
  archive.field("weights", weights_, 0.0);
  archive.number("typical_loss", typical_, 1e-6);
  archive.number("fresh_errors", fresh_errors_, 0.0);
  bands_.archive(archive.section("bands"));
}

}  // namespace kforward::forecast
