// Single rows and small batches, with the GIL held and none of Python's checks. Anything unusual
// returns None or False, and Python then takes its time.
#include "bindings/learner.hpp"

namespace kforward::bindings {
namespace {

bool read_inputs(const Handle& self, py::handle x, double* row) {
  const Index width = self.learner.features();
  if (!PyDict_CheckExact(x.ptr())) return read_row(x, width, row);
  if (PyDict_GET_SIZE(x.ptr()) != width || PyTuple_GET_SIZE(self.names.ptr()) != width)
    return false;
  // Most dicts have the very same keys, in the same order.
  PyObject *key = nullptr, *value = nullptr;
  Py_ssize_t place = 0;
  for (Index j = 0; j < width; ++j) {
    PyObject* const name = PyTuple_GET_ITEM(self.names.ptr(), j);
    if (!PyDict_Next(x.ptr(), &place, &key, &value) || key != name)
      value = PyDict_GetItem(x.ptr(), name);
    if (!value || !read_number(value, row[j])) return false;
  }
  return true;
}

py::object predict_row(Handle& self, py::handle x) {
  const Online& model = self.learner;
  if (!model.answers_row_quickly()) return py::none();
  double* row = self.row.vector(model.features()).data();
  if (!read_inputs(self, x, row)) return py::none();
  Team team;
  std::int64_t label = -1;
  const Index count = model.targets();
  double* values = self.target.vector(count).data();
  model.predict(Rows(1, model.features(), row), {}, {values, model.classifies() ? &label : nullptr},
                {team});
  if (model.classifies()) return py::int_(label);
  if (count == 1) return py::float_(values[0]);
  return Doubles(count, values);
}

// A classifier's probabilities, as a list; or a regressor's prediction and its deviation.
py::object detail_row(Handle& self, py::handle x) {
  const Online& model = self.learner;
  if (!model.predicts_row_quickly()) return py::none();
  double* row = self.row.vector(model.features()).data();
  if (!read_inputs(self, x, row)) return py::none();
  Team team;
  const Rows rows(1, model.features(), row);
  const Index count = model.targets();
  double* values = self.target.vector(2 * count).data();
  if (model.classifies()) {
    std::int64_t label = -1;
    model.predict(rows, {true, nullptr, true}, {values, &label}, {team});
    return label < 0 ? py::none() : py::cast(std::vector<double>(values, values + count));
  }
  model.predict(rows, {}, {values, nullptr, values + count}, {team});
  if (count == 1) return py::make_tuple(values[0], values[1]);
  return py::make_tuple(Doubles(count, values), Doubles(count, values + count));
}

bool learn_row(Handle& self, py::handle x, py::handle y, py::handle sample_weight) {
  Online& model = self.learner;
  if (!model.learns_row_quickly()) return false;
  double* row = self.row.vector(model.features()).data();
  VectorMap target = self.target.vector(model.targets());
  double weight = 0;
  double number = 0;
  if (!read_inputs(self, x, row) || !read_number(sample_weight, weight) ||
      weight < kSmallestWeight) {
    return false;
  }
  if (model.classifies()) {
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
              {team});
  return true;
}

// A regressor's arrays, if Python's checks would be a large part of their time.
bool learn_rows(Handle& self, py::handle x, py::handle y) {
  constexpr Index kMostWork = 1 << 22, kMostRows = 1024;
  Online& model = self.learner;
  if (!model.learns_row_quickly() || model.classifies() || !model.learner().is_linear()) {
    return false;
  }
  const Index width = model.features() + model.targets();
  const std::optional<Rows> rows = plain_rows(x, model.features(), false),
                            targets = plain_rows(y, model.targets(), true);
  if (!rows || !targets || rows->rows() != targets->rows() || rows->rows() == 0 ||
      rows->rows() > std::min(kMostRows, kMostWork / (width * width)) ||
      rows->first_beyond(kLargestOrdinary) || targets->first_beyond(kLargestOrdinary)) {
    return false;
  }
  Team team;
  model.learn({*rows, *targets, nullptr}, {}, {team});
  return true;
}

// Python wraps these functions with what it knew when it asked for them, such as the classes. A
// thread may hold such a wrapper while another changes the model, so only the latest may act.
struct Ticket {
  py::object owner;
  Handle& handle;
  std::uint64_t number;

  bool is_valid() const { return handle.quick && !handle.busy && number == handle.latest_ticket; }
};

// pybind11's dispatch costs as much as a narrow row does, so these are plain CPython functions
// bound to a capsule that holds a ticket.
template <class Body>
PyObject* quick_call(PyObject* capsule, const Body& body) {
  const Ticket& ticket = *static_cast<Ticket*>(PyCapsule_GetPointer(capsule, nullptr));
  if (!ticket.is_valid()) return py::none().release().ptr();
  try {
    return body(ticket.handle).release().ptr();
  } catch (...) {
    py::detail::try_translate_exceptions();
    return nullptr;
  }
}

PyObject* quick_predict(PyObject* capsule, PyObject* x) {
  return quick_call(capsule, [&](Handle& self) { return predict_row(self, x); });
}

PyObject* quick_detail(PyObject* capsule, PyObject* x) {
  return quick_call(capsule, [&](Handle& self) { return detail_row(self, x); });
}

PyObject* quick_learn(PyObject* capsule, PyObject* const* arguments, Py_ssize_t count) {
  return quick_call(capsule, [&](Handle& self) {
    require(count == 3, "Expected a row, a target and a weight.");
    return py::bool_(learn_row(self, arguments[0], arguments[1], arguments[2]));
  });
}

PyObject* quick_learn_rows(PyObject* capsule, PyObject* const* arguments, Py_ssize_t count) {
  return quick_call(capsule, [&](Handle& self) {
    require(count == 2, "Expected rows and targets.");
    return py::bool_(learn_rows(self, arguments[0], arguments[1]));
  });
}

template <class Function>
PyCFunction as_method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

}  // namespace

py::tuple quick_functions(const py::object& owner) {
  static PyMethodDef definitions[] = {
      {"predict_row", quick_predict, METH_O, nullptr},
      {"learn_row", as_method(quick_learn), METH_FASTCALL, nullptr},
      {"detail_row", quick_detail, METH_O, nullptr},
      {"learn_rows", as_method(quick_learn_rows), METH_FASTCALL, nullptr}};
  Handle& handle = owner.cast<Handle&>();
  const py::capsule capsule(new Ticket{owner, handle, ++handle.latest_ticket},
                            [](void* ticket) { delete static_cast<Ticket*>(ticket); });
  handle.quick = true;
  const auto bind = [&](PyMethodDef& definition) {
    return py::reinterpret_steal<py::object>(PyCFunction_New(&definition, capsule.ptr()));
  };
  return py::make_tuple(bind(definitions[0]), bind(definitions[1]), bind(definitions[2]),
                        bind(definitions[3]));
}

}  // namespace kforward::bindings
