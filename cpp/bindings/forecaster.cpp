#include "kforward/forecast/forecaster.hpp"

#include "bindings/learner.hpp"
#include "kforward/series/seasons.hpp"

namespace kforward::bindings {
namespace {

using forecast::Forecaster;
using series::Frequency;
using Shares = std::vector<double>;

constexpr Index kLargestPeriod = 1'000'000'000'000'000;

// Python holds a frequency as a dict of its fields.
Frequency as_frequency(Options& options) {
  Frequency clock;
  clock.dated = options.flag("dated");
  clock.step = options.number_or("step", 0);
  clock.months = options.whole_or("months", 0);
  clock.origin = options.number_or("origin", 0);
  clock.first_month = options.whole_or("first_month", 0);
  clock.day = options.whole_or("day", 1);
  clock.weekdays = options.number_or("weekdays", 0) != 0;
  clock.open_days = options.wholes("open_days");
  clock.open_steps = options.wholes("open_steps");
  if (options.holds<Matrix>("offsets")) clock.offsets = options.take<Matrix>("offsets");
  return clock;
}

Frequency valid_frequency(const py::dict& fields) {
  Options options = as_options(fields);
  Frequency clock = as_frequency(options);
  require(clock.is_valid(), "The frequency is out of range.");
  return clock;
}

py::object find_frequency(const Integers& series, const Doubles& times, const py::dict& given) {
  require(times.size() > 0 && series.size() == times.size(), "Each time needs its series.");
  Options options = as_options(given);
  const auto clock =
      Frequency::find({series.data(), times.data(), times.size()}, as_frequency(options));
  if (!clock) return py::none();
  const auto list = [](const Selection& values) {
    return values.empty() ? py::none() : py::cast(values);
  };
  py::dict fields;
  fields["dated"] = clock->dated;
  fields["step"] = clock->step;
  fields["months"] = clock->months;
  fields["origin"] = clock->origin;
  fields["first_month"] = clock->first_month;
  fields["day"] = clock->day;
  fields["weekdays"] = clock->weekdays;
  fields["open_days"] = list(clock->open_days);
  fields["open_steps"] = list(clock->open_steps);
  return std::move(fields);
}

Integers periods_of(const py::dict& fields, const Doubles& times) {
  const Frequency clock = valid_frequency(fields);
  Integers periods(times.size());
  std::transform(times.data(), times.data() + times.size(), periods.mutable_data(),
                 [&](double time) { return clock.period_of(time); });
  return periods;
}

Doubles times_of(const py::dict& fields, const Integers& periods) {
  const Frequency clock = valid_frequency(fields);
  Doubles times(periods.size());
  std::transform(periods.data(), periods.data() + periods.size(), times.mutable_data(),
                 [&](Index period) { return clock.time_of(period); });
  return times;
}

// Keeps a call's arrays alive and checks them. They are [series, periods, values, inputs].
struct PanelArrays {
  PanelArrays(const py::tuple& parts, Index width)
      : series(parts[0]),
        periods(parts[1]),
        values(parts[2]),
        inputs(parts[3]),
        rows{series.data(), periods.data(), values.data(), inputs.data(), series.size()} {
    bool valid = periods.size() == rows.count && values.size() == rows.count &&
                 (width < 0 || inputs.size() == rows.count * width);
    for (Index i = 0; valid && i < rows.count; ++i) {
      valid = std::abs(rows.periods[i]) < kLargestPeriod && rows.series[i] >= 0 &&
              (i == 0 || std::tie(rows.series[i - 1], rows.periods[i - 1]) <
                             std::tie(rows.series[i], rows.periods[i]));
    }
    require(valid, "The rows are not in the order of their series and periods.");
  }

  Integers series, periods;
  Doubles values, inputs;
  forecast::Panel rows;
};

Shares find_seasons(const py::dict& fields, const py::tuple& parts) {
  const PanelArrays arrays(parts, -1);
  const forecast::Panel& rows = arrays.rows;
  return series::find_seasons(
      series::sample_series(rows.series, rows.periods, rows.values, rows.count),
      valid_frequency(fields).seasons());
}

forecast::Settings as_settings(Options options) {
  forecast::Settings settings;
  settings.frequency = as_frequency(options);
  settings.horizon = options.whole("horizon");
  const Matrix seasons = options.take<Matrix>("seasons");
  settings.seasons.assign(seasons.data(), seasons.data() + seasons.size());
  settings.inputs = options.whole("n_inputs");
  settings.numbers = options.wholes("numbers");
  settings.usual_origin = settings.frequency.is_valid() && options.holds<double>("usual_origin")
                              ? settings.frequency.place(options.whole("usual_origin"))
                              : -1;
  settings.seed = options.whole("seed");
  options.require_all_read();
  return settings;
}

void require_shares(const Shares& shares) {
  for (const double share : shares) require(share > 0 && share < 1, "There is no such quantile.");
}

struct ForecasterHandle : Runner {
  explicit ForecasterHandle(Forecaster initial) : model(std::move(initial)) {}

