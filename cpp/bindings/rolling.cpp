#include "bindings/learner.hpp"
#include "kforward/rolling/live.hpp"
#include "kforward/rolling/windows.hpp"

namespace kforward::bindings {
namespace {

// The caller's columns, which it keeps alive, in their groups.
class RollingTable {
 public:
  RollingTable(const py::dict& options, std::vector<py::array> columns, Index features,
               std::optional<py::array> weights, std::optional<py::array> times,
               std::optional<Integers> since, const std::optional<Integers>& keys)
      : rows_(columns.at(0).size()),
        features_(features),
        held_(std::move(columns)),
        groups_(
            rolling::find_groups(keys ? contiguous_rows<std::int64_t>(*keys) : nullptr, rows_)) {
    require(features > 0 && features < static_cast<Index>(held_.size()), "There is no target.");
    series_.settings = rolling::read_settings(as_options(options));
    for (const py::array& column : held_) series_.columns.push_back(as_column(column));
    if (weights) series_.weights = as_column(held_.emplace_back(*weights));
    if (times && py::array_t<double>::check_(*times)) {
      series_.clock.reals = contiguous_rows<double>(held_.emplace_back(*times));
    } else if (times) {
      series_.clock.ticks = contiguous_rows<std::int64_t>(held_.emplace_back(*times));
      if (since) series_.clock.since = contiguous_rows<std::int64_t>(held_.emplace_back(*since));
    }
    require(times || (series_.settings.span == 0 && !series_.settings.ages_by_time),
            "There are no times.");
    if (!groups_.order.empty()) series_.order = groups_.order.data();
  }
  RollingTable(const RollingTable&) = delete;

  auto first_too_large() const { return rolling::first_too_large(series_.columns, rows_); }
  auto first_out_of_order() const { return rolling::first_out_of_order(series_, groups_); }

  Doubles fit(bool with_errors, int threads) const {
    const rolling::Record layout(features_, series_.settings, with_errors);
    Doubles records({rows_, static_cast<Index>(series_.columns.size()) - features_, layout.size});
    double* out = records.mutable_data();
    Runner runner;
    runner.threads = threads;
    runner.run([&](const Call& call) {
      rolling::fit_windows(series_, features_, groups_, layout, out, call.team);
    });
    return records;
  }

 private:
  rolling::Column as_column(const py::array& array) const {
    const bool single = py::array_t<float>::check_(array);
    require((single || py::array_t<double>::check_(array)) && array.ndim() == 1 &&
                array.size() == rows_,
            "A column must be float32 or float64, with a value for each row.");
    return {static_cast<const char*>(array.data()), array.strides(0), single};
  }

  template <class Value>
  const Value* contiguous_rows(const py::array& array) const {
    require(py::array_t<Value, py::array::c_style>::check_(array) && array.size() == rows_,
            "Times and keys must be contiguous, with a value for each row.");
    return static_cast<const Value*>(array.data());
  }

  Index rows_;
  Index features_;
  std::vector<py::array> held_;
  rolling::Groups groups_;
  rolling::Series series_;
};

}  // namespace

void bind_rolling(py::module_& module) {
  bind_learner<rolling::Live>(module, "LiveWindow", [](Options options) {
    return Online(std::make_unique<rolling::Live>(options, options.wholes("indicators")), false);
  }).def("configure", [](Handle&, const py::dict&) {});  // No parameter can change.
  py::class_<RollingTable>(module, "RollingTable", py::module_local())
      .def(py::init<const py::dict&, std::vector<py::array>, Index, std::optional<py::array>,
                    std::optional<py::array>, std::optional<Integers>,
                    const std::optional<Integers>&>())
      .def("first_too_large", &RollingTable::first_too_large)
      .def("first_out_of_order", &RollingTable::first_out_of_order)
      .def("fit", &RollingTable::fit);
}

}  // namespace kforward::bindings
