// Bands and deviations around forecasts, from the errors that earlier forecasts made. Each error is
// in units of the size that was expected of it, so that series of any scale can be pooled.
#pragma once

#include "kforward/stats/intervals.hpp"
#include "kforward/stats/scaling.hpp"

namespace kforward::series {

// Errors of forecasts several steps ahead, in a window for each group of steps.
class StepBands {
 public:
  // The first four steps have one each, and then each doubling has two. Steps count from 0.
  static Index group_of(Index step) {
    Index group = 0;
    for (; step >= 4; step /= 2) group += 2;
    return group + step;
  }

  explicit StepBands(Index groups) : windows_(static_cast<std::size_t>(groups)) {}

  void add(Index group, double error) {
    windows_.data()[group].add_together(std::clamp(error, -1e6, 1e6));
  }
  void end_period() {
    for (ErrorWindow& window : windows_) window.adapt();
  }
  double quantile(Index group, double share) const {
    return windows_.data()[group].quantile(share);
  }

  void archive(Archive archive) {
    for (std::size_t g = 0; g < windows_.size(); ++g)
      windows_[g].archive(archive.section(std::to_string(g)));
  }

 private:
  std::vector<ErrorWindow> windows_;
};

class Bands {
 public:
  // Leave outliers out of these two.
  void add_label(double label) {
    has_labels_ = true;
    has_negative_ |= label < 0;
  }
  void add_error(double error) { window_.add_together(error); }
  void end_period() { window_.adapt(); }
  // For every error, with an outlier's already cut down.
  void add_size(double size) { update_mean(mean_square_, size * size, ++sizes_, 0.002); }

  // No forecast and no bound is below this: a target that has never been negative stays so.
  double floor() const { return has_labels_ && !has_negative_ ? 0 : -HUGE_VAL; }

  // Both are infinite until there are errors enough.
  Interval errors(double error_size, double level) const {
    const auto [low, high] = window_.limits(level);
    return {error_size * low, error_size * high};
  }
  double deviation(double forecast, double error_size) const {
    const auto count = static_cast<double>(sizes_);
    if (sizes_ < 2) return HUGE_VAL;
    const double usual = mean_square_ > 0 ? error_size * std::sqrt(mean_square_)
                                          : deviation_of_constant(forecast, count);
    return sizes_ < DeviationFactors::kFewestScores ? usual * few_rows_factor(count + 1) : usual;
  }

  void archive(Archive archive) {
    archive.flag("has_labels", has_labels_);
    archive.flag("has_negative", has_negative_);
    archive.number("mean_square", mean_square_, 0.0);
    archive.count("sizes", sizes_);
    window_.archive(archive);
  }

 private:
  ErrorWindow window_;
  bool has_labels_ = false;
  bool has_negative_ = false;
  double mean_square_ = 0;
  Index sizes_ = 0;
};

}  // namespace kforward::series
