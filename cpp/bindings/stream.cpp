#include "bindings/learner.hpp"
#include "kforward/stream/rollout.hpp"

namespace kforward::bindings {
namespace {

using stream::StreamModel;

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
  return {
      std::make_unique<StreamModel>(settings, options.whole("n_outputs"), options.whole("delay")),
      false};
}

// The wanted outputs and then, with a level, a regressor's bounds (n × 2). `work` takes the
// outputs, the call and the band.
template <class Work>
py::list with_band(Handle& self, Index rows, const Names& wanted, std::optional<double> level,
                   const Work& work) {
  Outputs outputs;
  py::list arrays = allocate(self.idle(), rows, wanted, outputs);
  stream::BandOutput band;
  if (level) {
    require(!self.learner.classifies() && *level > 0 && *level < 1, "There is no such interval.");
    Doubles bounds({rows, Index{2}});
    band = {*level, bounds.mutable_data()};
    arrays.append(bounds);
  }
  self.run([&](const Call& call) { work(outputs, call, band); });
  return arrays;
}

// A rollout on a copy of the model, which may so go on learning.
struct OwnRollout {
  explicit OwnRollout(HandleOf<StreamModel>& source)
      : model(source.idle()), rollout(model.own(), true) {}
  OwnRollout(const OwnRollout&) = delete;

  HandleOf<StreamModel> model;
  stream::Rollout rollout;
};

}  // namespace

void bind_stream(py::module_& module) {
  using Self = HandleOf<StreamModel>;
  using Level = std::optional<double>;
  module.attr("MOST_ROWS_IN_PLACE") = stream::kMostRowsInPlace;
  bind_learner<StreamModel>(module, "StreamModel", make_stream)
      .def("advance",
           [](Self& self, py::handle x, py::handle y, std::optional<Doubles> weights,
              const Names& wanted, Level level) {
             const Labelled data(self.idle(), x, y, std::move(weights));
             return with_band(self, data.rows.rows(), wanted, level,
                              [&](const auto&... rest) { self.own().learn(data.stream, rest...); });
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
      .def("delay", [](Self& self) { return self.idle_own().delay(); })
      .def("set_delay", [](Self& self, Index delay) { self.idle_own().set_delay(delay); })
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
