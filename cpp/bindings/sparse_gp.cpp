#include "bindings/common.hpp"
#include "kforward/base/linalg.hpp"
#include "kforward/gp/regressor.hpp"

namespace kforward::bindings {
namespace sparse_gp {
namespace {

struct GpHandle {
  explicit GpHandle(gp::Settings settings) : model(std::move(settings)) {}

  template <class Work>
  auto run(const Work& work) {
    return without_gil(busy, threads, [&](Team& team, const std::function<void()>& poll) {
      return work(Call{team, poll});
    });
  }

  Index inputs() const { return model.settings().inputs; }
  Index targets() const { return model.settings().targets; }

  gp::Regressor model;
  int threads = 1;
  bool busy = false;
};

gp::Settings read_settings(const py::dict& values) {
  const auto read = [&](const char* name, auto& field) {
    field = values[name].cast<std::decay_t<decltype(field)>>();
  };
  gp::Settings settings;
  read("inputs", settings.inputs);
  read("targets", settings.targets);
  read("capacity", settings.capacity);
  read("points", settings.points);
  read("multiscale", settings.multiscale);
  read("normalize", settings.normalize);
  read("lengths", settings.lengths);
  read("signal", settings.signal);
  read("noise", settings.noise);
  read("jitter", settings.jitter);
  read("seed", settings.seed);
  read("learn_basis", settings.learn_basis);
  read("batch_size", settings.batch_size);
  read("rate", settings.rate);
  read("step_floor", settings.step_floor);
  read("forgetting", settings.forgetting);
  require(settings.inputs > 0 && settings.targets > 0 && settings.capacity > 0 &&
              settings.batch_size >= 0 && settings.points.cols() == settings.inputs &&
              (settings.points.rows() == 0 || settings.points.rows() == settings.capacity) &&
              (settings.lengths.size() == 0 || settings.lengths.size() == settings.inputs),
          "The settings of the Gaussian process do not fit together.");
  return settings;
}

// Keeps a call's arrays alive and checks that they agree.
struct Labelled {
  Labelled(const GpHandle& self, py::handle x, py::handle y, std::optional<Doubles> w)
      : rows(as_rows(x, self.inputs())),
        targets(as_rows(y, self.targets())),
        weights(std::move(w)) {
    require(targets.rows() == rows.rows() && (!weights || weights->size() == rows.rows()),
            "Rows, targets and weights differ in length.");
  }

  Stream stream() const { return {rows, targets, weights ? weights->data() : nullptr}; }

