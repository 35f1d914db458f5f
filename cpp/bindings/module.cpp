// The extension module. It is built once for each instruction set, under the name KFORWARD_MODULE.
#include "bindings/learner.hpp"

#if defined(_MSC_VER) && defined(_M_X64)
#include <intrin.h>
#endif

namespace kforward::bindings {
namespace {

// What the processor and the operating system both support, best first.
std::vector<std::string> instruction_sets() {
  bool avx2 = false;
  bool avx512 = false;
#if defined(_MSC_VER) && defined(_M_X64)
  int basic[4], extended[4];
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  const auto has = [](auto bits, unsigned mask) {
    return (static_cast<unsigned>(bits) & mask) == mask;
  };
  const auto saved_registers = has(basic[2], 1u << 27) ? _xgetbv(0) : 0;
  avx2 = has(saved_registers, 0x06) && has(basic[2], 1u << 12) && has(extended[1], 1u << 5);
  avx512 = avx2 && has(saved_registers, 0xe6) && has(extended[1], 0xd0030000);  // F, DQ, CD, BW, VL
#elif defined(__x86_64__)
  avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
#endif
  std::vector<std::string> names;
  if (avx512) names.emplace_back("avx512");
  if (avx2) names.emplace_back("avx2");
  names.emplace_back("baseline");
  return names;
}

py::object first_beyond(py::handle object, double limit) {
  const Rows rows = as_rows(object);
  std::optional<Rows::Cell> cell;
  {
    const py::gil_scoped_release release;
    cell = rows.first_beyond(limit);
  }
  if (!cell) return py::none();
  return py::make_tuple(cell->row, cell->column, cell->value);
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
  module.def("instruction_sets", instruction_sets);
  module.def("first_beyond", first_beyond);
  bind_bytes(module);
  bind_model(module);
  bind_rolling(module);
  bind_sparse_gp(module);
}
