// The byte kernels by name, so that each can be tested whatever the processor would choose.
#include "kforward/linalg/bytes.hpp"

#include "bindings/learner.hpp"

namespace kforward::bindings {

void bind_bytes(py::module_& module) {
  module.def("byte_kernels", [] {
    Names names;
    for (const ByteKernel& kernel : byte_kernels()) names.emplace_back(kernel.name);
    return names;
  });
  // The upper triangle of addedᵀ·added − removedᵀ·removed, row by row.
  module.def("byte_squares", [](std::size_t kernel, const Matrix& added, const Matrix& removed) {
    require(added.cols() == removed.cols(), "The rows differ in width.");
    ByteSquares squares(added.cols(), byte_kernels().at(kernel));
    Team alone;
    squares.add(added.cast<std::int8_t>(), 1, alone);
    squares.add(removed.cast<std::int8_t>(), -1, alone);
    return Matrix(squares.packed());
  });
}

}  // namespace kforward::bindings
