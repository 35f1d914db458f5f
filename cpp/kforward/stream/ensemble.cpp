#include "kforward/stream/ensemble.hpp"

#include "kforward/kernels/elementwise.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward::stream {
namespace {

constexpr Index kMostErrorInputs = 24;
constexpr double kLargestErrorInput = 4;
constexpr double kTargetLossMemory = 0.99;
constexpr double kLongLossMemory = 0.999;
constexpr double kClassLossMemory = 0.995;

// The inputs that the error model sees.
Index error_inputs(const History& history) {
  return std::min(kMostErrorInputs, history.design().inputs.width());
}

Index error_width(const History& history) {
  return history.error_feature_count() + 1 +
         (history.design().serial ? 1 : 2) * error_inputs(history);
}

// An outlier is moved toward its forecast.
double accepted_label(const Forecast& forecast, double factor) {
  const double value = forecast.mixed[0];
  return factor == 1 ? forecast.label : value + factor * (forecast.label - value);
}

// By its robust factor.
bool is_outlier(double factor) { return factor < 0.5; }

double in_units(double value, double unit) { return std::clamp(value / unit, -1e6, 1e6); }

// So that no single row decides.
double huber_loss(double size) {
  constexpr double kKnee = 2;
  return size < kKnee ? size * size : kKnee * (2 * std::min(size, 100.0) - kKnee);
}

}  // namespace

Ensemble::Ensemble(const Settings& settings, Design design)
    : settings_(settings), history_(settings, std::move(design)), classes_(settings.classifier) {
  for (const Recipe& recipe : recipes_for(settings, history_)) members_.push_back({recipe});
  make_models();
  if (!settings.classifier) error_model_.emplace(error_model_recipe(error_width(history_)), 1, 0);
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
  forecast.error_features.setZero(settings_.classifier ? 0 : error_width(history_));
  return forecast;
}