  Forecaster& idle() {
    const Claim claim(busy);
    return model;
  }

  // The scores, and the backtest's rows. With no `watch` it cannot be interrupted.
  py::tuple learn(const py::tuple& parts, const std::array<Index, 4>& origins, const Shares& shares,
                  const py::object& watch) {
    const PanelArrays arrays(parts, idle().settings().inputs);
    require_shares(shares);
    const auto [anchor, every, first, end] = origins;
    forecast::Backtest backtest{anchor, every, first, end, shares, {}};
    const forecast::Scores scores = run([&](Call call) {
      const Team::Hold hold(call.team, watch.is_none());
      if (!watch.is_none())
        call.watch = [&](Index done, Index all) { with_gil([&] { watch(done, all); }); };
      return model.learn(arrays.rows, backtest.every > 0 ? &backtest : nullptr, call);
    });
    const Index width = 5 + static_cast<Index>(shares.size());
    return py::make_tuple(
        scores.sums,
        Doubles({static_cast<Index>(backtest.rows.size()) / width, width}, backtest.rows.data()));
  }

  Doubles forecast(const Integers& keys, const Integers& origins, const Doubles& inputs,
                   const Shares& shares) {
    const Index count = keys.size(), rows = count * idle().settings().horizon;
    require(origins.size() == count && inputs.size() == rows * model.settings().inputs,
            "Each series needs its origin and its inputs.");
    require_shares(shares);
    Doubles made({rows, 1 + static_cast<Index>(shares.size())});
    double* const out = made.mutable_data();
    run([&](const Call& call) {
      model.forecast(keys.data(), origins.data(), count, inputs.data(), shares, out, call.team);
    });
    return made;
  }

  Integers latest(const Integers& keys) {
    Integers periods(keys.size());
    std::transform(
        keys.data(), keys.data() + keys.size(), periods.mutable_data(),
        [&own = idle()](std::int64_t key) { return own.latest(static_cast<series::Key>(key)); });
    return periods;
  }

  // What it holds for these series and periods: a row of [value, inputs] for each.
  Doubles held(const Integers& keys, const Integers& periods) {
    require(keys.size() == periods.size(), "Each period needs its series.");
    const Index width = idle().settings().inputs;
    Doubles rows({static_cast<Index>(keys.size()), 1 + width});
    double* out = rows.mutable_data();
    for (Index i = 0; i < keys.size(); ++i) {
      const auto key = static_cast<series::Key>(keys.data()[i]);
      *out++ = model.values(key).at(periods.data()[i]);
      const series::Timeline& inputs = model.inputs(key);
      for (Index j = 0; j < width; ++j) *out++ = inputs.at(periods.data()[i], j);
    }
    return rows;
  }

  Forecaster model;
};

}  // namespace

void bind_forecaster(py::module_& module) {
  using Self = ForecasterHandle;
  module.attr("OFF_THE_CLOCK") = Frequency::kOff;
  module.attr("NEVER") = Forecaster::kNever;
  module.def("find_frequency", find_frequency);
  module.def("periods_of", periods_of);
  module.def("times_of", times_of);
  module.def("find_seasons", find_seasons);
  py::class_<Self>(module, "Forecaster", py::module_local())
      .def(py::init([](const py::dict& options) {
        return Self(Forecaster(as_settings(as_options(options))));
      }))
      .def_readwrite("threads", &Self::threads)
      .def("copy",
           [](Self& self) { return self.run([&](const Call&) { return Self(self.model); }); })
      .def("learn", &Self::learn)
      .def("forecast", &Self::forecast)
      .def("latest", &Self::latest)
      .def("held", &Self::held)
      .def("first_too_late",
           [](Self& self, const py::tuple& parts) {
             return self.idle().first_too_late(PanelArrays(parts, -1).rows);
           })
      .def("set_offsets",
           [](Self& self, const Matrix& offsets) { self.idle().set_offsets(offsets); })
      .def("lateness", [](Self& self) { return self.idle().lateness(); })
      .def("series_count", [](Self& self) { return self.idle().series_count(); })
      .def("doubles_per_series", [](Self& self) { return self.idle().doubles_per_series(); })
      .def("values_learned", [](Self& self) { return self.idle().values_learned(); })
      .def("varying_inputs", [](Self& self) { return Matrix(self.idle().varying_inputs()); })
      .def("save_state", [](Self& self) { return save_state(self.idle()); })
      .def("load_state",
           [](Self& self, Archive::Fields fields) { load_state(self.idle(), fields); });
}

}  // namespace kforward::bindings
