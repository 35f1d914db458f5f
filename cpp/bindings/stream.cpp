#include "bindings/learner.hpp"
#include "kforward/stream/outlook.hpp"

namespace kforward::bindings {
namespace {

using stream::Forecaster;

// The wanted outputs and then, with a level, a regressor's bounds (n × 2). `work` takes the
// outputs, the call and the band.
template <class Work>
py::list with_band(Handle<Forecaster>& self, Index rows, const Names& wanted,
                   std::optional<double> level, const Work& work) {
  Outputs outputs;
  py::list arrays = allocate(self.idle(), rows, wanted, outputs);
  stream::Band band;
  if (level) {
    require(!self.learner.classifies() && *level > 0 && *level < 1, "There is no such interval.");
    Doubles bounds({rows, Index{2}});
    band = {*level, bounds.mutable_data()};
    arrays.append(bounds);
  }
  self.run([&](const Call& call) { work(outputs, call, band); });
  return arrays;
}

// An outlook on a copy of the model, which may so go on learning.
struct OwnOutlook {
  explicit OwnOutlook(Handle<Forecaster>& source)
      : model(source.idle()), outlook(model.learner, true) {}
  OwnOutlook(const OwnOutlook&) = delete;

  Handle<Forecaster> model;
  stream::Outlook outlook;
};

}  // namespace

void bind_stream(py::module_& module) {
  using Self = Handle<Forecaster>;
  using Level = std::optional<double>;
  module.attr("MOST_ROWS_IN_PLACE") = stream::kMostRowsInPlace;
  bind_learner<Forecaster>(module, "Forecaster")
      .def("advance",
           [](Self& self, py::handle x, py::handle y, std::optional<Doubles> weights,
              const Names& wanted, Level level) {
             const Labelled data(self.idle(), x, y, std::move(weights));
             return with_band(self, data.rows.rows(), wanted, level, [&](const auto&... rest) {
               self.learner.learn(data.stream, rest...);
             });
           })
      .def("forecast",
           [](Self& self, py::handle x, const Names& wanted, Level level) {
             const Rows rows = as_rows(x, self.idle().features());
             return with_band(self, rows.rows(), wanted, level, [&](const auto&... rest) {
               self.learner.predict(rows, {}, rest...);
             });
           })
      .def(
          "learn_pending",
          [](Self& self) { self.run([&](const Call& call) { self.learner.learn_pending(call); }); })
      .def("pending", [](Self& self) { return self.idle().pending(); })
      .def("delay", [](Self& self) { return self.idle().delay(); })
      .def("set_delay", [](Self& self, Index delay) { self.idle().set_delay(delay); })
      .def("set_targets", [](Self& self, Index count) { self.idle().set_targets(count); });
  py::class_<OwnOutlook>(module, "Outlook", py::module_local())
      .def(py::init<Self&>())
      .def("forecast", [](OwnOutlook& self, py::handle x, const Names& wanted, Level level) {
        const Rows rows = as_rows(x, self.model.idle().features());
        return with_band(self.model, rows.rows(), wanted, level,
                         [&](const auto&... rest) { self.outlook.predict(rows, rest...); });
      });
}

}  // namespace kforward::bindings
