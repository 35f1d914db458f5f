// The one binding of every learner. `Online` is the Python base class, with all that every learner
// offers. Each kind of model is a subclass, which reads its options and adds what it
// alone can do.
#pragma once

#include "bindings/handle.hpp"

namespace kforward::bindings {

// Keeps a call's arrays alive and checks that they agree.
struct Labelled {
  Labelled(const Online& learner, py::handle x, py::handle y, std::optional<Doubles> w);
  Labelled(const Labelled&) = delete;

  Integers codes;
  Rows rows;
  Rows targets;
  std::optional<Doubles> weights;
  Stream stream;
};

using Names = std::vector<std::string>;

// The arrays that are asked for by name, in that order.
py::list allocate(const Online& learner, Index rows, const Names& wanted, Outputs& outputs);
// The functions that predict, learn and detail a single row; see quick_rows.cpp. Earlier ones
// decline every row from now on.
py::tuple quick_functions(const py::object& owner);

template <class Kind>
struct HandleOf : Handle {
  using Handle::Handle;

  // The model itself. Outside run(), call idle_own().
  Kind& own() { return static_cast<Kind&>(learner.learner()); }
  Kind& idle_own() { return static_cast<Kind&>(idle().learner()); }
};

template <class Kind>
py::class_<HandleOf<Kind>, Handle> bind_learner(py::module_& module, const char* name,
                                                Online (*make)(Options)) {
  using Self = HandleOf<Kind>;
  return py::class_<Self, Handle>(module, name, py::module_local())
      .def(py::init([make](const py::dict& options) { return Self(make(as_options(options))); }))
      // Without the GIL, or a large model's copy would hold up the threads that serve from another.
      .def("copy",
           [](Self& self) { return self.run([&](const Call&) { return Self(self.learner); }); });
}

void bind_bytes(py::module_& module);
void bind_forecaster(py::module_& module);
void bind_learner_base(py::module_& module);
void bind_model(py::module_& module);
void bind_rolling(py::module_& module);
void bind_sparse_gp(py::module_& module);
void bind_stream(py::module_& module);

}  // namespace kforward::bindings