  Rows rows;
  Rows targets;
  std::optional<Doubles> weights;
};

// Allocates nothing, the means, or the means and the deviations.
py::list allocate_moments(Index rows, Index targets, int moments, Outputs& outputs) {
  py::list arrays;
  for (int i = 0; i < std::min(moments, 2); ++i) {
    Doubles array({rows, targets});
    (i == 0 ? outputs.values : outputs.deviations) = array.mutable_data();
    arrays.append(array);
  }
  return arrays;
}

void fit_rows(GpHandle& self, py::handle x, py::handle y, std::optional<Doubles> weights,
              Index passes, const py::object& watch) {
  const Labelled data(self, x, y, std::move(weights));
  const Stream stream = data.stream();
  require(self.model.rows_seen() == 0 && passes >= 0, "Only a new model can be fitted.");
  gp::Watcher watcher;
  if (!watch.is_none()) {
    watcher = [&](Index done, Index total) {
      const py::gil_scoped_acquire acquire;
      // The model is whole between steps, so a watcher may predict, to draw a learning curve.
      self.busy = false;
      watch(done, total);
      self.busy = true;
    };
  }
  self.run([&](const Call& call) { self.model.fit(stream, passes, watcher, call); });
}

py::list learn_rows(GpHandle& self, py::handle x, py::handle y, std::optional<Doubles> weights,
                    int moments) {
  const Labelled data(self, x, y, std::move(weights));
  const Stream stream = data.stream();
  Outputs outputs;
  py::list arrays = allocate_moments(data.rows.rows(), self.targets(), moments, outputs);
  self.run([&](const Call& call) { self.model.learn(stream, outputs, call); });
  return arrays;
}

py::list predict_rows(GpHandle& self, py::handle x, bool deviations, bool noisy) {
  const Rows rows = as_rows(x, self.inputs());
  Outputs outputs;
  py::list arrays = allocate_moments(rows.rows(), self.targets(), deviations ? 2 : 1, outputs);
  self.run([&](const Call& call) { self.model.predict(rows, outputs, noisy, call); });
  return arrays;
}

// For these two, anything unusual returns None or False, and Python then takes its time.
py::object predict_plain_row(GpHandle& self, py::handle x, bool flat) {
  Vector row(self.inputs()), values(self.targets());
  if (!read_row(x, row.size(), row.data())) return py::none();
  self.run([&](const Call& call) {
    self.model.predict(Rows(1, row.size(), row.data()), {values.data()}, true, call);
  });
  if (flat) return py::float_(values[0]);
  return Doubles(values.size(), values.data());
}

bool learn_plain_row(GpHandle& self, py::handle x, py::handle y, py::handle sample_weight) {
  Vector row(self.inputs()), target(self.targets());
  double weight = 0;
  if (!read_row(x, row.size(), row.data()) || !read_number(sample_weight, weight) ||
      !(weight > 0 && weight <= 1e50) ||
      !(target.size() == 1 ? read_number(y, target[0])
                           : read_row(y, target.size(), target.data()))) {
    return false;
  }
  self.run([&](const Call& call) {
    self.model.learn(
        {Rows(1, row.size(), row.data()), Rows(1, target.size(), target.data()), &weight}, {},
        call);
  });
  return true;
}

// In the units of the data.
std::map<std::string, Matrix> describe(GpHandle& self) {
  return self.run([&](const Call& call) {
    const gp::Learner& learner = self.model.learner(call);
    const gp::Basis& basis = self.model.basis(call);
    const gp::Parameters& parameters = basis.parameters();
    const RowVector units = learner.scaling().units();
    const RowVector lengths = parameters.log_lengths.array().exp();
    const RowVector noises = parameters.log_noises.array().exp();
    const RowVector squares = units.tail(self.targets()).cwiseAbs2();
    std::map<std::string, Matrix> parts;
    parts["points"] = learner.scaling().undo(parameters.points);
    parts["log_widths"] = parameters.log_widths;
    parts["lengths"] = lengths.cwiseProduct(units.head(self.inputs()));
    parts["signals"] = basis.signal() * squares;
    parts["noises"] = noises.cwiseProduct(squares);
    parts["dropped_moves"] = Matrix::Constant(1, 1, static_cast<double>(learner.dropped_moves()));
    return parts;
  });
}

// The single operations of a step, which the tests compare with dense formulas.

using Parts = std::tuple<Matrix, Matrix, RowVector, double, RowVector>;

gp::Parameters as_parameters(const Parts& parts) {
  const auto& [points, log_widths, log_lengths, log_signal, log_noises] = parts;
  require(points.size() > 0 && log_noises.size() > 0 && log_lengths.size() == points.cols() &&
              log_widths.rows() == points.rows() &&
              (log_widths.cols() == 0 || log_widths.cols() == points.cols()),
          "The parameters do not fit together.");
  return {points, log_widths, log_lengths, log_signal, log_noises};
}

gp::Batch as_batch(const gp::Process& process, Matrix x, Matrix y, Vector weights) {
  require(x.cols() == process.basis.parameters().points.cols() && y.rows() == x.rows() &&
              y.cols() == process.evidence.cross.cols() && weights.size() == x.rows(),
          "The batch does not fit the process.");
  return {std::move(x), std::move(y), std::move(weights)};
}

void bind_process(py::module_& module) {
  py::class_<gp::Process>(module, "GpProcess", py::module_local())
      .def(py::init([](const Parts& parts, double jitter) {
        Team team;
        std::optional<gp::Basis> basis = gp::Basis::make(as_parameters(parts), jitter, team);
        if (!basis) throw NumericalError("The kernel matrix cannot be factored.");
        return gp::Process(std::move(*basis));
      }))
      .def("blend",
           [](gp::Process& self, Matrix x, Matrix y, Vector weights, double keep, double gain) {
             Team team;
             const gp::Features features(self.basis, as_batch(self, x, y, weights), team);
             self.evidence.blend(keep, gain, features.evidence);
           })
      .def("gradient",
           [](gp::Process& self, Matrix x, Matrix y, Vector weights, double repeats) {
             Team team;
             const gp::Batch batch = as_batch(self, x, y, weights);
             const std::vector<bool> all(static_cast<std::size_t>(y.cols()), true);
             const gp::Parameters slopes =
                 self.gradient(batch, gp::Features(self.basis, batch, team), repeats, 1, all, team);
             return Parts(slopes.points, slopes.log_widths, slopes.log_lengths, slopes.log_signal,
                          slopes.log_noises);
           })
      .def("move",
           [](gp::Process& self, const Parts& parts, const gp::Origins& origins) {
             const gp::Parameters to = as_parameters(parts);
             const gp::Parameters& from = self.basis.parameters();
             require(to.points.cols() == from.points.cols() &&
                         to.multiscale() == from.multiscale() &&
                         to.log_noises.size() == from.log_noises.size() &&
                         static_cast<Index>(origins.size()) == to.points.rows() &&
                         *std::max_element(origins.begin(), origins.end()) < self.basis.size(),
                     "The new basis does not fit the old one.");
             Team team;
             return self.move(to, origins, team);
           })
      .def("predict", [](gp::Process& self, const Matrix& x) {
        require(x.cols() == self.basis.parameters().points.cols(), "The rows are the wrong width.");
        Team team;
        const gp::Posterior posterior(self.basis, self.evidence, 1, team);
        const Matrix covariances = self.basis.covariances(x, team);
        return std::make_pair(product(covariances, posterior.coefficients(), Form::kPlain, team),
                              posterior.variances(self.basis, covariances, team));
      });
}

}  // namespace
}  // namespace sparse_gp

void bind_sparse_gp(py::module_& module) {
  using sparse_gp::GpHandle;
  sparse_gp::bind_process(module);
  py::class_<GpHandle>(module, "SparseGp", py::module_local())
      .def(py::init(
          [](const py::dict& settings) { return GpHandle(sparse_gp::read_settings(settings)); }))
      .def_readwrite("threads", &GpHandle::threads)
      .def("fit", sparse_gp::fit_rows)
      .def("learn", sparse_gp::learn_rows)
      .def("predict", sparse_gp::predict_rows)
      .def("learn_row", sparse_gp::learn_plain_row)
      .def("predict_row", sparse_gp::predict_plain_row)
      .def("describe", sparse_gp::describe)
      .def("bound",
           [](GpHandle& self, py::handle x, py::handle y, std::optional<Doubles> weights) {
             const sparse_gp::Labelled data(self, x, y, std::move(weights));
             const Stream stream = data.stream();
             return self.run([&](const Call& call) { return self.model.bound(stream, call); });
           })
      .def("configure",
           [](GpHandle& self, const py::dict& settings) {
             const Claim claim(self.busy);
             self.model.configure(sparse_gp::read_settings(settings));
           })
      .def("save_state",
           [](GpHandle& self) {
             const Claim claim(self.busy);
             return save_state(self.model);
           })
      .def("load_state",
           [](GpHandle& self, Archive::Fields fields) {
             const Claim claim(self.busy);
             load_state(self.model, std::move(fields));
           })
      .def("rows_seen", [](GpHandle& self) {
        const Claim claim(self.busy);
        return self.model.rows_seen();
      });
}

}  // namespace kforward::bindings
