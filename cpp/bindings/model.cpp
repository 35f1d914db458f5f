#include "kforward/network/model.hpp"

#include "bindings/common.hpp"

namespace kforward::bindings {
namespace {

using Poll = std::function<void()>;

// Single rows keep the GIL, unless they take longer than handing it over does.
constexpr Index kWidestQuickRow = 512;

struct Handle {
  explicit Handle(Model initial) : model(std::move(initial)) {}

  template <class Work>
  auto run(const Work& work) {
    return without_gil(busy, threads,
                       [&](Team& team, const Poll& poll) { return work(Call{team, poll}); });
  }

  // A view for short reads that hold the GIL.
  const Model& idle() {
    const Claim claim(busy);
    return model;
  }

  bool takes_quick_rows() const {
    return quick && !busy && model.heads().front().width() <= kWidestQuickRow;
  }

  Model model;
  int threads = 1;
  bool busy = false;
  bool quick = true;  // False while a copy is about to replace this model.
  Scratch row, target;
};

ModelSettings as_settings(const py::dict& values) {
  static const std::map<std::string, KRule> rules{{"fixed", KRule::kFixed},
                                                  {"auto", KRule::kAuto},
                                                  {"bayes", KRule::kBayes},
                                                  {"bayes-shared", KRule::kBayesShared}};
  const auto read = [&](const char* name, auto& field) {
    field = values[name].cast<std::decay_t<decltype(field)>>();
  };
  ModelSettings settings;
  HeadSettings& head = settings.head;
  head.rule = rules.at(values["rule"].cast<std::string>());
  read("alpha", head.alpha);
  read("choose_alpha", head.choose_alpha);
  read("seed_alpha", head.seed_alpha);
  read("least_alpha", head.least_alpha);
  read("alpha_share", head.alpha_share);
  read("k", head.k);
  read("bayes_scale", head.bayes_scale);
  read("bayes_jitter", head.bayes_jitter);
  read("forgetting", head.forgetting);
  read("intercept", head.intercept);
  read("woodbury", head.woodbury);
  head.precision = values["single"].cast<bool>() ? Precision::kSingle : Precision::kDouble;
  read("batch_size", settings.batch_size);
  read("classifier", settings.classifier);
  read("softmax", settings.softmax);
  return settings;
}

Handle make_network(const py::dict& settings, Index targets, std::vector<Matrix> weights,
                    const std::string& activation, RowVector centre, RowVector scale,
                    Index warmup) {
  static const std::map<std::string, Activation> activations{
      {"relu", Activation::kRelu},       {"tanh", Activation::kTanh},
      {"sigmoid", Activation::kSigmoid}, {"selu", Activation::kSelu},
      {"cosine", Activation::kCosine},   {"square", Activation::kSquare}};
  require(!weights.empty() && centre.size() == scale.size() && warmup >= 0,
          "The layers, the input scale and the warm-up do not fit together.");
  const ModelSettings parsed = as_settings(settings);
  RandomLayers layers(std::move(weights), activations.at(activation), centre.size(),
                      parsed.head.precision);
  return Handle(
      Model(parsed, targets, std::move(layers), {std::move(centre), std::move(scale)}, warmup));
}

// Keeps a call's arrays alive and checks that they agree.
struct StreamArguments {
  StreamArguments(const Model& model, py::handle x, py::handle y, std::optional<Doubles> w)
      : codes(model.settings().classifier ? y.cast<Integers>() : Integers()),
        rows(as_rows(x, model.features())),
        targets(model.settings().classifier ? as_one_hot(codes, model.targets())
                                            : as_rows(y, model.targets())),
        weights(std::move(w)) {
    require(rows.rows() > 0 && targets.rows() == rows.rows() &&
                (!weights || weights->size() == rows.rows()),
            "Rows, targets and weights differ in length.");
  }

  Stream stream() const { return {rows, targets, weights ? weights->data() : nullptr}; }

