#include "kforward/stream/ensemble.hpp"

#include "kforward/kernels/elementwise.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward::stream {
namespace {

constexpr Index kMostErrorInputs = 24;
constexpr double kLargestErrorInput = 4;

// The inputs that the error model sees.
Index error_inputs(const History& history) {
  return std::min(kMostErrorInputs, history.design().inputs.width());
}

Index error_width(const History& history) {
  return history.error_feature_count() + 1 +
         (history.design().serial ? 1 : 2) * error_inputs(history);
}

}  // namespace

Ensemble::Ensemble(const Settings& settings, Design design)
    : settings_(settings), history_(settings, std::move(design)), classes_(settings.classifier) {
  for (const Recipe& recipe : recipes_for(settings, history_)) members_.push_back({recipe});
  make_models();
  if (settings.classifier) return;
  const Design& own = history_.design();
  error_model_.emplace(error_model_recipe(error_width(history_), own.timing), 1, 0);
  if (own.serial) ahead_.emplace(own.timing, settings.seed);
}

void Ensemble::make_models() {
  const Inputs& inputs = history_.design().inputs;
  models_.clear();
  models_.reserve(members_.size());
  for (const Member& own : members_) {
    if (own.recipe.role == kLastLabel) continue;
    // Each feature that is no input has a variance near 1.
    const double variance = inputs.total_variance() + static_cast<double>(own.recipe.width) -
                            static_cast<double>(inputs.width());
    models_.emplace_back(own.recipe, variance, classes_);
  }
}

Ensemble::Regression Ensemble::regression(Role role, const Features& row) const {
  const Design& design = history_.design();
  if (!needs_lags(role)) return {row.plain, design.centre, design.spread};
  if (settings_.classifier || !is_relative(role)) return {row.lagged, row.base, design.step};
  return {row.relative, row.base, row.unit};
}

Forecast Ensemble::blank_forecast(Features row) const {
  Forecast forecast;
  forecast.row = std::move(row);
  forecast.scores.setZero(member_count() * outputs());
  forecast.mixed.setZero(outputs());
  if (!settings_.classifier) forecast.error_features.setZero(error_width(history_));
  return forecast;
}

Forecast Ensemble::forecast(Row values, const History& history, Ahead::Paths& paths,
                            Team& team) const {
  Forecast made = blank_forecast(history.features(values));
  Features& row = made.row;
  if (settings_.robust)
    made.marks = std::make_shared<Marks>(values, settings_, history.design().inputs);
  // A panel's first labels are their own series' before they are shared.
  if (learned_ == 0 && (settings_.classifier || !row.has_lags)) return made;
  made.informed = true;
  const Vector shares = score(made, history, models_.front(), team);
  if (settings_.classifier) return made;
  double& value = made.mixed[0];
  if (row.far) {
    made.trial = std::make_shared<Trial>(ahead_->forecast(row, history, value, paths, team));
    value = std::max(bands_.floor(), made.trial->value);
  }
  made.usual = value;
  size_error(made, shares, history, team);
  if (row.far) {
    // Both sizes are estimates, so the floor leaves some room until the row is very far.
    const double floor = 1 - 20 / (100 + row.overdue);
    made.near_size = floor * std::exchange(made.error_size, made.trial->error_size);
  }
  add_doubt(made, team);
  std::optional<Peaks::Expected> peak;
  if (made.marks) peak = history.expected_peak(row, *made.marks, value);
  if (!peak && made.marks && !peaks_.empty()) peak = peaks_.front().expect({*made.marks, 0, value});
  if (!peak && made.unclipped != 0 && std::abs(made.unclipped) < 4 * explained_) {
    peak = {std::clamp(value + made.unclipped, bands_.floor(), kLargestValue), 0};
  }
  if (peak) {
    made.is_peak = true;
    made.near_size = std::max(made.near_size, peak->error);
    value = peak->value;
  }
  return made;
}

Vector Ensemble::score(Forecast& made, const History& history, const BufferedModel& plain,
                       Team& team) const {
  Features& row = made.row;
  for (Index m = 0; m < member_count(); ++m) {
    if (!takes_part(m, row)) continue;
    double* scores = made.scores.data() + m * outputs();
    if (role(m) != kLastLabel) {
      const Regression own = regression(role(m), row);
      (m == 0 ? plain : models_[static_cast<std::size_t>(m)]).predict(own.features, scores, team);
      if (!settings_.classifier) {
        *scores = std::clamp(own.origin + own.unit * *scores,
                             std::max(bands_.floor(), -kLargestValue), kLargestValue);
      }
    } else if (!settings_.classifier) {
      *scores = row.base;
    } else if (Archive::is_count(row.base, classes_ - 1)) {
      scores[static_cast<Index>(row.base)] = 1;
    }
    if (m == 0) history.add_lags(row, *scores);
  }
  Vector shares = weights(row);
  mix(made, shares);
  return shares;
}

