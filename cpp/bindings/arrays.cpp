#include "bindings/arrays.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kforward/kernels/elementwise.hpp"

namespace kforward::bindings {
namespace {

template <class Value>
const Value* contiguous(py::handle object, Index& size) {
  require(py::array_t<Value, py::array::c_style>::check_(object),
          "Sparse rows need contiguous float64 values and int64 indices.");
  const auto array = py::reinterpret_borrow<py::array>(object);
  size = array.size();
  return static_cast<const Value*>(array.data());
}

Rows sparse_rows(const py::tuple& parts) {
  Index values = 0, columns = 0, starts = 0;
  const Rows::Sparse sparse{contiguous<double>(parts[0], values),
                            contiguous<std::int64_t>(parts[1], columns),
                            contiguous<std::int64_t>(parts[2], starts)};
  const auto width = parts[3].cast<Index>();
  bool valid = starts > 0 && sparse.row_starts[0] == 0 &&
               sparse.row_starts[starts - 1] <= std::min(values, columns);
  for (Index i = 1; valid && i < starts; ++i) {
    valid = sparse.row_starts[i - 1] <= sparse.row_starts[i];
  }
  for (Index i = 0, count = valid ? sparse.row_starts[starts - 1] : 0; i < count; ++i)
    valid &= static_cast<std::uint64_t>(sparse.columns[i]) < static_cast<std::uint64_t>(width);
  require(valid, "The sparse matrix has indices out of range.");
  return {starts - 1, width, sparse};
}

Rows dense_rows(py::handle object) {
  const bool single = py::array_t<float>::check_(object);
  require(single || py::array_t<double>::check_(object), "Rows must be float32 or float64.");
  const auto array = py::reinterpret_borrow<py::array>(object);
  require(array.ndim() == 2, "Rows must be a 2-d array.");
  return {array.shape(0), array.shape(1),
          Rows::Dense{static_cast<const char*>(array.data()), array.strides(0), array.strides(1),
                      single}};
}

}  // namespace

Rows as_rows(py::handle object, Index width) {
  const Rows rows = py::isinstance<py::tuple>(object)
                        ? sparse_rows(py::reinterpret_borrow<py::tuple>(object))
                        : dense_rows(object);
  require(width < 0 || rows.cols() == width, "The rows have the wrong width.");
  return rows;
}

std::optional<Rows> optional_rows(py::handle object, Index width) {
  if (object.is_none()) return std::nullopt;
  const Rows rows = as_rows(object, width);
  require(rows.rows() > 0, "The batch is empty.");
  return rows;
}

std::optional<Rows> plain_rows(py::handle object, Index width, bool flat) {
  if (Py_TYPE(object.ptr()) != py::detail::npy_api::get().PyArray_Type_) return std::nullopt;
  const auto array = py::reinterpret_borrow<py::array>(object);
  const bool single = !py::array_t<double>::check_(object), is_flat = flat && array.ndim() == 1;
  if ((single && !py::array_t<float>::check_(object)) ||
      (is_flat ? width != 1 : array.ndim() != 2 || array.shape(1) != width)) {
    return std::nullopt;
  }
  return Rows(array.shape(0), width,
              Rows::Dense{static_cast<const char*>(array.data()), array.strides(0),
                          is_flat ? 0 : array.strides(1), single});
}

Rows as_one_hot(const Integers& columns, Index width) {
  for (Index i = 0; i < columns.size(); ++i) {
    require(columns.data()[i] >= 0 && columns.data()[i] < width, "A class is out of range.");
  }
  return {columns.size(), width, Rows::OneHot{columns.data()}};
}

bool read_row(py::handle object, Index width, double* out) {
  PyObject* raw = object.ptr();
  // Subclasses, masked arrays among them, need Python's care.
  if (Py_TYPE(raw) == py::detail::npy_api::get().PyArray_Type_) {
    const auto array = py::reinterpret_borrow<py::array>(object);
    if (array.ndim() != 1 || array.shape()[0] != width) return false;
    // NumPy shares one descriptor for each native type, and comparing addresses is quickest.
    static const PyObject* const float64 = py::dtype::of<double>().release().ptr();
    const char* data = static_cast<const char*>(array.data());
    const Index stride = array.strides()[0];
    if (py::detail::array_proxy(raw)->descr == float64 && stride == sizeof(double)) {
      std::memcpy(out, data, static_cast<std::size_t>(width) * sizeof(double));
    } else {
      const bool doubles = py::array_t<double>::check_(object);
      if (!doubles && !py::array_t<float>::check_(object)) return false;
      Rows(1, width, Rows::Dense{data, width * stride, stride, !doubles})
          .read(0, MatrixMap(out, 1, width));
    }
  } else if (PyList_CheckExact(raw) || PyTuple_CheckExact(raw)) {
    if (PySequence_Fast_GET_SIZE(raw) != width) return false;
    for (Index j = 0; j < width; ++j) {
      PyObject* item = PySequence_Fast_GET_ITEM(raw, j);
      if (PyFloat_CheckExact(item)) {  // Most are, and a call costs more than the rest.
        out[j] = PyFloat_AS_DOUBLE(item);
      } else if (!read_number(item, out[j])) {
        return false;
      }
    }
  } else {
    return false;
  }
  return kernels::sum_of_sizes(out, width) <= kLargestOrdinary;
}

bool read_number(py::handle object, double& out) {
  PyObject* raw = object.ptr();
  if (PyFloat_Check(raw)) {
    out = PyFloat_AS_DOUBLE(raw);
  } else if (PyLong_Check(raw)) {
    out = PyLong_AsDouble(raw);
    if (out == -1 && PyErr_Occurred()) {
      PyErr_Clear();
      return false;
    }
  } else {
    return false;
  }
  return std::abs(out) <= kLargestOrdinary;
}

// A tuple holds several matrices. A list of numbers is one.
Options as_options(const py::dict& values) {
  Options options;
  for (const auto& [key, value] : values) {
    const auto name = key.cast<std::string>();
    if (py::isinstance<py::str>(value)) {
      options.set(name, value.cast<std::string>());
    } else if (py::isinstance<py::tuple>(value)) {
      options.set(name, value.cast<std::vector<Matrix>>());
    } else if (py::isinstance<py::array>(value) || py::isinstance<py::list>(value)) {
      options.set(name, value.cast<Matrix>());
    } else if (!value.is_none()) {
      options.set(name, value.cast<double>());
    }
  }
  return options;
}

}  // namespace kforward::bindings
