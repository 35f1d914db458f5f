// The parameters of the sparse Gaussian process, as the core uses them.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kforward/base/archive.hpp"
#include "kforward/base/options.hpp"

namespace kforward::gp {

// The counts of rows by which a stream is cut. They are saved, because they decide what the waiting
// rows predict, and are the unit of a learner's experience.
struct Schedule {
  explicit Schedule(Index capacity) : full_step(std::max<Index>(2 * capacity, 128)) {}

  // The count of waiting rows from which a warm-up's provisional basis is made.
  Index provisional_rows(Index rows) const {
    Index point = 1;
    while (point + 1 + point / growth_divisor <= rows) point += 1 + point / growth_divisor;
    return point;
  }

  void archive(Archive archive) {
    for (const auto& [name, value] : {std::pair{"full_step", &full_step},
                                      {"chunk", &chunk},
                                      {"growth_divisor", &growth_divisor}}) {
      archive.count(name, *value);
      archive.require(*value > 0, name);
    }
  }

  // Learned steps on many fewer rows than this overfit, unless they are shortened.
  Index full_step;
  // After this many waiting rows the basis may take some in, and the posterior is factored afresh.
  // In between it is updated row by row.
  Index chunk = 32;
  // The provisional basis is made again whenever the rows have grown by one part in this many.
  Index growth_divisor = 3;
};

struct Settings {
  explicit Settings(const Options& given)
      : inputs(given.whole("n_features")),
        targets(given.whole("n_outputs")),
        points(given.get<Matrix>("points")),
        capacity(points.rows() > 0 ? points.rows() : given.whole("n_inducing")),
        schedule(capacity),
        multiscale(given.is("basis", "multiscale")),
        normalize(given.flag("normalize")),
        starts_exactly(given.is("length_scale", "exact")),
        signal(given.number("signal_variance")),
        noise(given.number("noise_variance")),
        jitter(given.number("jitter")),
        seed(static_cast<std::uint64_t>(given.number("seed"))),
        shares_basis(given.flag("shared_basis")),
        background(given.flag("background")),
        recent_rows(given.whole("recent_rows")),
        keeps_scores(given.number_or("calibrate", 1) != 0) {
    if (given.holds<double>("length_scale")) {
      lengths.setConstant(1, given.number("length_scale"));
    } else if (given.holds<Matrix>("length_scale")) {
      lengths = given.get<Matrix>("length_scale").reshaped().transpose();
    }
    require(inputs > 0 && targets > 0 && capacity > 0 && points.cols() == inputs,
            "The settings of the Gaussian process do not fit together.");
    adjust(given);
  }

  // Reads those that may change mid-stream.
  void adjust(const Options& given) {
    learn_basis = given.flag("learn_basis");
    calibrates = given.number_or("calibrate", learn_basis) != 0;
    batch_size = given.whole_or("batch_size", 0);
    passes = given.whole_or("n_passes", 0);
    rate = given.number("learning_rate");
    step_floor = given.number_or("step_floor", -1);
    forgetting = given.number("forgetting_factor");
  }

  void add_features(Index count) {
    inputs += count;
    points = with_zero_columns(points, count);
  }

  // The last of the given lengths also serves the inputs beyond it.
  double first_length(Index input, double otherwise) const {
    return lengths.size() > 0 ? lengths[std::min(input, lengths.size() - 1)] : otherwise;
  }
  Index full_step() const { return schedule.full_step; }
  Index step_rows() const {
    return learn_basis && batch_size > 0 ? batch_size : std::max(batch_size, full_step());
  }

  Index inputs;
  Index targets;
  Matrix points;   // Given inducing points, unscaled; or none, to take them from the rows.
  Index capacity;  // The most inducing points.
  Schedule schedule;
  bool multiscale;
  bool normalize;
  RowVector lengths;  // The first ℓ; or none, for the root of the number of inputs that vary.
  bool starts_exactly;
  double signal;
  double noise;
  double jitter;
  std::uint64_t seed;
  bool shares_basis;
  bool background;
  Index recent_rows;
  bool keeps_scores;  // Whether it may ever calibrate.

  bool learn_basis;
  bool calibrates;
  Index batch_size;   // 0 leaves it to the model.
  Index passes;       // Likewise.
  double rate;        // A factor on Adam's rates.
  double step_floor;  // The least γ at the full rate. Negative leaves it to the model.
  double forgetting;
};

}  // namespace kforward::gp
