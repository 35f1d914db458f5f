// Python's arrays, numbers and dicts, as the core takes them.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "kforward/base/archive.hpp"
#include "kforward/base/options.hpp"
#include "kforward/linalg/rows.hpp"

namespace kforward::bindings {

namespace py = pybind11;

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Integers = py::array_t<std::int64_t, py::array::c_style | py::array::forcecast>;

// A view of a 2-d float32 or float64 array, or of a tuple (values, columns, row_starts, width) of
// compressed sparse rows. The caller keeps the object alive. Release builds drop Eigen's
// assertions, so shapes and indices are checked here; a negative `width` allows any.
Rows as_rows(py::handle object, Index width = -1);

// The same for a batch that may be None.
std::optional<Rows> optional_rows(py::handle object, Index width);

// The same for an array that needs none of Python's care, and may be `flat` if its width is 1.
std::optional<Rows> plain_rows(py::handle object, Index width, bool flat);

// One-hot rows for these column numbers.
Rows as_one_hot(const Integers& columns, Index width);

// Reads one row without calling into Python: a 1-d float array, or a list or tuple of numbers.
// Returns false for anything else, a wrong length, or a value that is not ordinary.
bool read_row(py::handle object, Index width, double* out);
bool read_number(py::handle object, double& out);

Options as_options(const py::dict& values);

}  // namespace kforward::bindings
