#include "kforward/network/model.hpp"

#include "bindings/online.hpp"
#include "kforward/stats/outliers.hpp"

namespace kforward::bindings {
namespace {

Matrix dense(py::handle object) {
  const Rows rows = as_rows(object);
  Matrix values(rows.rows(), rows.cols());
  rows.read(0, values);
  return values;
}

}  // namespace

void bind_model(py::module_& module) {
  module.def("ridge_states", [](double forgetting, Index features) {
    return Grid(forgetting, features).states.size();
  });
  module.def("without_accidents", [](py::handle x) { return without_outliers(dense(x)); });
  module.def("estimate_scale", [](py::handle x) {
    const Matrix sample = dense(x);
    const InputScale scale =
        InputScale::estimate(sample, Vector::Ones(sample.rows()).eval().data());
    return std::make_pair(scale.centre, scale.scale);
  });

  using Self = Handle<Online<Model>>;
  bind_online<Model>(module, "Model")
      .def("merge",
           [](Self& self, Self& other) {
             const Claim claim(other.busy);
             self.run([&](const Call& call) { self.learner.merge(other.learner, call.team); });
           })
      .def("share_layers",
           [](Self& self, Self& other) {
             const Claim claim(other.busy);
             self.run(
                 [&](const Call& call) { self.learner.share_layers(other.learner, call.team); });
           })
      .def("unlearn",
           [](Self& self, py::handle x, py::handle y, std::optional<Doubles> weights) {
             const Labelled data(self.idle(), x, y, std::move(weights));
             return self.run(
                 [&](const Call& call) { return self.learner.unlearn(data.stream, call); });
           })
      .def("learning_rate",
           [](Self& self, std::size_t head, py::handle lookahead) {
             const std::optional<Rows> batch = optional_rows(lookahead, self.idle().features());
             return self.run([&](const Call& call) {
               return self.learner.learning_rate(head, batch ? &*batch : nullptr, call.team);
             });
           })
      .def("add_features",
           [](Self& self, Index count) {
             self.run([&](const Call& call) { self.learner.add_features(count, call.team); });
           })
      .def("select_targets",
           [](Self& self, const Selection& selection) {
             self.run([&](const Call&) { self.learner.select_targets(selection); });
           })
      .def("warming_up", [](Self& self) { return self.idle().warming_up(); });
}

}  // namespace kforward::bindings
