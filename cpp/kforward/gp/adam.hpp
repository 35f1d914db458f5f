// Adam (Kingma and Ba 2015) on the parameters of a basis.
#pragma once

#include <algorithm>

#include "kforward/base/archive.hpp"
#include "kforward/gp/process.hpp"

namespace kforward::gp {

class Adam {
 public:
  explicit Adam(const Parameters& shape) : first_(shape.zeros()), second_(first_) {}

  // The direction of ascent, with entries of about ±1, for the gradient of a bound on rows of this
  // total weight.
  Parameters direction(Parameters gradient, double weight) {
    ++steps_;
    const double first_bias = 1 - std::pow(first_decay_, static_cast<double>(steps_));
    const double second_bias = 1 - std::pow(second_decay_, static_cast<double>(steps_));
    const auto update = [&](double* slopes, double* first, double* second, Index count) {
      for (Index i = 0; i < count; ++i) {
        const double slope = std::clamp(slopes[i] / weight, -kClip, kClip);
        first[i] += (1 - first_decay_) * (slope - first[i]);
        second[i] += (1 - second_decay_) * (slope * slope - second[i]);
        slopes[i] = first[i] / first_bias / (std::sqrt(second[i] / second_bias) + 1e-8);
      }
    };
    const auto update_all = [&](auto part) {
      update((gradient.*part).data(), (first_.*part).data(), (second_.*part).data(),
             (gradient.*part).size());
    };
    update_all(&Parameters::points);
    update_all(&Parameters::log_widths);
    update_all(&Parameters::log_lengths);
    update_all(&Parameters::log_noises);
    update(&gradient.log_signal, &first_.log_signal, &second_.log_signal, 1);
    return gradient;
  }

  // New points start with no momentum.
  void follow(const Origins& origins) {
    for (Matrix* moments :
         {&first_.points, &first_.log_widths, &second_.points, &second_.log_widths}) {
      *moments = select_columns(Matrix(moments->transpose()), origins).transpose();
    }
  }

  void archive(Archive archive) {
    archive.count("steps", steps_);
    archive.number("first_decay", first_decay_, 0.0);
    archive.number("second_decay", second_decay_, 0.0);
    archive.require(first_decay_ < 1, "first_decay", "is out of range");
    archive.require(second_decay_ < 1, "second_decay", "is out of range");
    archive_parameters(archive.section("first"), first_);
    archive_parameters(archive.section("second"), second_);
    archive.require((second_.points.array() >= 0).all() &&
                        (second_.log_widths.array() >= 0).all() &&
                        (second_.log_lengths.array() >= 0).all() && second_.log_signal >= 0 &&
                        (second_.log_noises.array() >= 0).all(),
                    "second", "is negative");
  }

  static void archive_parameters(Archive archive, Parameters& parameters) {
    archive.field("points", parameters.points);
    if (parameters.multiscale()) archive.field("log_widths", parameters.log_widths);
    archive.field("log_lengths", parameters.log_lengths);
    archive.number("log_signal", parameters.log_signal);
    archive.field("log_noises", parameters.log_noises);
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
