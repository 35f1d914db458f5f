// The one binding of every learner. A learner is copyable, is made from Options, and has:
//
//   fit, learn, predict, configure, describe, archive      the work
//   features, targets, head_count, classifies, rows_seen   its shape
//   learns_row_quickly, predicts_row_quickly               whether a row may keep the GIL
#pragma once

#include "bindings/arrays.hpp"
#include "bindings/handle.hpp"
#include "bindings/quick_rows.hpp"

namespace kforward::bindings {

// Keeps a call's arrays alive and checks that they agree.
struct Labelled {
  template <class Learner>
  Labelled(const Learner& learner, py::handle x, py::handle y, std::optional<Doubles> w)
      : codes(learner.classifies() ? y.cast<Integers>() : Integers()),
        rows(as_rows(x, learner.features())),
        targets(learner.classifies() ? as_one_hot(codes, learner.targets())
                                     : as_rows(y, learner.targets())),
        weights(std::move(w)),
        stream{rows, targets, weights ? weights->data() : nullptr} {
    require(targets.rows() == rows.rows() && (!weights || weights->size() == rows.rows()),
            "Rows, targets and weights differ in length.");
  }
  Labelled(const Labelled&) = delete;

  Integers codes;
  Rows rows;
  Rows targets;
  std::optional<Doubles> weights;
  Stream stream;
};

using Names = std::vector<std::string>;

// The arrays that are asked for by name, in that order.
template <class Learner>
py::list allocate(const Learner& learner, Index rows, const Names& wanted, Outputs& outputs) {
  py::list arrays;
  const auto add = [&](auto*& destination, auto array) {
    require(!destination, "An output is asked for twice.");
    destination = array.mutable_data();
    arrays.append(array);
  };
  for (const std::string& name : wanted) {
    if (name == "values") {
      add(outputs.values, Doubles({rows, learner.targets()}));
    } else if (name == "deviations" && outputs.values) {
      add(outputs.deviations, Doubles({rows, learner.targets()}));
    } else if (name == "ks") {
      add(outputs.ks, Doubles({rows, learner.head_count()}));
    } else {
      require(name == "labels" && learner.classifies(), "This model has no such output.");
      add(outputs.labels, Integers(rows));
    }
  }
  return arrays;
}

template <class Learner>
void fit(Handle<Learner>& self, py::handle x, py::handle y, std::optional<Doubles> weights,
         const py::object& watch) {
  const Labelled data(self.idle(), x, y, std::move(weights));
  require(data.rows.rows() > 0, "There are no rows.");
  const Watcher watcher = [&](Index done, Index total) {
    const py::gil_scoped_acquire acquire;
    self.busy = false;  // The model is whole at these moments, so the watcher may predict.
    watch(done, total);
    self.busy = true;
  };
  const bool watched = !watch.is_none();
  self.run([&](const Call& call) {
    self.learner.fit(data.stream, {call.team, watched ? watcher : nullptr});
  });
}

template <class Learner>
py::list learn(Handle<Learner>& self, py::handle x, py::handle y, std::optional<Doubles> weights,
               const Names& wanted) {
  const Labelled data(self.idle(), x, y, std::move(weights));
  require(data.rows.rows() > 0, "There are no rows.");
  Outputs outputs;
  py::list arrays = allocate(self.learner, data.rows.rows(), wanted, outputs);
  self.run([&](const Call& call) { self.learner.learn(data.stream, outputs, call); });
  return arrays;
}

template <class Learner>
py::list predict(Handle<Learner>& self, py::handle x, const Names& wanted, bool own_lookahead,
                 py::handle lookahead, bool probabilities, bool noisy) {
  const Rows rows = as_rows(x, self.idle().features());
  const std::optional<Rows> batch = optional_rows(lookahead, rows.cols());
  Outputs outputs;
  py::list arrays = allocate(self.learner, rows.rows(), wanted, outputs);
  require(!outputs.ks && outputs.any(), "A prediction has values or labels, and no k.");
  const Query query{own_lookahead, batch ? &*batch : nullptr, probabilities, noisy};
  self.run([&](const Call& call) { self.learner.predict(rows, query, outputs, call); });
  return arrays;
}

template <class Learner>
py::dict save_state(Handle<Learner>& self) {
  Archive::Fields fields;
  self.idle().archive(Archive(fields, Archive::Mode::kSave));
  py::dict state;
  for (auto& [name, value] : fields) state[py::str(name)] = py::cast(std::move(value));
  return state;
}

template <class Learner>
void load_state(Handle<Learner>& self, Archive::Fields fields) {
  const Archive archive(fields, Archive::Mode::kLoad);
  self.idle().archive(archive);
  archive.require_all_read();
}

// A learner with typed settings specialises these two.
template <class Learner>
Learner make_learner(Options options) {
  return Learner(options);
}

template <class Learner>
void configure_learner(Learner& learner, Options& options, const Call& call) {
  learner.configure(options, call);
}

// Returns the class, to which a learner may add what it alone can do.
template <class Learner>
py::class_<Handle<Learner>> bind_learner(py::module_& module, const char* name) {
  using Self = Handle<Learner>;
  return py::class_<Self>(module, name, py::module_local())
      .def(py::init(
          [](const py::dict& options) { return Self(make_learner<Learner>(as_options(options))); }))
      .def_readwrite("threads", &Self::threads)
      .def_readwrite("quick", &Self::quick)
      .def_readwrite("quick_until", &Self::quick_until)
      // Without the GIL, or a large model's copy would hold up the threads that serve from another.
      .def("copy",
           [](Self& self) { return self.run([&](const Call&) { return Self(self.learner); }); })
      .def("fit", fit<Learner>)
      .def("learn", learn<Learner>)
      .def("predict", predict<Learner>, py::arg("rows"), py::arg("wanted"), py::kw_only(),
           py::arg("own_lookahead") = true, py::arg("lookahead") = py::none(),
           py::arg("probabilities") = false, py::arg("noisy") = true)
      .def("quick_functions", quick_functions<Learner>)
      .def("configure",
           [](Self& self, const py::dict& values) {
             Options options = as_options(values);
             self.run([&](const Call& call) { configure_learner(self.learner, options, call); });
           })
      .def("describe",
           [](Self& self, const std::string& what) {
             return self.run([&](const Call& call) { return self.learner.describe(what, call); });
           })
      .def("save_state", save_state<Learner>)
      .def("load_state", load_state<Learner>)
      .def("output_count", [](Self& self) { return self.idle().targets(); })
      .def("rows_seen", [](Self& self) { return self.idle().rows_seen(); });
}

void bind_bytes(py::module_& module);
void bind_model(py::module_& module);
void bind_rolling(py::module_& module);
void bind_sparse_gp(py::module_& module);

}  // namespace kforward::bindings
