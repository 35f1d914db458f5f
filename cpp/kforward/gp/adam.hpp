// Adam (Kingma and Ba 2015) on the parameters of a basis.
#pragma once

#include <algorithm>

#include "kforward/base/archive.hpp"
#include "kforward/gp/pace.hpp"
#include "kforward/gp/process.hpp"
#include "kforward/linalg/matrices.hpp"

namespace kforward::gp {

inline void archive_parameters(Archive archive, Parameters& parameters, double least = -HUGE_VAL) {
  archive.field("points", parameters.points, least);
  if (parameters.multiscale()) archive.field("log_widths", parameters.log_widths, least);
  archive.field("log_lengths", parameters.log_lengths, least);
  archive.number("log_signal", parameters.log_signal, least);
  archive.field("log_noises", parameters.log_noises, least);
}

struct Rates {
  double kernel;  // The stride of log ℓ, log s and log σ².
  double points;  // A factor on kPointRate and kWidthRate.
  // The least share of the second moment that a step replaces, and half that of the first.
  double haste = 0;
};

class Adam {
 public:
  explicit Adam(const Parameters& shape) : first_(shape.zeros()), second_(first_) {}

  // One step, for the gradient of a bound on rows of this total weight.
  void ascend(Parameters& at, Parameters gradient, double weight, Rates rates) {
    ++steps_;
    const double first_decay = std::min(first_decay_, 1 - 2 * rates.haste);
    const double second_decay = std::min(second_decay_, 1 - rates.haste);
    const double first_bias = 1 - std::pow(first_decay, static_cast<double>(steps_));
    const double second_bias = 1 - std::pow(second_decay, static_cast<double>(steps_));
    // Updates the moments, and returns the direction of ascent, which is about ±1.
    const auto direction = [&](double slope, double& first, double& second) {
      slope = std::clamp(slope / weight, -kClip, kClip);
      first += (1 - first_decay) * (slope - first);
      second += (1 - second_decay) * (slope * slope - second);
      return first / first_bias / (std::sqrt(second / second_bias) + 1e-8);
    };
    const auto directions = [&](auto part) -> auto& {
      double* const slopes = (gradient.*part).data();
      for (Index i = 0; i < (gradient.*part).size(); ++i) {
        slopes[i] = direction(slopes[i], (first_.*part).data()[i], (second_.*part).data()[i]);
      }
      return gradient.*part;
    };
    scale_columns(directions(&Parameters::points), exp(at.log_lengths).data());  // In units of ℓ.
    add_scaled(at.points, gradient.points, kPointRate * rates.points);
    add_scaled(at.log_widths, directions(&Parameters::log_widths), kWidthRate * rates.points);
    add_scaled(at.log_lengths, directions(&Parameters::log_lengths), rates.kernel);
    add_scaled(at.log_noises, directions(&Parameters::log_noises), rates.kernel);
    at.log_signal +=
        rates.kernel * direction(gradient.log_signal, first_.log_signal, second_.log_signal);
  }

  Index steps() const { return steps_; }

  // New points start with no momentum.
  void follow(const Origins& origins) {
    for (Matrix* moments :
         {&first_.points, &first_.log_widths, &second_.points, &second_.log_widths}) {
      *moments = select_rows(*moments, origins);
    }
  }

  void add_features(Index count) {
    first_.add_features(count);
    second_.add_features(count);
  }

  void archive(Archive archive) {
    archive.count("steps", steps_);
    archive.number("first_decay", first_decay_, 0, 1 - 1e-12);
    archive.number("second_decay", second_decay_, 0, 1 - 1e-12);
    archive_parameters(archive.section("first"), first_);
    archive_parameters(archive.section("second"), second_, 0);
  }

 private:
  // Near an optimum a row adds about 1 to a derivative. Unclipped, one outlier would swell the
  // second moment and stall learning.
  static constexpr double kClip = 3;

  // Saved, because the moments' bias depends on them.
  double first_decay_ = 0.9;
  double second_decay_ = 0.99;
  Parameters first_;
  Parameters second_;
  Index steps_ = 0;
};

}  // namespace kforward::gp
