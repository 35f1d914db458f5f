// What all bindings share: arrays in and out, and long calls without the GIL.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <chrono>
#include <functional>

#include "kforward/base/archive.hpp"
#include "kforward/base/rows.hpp"
#include "kforward/base/team.hpp"

namespace kforward::bindings {

namespace py = pybind11;

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Integers = py::array_t<std::int64_t, py::array::c_style | py::array::forcecast>;

// A view of a 2-d float32 or float64 array, or of a tuple (values, columns, row_starts, width) of
// compressed sparse rows. The caller keeps the object alive. Release builds drop Eigen's
// assertions, so shapes and indices are checked here; a negative `width` allows any.
Rows as_rows(py::handle object, Index width = -1);

// One-hot rows for these column numbers.
Rows as_one_hot(const Integers& columns, Index width);

// Reads one row without calling into Python: a 1-d float array, or a list or tuple of numbers.
// Returns false for anything else, a wrong length, or a value that is not usable.
bool read_row(py::handle object, Index width, double* out);
bool read_number(py::handle object, double& out);

void require(bool holds, const char* message);

// Marks an object as in use. The GIL guards the flag. Python's own lock makes other threads wait,
// so this catches only a signal handler that calls back into the same model.
class Claim {
 public:
  explicit Claim(bool& busy) : busy_(busy) {
    if (busy) throw std::runtime_error("The model is in the middle of another call.");
    busy = true;
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { busy_ = false; }

 private:
  bool& busy_;
};

// Runs work(team, poll) without the GIL. `poll` throws if a signal handler has raised, as the one
// for Ctrl-C does.
template <class Work>
auto without_gil(bool& busy, int threads, const Work& work) {
  using Clock = std::chrono::steady_clock;
  const Claim claim(busy);
  const py::gil_scoped_release release;
  Team team(threads);
  const std::function<void()> poll = [last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(50)) return;
    const py::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    last = Clock::now();
  };
  return work(team, poll);
}

template <class Object>
py::dict save_state(Object& object) {
  Archive::Fields fields;
  object.archive(Archive(fields, Archive::Mode::kSave));
  py::dict state;
  for (auto& [name, value] : fields) state[py::str(name)] = py::cast(std::move(value));
  return state;
}

template <class Object>
void load_state(Object& object, Archive::Fields fields) {
  const Archive archive(fields, Archive::Mode::kLoad);
  object.archive(archive);
  archive.require_all_read();
}

void bind_model(py::module_& module);
void bind_sparse_gp(py::module_& module);

}  // namespace kforward::bindings