  Integers codes;
  Rows rows;
  Rows targets;
  std::optional<Doubles> weights;
};

// Allocates the outputs that are asked for by name, and returns them by name.
py::dict allocate(const Model& model, Index rows, const std::vector<std::string>& wanted,
                  Outputs& outputs) {
  py::dict arrays;
  for (const std::string& name : wanted) {
    if (name == "labels") {
      require(model.settings().classifier, "Only a classifier has labels.");
      Integers labels(rows);
      outputs.labels = labels.mutable_data();
      arrays["labels"] = labels;
      continue;
    }
    Doubles array(
        {rows, name == "ks" ? static_cast<Index>(model.heads().size()) : model.targets()});
    (name == "ks"           ? outputs.ks
     : name == "deviations" ? outputs.deviations
                            : outputs.values) = array.mutable_data();
    arrays[py::str(name)] = array;
  }
  return arrays;
}

py::dict learn(Handle& self, py::handle x, py::handle y, std::optional<Doubles> weights,
               const std::vector<std::string>& wanted, bool all_at_once) {
  const StreamArguments arguments(self.idle(), x, y, std::move(weights));
  const Stream stream = arguments.stream();
  Outputs outputs;
  py::dict arrays = allocate(self.model, stream.rows.rows(), wanted, outputs);
  self.run([&](const Call& call) { self.model.learn(stream, outputs, all_at_once, call); });
  return arrays;
}

std::optional<Rows> optional_rows(py::handle object, Index width) {
  if (object.is_none()) return std::nullopt;
  const Rows rows = as_rows(object, width);
  require(rows.rows() > 0, "The look-ahead batch is empty.");
  return rows;
}

py::dict predict(Handle& self, py::handle x, bool own_lookahead, py::handle lookahead,
                 const std::vector<std::string>& wanted) {
  const Model& model = self.idle();
  const Rows rows = as_rows(x, model.features());
  const std::optional<Rows> batch = optional_rows(lookahead, model.features());
  Outputs outputs;
  py::dict arrays = allocate(model, rows.rows(), wanted, outputs);
  const Query query{own_lookahead, batch ? &*batch : nullptr, arrays.contains("probabilities")};
  self.run([&](const Call& call) { model.predict(rows, query, outputs, call); });
  return arrays;
}

// The quick path. Anything unusual returns None or False, and Python then takes its time.
py::object predict_row(Handle& self, py::handle x) {
  const Model& model = self.model;
  if (!self.takes_quick_rows()) return py::none();
  double* row = self.row.vector(model.features()).data();
  if (!read_row(x, model.features(), row)) return py::none();
  Team team;
  std::int64_t label = -1;
  double* values = self.target.vector(model.targets()).data();
  model.predict(Rows(1, model.features(), row), {},
                {values, model.settings().classifier ? &label : nullptr}, {team, nullptr});
  if (model.settings().classifier) return py::int_(label);
  if (model.targets() == 1) return py::float_(values[0]);
  return Doubles(model.targets(), values);
}

bool learn_row(Handle& self, py::handle x, py::handle y, py::handle sample_weight) {
  Model& model = self.model;
  if (!self.takes_quick_rows()) return false;
  double* row = self.row.vector(model.features()).data();
  VectorMap target = self.target.vector(model.targets());
  double weight = 0;
  double number = 0;
  if (!read_row(x, model.features(), row) || !read_number(sample_weight, weight) ||
      !(weight > 0 && weight <= 1e50)) {
    return false;
  }
  if (model.settings().classifier) {
    if (!read_number(y, number) || number < 0 || number >= static_cast<double>(target.size())) {
      return false;
    }
    target.setUnit(static_cast<Index>(number));
  } else if (!(target.size() == 1 ? read_number(y, target[0])
                                  : read_row(y, target.size(), target.data()))) {
    return false;
  }
  Team team;
  model.learn({Rows(1, model.features(), row), Rows(1, target.size(), target.data()), &weight}, {},
              false, {team, nullptr});
  return true;
}

// pybind11's dispatch costs as much as a narrow row does, so these two are plain CPython functions
// bound to a capsule that holds the model.
template <class Body>
PyObject* quick_call(PyObject* capsule, const Body& body) {
  try {
    return body(*static_cast<Handle*>(PyCapsule_GetPointer(capsule, nullptr))).release().ptr();
  } catch (...) {
    py::detail::try_translate_exceptions();
    return nullptr;
  }
}

PyObject* quick_predict(PyObject* capsule, PyObject* x) {
  return quick_call(capsule, [&](Handle& self) { return predict_row(self, x); });
}

PyObject* quick_learn(PyObject* capsule, PyObject* const* arguments, Py_ssize_t count) {
  return quick_call(capsule, [&](Handle& self) {
    require(count == 3, "Expected a row, a target and a weight.");
    return py::bool_(learn_row(self, arguments[0], arguments[1], arguments[2]));
  });
}

py::tuple quick_functions(const py::object& owner) {
  static PyMethodDef definitions[] = {
      {"predict_row", quick_predict, METH_O, nullptr},
      {"learn_row", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(quick_learn)),
       METH_FASTCALL, nullptr}};
  const auto capsule = py::reinterpret_steal<py::object>(PyCapsule_New(
      owner.cast<Handle*>(), nullptr,
      [](PyObject* dying) { Py_XDECREF(static_cast<PyObject*>(PyCapsule_GetContext(dying))); }));
  if (!capsule) throw py::error_already_set();
  PyCapsule_SetContext(capsule.ptr(), owner.inc_ref().ptr());
  const auto bind = [&](PyMethodDef& definition) {
    return py::reinterpret_steal<py::object>(PyCFunction_New(&definition, capsule.ptr()));
  };
  return py::make_tuple(bind(definitions[0]), bind(definitions[1]));
}

template <class Read>
auto per_head(Read read) {
  return [read](Handle& self) {
    std::vector<double> values;
    for (const Head& head : self.idle().heads()) values.push_back(read(head));
    return values;
  };
}

}  // namespace