Forecast Ensemble::forecast(Row values, const History& history, Team& team) const {
  Forecast made = blank_forecast(history.features(values));
  Features& row = made.row;
  if (learned_ == 0) return made;
  made.informed = true;
  for (Index m = 0; m < member_count(); ++m) {
    if (!takes_part(m, row)) continue;
    double* scores = made.scores.data() + m * outputs();
    if (role(m) != kLastLabel) {
      const Regression own = regression(role(m), row);
      models_[static_cast<std::size_t>(m)].predict(own.features, scores, team);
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
  const Vector shares = weights(row);
  mix(made, shares);
  if (!settings_.classifier) size_error(made, shares, history, team);
  return made;
}

// Whether the member has a share in this row's forecast.
bool Ensemble::is_mixed(Index m, const Features& row) const {
  if (!row.has_lags) return !needs_lags(role(m));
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
  if (least == 0 && learned_ < 4 && role(last) == kLastLabel && is_mixed(last, row)) {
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
  double disagreement = 0;
  for (Index m = 0; m < member_count(); ++m) {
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

// The error model sees no input beyond its limit, where a network is soon lost. A series' inputs
// may drift that far, and its lags make up for it. What was clipped counts as if each input had an
// equal part in the target's spread.
double Ensemble::error_size(const Forecast& forecast) const {
  const Design& design = history_.design();
  const double farthest =
      design.serial ? 0 : kernels::largest_size(forecast.row.plain.data(), design.inputs.width());
  const double size =
      forecast.error_size * std::pow(std::max(1.0, farthest / kLargestErrorInput), 2);
  return forecast.row.clipped > 0 ? std::hypot(size, forecast.row.clipped * design.spread) : size;
}

// A linear fit's variance at this row and the members' disagreement, each enlarged because the
// members have more coefficients than inputs and err alike; and all that remote inputs add.
double Ensemble::uncertain_share(const Forecast& forecast) const {
  constexpr Index kRowsRemembered = 2000;
  const double leverage = 4 * (1 + sum_of_squares(forecast.row.plain)) /
                          static_cast<double>(std::clamp<Index>(learned_, 1, kRowsRemembered));
  double share = leverage / (1 + leverage);
  const Vector shares = weights(forecast.row);
  for (Index m = 0; m < member_count(); ++m) {
    share += 2 * shares[m] *
             std::pow(in_units(forecast.scores[m] - forecast.mixed[0], forecast.error_size), 2);
  }
  const double noise =
      std::max(0.0, 1 - share) * std::pow(forecast.error_size / error_size(forecast), 2);
  return std::sqrt(std::max(1e-12, 1 - noise));
}

void Ensemble::issue(Row row, Forecast forecast, double label, double weight, bool suspect) {
  const bool dropped = suspect && history_.is_young(forecast.row);
  outliers_ += dropped;
  forecast.label = label;
  forecast.weight = dropped ? 0 : weight;
  history_.enter(row, forecast.row);
  pending_.push(std::move(forecast));
}

double Ensemble::record(const Forecast& forecast, History& history) const {
  const Features& row = forecast.row;
  const double value = forecast.mixed[0];
  if (forecast.weight == 0) {
    history.record_missing(row, forecast.informed ? value : row.base);
    return 0;
  }
  const double factor = settings_.robust && row.has_lags
                            ? history.weigh(row, forecast.label, value, forecast.error_size)
                            : 1;
  history.record(row, forecast.label, accepted_label(forecast, factor), value);
  return factor;
}

void Ensemble::learn_due(Index delay, Team& team) {
  for (; const Forecast* due = pending_.due(delay); pending_.pop()) {
    const double factor = record(*due, history_);
    if (due->weight == 0) continue;
    settings_.classifier ? judge_class(*due) : judge_target(*due, factor, team);
    // Noisy rows count less, but not by their variance: a large error may be a change to learn.
    const double weight = std::min(due->weight / history_.design().unit_weight, kLargestOrdinary);
    learn(*due, weight * factor * std::sqrt(due->usual_error / due->error_size), team);
    ++learned_;
  }
}

void Ensemble::add_classes(Index classes) {
  for (BufferedModel& model : models_) model.add_classes(classes);
  // A row of scores for each member, or one of probabilities.
  const auto widen = [&](Vector& values) {
    Vector wider = Vector::Zero(values.size() / classes_ * classes);
    for (Index i = 0; i < values.size(); ++i)
      wider[i / classes_ * classes + i % classes_] = values[i];
    values = std::move(wider);
  };
  for (Forecast& forecast : pending_) {
    widen(forecast.scores);
    widen(forecast.mixed);
  }
  classes_ = classes;
}

void Ensemble::judge_class(const Forecast& forecast) {
  const auto label = static_cast<Index>(forecast.label);
  if (label >= classes_) add_classes(label + 1);
  for (Index m = 0; m < member_count() && forecast.mixed[label] > 0 && classes_ > 1; ++m) {
    if (!is_mixed(m, forecast.row)) continue;
    Member& own = members_[static_cast<std::size_t>(m)];
    const double probability =
        own.sharpness.learn(forecast.scores.data() + m * classes_, classes_, label);
    if (!forecast.row.has_lags && history_.design().serial) continue;
    own.loss = kClassLossMemory * own.loss - std::log(1e-3 + 0.999 * probability);
  }
}

void Ensemble::judge_target(const Forecast& forecast, double factor, Team& team) {
  const Features& row = forecast.row;
  const Design& design = history_.design();
  const double value = forecast.mixed[0], label = accepted_label(forecast, factor);
  outliers_ += is_outlier(factor);
  if (!is_outlier(factor)) bands_.add_label(forecast.label);
  if (!forecast.informed) return;

  const double size = std::min(20.0, std::abs(in_units(label - value, forecast.error_size)));
  bands_.add_size(size);
  // The working response of a gamma regression with a logarithmic link.
  const double response =
      std::log(forecast.error_size / forecast.usual_error) + std::min(size, 6.0) - 1;
  error_model_->learn(forecast.error_features, response, factor, team);
  if (is_outlier(factor)) return;

  bands_.add_error(in_units(forecast.label - value, forecast.error_size));
  const double long_unit = design.by.empty() ? design.step : forecast.usual_error;
  for (Index m = 0; m < member_count(); ++m) {
    if ((!row.has_lags || row.off_scale) && (design.serial || !takes_part(m, row))) continue;
    Member& own = members_[static_cast<std::size_t>(m)];
    const double miss = std::abs(label - forecast.scores[m]);
    own.loss = kTargetLossMemory * own.loss + huber_loss(in_units(miss, forecast.usual_error));
    own.long_loss = kLongLossMemory * own.long_loss + in_units(miss, long_unit);
  }
}

void Ensemble::learn(const Forecast& forecast, double weight, Team& team) {
  for (Index m = 0; m < length(models_); ++m) {
    if (needs_lags(role(m)) && !(forecast.row.has_lags && forecast.informed)) continue;
    const Regression own = regression(role(m), forecast.row);
    // A young or a quiet series may have far too small a unit.
    const double most = is_relative(role(m)) ? 20 : 1e12;
    const double target = settings_.classifier
                              ? forecast.label
                              : std::clamp((forecast.label - own.origin) / own.unit, -most, most);
    models_[static_cast<std::size_t>(m)].learn(own.features, target, weight, team);
  }
}

void Forecast::archive(RecordArchive& record) {
  record(informed, scores, mixed, usual_error, error_size, error_features, label, weight, row);
  record.require(weight >= 0 && error_size > 0 && usual_error > 0);
}

void Ensemble::Member::archive(RecordArchive& record) {
  record(recipe, loss, long_loss, sharpness);
  record.require(loss >= 0 && long_loss >= 0);
}

void Ensemble::archive(Archive archive, Index most_classes) {
  archive.count("classes", classes_, most_classes);
  archive.require((classes_ > 0) == settings_.classifier, "classes");
  archive.count("learned", learned_);
  archive.count("outliers", outliers_);
  RecordArchive::list(archive, "members", members_);
  const Features blank = history_.blank_features();
  bool fits = member_count() > 0 && member_count() <= kRoles && !needs_lags(role(0));
  for (Index m = 0; fits && m < member_count(); ++m) {
    fits = settings_.uses_lags() && m + 1 == member_count()
               ? role(m) == kLastLabel
               : role(m) != kLastLabel &&
                     member(m).recipe.width <= regression(role(m), blank).features.size();
  }
  archive.require(fits, "members", "does not fit the rest");
  if (archive.loading()) make_models();
  for (std::size_t m = 0; m < models_.size(); ++m) {
    models_[m].archive(archive.section("member" + std::to_string(m)));
  }
  if (error_model_) error_model_->archive(archive.section("error_model"));
  bands_.archive(archive.section("bands"));
  history_.archive(archive.section("history"));
  pending_.archive(archive.section("pending"), blank_forecast(blank));
}

}  // namespace kforward::stream
