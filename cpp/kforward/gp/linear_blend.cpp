#include "kforward/gp/linear_blend.hpp"

namespace kforward::gp {
namespace {

constexpr double kRecentRows = 8;
constexpr double kTypicalRows = 100;
constexpr double kTypicalTimes = 8;

// Those of ForwardRegressor(forgetting_factor="auto").
ModelSettings linear_settings(Index inputs, Index targets) {
  ModelSettings settings;
  settings.inputs = inputs;
  settings.targets = targets;
  settings.head.alpha.rule = AlphaSettings::Rule::kSized;
  settings.head.k.rule = KSettings::Rule::kAutomatic;
  settings.head.forgetting.reset();
  return settings;
}

}  // namespace

LinearBlend::LinearBlend(Index inputs, Index targets)
    : model_(linear_settings(inputs, targets), {}),
      recent_(Matrix::Zero(2, targets)),
      typical_(recent_) {}

void LinearBlend::mix(const Matrix& inputs, const Vector& distances, bool noisy, Matrix& means,
                      Matrix& deviations, Team& team) const {
  Matrix own = means;
  model_.predict(Rows(inputs.rows(), inputs.cols(), inputs.data()), {}, {own.data()}, {team});
  const double reach = 9 * std::max(1.0, distance_);
  for (Index j = 0; j < means.cols(); ++j) {
    const double loss = recent_(0, j) + kTypicalTimes * typical_(0, j);
    if (loss == 0) continue;
    const double ratio = loss / (recent_(1, j) + kTypicalTimes * typical_(1, j));
    const double near_share = std::pow(std::min(1.0, 1.1 * ratio), 8);
    for (Index n = 0; n < means.rows(); ++n) {
      const double nearness = std::pow(reach / std::max(reach, distances[n]), 2);
      const double share = near_share * nearness;
      if (std::abs(own(n, j)) <= kLargestValue) means(n, j) += share * (own(n, j) - means(n, j));
      if (deviations.size() == 0) continue;
      // The process's deviation follows its errors slowly, so after a rest the latest set a floor.
      double& deviation = deviations(n, j);
      const double linear = std::sqrt(std::max(recent_(1, j), typical_(1, j)));
      if (noisy) deviation = std::max(deviation, 0.8 * std::sqrt(recent_(0, j)));
      if (noisy || linear < deviation) deviation += share * (linear - deviation);
    }
  }
}

void LinearBlend::record(const RowVector& inputs, double distance, const RowVector& process,
                         double* out, Team& team) const {
  *out++ = std::min(distance, kLargestValue);
  out = std::copy(process.begin(), process.end(), out);
  model_.forecast(Rows(1, inputs.size(), inputs.data()), {}, {out}, out + model_.targets(), {team});
}

void LinearBlend::learn(const RowVector& row, const double* record) {
  const Index inputs = model_.features(), targets = model_.targets(), rows = model_.rows_seen();
  const double* const weight = &row[inputs + targets];
  const double distance = *record++;
  if (rows > 0) {
    weight_ = (1 - 1 / kRecentRows) * weight_ + *weight;
    const double share = *weight / weight_;
    const double rate = std::max(1 / kTypicalRows, 1 / static_cast<double>(rows));
    distance_ += share * (distance - distance_);
    for (Index j = 0; j < targets; ++j) {
      for (const Index side : {0, 1}) {
        const double error = row[inputs + j] - record[side * targets + j];
        double &recent = recent_(side, j), &typical = typical_(side, j);
        recent += share * (std::pow(std::min(kLargestValue, std::abs(error)), 2) - recent);
        typical = typical > 0 ? std::pow(typical, 1 - rate) * std::pow(recent, rate) : recent;
        typical = std::min(typical, kTypicalTimes * recent);  // The first errors are soon past.
      }
    }
  }
  Team alone;
  const Rows x(1, inputs, row.data()), y(1, targets, row.data() + inputs);
  try {
    model_.learn_late({x, y, weight}, record + 2 * targets, {alone});
  } catch (const NumericalError&) {  // The process takes values whose products overflow here.
    *this = LinearBlend(inputs, targets);
  }
}

void LinearBlend::archive(Archive archive) {
  model_.archive(archive.section("model"));
  archive.field("recent", recent_, 0.0);
  archive.field("typical", typical_, 0.0);
  archive.number("distance", distance_, 0.0);
  archive.number("weight", weight_, 0.0);
}

}  // namespace kforward::gp
