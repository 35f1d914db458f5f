// The binding of a learner that online/online.hpp has wrapped.
#pragma once

#include "bindings/learner.hpp"
#include "kforward/online/online.hpp"

namespace kforward::bindings {

// `places` are those of the labelled rows, and then of the unlabelled ones, among `length` rows.
template <class Learner>
py::list prequential(Handle<Learner>& self, py::handle x, py::handle y,
                     std::optional<Doubles> weights, const Names& wanted, Index delay, Index length,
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

template <class Learner>
py::class_<Handle<Online<Learner>>> bind_online(py::module_& module, const char* name) {
  using Self = Handle<Online<Learner>>;
  return bind_learner<Online<Learner>>(module, name)
      .def("prequential", prequential<Online<Learner>>)
      .def(
          "learn_pending",
          [](Self& self) { self.run([&](const Call& call) { self.learner.learn_pending(call); }); })
      .def("pending", [](Self& self) { return self.idle().pending(); });
}

}  // namespace kforward::bindings
