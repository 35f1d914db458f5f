// The extension module. entry.cpp.in gives it a name for each instruction set.
#include "bindings/learner.hpp"
#include "kforward/base/processor.hpp"

namespace kforward::bindings {
namespace {

auto first_beyond(py::handle object, double limit) {
  const Rows rows = as_rows(object);
  const WithoutGil release;
  return rows.first_beyond(limit);
}

py::object python_name(const std::string& module, const char* name) {
  return py::module_::import(("kforward._base." + module).c_str()).attr(name);
}

void translate_errors(std::exception_ptr error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const NumericalError& failure) {
    const py::object setting = python_name("errors", "Setting");
    py::list parts;
    for (const MessagePart& part : failure.parts) {
      parts.append(part.parameter.empty() ? py::cast(part.text)
                                          : setting(part.parameter, part.text));
    }
    const py::object type = python_name("numerical", "NumericalError");
    py::set_error(type, type(*parts));
  } catch (const DamageError& damage) {
    py::set_error(python_name("errors", "DamageError"), damage.what());
  }
}

}  // namespace
}  // namespace kforward::bindings

PYBIND11_MODULE(KFORWARD_MODULE, module) {
  using namespace kforward::bindings;
  py::register_local_exception_translator(translate_errors);
  module.attr("LARGEST_VALUE") = kforward::kLargestValue;
  module.attr("LARGEST_ORDINARY") = kforward::kLargestOrdinary;
  module.attr("SMALLEST_WEIGHT") = kforward::kSmallestWeight;
  module.attr("SMALLEST_ALPHA") = kforward::kSmallestAlpha;
  module.def("instruction_sets", kforward::instruction_sets);
  module.def("first_beyond", first_beyond);
  bind_bytes(module);
  bind_forecaster(module);
  bind_learner_base(module);
  bind_model(module);
  bind_rolling(module);
  bind_sparse_gp(module);
  bind_stream(module);
}
