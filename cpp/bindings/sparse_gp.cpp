#include "bindings/online.hpp"
#include "kforward/gp/regressor.hpp"

namespace kforward::bindings {

void bind_sparse_gp(py::module_& module) {
  bind_online<gp::Regressor>(module, "SparseGp")
      .def("bound", [](Handle<Online<gp::Regressor>>& self, py::handle x, py::handle y,
                       std::optional<Doubles> weights) {
        const Labelled data(self.idle(), x, y, std::move(weights));
        return self.run([&](const Call& call) { return self.learner.bound(data.stream, call); });
      });
}

}  // namespace kforward::bindings
