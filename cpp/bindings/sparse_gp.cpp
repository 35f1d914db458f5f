#include "bindings/learner.hpp"
#include "kforward/gp/regressor.hpp"

namespace kforward::bindings {

void bind_sparse_gp(py::module_& module) {
  using Self = HandleOf<gp::Regressor>;
  const auto make = [](Options options) {
    return Online(std::make_unique<gp::Regressor>(options), options.number_or("robust", 0) != 0);
  };
  bind_learner<gp::Regressor>(module, "SparseGp", make)
      .def("configure",
           [](Self& self, const py::dict& values) {
             const Options options = as_options(values);
             self.run([&](const Call&) { self.own().configure(options); });
           })
      .def("bound", [](Self& self, py::handle x, py::handle y, std::optional<Doubles> weights) {
        const Labelled data(self.idle(), x, y, std::move(weights));
        return self.run([&](const Call& call) { return self.own().bound(data.stream, call); });
      });
}

}  // namespace kforward::bindings