void bind_model(py::module_& module) {
  module.def("ridge_states", [](double forgetting, Index features) {
    return ridge_variants(forgetting, features).size();
  });
  module.def("estimate_scale", [](py::handle x) {
    const Rows rows = as_rows(x);
    Matrix sample(rows.rows(), rows.cols());
    rows.read(0, sample);
    const InputScale scale = InputScale::estimate(sample, Vector::Ones(rows.rows()).eval().data());
    return std::make_pair(scale.centre, scale.scale);
  });

  py::class_<Handle>(module, "Model", py::module_local())
      .def_static(
          "linear",
          [](const py::dict& settings, Index features, Index targets, std::optional<Matrix> prior) {
            return Handle(
                Model(as_settings(settings), features, targets, prior.value_or(Matrix())));
          })
      .def_static("network", make_network)
      .def_readwrite("threads", &Handle::threads)
      .def_readwrite("quick", &Handle::quick)
      .def("copy", [](Handle& self) { return Handle(self.idle()); })
      .def("learn", learn)
      .def("predict", predict)
      .def("quick_functions", quick_functions)
      .def("configure",
           [](Handle& self, const py::dict& values) {
             const ModelSettings settings = as_settings(values);
             self.run([&](const Call& call) { self.model.configure(settings, call.team); });
           })
      .def("merge",
           [](Handle& self, Handle& other) {
             const Claim claim(other.busy);
             self.run([&](const Call& call) { self.model.merge(other.model, call.team); });
           })
      .def("unlearn",
           [](Handle& self, py::handle x, py::handle y, std::optional<Doubles> weights) {
             const StreamArguments arguments(self.idle(), x, y, std::move(weights));
             const Stream stream = arguments.stream();
             return self.run([&](const Call& call) { return self.model.unlearn(stream, call); });
           })
      .def("add_features",
           [](Handle& self, Index count) {
             const Claim claim(self.busy);
             self.model.add_features(count);
           })
      .def("select_targets",
           [](Handle& self, const Selection& selection) {
             const Claim claim(self.busy);
             self.model.select_targets(selection);
           })
      .def("coefficients",
           [](Handle& self, std::size_t head) {
             return self.run(
                 [&](const Call& call) { return self.model.coefficients(head, call.team); });
           })
      .def("learning_rate",
           [](Handle& self, std::size_t head, py::handle lookahead) {
             const std::optional<Rows> batch = optional_rows(lookahead, self.idle().features());
             return self.run([&](const Call& call) {
               return self.model.learning_rate(head, batch ? &*batch : nullptr, call.team);
             });
           })
      .def("save_state",
           [](Handle& self) {
             const Claim claim(self.busy);
             return save_state(self.model);
           })
      .def("load_state",
           [](Handle& self, Archive::Fields fields) {
             const Claim claim(self.busy);
             load_state(self.model, std::move(fields));
           })
      .def("layer_weights",
           [](Handle& self) {
             const auto& layers = self.idle().layers();
             return layers ? layers->weights() : std::vector<Matrix>();
           })
      .def("input_scale",
           [](Handle& self) {
             const InputScale& scale = self.idle().input_scale();
             return std::make_pair(scale.centre, scale.scale);
           })
      .def("class_counts", [](Handle& self) { return RowVector(self.idle().class_counts()); })
      .def("alphas", per_head([](const Head& head) { return head.leader().alpha(); }))
      .def("forgetting_factors",
           per_head([](const Head& head) { return head.leader().settings().forgetting; }))
      .def("ks", per_head([](const Head& head) { return head.k(); }))
      .def("recomputed_ks", per_head([](const Head& head) { return head.recomputed_k(); }))
      .def("rows_seen", [](Handle& self) { return self.idle().rows_seen(); })
      .def("warming_up", [](Handle& self) { return self.idle().warming_up(); });
}

}  // namespace kforward::bindings