// Whether the member has a share in this row's forecast.
bool Ensemble::is_mixed(Index m, const Features& row) const {
  if (!row.has_lags || (row.far && !history_.design().recurs())) return !needs_lags(role(m));
  // No member has seen features like those.
  if (row.after_jump && settings_.uses_lags() && history_.design().serial)
    return role(m) == kLastLabel;
  if (row.off_scale) return role(m) == kLastLabel || is_relative(role(m));
  // Where order means nothing, a classifier's rows must not depend on each other.
  return role(m) != kLastLabel || history_.design().serial || !settings_.classifier;
}

Vector Ensemble::weights(const Features& row) const {
  Vector shares = Vector::Zero(member_count());
  double least = HUGE_VAL, least_long = HUGE_VAL, total = 0;
  for (Index m = 0; m < member_count(); ++m) {
    if (!is_mixed(m, row)) continue;
    least = std::min(least, member(m).loss);
    least_long = std::min(least_long, member(m).long_loss);
  }
  // Until errors tell them apart, the last label is the one member that needs no rows to be sound.
  const Index last = member_count() - 1;
  if (member(last).loss == 0 && (learned_ < 4 || !settings_.classifier) &&
      role(last) == kLastLabel && is_mixed(last, row)) {
    shares[last] = 1;
    return shares;
  }
  for (Index m = 0; m < member_count(); ++m) {
    if (!is_mixed(m, row)) continue;
    const double ratio = member(m).loss > least ? least / member(m).loss : 1.0;
    const double fourth = (ratio * ratio) * (ratio * ratio);
    shares[m] = fourth * fourth * (settings_.classifier ? fourth * fourth : fourth);
    // A member that goes far astray at rare events must not be forgiven before the next one.
    if (member(m).long_loss > least_long) {
      const double long_ratio = std::max(1e-3, least_long / member(m).long_loss);
      const double cube = long_ratio * long_ratio * long_ratio;
      shares[m] *= cube * cube;
    }
    total += shares[m];
  }
  for (double& share : shares) share /= total;
  if (!settings_.classifier || !row.has_lags || row.overdue <= 1 ||
      !history_.design().timing.clocked)
    return shares;
  // A class that is further back than usual counts as far as it is likely to have lasted.
  const double chance = 1 / static_cast<double>(std::max<Index>(2, classes_));
  const double kept =
      std::pow(std::clamp((persistence_ - chance) / (1 - chance), 0.5, 0.999), row.overdue - 1);
  for (Index m = 0; m < member_count(); ++m) shares[m] *= kept;
  shares[0] += 1 - kept;
  return shares;
}

