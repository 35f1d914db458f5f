#include "bindings/learner.hpp"
#include "kforward/stream/panel.hpp"
#include "kforward/stream/rollout.hpp"

namespace kforward::bindings {
namespace {

using stream::StreamModel;

// Rows, months, seconds, and whether those are on the wall clock.
using DelayFields = std::tuple<Index, Index, double, bool>;

Online make_stream(Options options) {
  stream::Settings settings;
  settings.inputs = options.whole("n_inputs");
  settings.codes = options.whole("n_codes");
  settings.time_code = options.whole_or("time_code", -1);
  settings.numbers = options.wholes("number_columns");
  settings.number_codes = options.wholes("number_codes");
  settings.by = options.wholes("by_columns");
  settings.lags = options.wholes("given_lags");
  settings.finds_lags = options.is("lags", "auto");
  settings.classifier = options.flag("classifier");
  settings.robust = !settings.classifier && options.flag("robust");
  settings.seed = options.whole("seed");
  return {std::make_unique<StreamModel>(settings, options.whole("n_outputs"), stream::Delay()),
          false};
}

// The wanted outputs and then, with a level, a regressor's bounds (n × 2). The "baselines" may be
// wanted last, and then come last. `work` takes the outputs, the call and the band.
template <class Work>
py::list with_band(Handle& self, Index rows, Names wanted, std::optional<double> level,
                   const Work& work) {
  const bool has_baselines = !wanted.empty() && wanted.back() == "baselines";
  if (has_baselines) wanted.pop_back();
  Outputs outputs;
  py::list arrays = allocate(self.idle(), rows, wanted, outputs);
  stream::BandOutput band;
  if (level) {
    require(!self.learner.classifies() && *level > 0 && *level < 1, "There is no such interval.");
    Doubles bounds({rows, Index{2}});
    band = {*level, bounds.mutable_data()};
    arrays.append(bounds);
  }
  if (has_baselines) {
    Doubles baselines({rows, Index{2}});
    band.baselines = baselines.mutable_data();
    arrays.append(baselines);
  }
  self.run([&](const Call& call) { work(outputs, call, band); });
  return arrays;
}

// A rollout on a copy of the model, which may so go on learning.
struct OwnRollout {
  explicit OwnRollout(HandleOf<StreamModel>& source) : model(source.idle()), rollout(model.own()) {}
  OwnRollout(const OwnRollout&) = delete;

  HandleOf<StreamModel> model;
  stream::Rollout rollout;
};

}  // namespace

void bind_stream(py::module_& module) {
  using Self = HandleOf<StreamModel>;
  using Level = std::optional<double>;
  module.def("most_rows_in_place", stream::most_rows_in_place);
  module.def("completing_columns", [](const Matrix& codes, const Selection& known) {
    require(stream::all_within(known, 0, codes.cols() - 1), "There is no such column.");
    return stream::completing_columns(codes, known, stream::discrete_columns(codes, 0, known));
  });
  bind_learner<StreamModel>(module, "StreamModel", make_stream)
      .def("advance",
           [](Self& self, py::handle x, py::handle y, std::optional<Doubles> weights,
              const Names& wanted, Level level) {
             const Labelled data(self.idle(), x, y, std::move(weights));
             return with_band(self, data.rows.rows(), wanted, level,
                              [&](const auto&... rest) { self.own().learn(data.stream, rest...); });
           })
      .def("fit_block",
           [](Self& self, py::handle x, py::handle y, std::optional<Doubles> weights, Index later) {
             const Labelled data(self.idle(), x, y, std::move(weights));
             self.run([&](const Call& call) { self.own().fit_block(data.stream, later, call); });
           })
      .def("forecast",
           [](Self& self, py::handle x, const Names& wanted, Level level) {
             const Rows rows = as_rows(x, self.idle().features());
             return with_band(self, rows.rows(), wanted, level,
                              [&](const auto&... rest) { self.own().predict(rows, rest...); });
           })
      .def("learn_pending",
           [](Self& self) { self.run([&](const Call& call) { self.own().learn_pending(call); }); })
      .def("pending", [](Self& self) { return self.idle_own().pending(); })
      .def("delay",
           [](Self& self) {
             const stream::Delay& own = self.idle_own().delay();
             return DelayFields{own.rows, own.months, own.seconds, own.by_wall};
           })
      .def("set_delay",
           [](Self& self, Index rows, Index months, double seconds, bool by_wall) {
             self.idle_own().set_delay({rows, months, seconds, by_wall});
           })
      .def("set_targets", [](Self& self, Index count) { self.idle_own().set_targets(count); });
  py::class_<OwnRollout>(module, "Rollout", py::module_local())
      .def(py::init<Self&>())
      .def("forecast", [](OwnRollout& self, py::handle x, const Names& wanted, Level level) {
        const Rows rows = as_rows(x, self.model.idle().features());
        return with_band(self.model, rows.rows(), wanted, level,
                         [&](const auto&... rest) { self.rollout.predict(rows, rest...); });
      });
}

}  // namespace kforward::bindings
