#include "bindings/learner.hpp"

namespace kforward::bindings {

Labelled::Labelled(const Online& learner, py::handle x, py::handle y, std::optional<Doubles> w)
    : codes(learner.classifies() ? y.cast<Integers>() : Integers()),
      rows(as_rows(x, learner.features())),
      targets(learner.classifies() ? as_one_hot(codes, learner.targets())
                                   : as_rows(y, learner.targets())),
      weights(std::move(w)),
      stream{rows, targets, weights ? weights->data() : nullptr} {
  require(targets.rows() == rows.rows() && (!weights || weights->size() == rows.rows()),
          "Rows, targets and weights differ in length.");
}

py::list allocate(const Online& learner, Index rows, const Names& wanted, Outputs& outputs) {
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

namespace {

void fit(Handle& self, py::handle x, py::handle y, std::optional<Doubles> weights,
         const py::object& watch) {
  const Labelled data(self.idle(), x, y, std::move(weights));
  require(data.rows.rows() > 0, "There are no rows.");
  const Watcher watcher = [&](Index done, Index total) {
    with_gil([&] {
      self.busy = false;  // The model is whole at these moments, so the watcher may predict.
      watch(done, total);
      self.busy = true;
    });
  };
  const bool watched = !watch.is_none();
  self.run([&](const Call& call) {
    self.learner.fit(data.stream, {call.team, watched ? watcher : nullptr});
  });
}

py::list learn(Handle& self, py::handle x, py::handle y, std::optional<Doubles> weights,
               const Names& wanted) {
  const Labelled data(self.idle(), x, y, std::move(weights));
  require(data.rows.rows() > 0, "There are no rows.");
  Outputs outputs;
  py::list arrays = allocate(self.learner, data.rows.rows(), wanted, outputs);
  self.run([&](const Call& call) { self.learner.learn(data.stream, outputs, call); });
  return arrays;
}

// `places` are those of the labelled rows, and then of the unlabelled ones, among `length` rows.
py::list prequential(Handle& self, py::handle x, py::handle y, std::optional<Doubles> weights,
                     const Names& wanted, Index delay, Index length,
                     const std::optional<Integers>& places, py::handle without_labels,
                     bool probabilities) {
  const Labelled data(self.idle(), x, y, std::move(weights));
  const std::optional<Rows> unlabelled = optional_rows(without_labels, data.rows.cols());
  const Index labelled = data.rows.rows(), rows = labelled + (unlabelled ? unlabelled->rows() : 0);
  const std::int64_t* at = places ? places->data() : nullptr;
  bool valid = delay >= 0 && delay <= Archive::kLargestCount && length <= Archive::kLargestCount &&
               (places ? places->size() == rows && length >= rows : length == rows && !unlabelled);
  for (Index i = 0; valid && at && i < rows; ++i) {
    valid = at[i] < length && at[i] > (i == 0 || i == labelled ? -1 : at[i - 1]);
  }
  require(valid, "The delay or the places are out of range.");
  Outputs outputs;
  py::list arrays = allocate(self.learner, rows, wanted, outputs);
  const Timing timing{delay, length, at, unlabelled ? &*unlabelled : nullptr,
                      at ? at + labelled : nullptr};
  self.run([&](const Call& call) {
    self.learner.prequential(data.stream, timing, {true, nullptr, probabilities}, outputs, call);
  });
  return arrays;
}

// None if rows that are not `checked` need to be.
py::object predict(Handle& self, py::handle x, const Names& wanted, bool own_lookahead,
                   py::handle lookahead, bool probabilities, bool noisy, bool checked) {
  const Rows rows = as_rows(x, self.idle().features());
  const std::optional<Rows> batch = optional_rows(lookahead, rows.cols());
  Outputs outputs;
  py::list arrays = allocate(self.learner, rows.rows(), wanted, outputs);
  require(!outputs.ks && outputs.any(), "A prediction has values or labels, and no k.");
  const Query query{own_lookahead, batch ? &*batch : nullptr, probabilities, noisy, checked};
  try {
    self.run([&](const Call& call) { self.learner.predict(rows, query, outputs, call); });
  } catch (const UncheckedValue&) {
    return py::none();
  }
  return std::move(arrays);
}

}  // namespace

void bind_learner_base(py::module_& module) {
  py::class_<Handle>(module, "Online", py::module_local())
      .def_readwrite("threads", &Handle::threads)
      .def_readwrite("quick", &Handle::quick)
      .def_readwrite("names", &Handle::names)
      .def("fit", fit)
      .def("learn", learn)
      .def("prequential", prequential)
      .def("learn_pending",
           [](Handle& self) {
             self.run([&](const Call& call) { self.learner.learn_pending(call); });
           })
      .def("add_features",
           [](Handle& self, Index count) {
             self.run([&](const Call& call) { self.learner.add_features(count, call.team); });
           })
      .def("pending", [](Handle& self) { return self.idle().pending(); })
      .def("predict", predict, py::arg("rows"), py::arg("wanted"), py::kw_only(),
           py::arg("own_lookahead") = true, py::arg("lookahead") = py::none(),
           py::arg("probabilities") = false, py::arg("noisy") = true, py::arg("checked") = true)
      .def("quick_functions", quick_functions)
      .def("describe",
           [](Handle& self, const std::string& what) {
             return self.run([&](const Call& call) { return self.learner.describe(what, call); });
           })
      .def("save_state", [](Handle& self) { return save_state(self.idle()); })
      .def("load_state",
           [](Handle& self, Archive::Fields fields) { load_state(self.idle(), fields); })
      .def("output_count", [](Handle& self) { return self.idle().targets(); })
      .def("rows_seen", [](Handle& self) { return self.idle().rows_seen(); });
}

}  // namespace kforward::bindings