void Ensemble::mix(Forecast& forecast, const Vector& shares) const {
  if (!settings_.classifier) {
    // As differences, so that members that agree give exactly their value.
    const double first = forecast.scores[0];
    double shift = 0;
    for (Index m = 0; m < member_count(); ++m) shift += shares[m] * (forecast.scores[m] - first);
    forecast.mixed[0] = std::max(bands_.floor(), first + shift);
    return;
  }
  Vector probabilities(classes_);
  for (Index m = 0; m < member_count(); ++m) {
    if (shares[m] < 1e-14) continue;
    std::copy_n(forecast.scores.data() + m * classes_, classes_, probabilities.data());
    softmax(probabilities.data(), classes_, member(m).sharpness.value());
    for (Index c = 0; c < classes_; ++c) forecast.mixed[c] += shares[m] * probabilities[c];
  }
  // So few labels cannot show a class to be less likely than this.
  const double smoothing = 1 / static_cast<double>(std::min<Index>(learned_, 10'000) + 2);
  for (double& p : forecast.mixed)
    p = (1 - smoothing) * p + smoothing / static_cast<double>(classes_);
}

// A linear model predicts the logarithm of the mean absolute error, relative to the series' usual
// one.
void Ensemble::size_error(Forecast& forecast, const Vector& shares, const History& history,
                          Team& team) const {
  const double value = forecast.mixed[0];
  double* out = forecast.error_features.data();
  forecast.usual_error = history.describe_errors(forecast.row, value, out);
  out += history.error_feature_count();
  double disagreement = forecast.row.far ? 0.2 * forecast.usual_error : 0;  // A usual one.
  for (Index m = 0; m < member_count() && !forecast.row.far; ++m) {
    disagreement += shares[m] * std::abs(forecast.scores[m] - value);
  }
  *out++ = std::log(0.05 + std::min(1e3, disagreement / forecast.usual_error));
  for (Index j = 0; j < error_inputs(history); ++j) {
    const double input = std::clamp(forecast.row.plain[j], -kLargestErrorInput, kLargestErrorInput);
    *out++ = input;
    if (!history.design().serial) *out++ = std::abs(input);
  }
  double log_size = 0;
  error_model_->predict(forecast.error_features, &log_size, team);
  forecast.error_size = forecast.usual_error * std::exp(std::clamp(log_size, -3.0, 3.0));
}

// What the error model cannot know: how much the network depends on each input that was guessed,
// and that a row is later than usual, or has no lags to go by.
void Ensemble::add_doubt(Forecast& forecast, Team& team) const {
  constexpr std::size_t kMostTried = 4;
  const Features& row = forecast.row;
  const Design& design = history_.design();
  double variance = 0;
  const std::size_t tried = std::min(row.guesses.size(), kMostTried);
  for (std::size_t n = 0; n < tried && !row.off_scale; ++n) {
    const auto [place, mean, distance, is_known] = row.guesses[n];
    Vector moved = row.plain;
    double ends[2];
    for (const int side : {0, 1}) {
      moved[place] = mean + 2 * side - 1;
      models_.front().predict(moved, ends + side, team);
    }
    const double effect = distance * (ends[1] - ends[0]) / 2;
    if (is_known) forecast.unclipped += design.spread * effect;
    variance +=
        effect * effect * static_cast<double>(row.guesses.size()) / static_cast<double>(tried);
  }
  double times = row.has_lags && design.serial && !row.far ? row.overdue : 1;
  if (row.out_of_order && design.serial) {
    double least = HUGE_VAL;
    for (const Member& own : members_) least = std::min(least, own.long_loss);
    if (least > 0) times = std::pow(std::min(1e3, member(0).long_loss / least), 2);
  }
  if (std::abs(forecast.unclipped) < 4 * forecast.error_size) forecast.unclipped = 0;
  forecast.doubt = std::hypot(design.spread * std::sqrt(variance),
                              forecast.error_size * std::sqrt(std::max(0.0, times - 1)));
  forecast.error_size = std::hypot(forecast.error_size, forecast.doubt);
}

// The error model sees no input beyond its limit, where a network is soon lost. A series' inputs
// may drift that far, and its lags make up for it. What was clipped counts as if each input had an
// equal part in the target's spread.
double Ensemble::widening(const Forecast& forecast) const {
  const Design& design = history_.design();
  const double farthest =
      design.serial ? 0 : kernels::largest_size(forecast.row.plain.data(), design.inputs.width());
  const double factor = std::pow(std::max(1.0, farthest / kLargestErrorInput), 2);
  const double clipped = forecast.row.clipped * design.spread / forecast.error_size;
  return clipped > 0 ? std::hypot(factor, clipped) : factor;
}

// A far row's band is at least as wide as its `near_size` would make a near one.
Interval Ensemble::band(const Forecast& forecast, double level) const {
  const double value = forecast.mixed[0], size = forecast.error_size * widening(forecast);
  // The floor is that of the ordinary labels.
  const double floor = value < bands_.floor() ? -HUGE_VAL : bands_.floor();
  Interval own = bands_.errors(
      forecast.row.far ? forecast.near_size : std::max(size, forecast.near_size), level);
  if (forecast.row.far) {
    const auto [low, high] = ahead_->band(size, level);
    const double factor = std::max(1.0, (own.high - own.low) / (high - low));
    if (std::isfinite(factor)) own = {factor * low, factor * high};
  }
  return {std::max(floor, value + own.low), value + own.high};
}

double Ensemble::deviation(const Forecast& forecast) const {
  const double value = forecast.mixed[0], size = forecast.error_size * widening(forecast);
  if (!forecast.row.far) return bands_.deviation(value, std::max(size, forecast.near_size));
  const auto [low, high] = ahead_->band(size, 0.9);
  return std::max(bands_.deviation(value, forecast.near_size), (high - low) / (2 * 1.645));
}

// A linear fit's variance at this row and the members' disagreement, each enlarged because the
// members have more coefficients than inputs and err alike; and all that remote inputs add.
double Ensemble::uncertain_share(const Forecast& forecast) const {
  constexpr Index kRowsRemembered = 2000;
  const double leverage = 4 * (1 + sum_of_squares(forecast.row.plain)) /
                          static_cast<double>(std::clamp<Index>(learned_, 1, kRowsRemembered));
  double share = leverage / (1 + leverage);
  const Vector shares = weights(forecast.row);
  for (Index m = 0; m < member_count() && !forecast.row.far; ++m) {
    share += 2 * shares[m] *
             std::pow(in_units(forecast.scores[m] - forecast.usual, forecast.error_size), 2);
  }
  const double noise = std::max(0.0, 1 - share) / std::pow(widening(forecast), 2);
  return std::sqrt(std::max(1e-12, 1 - noise));
}

}  // namespace kforward::stream
